"""Makes entries: for a failure that has been studied, and for one that the run had no time to study."""

from dataclasses import replace
from typing import NamedTuple

from difffuzz.case.model import Case
from difffuzz.findings.entry import BASELINE, Answer, Entry
from difffuzz.findings.stored import store
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.elements import element_of
from difffuzz.scopes.candidates import narrow_scope
from difffuzz.subject import subject_of
from difffuzz.triage.causes import UNKNOWN

UNSHRUNK = "Saved as it was seen, without being shrunk or confirmed."


def is_unshrunk(entry: Entry) -> bool:
    return entry.note.startswith(UNSHRUNK)


def why_it_stays_unshrunk(draft: Entry) -> str:
    """Say why an entry that was saved as it was seen cannot be studied afterwards. Return "" if it can."""
    if draft.status != "open":
        return "it is accepted, and a shrunk entry would excuse more"
    if draft.is_a_regression:
        return "it is a regression, which only a run with its baseline can study"
    return subject_of(draft.case).why_not_shrunk_later


def draft_entry(case: Case, failure: Discrepancy, answer: Answer, machine: dict[str, str]) -> Entry:
    """Make an entry from what is known without running the case again. `answer` is what the wrong backend gave."""
    subject = subject_of(case)
    identity = subject.identity(answer.backend, case, failure)
    baselines = [Answer(answer.backend, *failure.baseline, BASELINE)] if failure.baseline else []
    return Entry(
        id=identity.id,
        group=identity.group(),
        status="policy" if failure.policy else "open",
        op=case.op,
        backend=answer.backend,
        dtype=case.dtype,
        gradient=case.gradient,
        kind=failure.kind,
        cause=UNKNOWN.name,
        severity=subject.severity(case, failure),
        elements=case.elements,
        call=subject.notation(case),
        discrepancy=failure,
        answers=(answer, *baselines),
        machine=machine,
        case=store(case),
    )


class Unstudied(NamedTuple):
    """A suspect as it was seen. It holds no worker, so it can be sent to the process that saves entries."""

    case: Case  # Of one row.
    failure: Discrepancy
    answer: Answer
    machine: dict[str, str]

    def entry(self) -> Entry:
        """Make the suspect's entry, with a narrow scope."""
        failure = replace(self.failure, row=0)
        draft = draft_entry(self.case, failure, self.answer, self.machine)
        return replace(draft, note=UNSHRUNK, scope=narrow_scope([element_of(self.case, failure)]))
