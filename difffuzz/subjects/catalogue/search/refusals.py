"""Counts the calls that backends refuse, so that the scheduler stops asking for what they do not have."""

import math
from collections import defaultdict

from difffuzz.backends.client import Backend
from difffuzz.strategies.goals import Goal
from difffuzz.subjects.catalogue.search.running import CatalogueBatch
from difffuzz.subjects.catalogue.search.work_item import WorkItem

ATTEMPTS = 3  # How often a small case is tried.
MOST_REFUSALS = 6  # Of an operator's call form.
TAKEN = -math.inf  # As a count: it has run once, so no number of refusals adds up to giving up.


class Refusals:
    """One backend group's counts."""

    def __init__(self) -> None:
        self._of_items: defaultdict[tuple[WorkItem, Backend], float] = defaultdict(float)
        self._of_forms: defaultdict[tuple[str, str], float] = defaultdict(float)

    def count_small_case(self, item: WorkItem, batch: CatalogueBatch) -> None:
        """Note which backends took or refused a small case of this item."""
        for backend in batch.judged | batch.refused:
            self._of_items[item, backend] += TAKEN if backend in batch.judged else 1

    def may_yet_take(self, item: WorkItem, backends: frozenset[Backend]) -> frozenset[Backend]:
        """Return the backends, without those that keep refusing the item and have never taken it."""
        return frozenset(each for each in backends if self._of_items[item, each] < ATTEMPTS)

    def count_form(self, batch: CatalogueBatch) -> None:
        """Note whether any backend took a call that writes in place or to `out`."""
        if batch.judged or batch.refused:
            self._of_forms[batch.case.op, batch.case.call.form] += TAKEN if batch.judged else 1

    def in_a_usable_form(self, item: WorkItem, goal: Goal) -> Goal:
        """Return the goal, as a plain function call if no backend has its form for this operator."""
        form = "out" if goal.form.startswith("out") else goal.form
        return goal._replace(form="function") if self._of_forms[item.op.name, form] > MOST_REFUSALS else goal
