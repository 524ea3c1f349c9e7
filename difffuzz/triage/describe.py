"""Entries for failures, whether they have been studied or not."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.spec import BUILT_IN, is_or_extends
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Case
from difffuzz.case.notation import notation
from difffuzz.findings.entry import Answer, Entry
from difffuzz.findings.identity import identify
from difffuzz.findings.stored import store
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.oracle.severity import severity
from difffuzz.subjects.catalogue.causes import CAUSES, Cause

UNSHRUNK = "Saved as it was seen, without being shrunk or confirmed."


def entry_for(
    key: str,
    case: Case,
    failure: Discrepancy,
    cause: Cause,
    answers: Iterable[Answer],
    backend: str,
    machine: dict[str, str],
) -> Entry:
    return Entry(
        id=key,
        group=key if failure.policy else identify(backend, case, failure).group(cause.name * cause.shared),
        status="policy" if failure.policy else "open",
        op=case.op,
        backend=backend,
        dtype=case.dtype,
        gradient=case.gradient,
        kind=failure.kind,
        cause=cause.name,
        severity=severity(case, failure),
        elements=case.elements,
        call=notation(case),
        discrepancy=failure,
        answers=tuple(answers),
        machine=machine,
        case=store(case),
    )


class Seen(NamedTuple):
    """All that is known of a suspect before it is studied. It can be sent to another process."""

    case: Case  # Of one row.
    failure: Discrepancy
    backend: str
    version: str
    machine: dict[str, str]

    def entry(self, shipped: Mapping[str, Entry]) -> Entry:
        """No experiment has told it from a shipped bug in the same operator. So it gets an id that covers no other."""
        case, failure = self.case, replace(self.failure, row=0)
        identity = identify(self.backend, case, failure)
        answer = Answer(self.backend, self.version, failure.got, "wrong")
        alike = next(filter(self._may_be, shipped.values()), None) if self.backend in BUILT_IN else None
        key = identity._replace(variant=" unshrunk" * bool(alike or identity.id in shipped)).id
        entry = entry_for(key, case, failure, CAUSES["unknown"], [answer], self.backend, self.machine)
        if alike:
            return replace(entry, status="accepted", group=alike.group, note=f"{UNSHRUNK} It may be {alike.id}.")
        return replace(entry, note=UNSHRUNK)

    def _may_be(self, entry: Entry) -> bool:
        ops = {call.op for call in self.case.calls}
        same_code = is_or_extends(self.backend, entry.backend) and entry.gradient <= self.case.gradient
        same_code &= entry.dtype in FORMATS or self.case.dtype not in FORMATS
        same_code &= self.case.rearranged or entry.cause not in ("layout", "out-argument")
        same_code &= {each.kind for each in entry.case.transforms} <= set(self.case.nest)
        kinds = {entry.kind, self.failure.kind}
        return same_code and set(entry.op.split("+")) <= ops and (len(kinds) == 1 or kinds <= set(WRONG_VALUE))
