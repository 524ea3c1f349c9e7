"""Studies the entries that a run saved as it saw them, and puts what it finds in their place."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from difffuzz.backends.client import Backend
from difffuzz.backends.spec import Spec
from difffuzz.campaign.replay import NAME_ITS_BACKEND, own_backends
from difffuzz.findings.corpus import Corpus, shipped
from difffuzz.findings.entry import Entry
from difffuzz.findings.sameness import has_in_its_scope, in_its_group
from difffuzz.triage.confirm import Dismissed
from difffuzz.triage.entries import is_unshrunk, why_it_stays_unshrunk
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.lab import Lab
from difffuzz.triage.replay import failing_trial, replay_on
from difffuzz.triage.suspect import Suspect

MOST_SECONDS = 600  # For one entry. Each step of a study has a shorter limit of its own.


class Shrunk(NamedTuple):
    """What became of one entry."""

    id: str
    result: Literal["shrunk", "merged", "known", "left"]
    detail: str  # The id of the entry that stands for it now, or else why it was left.


def shrink(lab: Lab, corpus: Corpus, drafts: Sequence[Entry], specs: Sequence[Spec]) -> Iterator[Shrunk]:
    """Study each entry on its own backend."""
    backends, absent = own_backends(lab, drafts, specs)
    for draft in drafts:
        try:
            if why := why_it_stays_unshrunk(draft):
                raise Dismissed(why)
            if draft.backend not in backends:
                raise Dismissed(absent.get(draft.backend, NAME_ITS_BACKEND))
            entry = _studied(lab, corpus, draft, backends[draft.backend])
        except Dismissed as reason:
            yield Shrunk(draft.id, "left", str(reason))
        else:
            yield _put_in_its_place(corpus, draft, entry)


def _studied(lab: Lab, corpus: Corpus, draft: Entry, backend: Backend) -> Entry:
    """Return the entry that stands for a draft, known or new. An open one does so only while it fails itself."""
    others = {key: each for key, each in corpus.entries.items() if key != draft.id}
    lab.known = Known(lab.catalogue, others.values(), shipped().values())
    for each in filter(is_unshrunk, others.values()):
        lab.known.forget(each.id)
    while True:
        if not (trial := failing_trial(lab, draft, backend)):
            raise Dismissed("it does not fail here as it did")
        if trial.failure.known and not has_in_its_scope(lab.known[trial.failure.known], draft, lab.catalogue):
            raise Dismissed("only a known bug beside its own fails here as it did")
        investigator = Investigator(lab, [trial.backend], time.monotonic() + MOST_SECONDS)
        entry = investigator.investigate(Suspect(trial.backend, trial.case, trial.failure))
        if is_unshrunk(entry):
            raise Dismissed("it failed once, and not again")
        if entry.status != "open" or entry.id not in others or replay_on(lab, entry, backend).result == "reproduces":
            return entry
        lab.known.forget(entry.id)


def _put_in_its_place(corpus: Corpus, draft: Entry, entry: Entry) -> Shrunk:
    """Save the entry that stands for a draft, and only then remove the draft."""
    if entry.status == "accepted":
        corpus.remove(draft)
        return Shrunk(draft.id, "known", entry.id)
    if not entry.is_at_least(draft.severity):  # A smaller case may be milder, and must still fail under `--fail-on`.
        entry = replace(entry, severity=draft.severity)
    is_merged = entry.id != draft.id and entry.id in corpus.entries
    if not is_merged:
        entry = in_its_group(entry, corpus.entries.values())
    if entry.id in corpus.entries:
        corpus.update(entry)
    else:
        entry = corpus.add(entry)
    if entry.id != draft.id:
        corpus.remove(draft)
    return Shrunk(draft.id, "merged" if is_merged else "shrunk", entry.id)
