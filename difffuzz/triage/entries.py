"""Makes entries: for a failure that has been studied, and for one that the run had no time to study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.spec import BUILT_IN, is_or_extends
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Case
from difffuzz.findings.entry import Answer, Entry
from difffuzz.findings.stored import store
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subject import subject_of
from difffuzz.triage.conditions import LAYOUT, OUT_ARGUMENT, UNKNOWN

UNSHRUNK = "Saved as it was seen, without being shrunk or confirmed."


def draft_entry(case: Case, failure: Discrepancy, answer: Answer, machine: dict[str, str]) -> Entry:
    """Make an entry from what is known without running the case again. `answer` is what the wrong backend gave."""
    subject = subject_of(case)
    identity = subject.identity(answer.backend, case, failure)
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
        answers=(answer,),
        machine=machine,
        case=store(case),
    )


class Unstudied(NamedTuple):
    """A suspect as it was seen. It holds no worker, so it can be sent to the process that saves entries."""

    case: Case  # Of one row.
    failure: Discrepancy
    answer: Answer
    machine: dict[str, str]

    def entry(self, shipped: Mapping[str, Entry]) -> Entry:
        """Make the suspect's entry. If it may be a shipped bug, accept it, under an id that no studied failure gets."""
        draft = draft_entry(self.case, replace(self.failure, row=0), self.answer, self.machine)
        match = next(filter(self._may_be, shipped.values()), None)
        if match or draft.id in shipped:
            identity = subject_of(self.case).identity(draft.backend, self.case, self.failure)
            draft = replace(draft, id=identity._replace(variant=" unshrunk").id)
        if match:
            return replace(draft, status="accepted", group=match.group, note=f"{UNSHRUNK} It may be {match.id}.")
        return replace(draft, note=UNSHRUNK)

    def _may_be(self, entry: Entry) -> bool:
        """Say whether this case may have run the code in which a shipped entry's bug lies, with a like symptom."""
        case, backend, kinds = self.case, self.answer.backend, {entry.kind, self.failure.kind}
        return (
            entry.case.subject == case.subject
            and backend in BUILT_IN
            and is_or_extends(backend, entry.backend)
            and set(entry.op.split("+")) <= {call.op for call in case.calls}
            and entry.gradient <= case.gradient
            and {each.kind for each in entry.case.transforms} <= set(case.nest)
            and (entry.dtype in FORMATS or case.dtype not in FORMATS)
            and (case.rearranged or entry.cause not in (LAYOUT.name, OUT_ARGUMENT.name))
            and (len(kinds) == 1 or kinds <= set(WRONG_VALUE))
        )
