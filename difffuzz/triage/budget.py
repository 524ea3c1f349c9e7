"""Shrinks a trial's case on its backend, within a budget of seconds and of probes, which are runs of a candidate."""

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import replace

from difffuzz.backends.client import HANG_SECONDS
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.shrink.sameness import preserved
from difffuzz.shrink.shrinker import Attempt, Probe, Shrinker
from difffuzz.subject import subject_of
from difffuzz.triage.flaky import Repeated, repeat
from difffuzz.triage.foresight import Foresight
from difffuzz.triage.trial import Trial

FEWEST_PROBES = 6  # Enough to tell whether the layout, the call form and extreme values matter, which is part of an id.
MOST_PROBES = 400
MOST_SLOW_PROBES = 120  # Where each probe hangs, compiles or is repeated.
SECONDS = 4.0  # For shrinking one finding. A crash, a hang or a costly subject gets three times as long.
COMPILES = 40  # The time that this many compiles take is added to `SECONDS`.
VALUES_OVERRUN = 1.5  # A candidate that changes only values needs no compile, so its budget is this much larger.
RESERVED_COMPILES = 10  # The end of a run is kept free for as long as these take, to confirm the finding.
REPEATING_SECONDS = 3.0  # For each look at a failure that comes only now and then.


def has_time(trial: Trial, deadline: float | None) -> bool:
    """Say whether a run that ends at `deadline` on the monotonic clock has time for more experiments."""
    return deadline is None or time.monotonic() < deadline - RESERVED_COMPILES * trial.backend.traits.compile_seconds


def repeat_briefly(trial: Trial, tries: int, enough: int = 1) -> Repeated:
    """Repeat the trial's case for a few seconds at most, looking for its failure."""
    patience = HANG_SECONDS if trial.failure.kind == "hang" else None
    find_failure = functools.partial(preserved, trial.failure, trial.case)
    return repeat(trial, find_failure, tries, enough, seconds=REPEATING_SECONDS, patience=patience)


def shrinker_for(trial: Trial, deadline: float | None, tries: int = 1) -> Shrinker:
    """Make a shrinker that runs each candidate up to `tries` times. Without a `deadline`, only probes limit it."""
    subject, traits, kind = subject_of(trial.case), trial.backend.traits, trial.failure.kind
    most_probes = MOST_SLOW_PROBES if kind == "hang" or traits.compile_seconds or tries > 1 else MOST_PROBES
    start, seconds, probes = time.monotonic(), _seconds_for(trial, deadline), 0

    def probe(candidate: Case) -> list[Discrepancy]:
        nonlocal probes
        probes += 1
        if tries == 1:
            return trial.probe(candidate)
        trial.backend.prepare_for(candidate)
        with contextlib.suppress(InvalidCall):
            return repeat_briefly(replace(trial, case=candidate), tries).examined.verdict.discrepancies
        return []

    def has_budget(only_values: bool) -> bool:
        factor = VALUES_OVERRUN if only_values and kind not in FATAL and not traits.specializes else 1
        in_time = deadline is None or (time.monotonic() < start + factor * seconds and has_time(trial, deadline))
        return probes < FEWEST_PROBES or (probes < factor * most_probes and in_time)

    still_fails = functools.partial(_or_a_known_part, trial, subject.passes(trial).still_fails, probe)
    return Shrinker(trial.case, trial.failure, still_fails, has_budget, Foresight(trial).build_ahead)


def _or_a_known_part(
    trial: Trial, still_fails: Callable[[Attempt, Probe], Discrepancy | None], probe: Probe, attempt: Attempt
) -> Discrepancy | None:
    """Return a candidate's failure. It may be a known bug only if the candidate is a part of the case.

    A program or a derivative is wrong through a known bug if one of its calls has that bug on the same values,
    and it is no more wrong than that could explain.
    """
    case, candidate, goal, _ = attempt
    if (case.op, case.nest) == (candidate.op, candidate.nest):
        return still_fails(attempt, probe)
    found: list[Discrepancy] = []
    # An eager program runs nothing but its calls, and the search tests each of those alone.
    is_only_its_calls = case.nest == candidate.nest and not trial.backend.traits.wraps

    def may_stand_for_it(part: Case, failure: Discrepancy) -> bool:
        if is_only_its_calls or failure.known in ("", goal.known):
            return True
        return trial.lab.known.could_explain(part, failure, case, goal)

    def unmarked(part: Case) -> list[Discrepancy]:
        own = sorted((each for each in probe(part) if may_stand_for_it(part, each)), key=lambda each: each.known)
        found.extend(own)
        return [replace(each, known=goal.known) for each in own]

    failure = still_fails(attempt, unmarked)
    return failure and found[found.index(failure)]


def time_to_measure(trial: Trial, deadline: float | None) -> Callable[[], bool]:
    """Return a test of whether a finding's scope may still be measured. It gets as long as shrinking does."""
    end = time.monotonic() + _seconds_for(trial, deadline)
    return lambda: deadline is None or (time.monotonic() < end and has_time(trial, deadline))


def _seconds_for(trial: Trial, deadline: float | None) -> float:
    """Return the time for one step of a study. A costly one leaves most of the run's rest to the steps after it."""
    is_costly = subject_of(trial.case).costly
    is_slow = trial.failure.kind in FATAL or is_costly
    seconds = (3 * SECONDS if is_slow else SECONDS) + COMPILES * trial.backend.traits.compile_seconds
    return min(seconds, (deadline - time.monotonic()) / 4) if deadline and is_costly else seconds
