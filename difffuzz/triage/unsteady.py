"""Runs one call many times, for a failure that comes now and then."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.client import Backend
from difffuzz.case.model import Data, Outcome
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.triage.examine import Examined, Lab

CERTAINTY = 12  # So many times the calls that one failure takes will miss it once in 160,000 tries.
LEAST_TRIES = 100
MOST_TRIES = 10**6
MOST_IN_A_BATCH = 2**20  # Elements.
BATCH_SECONDS = 0.1


class Sighting(NamedTuple):
    examined: Examined  # Of a call that failed, or else of the last.
    failure: Discrepancy | None
    failures: int
    calls: int

    @property
    def rate(self) -> float:
        """The call that passed before it was watched counts too."""
        return max(self.failures, 1) / (self.calls + 1)


def tries_for(rate: float) -> int:
    return math.ceil(min(max(CERTAINTY / rate, LEAST_TRIES), MOST_TRIES))


def watch(
    lab: Lab,
    backend: Backend,
    references: References,
    sought: Callable[[list[Discrepancy]], Discrepancy | None],
    tries: int,
    enough: int = 1,
    seconds: float = math.inf,
    patience: float | None = None,
) -> Sighting:
    """Until it has seen `enough` failures, or has run out of tries or time."""
    case, ends, size = references.case, time.monotonic() + seconds, 1
    room = 1 if case.earlier else max(MOST_IN_A_BATCH // max(sum(each.values.size for each in case.buffers), 1), 1)
    failures, calls, seen = 0, 0, None
    while not calls or (calls < tries and failures < enough and time.monotonic() < ends):
        size, start = min(size, tries - calls, room), time.monotonic()
        for outcome, count in _distinct(backend.run(case.take([0] * size), patience)):
            examined = lab.scrutinise(backend, references, outcome)
            if failure := sought(examined.verdict.discrepancies):
                failures, seen = failures + count, (examined, failure)
        calls += size
        size *= 2 if time.monotonic() - start < BATCH_SECONDS else 1
    return Sighting(seen[0] if seen else examined, seen[1] if seen else None, failures, calls)


def _distinct(outcomes: list[Outcome]) -> Iterator[tuple[Outcome, int]]:
    """Each different result as that of one row, with how often it came. A crash ends its batch, and counts once."""
    for outcome in outcomes:
        strays = {each.row: each._replace(row=0) for each in outcome.strays}
        places: dict[object, list[int]] = {}
        for place, row in enumerate(outcome.rows[:1] if outcome.status in FATAL else outcome.rows):
            key = strays.get(row), *(values[place].tobytes() for _, values in outcome.outputs)
            places.setdefault(key, []).append(place)
        for first, *more in places.values():
            outputs = tuple(Data(dtype, values[first : first + 1]) for dtype, values in outcome.outputs)
            stray = tuple(filter(None, [strays.get(outcome.rows[first])]))
            yield replace(outcome, rows=(0,), outputs=outputs, strays=stray), 1 + len(more)
