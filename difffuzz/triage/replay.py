"""Judges one saved case again."""

import contextlib
from dataclasses import dataclass, replace
from typing import Literal

from difffuzz.backends.client import PATIENCE_TO_CONFIRM, Backend
from difffuzz.case.model import Case
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, TWIN, WRONG_VALUE, Discrepancy, Severity
from difffuzz.subjects.catalogue.answers import machine, shown
from difffuzz.subjects.catalogue.causes import Trial, cause_named
from difffuzz.subjects.catalogue.recognise import covers, has_moved
from difffuzz.subjects.opinfo.record import of_the_table
from difffuzz.triage.examine import Lab
from difffuzz.triage.unsteady import Sighting, tries_for, watch

Result = Literal["reproduces", "fixed", "changed", "skipped"]
RETRIES = 4  # For an entry that needs earlier calls.
MOST_SECONDS = 60.0


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    backend: str
    result: Result
    detail: str = ""
    damaged: bool = False  # The entry holds no valid call.
    counts: bool = True  # Its backend is one that `--target` names.

    def fails(self, strict: bool, fail_on: Severity = "low") -> bool:
        """An accepted entry excuses its own failure, and not another, whose harm is not known."""
        return self.counts and (
            self.result == "changed" or (self.result == "reproduces" and self.entry.is_open(strict, fail_on))
        )


def replay_on(lab: Lab, entry: Entry, backend: Backend) -> Replayed:
    try:
        case = restore(entry.case, lab.catalogue)
        if of_the_table(case) and backend.spec.has_a_table:
            ready, absent = lab.probe([replace(backend.spec, table=True)])
            if not ready:
                return Replayed(
                    entry, backend.label, "skipped", f"torch's table cannot be read: {min(absent.values())}"
                )
            backend = ready[0]
        elif of_the_table(case):
            return Replayed(entry, backend.label, "skipped", "it is a case of torch's table")
        elif domain := backend.traits.domain:
            if misfit := domain.misfit(case):
                return Replayed(entry, backend.label, "skipped", misfit)
            case = domain.adopted(case)
        elif case.pair:
            return Replayed(entry, backend.label, "skipped", f"it is a case of {entry.backend}")
        for each in () if case.pair else (*case.earlier, case):
            result_of(each)  # Refuses a call that makes no sense, or is too large, before a worker sees it.
        examined, failure, *_ = _run(lab, entry, backend, case)
    except (InvalidCall, MemoryError) as error:
        return Replayed(entry, backend.label, "skipped", f"it holds no valid call: {error}", damaged=True)
    outcome, verdict = examined
    if failure and (gave := _other_value(entry, Trial(lab, backend, case, failure, outcome))):
        return Replayed(entry, backend.label, "changed", f"now {gave}, and it was {entry.discrepancy.got}")
    if failure:
        return Replayed(entry, backend.label, "reproduces")
    if other := next((each for each in verdict.discrepancies if not each.policy), None):
        return Replayed(entry, backend.label, "changed", f"now {other.kind}: {other.got}")
    if case.pair and outcome.status == "returned" and not verdict.cases:
        return Replayed(entry, backend.label, "skipped", "the reference decides none of its values")
    if outcome.status == "skipped" or (outcome.status == "raised" and entry.kind not in FATAL):
        return Replayed(entry, backend.label, "skipped", outcome.message)
    excused = ", ".join(f"covered by the policy {each.policy}" for each in verdict.discrepancies)
    return Replayed(entry, backend.label, "fixed", outcome.message or excused or _other_hardware(entry, backend))


def _run(lab: Lab, entry: Entry, backend: Backend, case: Case) -> Sighting:
    def covered(found: list[Discrepancy]) -> Discrepancy | None:
        garbage = entry.repeats == "flaky" and entry.kind in WRONG_VALUE
        return next((each for each in found if covers(entry, each) or (garbage and each.kind in WRONG_VALUE)), None)

    patience = PATIENCE_TO_CONFIRM if entry.kind == "hang" else None
    tries = tries_for(entry.rate) if entry.repeats == "flaky" else 1
    for _ in range(RETRIES if case.earlier else 1):
        if case.earlier:
            backend.refresh()
        references = References(case, precise=True)
        if tries > 1:
            sighting = watch(lab, backend, references, covered, tries, seconds=MOST_SECONDS, patience=patience)
        else:
            examined = lab.examine(backend, case, True, patience)
            sighting = Sighting(examined, covered(examined.verdict.discrepancies), 0, 1)
        if sighting.failure:
            break
    return sighting


def _other_value(entry: Entry, trial: Trial) -> str:
    """What the entry's element now holds, if that is plainly not the same error."""
    old, cause = entry.discrepancy, cause_named(entry.cause)
    if old.kind not in WRONG_VALUE or old.policy or old.exact == TWIN or entry.repeats != "always":
        return ""
    if cause.name in ("layout", "out-argument") or (cause.model and cause.exact and trial.fits(cause.model)):
        return ""  # The first two may give whatever happens to be in memory.
    assert trial.outcome
    new = shown(trial.outcome, old).partition(" ")[0]
    with contextlib.suppress(ValueError):  # An entry is data, and may hold anything.
        if has_moved(old, new):
            return new
    return ""


def _other_hardware(entry: Entry, backend: Backend) -> str:
    """Kernels are picked by processor, so the very release that failed may pass here with nothing mended."""
    same_release = entry.backend == backend.name and entry.failed_on(backend.name, backend.traits.version)
    if same_release and entry.machine and entry.machine != machine(backend):
        return f"perhaps only on this hardware: the same version failed on {', '.join(entry.machine.values())}"
    return ""
