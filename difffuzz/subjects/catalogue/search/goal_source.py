"""Makes the batches that meet a work item's coverage goals, and tries again where a backend refuses one.

A batch has run by the time that the generator which yielded it goes on.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.case.dtypes import Array
from difffuzz.case.edit import distinct_rows
from difffuzz.case.model import Case, Shape
from difffuzz.case.quick import cached_property
from difffuzz.operators.evaluate import Expected, InvalidCall, Reading, result_of
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.comparison import References
from difffuzz.oracle.grid_results import GridResult
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import also_met, template_for
from difffuzz.strategies.goals import LONG_OF_HIGH_RANK, SMALL, Goal, GridGoal
from difffuzz.strategies.template import Template
from difffuzz.strategies.tuning import ATTEMPTS, CANDIDATES, FEW_ROWS, LARGE, SLOW_REFERENCE, Costs
from difffuzz.strategies.value_grid import ValueGrid, value_grid
from difffuzz.strategies.values import RICHEST
from difffuzz.subjects.catalogue.search.running import CatalogueBatch, CatalogueSource
from difffuzz.subjects.catalogue.search.work_item import WorkItem, compiles

Batches = Iterator[list[CatalogueBatch]]
JudgedGrid = tuple[ValueGrid, dict[Backend, GridResult], frozenset[Backend]]


class QuickReferences(References):
    """The references of small cases, which do not try real summation orders to narrow their bounds.

    Those would double the cost of a small call, whose bound is nearly as tight without them.
    """

    def under(self, reading: Reading) -> list[Expected]:
        return super().under(replace(reading, summation_order=0) if reading.summation_order else reading)

    @cached_property
    def of_members(self) -> tuple[References, Shape]:
        members, lengths = References(self.case).of_members
        return QuickReferences(members.case), lengths


class GoalSource(CatalogueSource):
    """The part of a backend group that runs goals. `BackendGroup` decides which, and when."""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, costs: Costs) -> None:
        super().__init__(backends, plan)
        self.costs, self.batch_seconds = costs, costs.seconds
        self._compiles = compiles(backends[0].traits)
        views = any(each.traits.views for each in backends)
        self._expander = Expander(seed, writes=views, repeats=views and not self._compiles)

    def _run_goal(self, item: WorkItem, goal: Goal | GridGoal) -> Batches:
        backends = item.willing or frozenset(item.backends)
        if isinstance(goal, GridGoal):
            return self._run_grid(item, goal, backends)
        return self._run_drawn(item, goal, backends)

    def _run_drawn(self, item: WorkItem, goal: Goal, backends: frozenset[Backend]) -> Batches:
        """Draw a call for the goal, and another for the backends that refuse it."""
        for attempt in range(ATTEMPTS):
            candidates = 1 if attempt else CANDIDATES  # Backends refuse fewer calls of the usual sort.
            pick, gradient = self._expander.pick, item.kind.gradient
            template = template_for(pick, item.op, item.dtype, gradient, goal, item.met, candidates)
            if not (batch := template and self._batch_for(goal, template)):
                self.unmet += not attempt
                return
            batch.only_on = backends
            yield from self._send(batch)
            self._note(item, batch)
            if not batch.refused:
                item.met.update(also_met(goal, template.steps[0]))
            # A trait or a second dtype that is refused would be so again.
            if batch.fatal or goal.trait or goal.partner or not (backends := batch.refused & item.willing):
                return

    def _send(self, batch: CatalogueBatch) -> Batches:
        yield [batch]

    def _note(self, item: WorkItem, batch: CatalogueBatch) -> None:
        item.taken_by |= batch.judged
        item.refusals.update(batch.refused)

    def _batch_for(self, goal: Goal, template: Template) -> CatalogueBatch | None:
        """Fill a goal's call with values. Return None if the call has no answer."""
        if not goal.limit:
            case = self._fill(goal, template)
            references = QuickReferences(case) if goal.size_class == SMALL else None
            at_length = goal.values == "many"
            batch = CatalogueBatch(case, references, template=template, at_length=at_length, as_it_is=goal.as_it_is)
            return replace(batch, first_rows=RICHEST) if goal.size_class == LONG_OF_HIGH_RANK else batch
        try:
            result_of(case := self._expander.expand(template, 1), thorough=True)
        except InvalidCall:  # Most operators have none for so extreme a parameter.
            return None
        return CatalogueBatch(case, template=template)

    def _fill(self, goal: Goal, template: Template) -> Case:
        """Fill a goal's call with a row for each class of value, or with a few rows."""
        few = goal.values == "few" or template.size > LARGE
        if not template.size:
            return self._expander.expand(template, 1)
        if goal.size_class == SMALL:
            return distinct_rows(self._expander.small_case(template, few, ample=self._compiles))
        more = self._affordable_rows(template) if self._compiles or goal.values == "many" else 0
        return distinct_rows(self._expander.cover(template, FEW_ROWS if few else None, template.size <= LARGE, more))

    def _affordable_rows(self, template: Template) -> int:
        """Return how many random rows a call's reference allows. It may be none."""
        rows = min(self.costs.rows, self.costs.values // template.size) if template.size else 0
        is_slow = template.gradient or template.nest or not all(step.operator.elementwise for step in template.steps)
        return rows // SLOW_REFERENCE if is_slow else rows

    def _run_grid(self, item: WorkItem, goal: GridGoal, backends: frozenset[Backend]) -> Batches:
        """Run a new value grid, and then its elements in other shapes, which need no references of their own."""
        grid, results, taking = yield from self._run_as_a_vector(item, backends)
        for size_class in goal.size_classes if taking else ():
            yield [batch := self._in_size(grid, size_class, results, taking)]
            if size_class == LONG_OF_HIGH_RANK and batch.refused and not batch.fatal:  # Some allow few axes.
                yield [self._in_size(grid, "long", results, batch.refused)]
        for size_class in goal.size_classes:  # One value of the grid may be all that the other backends fail on.
            if left := backends - taking:
                yield from self._run_drawn(item, Goal(size_class), left)
        for each in (each for each in goal.then if each not in item.met):
            yield from self._run_drawn(item, each, backends)

    def _in_size(
        self, grid: ValueGrid, size_class: str, results: dict[Backend, GridResult], backends: frozenset[Backend]
    ) -> CatalogueBatch:
        case, index = grid.in_size(size_class, self._expander.pick, self._expander.rng)
        as_it_is = size_class == "tail"  # A long array has one too.
        batch = CatalogueBatch(case, None, backends, grid=results, index=index, as_it_is=as_it_is)
        return replace(batch, first_rows=(0, *grid.rows_of_one_sign(case))) if size_class == "short" else batch

    def _run_as_a_vector(
        self, item: WorkItem, backends: frozenset[Backend]
    ) -> Generator[list[CatalogueBatch], None, JudgedGrid]:
        """Run the plain call of a new value grid, and return it with its judged results and the backends that gave any.

        One element can make a whole call fail. The grid then loses its undefined elements, and after a crash or a hang
        all but the ordinary ones.
        """
        grid = value_grid(item.op, item.dtype, item.kind.gradient, self._expander.pick, self._expander.rng)
        yield [batch := CatalogueBatch(grid.plain(), only_on=backends, grid={})]
        for safe_elements in _defined, _ordinary:
            failed = batch.fatal or (safe_elements is _defined and batch.refused)
            if failed and not (kept := safe_elements(grid)).all() and kept.any():
                grid = grid.where(kept)
                yield [batch := CatalogueBatch(grid.plain(), only_on=backends, grid={})]
        self._note(item, batch)
        results = batch.grid or {}
        return grid, results, frozenset(results).union(each for each in batch.judged if each.start_baseline)


def _defined(grid: ValueGrid) -> Array:
    return References(grid.plain()).defined_elements()


def _ordinary(grid: ValueGrid) -> Array:
    """Mark the elements in which no operand is special or extreme."""
    return np.logical_and.reduce([trigger_levels(column, dtype) == 0 for dtype, column in grid.columns])
