"""Studies the entries that a run saved as it saw them, and puts what it finds in their place."""

import time
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from difffuzz.backends.client import Backend
from difffuzz.backends.spec import Spec
from difffuzz.campaign.replay import NAME_ITS_BACKEND, own_backends
from difffuzz.findings.corpus import Corpus, shipped
from difffuzz.findings.entry import Entry
from difffuzz.findings.sameness import in_its_group
from difffuzz.triage.confirm import Dismissed
from difffuzz.triage.entries import is_unshrunk
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.lab import Lab
from difffuzz.triage.replay import failing_trial
from difffuzz.triage.suspect import Suspect

MOST_SECONDS = 600  # For one entry. Each step of a study has a shorter limit of its own.


class Shrunk(NamedTuple):
    """What became of one entry."""

    id: str
    result: Literal["shrunk", "known", "left"]
    detail: str  # The id of the entry that stands for it now, or else why it was left.


def shrink(lab: Lab, corpus: Corpus, drafts: Sequence[Entry], specs: Sequence[Spec]) -> Iterator[Shrunk]:
    """Study each entry on its own backend. A file is replaced only once the entry that stands for it is saved."""
    backends, absent = own_backends(lab, drafts, specs)
    for draft in drafts:
        if why := _why_it_stays(draft):
            yield Shrunk(draft.id, "left", why)
        elif draft.backend not in backends:
            yield Shrunk(draft.id, "left", absent.get(draft.backend, NAME_ITS_BACKEND))
        else:
            yield _study(lab, corpus, draft, backends[draft.backend])


def _why_it_stays(entry: Entry) -> str:
    if not is_unshrunk(entry):
        return "it has been shrunk"
    if entry.status != "open":
        return "it is accepted, and a shrunk entry would excuse more"
    return "it is a regression, which only a run with its baseline can study" if entry.is_a_regression else ""


def _study(lab: Lab, corpus: Corpus, draft: Entry, backend: Backend) -> Shrunk:
    lab.known = Known(lab.catalogue)  # Or the entry's own scope would explain it.
    if not (trial := failing_trial(lab, draft, backend)):
        return Shrunk(draft.id, "left", "it does not fail here as it did")
    others = {key: each for key, each in corpus.entries.items() if key != draft.id}
    lab.known = Known(lab.catalogue, others.values(), shipped().values())
    for each in filter(is_unshrunk, others.values()):
        lab.known.forget(each.id)
    investigator = Investigator(lab, [trial.backend], time.monotonic() + MOST_SECONDS)
    try:
        entry = investigator.investigate(Suspect(trial.backend, trial.case, trial.failure))
    except Dismissed as reason:
        return Shrunk(draft.id, "left", str(reason))
    if is_unshrunk(entry):
        return Shrunk(draft.id, "left", "it failed once, and not again")
    if entry.id in others or entry.status == "accepted":
        corpus.remove(draft)
        return Shrunk(draft.id, "known", entry.id)
    entry = in_its_group(entry, others.values())
    if entry.id == draft.id:
        corpus.update(entry)
    else:
        entry = corpus.add(entry)
        corpus.remove(draft)
    return Shrunk(draft.id, "shrunk", entry.id)
