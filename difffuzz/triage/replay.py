"""Runs one saved case again, and says whether it still fails as it did."""

import contextlib
from dataclasses import dataclass, replace
from typing import Literal

from difffuzz.backends.client import PATIENCE_TO_REPLAY, Backend
from difffuzz.backends.spec import is_or_extends
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle.discrepancy import AS_BEFORE, FATAL, WRONG_VALUE, Discrepancy, Severity
from difffuzz.scopes.scope import Scope
from difffuzz.subject import CannotReplay, subject_of
from difffuzz.triage.answers import has_moved, machine, shown
from difffuzz.triage.flaky import repeat, tries_for
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.regression import candidates
from difffuzz.triage.scoping.measure import measured_scope
from difffuzz.triage.trial import Trial

Replay = Literal["reproduces", "fixed", "not there", "changed", "skipped"]

RETRIES = 4  # For an entry that needs earlier calls.
MOST_SECONDS = 60.0  # For an entry that fails only now and then.


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    backend: str
    result: Replay
    detail: str = ""
    damaged: bool = False  # The entry holds no valid call.
    counts: bool = True  # Its backend is one that `--target` names.
    regression: bool | None = None  # It fails, and does not on its backend's baseline. None without one.

    def fails(self, strict: bool, fail_on: Severity = "low") -> bool:
        """Say whether it makes the command fail. An accepted entry excuses its own failure, and not a changed one."""
        if self.regression is not None:
            return self.counts and self.regression and self.entry.fails_if_broken(strict, fail_on)
        reproduces_open = self.result == "reproduces" and self.entry.is_open(strict, fail_on)
        return self.counts and (self.result == "changed" or reproduces_open)


def replay_on(lab: Lab, entry: Entry, backend: Backend) -> Replayed:
    """Replay an entry on one backend."""
    try:
        worker, case = subject_of(entry.case).for_replay(lab, backend, entry, restore(entry.case, lab.catalogue))
        trial = Trial(lab, worker, case, entry.discrepancy)
        examined, failure = _run(entry, trial)
    except CannotReplay as reason:
        return Replayed(entry, backend.label, "skipped", str(reason))
    except (InvalidCall, MemoryError) as error:
        return Replayed(entry, backend.label, "skipped", f"it holds no valid call: {error}", damaged=True)
    if not failure:
        return Replayed(entry, backend.label, *_without_its_failure(entry, worker, examined))
    if gave := _other_value(entry, replace(trial, failure=failure, outcome=examined.outcome)):
        return Replayed(entry, backend.label, "changed", f"now {gave}, and it was {entry.discrepancy.got}")
    is_its_library = is_or_extends(worker.name, entry.backend)
    if entry.status == "accepted" and is_its_library and entry.is_fixed_in(worker.traits.version):
        detail = f"it is marked as fixed in {entry.fixed_in}"
        return Replayed(replace(entry, status="open"), backend.label, "reproduces", detail)
    return Replayed(entry, backend.label, "reproduces")


def scope_on_its_version(lab: Lab, entry: Entry, backend: Backend, deadline: float | None) -> Scope | None:
    """Measure an entry's scope, if its wrong value comes again on the version that it records.

    Anywhere else a regression could be measured into it.
    """
    if entry.backend != backend.name or not entry.failed_on(backend.name, backend.traits.version):
        return None
    trial = failing_trial(lab, entry, backend)
    return measured_scope(trial, [], deadline, entry.rate) if trial and not _other_value(entry, trial) else None


def failing_trial(lab: Lab, entry: Entry, backend: Backend) -> Trial | None:
    """Run an entry's case, and return it with its failure if that shows."""
    with contextlib.suppress(CannotReplay, InvalidCall, MemoryError):
        worker, case = subject_of(entry.case).for_replay(lab, backend, entry, restore(entry.case, lab.catalogue))
        examined, failure = _run(entry, trial := Trial(lab, worker, case, entry.discrepancy))
        if failure:
            return replace(trial, failure=failure, outcome=examined.outcome)
    return None


def _run(entry: Entry, trial: Trial) -> tuple[Examined, Discrepancy | None]:
    """Run the case as often as its failure may need, and return that failure if it shows."""
    subject, flaky = subject_of(entry.case), entry.repeats == "flaky"
    patience = PATIENCE_TO_REPLAY if entry.kind == "hang" else None

    def pick(found: list[Discrepancy]) -> Discrepancy | None:
        garbage = flaky and entry.kind in WRONG_VALUE  # It may be wrong in another way each time.
        alike = (f for f in found if subject.reproduces(entry, f) or (garbage and f.kind in WRONG_VALUE))
        return min(alike, key=lambda each: bool(each.known), default=None)  # A known bug may show beside its own.

    for _ in range(RETRIES if trial.case.earlier else 1):
        if trial.case.earlier:
            trial.backend.refresh()
        if flaky:
            examined, failure, *_ = repeat(trial, pick, tries_for(entry.rate), 1, MOST_SECONDS, patience, precise=True)
        else:
            examined = trial.lab.examine(trial.backend, trial.case, precise=True, patience=patience)
            may_refuse = entry.discrepancy.want != AS_BEFORE or trial.backend.start_baseline
            failure = pick(examined.verdict.discrepancies if may_refuse else candidates(trial.case, *examined))
        if failure:
            break
    return examined, failure


def _without_its_failure(entry: Entry, backend: Backend, examined: Examined) -> tuple[Replay, str]:
    """Return the result and its detail for a case that did not fail as its entry says."""
    outcome, verdict = examined
    if other := next((each for each in verdict.discrepancies if not each.policy), None):
        return "changed", f"now {other.kind}: {other.got}"
    if outcome.status == "returned" and not verdict.cases:
        return "skipped", "the reference decides none of its values"
    if outcome.status == "skipped" or (outcome.status == "raised" and entry.kind not in FATAL):
        return "skipped", outcome.message
    if is_or_extends(backend.name, entry.backend) and entry.came_after(backend.traits.version):
        return "not there", f"it was found in {entry.answers[0].version}, which is later"
    excused = ", ".join(f"covered by the policy {each.policy}" for each in verdict.discrepancies)
    return "fixed", outcome.message or excused or _other_hardware(entry, backend)


def _other_value(entry: Entry, trial: Trial) -> str:
    """Return what the entry's element now holds, if that is plainly not the same error."""
    old = entry.discrepancy
    has_one_value = old.kind in WRONG_VALUE and not (old.policy or old.inconsistent) and entry.repeats == "always"
    if not has_one_value or subject_of(entry.case).may_give_any_value(entry, trial):
        return ""
    assert trial.outcome
    is_of_a_law = old.output >= len(trial.outcome.outputs)  # The oracle computes those, so no outcome holds them.
    new = trial.failure.got if is_of_a_law else shown(trial.outcome, old).partition(" ")[0]
    with contextlib.suppress(ValueError):  # An entry is data, and may hold anything.
        if has_moved(old, new):
            return new
    return ""


def _other_hardware(entry: Entry, backend: Backend) -> str:
    """Warn if this very release failed elsewhere. Kernels are picked by processor, so nothing may have been mended."""
    same_release = entry.backend == backend.name and entry.failed_on(backend.name, backend.traits.version)
    if same_release and entry.machine and entry.machine != machine(backend):
        return f"perhaps only on this hardware: the same version failed on {', '.join(entry.machine.values())}"
    return ""
