"""Measures the scopes of the shipped entries, on the versions that they record.

python benchmarks/measure_scopes.py [BACKEND or START-OF-AN-ID ...]
"""

import sys
import time
from dataclasses import replace

from difffuzz.backends.pool import lacks_a_driver
from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.triage.replay import scope_on_its_version


def main(*names):
    corpus = open_corpus(SHIPPED)
    chosen = [e for e in corpus.entries.values() if not names or e.backend in names or e.id.startswith(names)]
    chosen = [each for each in chosen if not lacks_a_driver(parse(each.backend))]
    with Project().lab() as lab:
        for entry in chosen:
            start = time.monotonic()
            scope = scope_on_its_version(lab, entry, lab.get(parse(entry.backend)), deadline=start + 3600)
            words = " · ".join(scope.sentences()) if scope else "its wrong value does not come here"
            print(f"{entry.id} ({time.monotonic() - start:.1f} s): {words}", flush=True)
            if scope:
                corpus.update(replace(entry, scope=scope))


if __name__ == "__main__":
    main(*sys.argv[1:])
