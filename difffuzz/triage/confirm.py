"""Confirms a failure before it is reported: it must come in a fresh worker, against the most precise reference."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.client import HANG_SECONDS
from difffuzz.case.edit import one_element
from difffuzz.case.model import Case
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, has_own_element
from difffuzz.shrink.history import FEWER_EARLIER_CALLS
from difffuzz.shrink.sameness import preserved
from difffuzz.subject import subject_of
from difffuzz.triage.budget import REPEATING_SECONDS, shrinker_for
from difffuzz.triage.flaky import in_batches, repeat, tries_for
from difffuzz.triage.lab import Examined
from difffuzz.triage.regression import is_a_regression
from difffuzz.triage.suspect import Suspect
from difffuzz.triage.trial import Trial

STEADY = 8  # A failure that shows in this many calls in a row is taken to show in every call.
STEADY_WHERE_COSTLY = 3  # The same, where each call needs a fresh worker or a compile.
KILLED_ONCE = "a worker was killed once, and not again on the same input"
OLD = "the baseline is wrong there too, at times"


class Dismissed(Exception):
    """What was seen is no failure after all. The reason is counted and shown."""


class Confirmed(NamedTuple):
    trial: Trial
    examined: Examined


def confirm(suspect: Suspect, shrunk: Trial, original: Case, deadline: float | None) -> Confirmed | None:
    """Confirm the shrunk case, or else the original one, each alone and then after earlier calls.

    Returns None if the failure does not come every time, and raises `Dismissed` if it is no failure.
    """
    hangs = shrunk.failure.kind == "hang"
    cases: Sequence[Case] = [shrunk.case, original]
    if hangs and subject_of(original).costly:  # A large case of a slow kernel would pass for a hang.
        cases = [shrunk.case]
    for case in cases:
        # An exact reference may dismiss the failure at once. A measured one may pass the small case and fail the large.
        may_dismiss = subject_of(case).exact or case is cases[-1]
        if confirmed := _in_a_fresh_worker(replace(shrunk, case=case), may_dismiss=may_dismiss):
            return confirmed
        if not hangs and (confirmed := _after_earlier_calls(suspect, replace(shrunk, case=case), deadline)):
            return confirmed
    if hangs:
        raise Dismissed("a hang suspect did not happen in a fresh worker")
    return None


def is_steady(trial: Trial) -> bool:
    """Say whether a failure comes every time. A wrong value that is garbage may be another value each time."""
    failure = trial.failure
    if failure.kind == "hang":
        return True
    find_failure = functools.partial(preserved, failure, trial.case, loosely=True)
    # Each such failure needs a fresh worker or a compile, and a batch of calls would show only the first.
    compiles_again = failure.kind == "error" and trial.backend.traits.specializes
    if failure.kind in (*FATAL, "memory") or failure.poisons or trial.case.earlier or compiles_again:
        return all(find_failure(trial.probe(trial.case)) for _ in range(STEADY_WHERE_COSTLY))
    repeated = repeat(trial, find_failure, STEADY, enough=STEADY)
    return repeated.failures == repeated.calls


def is_in_the_baseline_too(trial: Trial, rate: float = 1.0) -> bool:
    """Repeat a regression's case on the baseline. An old bug that reads unwritten memory may be right by chance."""
    if not (baseline := trial.backend.baseline):
        return False
    is_refused = trial.failure.baseline and trial.failure.baseline[-1] == "skipped"
    if is_refused and has_own_element(trial.case, trial.failure):  # That may be only for another element's sake.
        alone, lab = one_element(trial.case, trial.failure.index), trial.lab
        outcome, verdict = lab.examine(trial.backend, alone)
        if not verdict.discrepancies and lab.judge_alone(trial.backend, References(alone), outcome).verdict.wrong:
            return True
    theirs = replace(trial, backend=baseline)
    baseline.prepare_for(trial.case)
    batches = in_batches(theirs, tries_for(rate), REPEATING_SECONDS)
    return not all(is_a_regression(trial.failure, *each) for _, results in batches for each, _ in results)


def _after_earlier_calls(suspect: Suspect, trial: Trial, deadline: float | None) -> Confirmed | None:
    """Find earlier calls after which the case fails in a fresh worker, and keep as few of them as it needs."""
    may_dismiss = subject_of(trial.case).exact
    for earlier in suspect.histories(trial.case):
        if confirmed := _in_a_fresh_worker(replace(trial, case=replace(trial.case, earlier=earlier)), may_dismiss):
            shrinker = shrinker_for(confirmed.trial, deadline)
            shrinker.shrink([FEWER_EARLIER_CALLS])
            return _in_a_fresh_worker(replace(trial, case=shrinker.case), may_dismiss) or confirmed
    return None


def _in_a_fresh_worker(trial: Trial, may_dismiss: bool) -> Confirmed | None:
    """Run the case again, judge it by the precise reference, and return the failure if it comes every time.

    With `may_dismiss`, raise `Dismissed` if only the quick reference finds fault with the result.
    """
    lab, backend, case, failure = trial.lab, trial.backend, trial.case, trial.failure
    if not failure.policy:  # A documented behaviour is checked in the worker that is running.
        backend.refresh()
    examined = lab.examine(backend, case, precise=True, patience=HANG_SECONDS if failure.kind == "hang" else None)
    if found := trial.same_failure(case, examined.verdict.discrepancies, loosely=True):  # Its kind may change.
        trial = replace(trial, failure=found, outcome=examined.outcome)
        return Confirmed(trial, examined) if is_steady(trial) else None
    if may_dismiss:
        quick = lab.judge(backend, References(case), examined.outcome).verdict.discrepancies
        if trial.same_failure(case, quick, loosely=True):
            means = "arbitrary precision" if subject_of(case).exact else "more noisy runs"
            raise Dismissed(f"{means} cleared a suspect")
    return None
