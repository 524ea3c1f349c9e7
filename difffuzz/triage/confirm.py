"""Confirms a failure before it is reported: it must come in a fresh worker, against the most precise reference."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.client import HANG_SECONDS
from difffuzz.case.model import Case
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.shrink.history import FEWER_EARLIER_CALLS
from difffuzz.shrink.sameness import preserved
from difffuzz.subject import subject_of
from difffuzz.triage.budget import shrinker_for
from difffuzz.triage.flaky import repeat
from difffuzz.triage.lab import Examined
from difffuzz.triage.suspect import Suspect
from difffuzz.triage.trial import Trial

STEADY = 8  # A failure that shows in so many calls running is taken to show in all,
STEADY_WHERE_COSTLY = 3  # or in so many, where each needs a fresh worker.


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
        # An exact reference settles it. A measured one may clear a small case, and yet refuse the large one.
        is_final = subject_of(case).exact or case is cases[-1]
        if confirmed := _in_a_fresh_worker(replace(shrunk, case=case), may_dismiss=is_final):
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
    pick = functools.partial(preserved, failure, trial.case, loosely=True)
    # Each of these needs a fresh worker, and a batch of them would show only its first failure.
    if failure.kind in (*FATAL, "memory") or failure.poisons or trial.case.earlier:
        return all(pick(trial.probe(trial.case)) for _ in range(STEADY_WHERE_COSTLY))
    repeated = repeat(trial, pick, STEADY, enough=STEADY)
    return repeated.failures == repeated.calls


def _after_earlier_calls(suspect: Suspect, trial: Trial, deadline: float | None) -> Confirmed | None:
    """Find earlier calls after which the case fails in a fresh worker, and keep as few of them as it needs."""
    is_final = subject_of(trial.case).exact
    for earlier in suspect.histories(trial.case):
        if confirmed := _in_a_fresh_worker(replace(trial, case=replace(trial.case, earlier=earlier)), is_final):
            shrinker = shrinker_for(confirmed.trial, deadline)
            shrinker.shrink([FEWER_EARLIER_CALLS])
            return _in_a_fresh_worker(replace(trial, case=shrinker.case), is_final) or confirmed
    return None


def _in_a_fresh_worker(trial: Trial, may_dismiss: bool) -> Confirmed | None:
    lab, backend, case, failure = trial.lab, trial.backend, trial.case, trial.failure
    if not failure.policy:
        backend.refresh()
    examined = lab.examine(backend, case, precise=True, patience=HANG_SECONDS if failure.kind == "hang" else None)
    if found := preserved(failure, case, examined.verdict.discrepancies, loosely=True):  # Its kind may change.
        trial = replace(trial, failure=found, outcome=examined.outcome)
        return Confirmed(trial, examined) if is_steady(trial) else None
    if may_dismiss:
        quick = lab.judge(backend, References(case), examined.outcome).verdict.discrepancies
        if preserved(failure, case, quick, loosely=True):
            means = "arbitrary precision" if subject_of(case).exact else "more noisy runs"
            raise Dismissed(f"{means} cleared a suspect")
    return None
