"""Names each shipped entry's cause again, and measures its extent and severity. Ids and groups stay.

python benchmarks/relabel.py [ID ...]
"""

import sys
from dataclasses import replace

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.stored import restore
from difffuzz.subject import subject_of
from difffuzz.subjects.catalogue.causes import diagnose
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.extent import measured


def relabelled(lab, entry):
    """Label an entry again. One that does not fail on this machine keeps its cause, as no experiment can be made."""
    case, backend = restore(entry.case, lab.catalogue), lab.get(parse(entry.backend))
    entry = replace(entry, severity=subject_of(case).severity(case, entry.discrepancy))
    if case.subject != "catalogue":
        return entry
    found = [entry.discrepancy] if entry.kind == "hang" else lab.examine(backend, case).verdict.discrepancies
    if not (failure := next((each for each in found if subject_of(case).reproduces(entry, each)), None)):
        print("does not fail here:", entry.id, flush=True)
        return entry
    trial = CatalogueTrial(lab, backend, case, failure)
    if entry.cause in ("unknown", "intermediate-overflow"):
        entry = replace(entry, cause=diagnose(trial).name)
    return replace(measured(entry, trial), group=entry.group)


def main(*names):
    corpus = open_corpus(SHIPPED)
    with Project().lab() as lab:
        for entry in [each for each in corpus.entries.values() if each.id.startswith(names or "")]:
            corpus.update(relabelled(lab, entry))


if __name__ == "__main__":
    main(*sys.argv[1:])
