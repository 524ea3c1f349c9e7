"""Runs one call many times, to catch a failure that comes only now and then and to measure how often."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from difffuzz.case.model import Data, Outcome
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.triage.lab import Examined
from difffuzz.triage.trial import Trial

CERTAINTY = 12  # Try until this many failures are expected. The chance of seeing none is e**-12, or 1 in 160,000.
LEAST_TRIES = 100
MOST_TRIES = 10**6
MOST_IN_A_BATCH = 2**20  # Elements.
BATCH_SECONDS = 0.1  # Batches double in size until one takes this long.

Picker = Callable[[list[Discrepancy]], Discrepancy | None]  # Finds the sought failure among a verdict's failures.


class Repeated(NamedTuple):
    """How a call fared when it was repeated."""

    examined: Examined  # Of a call that failed, or else of the last.
    failure: Discrepancy | None
    failures: int
    calls: int

    @property
    def rate(self) -> float:
        """The share of calls that fail, never 0. One earlier call, which passed, is counted too."""
        return max(self.failures, 1) / (self.calls + 1)


def tries_for(rate: float) -> int:
    """Return how many calls nearly always show a failure of this rate."""
    return math.ceil(min(max(CERTAINTY / rate, LEAST_TRIES), MOST_TRIES))


def repeat(
    trial: Trial,
    find_failure: Picker,
    tries: int,
    enough: int = 1,
    seconds: float = math.inf,
    patience: float | None = None,
    precise: bool = False,
) -> Repeated:
    """Repeat the trial's case until it has failed `enough` times, or the tries or the seconds are used up."""
    failures, calls, failing = 0, 0, None
    for rows, results in in_batches(trial, tries, seconds, patience, precise):
        calls += rows
        for examined, count in results:
            if failure := find_failure(examined.verdict.discrepancies):
                failures, failing = failures + count, (examined, failure)
        if failures >= enough:
            break
    return Repeated(*failing, failures, calls) if failing else Repeated(examined, None, 0, calls)


def in_batches(
    trial: Trial, tries: int, seconds: float, patience: float | None = None, precise: bool = False
) -> Iterator[tuple[int, list[tuple[Examined, int]]]]:
    """Repeat the trial's case in ever larger batches. Yield each one's size, and its results with their counts."""
    case, references, deadline = trial.case, References(trial.case, precise), time.monotonic() + seconds
    elements = max(sum(each.values.size for each in case.buffers), 1)
    most_rows = 1 if case.earlier else max(MOST_IN_A_BATCH // elements, 1)
    calls, rows = 0, 1
    while not calls or (calls < tries and time.monotonic() < deadline):
        rows, start = min(rows, tries - calls, most_rows), time.monotonic()
        outcomes = _distinct(trial.backend.run(case.take([0] * rows), patience))
        yield rows, [(trial.lab.judge_closely(trial.backend, references, each), count) for each, count in outcomes]
        calls += rows
        if time.monotonic() - start < BATCH_SECONDS:
            rows *= 2


def _distinct(outcomes: list[Outcome]) -> Iterator[tuple[Outcome, int]]:
    """Yield each different result as the outcome of one row, with how often it came, so that it is judged once."""
    for outcome in outcomes:
        effects = {each.row: (each._replace(row=0),) for each in outcome.side_effects}
        rows = outcome.rows[:1] if outcome.status in FATAL else outcome.rows  # A crash ends its batch, and counts once.
        by_result: dict[object, list[int]] = {}
        for place, row in enumerate(rows):
            key = effects.get(row), *(values[place].tobytes() for _, values in outcome.outputs)
            by_result.setdefault(key, []).append(place)
        for places in by_result.values():
            first = places[0]
            outputs = tuple(Data(dtype, values[first : first + 1]) for dtype, values in outcome.outputs)
            yield replace(outcome, rows=(0,), outputs=outputs, side_effects=effects.get(rows[first], ())), len(places)
