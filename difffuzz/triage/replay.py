"""Judges one saved case again."""

from dataclasses import dataclass
from typing import Literal

from difffuzz.backends.client import PATIENCE_TO_CONFIRM, Backend, Unavailable
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import INVALID, result_of
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.triage.answers import machine
from difffuzz.triage.examine import Lab
from difffuzz.triage.investigate import RETRIES
from difffuzz.triage.recognise import covers

Result = Literal["reproduces", "fixed", "changed", "skipped"]


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    backend: str
    result: Result
    detail: str = ""
    damaged: bool = False  # The entry holds no valid call.
    counts: bool = True  # Its backend is one that `--target` names.

    def fails(self, strict: bool) -> bool:
        """An accepted entry excuses its own failure, and not another."""
        return self.counts and (
            self.result == "changed" or (self.result == "reproduces" and self.entry.is_open(strict))
        )


def replay_on(lab: Lab, entry: Entry, backend: Backend) -> Replayed:
    patience = PATIENCE_TO_CONFIRM if entry.kind == "hang" else None
    for _ in range(RETRIES if entry.repeats == "flaky" else 1):
        if entry.case.earlier:
            backend.refresh()
        try:
            case = restore(entry.case, lab.catalogue)
            for each in (*case.earlier, case):
                result_of(each)  # Refuses a call that makes no sense, or is too large, before a worker sees it.
            outcome, verdict = lab.examine(backend, case, True, patience)
        except Unavailable:
            raise
        except (*INVALID, ArithmeticError, AttributeError, MemoryError) as error:
            return Replayed(entry, backend.label, "skipped", f"it holds no valid call: {error}", damaged=True)
        if any(covers(entry, each) for each in verdict.discrepancies):
            return Replayed(entry, backend.label, "reproduces")
    if other := next((each for each in verdict.discrepancies if not each.policy), None):
        return Replayed(entry, backend.label, "changed", f"now {other.kind}: {other.got}")
    if outcome.status == "skipped" or (outcome.status == "raised" and entry.kind not in FATAL):
        return Replayed(entry, backend.label, "skipped", outcome.message)
    excused = ", ".join(f"covered by the policy {each.policy}" for each in verdict.discrepancies)
    return Replayed(entry, backend.label, "fixed", outcome.message or excused or _other_hardware(entry, backend))


def _other_hardware(entry: Entry, backend: Backend) -> str:
    """Kernels are picked by processor, so the very release that failed may pass here with nothing mended."""
    same_release = entry.backend == backend.name and entry.failed_on(backend.name, backend.traits.version)
    if same_release and entry.machine and entry.machine != machine(backend):
        return f"perhaps only on this hardware: the same version failed on {', '.join(entry.machine.values())}"
    return ""
