"""Decides which work item (an operator in a dtype) has the next turn: the one that is due first.

An item is due later the more time it has had, and the greater its `delay`. Only the order of these times matters.
"""

import heapq
import math
import random
from collections.abc import Sequence

from difffuzz.strategies.goals import CallKind
from difffuzz.subjects.catalogue.search.work_item import WorkItem

FIRST_GRIDS = 0.5  # One compile runs all of an elementwise item's values, so those come before most small cases.
SECOND_TURN = 1.5  # After so many goals' time, a quick item runs the rest of its core goals.
EARLY_GOALS = 20  # Any other item gets so many after its small cases, however slow its reference.
THIRD_TURN = 5  # They begin after so many goals' time.
LATER = 3  # So many times later: an item that has run its core goals, and again once it has run them all.


class WorkQueue:
    """The items that wait for a turn."""

    def __init__(self, items: Sequence[WorkItem], usual_seconds: float, rng: random.Random) -> None:
        """Take a goal to cost `usual_seconds` until it has been measured."""
        self._random, self._usual = rng, usual_seconds
        self._heap: list[tuple[float, float, WorkItem]] = []
        for item in items:
            self.put(item, usual_seconds)

    def __len__(self) -> int:
        return len(self._heap)

    def take(self) -> WorkItem:
        """Remove the item that is due first, and return it."""
        return heapq.heappop(self._heap)[-1]

    def put(self, item: WorkItem, seconds: float) -> None:
        """Queue an item whose last goals took so many seconds each."""
        jitter = self._random.random()
        heapq.heappush(self._heap, (self._due(item, seconds, jitter), jitter, item))

    def _due(self, item: WorkItem, seconds: float, jitter: float) -> float:
        """Return when the item is due. A first turn costs more than usual, so most have one before any has a second."""
        usual = self._usual * (1 + jitter)
        if item.in_small_cases:
            if item.eager:
                return usual * item.small_case_delay * math.sqrt(1 + item.done)
            # One operator's compile may take a hundred times as long as another's, so the measured time counts too.
            return usual * item.small_case_delay * math.sqrt((1 + item.done) * seconds / self._usual)
        if not item.done:
            if item.eager or item.traits.wraps:
                return usual * item.delay
            # Where each call is a compile, a first call in another dtype tells more than a second in this one.
            return usual * FIRST_GRIDS * math.sqrt(item.delay)
        if item.quick and item.done < item.core_end:  # These cost much alike, and a few goals are no measure.
            return usual * SECOND_TURN * item.delay
        past_small_cases = item.done - len(item.small_goals)
        if item.eager and not item.op.elementwise and past_small_cases < EARLY_GOALS:
            # Its first goal holds every class of value, and costs far more than those that follow.
            return self._usual * (THIRD_TURN + 2 * (past_small_cases + jitter)) * item.delay
        return _due_by_time_spent(item, item.done * seconds)


def _due_by_time_spent(item: WorkItem, spent: float) -> float:
    """Weigh the seconds that an item has had by what its next goals are worth."""
    setbacks = 0
    if item.done >= item.core_end:  # From there on, a derivative gives few values for its time.
        setbacks += 1 if item.kind is CallKind.PLAIN else 2
    if item.done >= item.total:
        setbacks += 1
    worth = item.op.weight / 2 if item.eager else 1 / LATER
    return spent * math.pow(LATER, setbacks) / worth * item.delay
