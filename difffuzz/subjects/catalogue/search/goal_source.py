"""Makes the batches that meet a work item's coverage goals, and tries again where a backend refuses one.

A goal is met by a small case, by a rearrangement (values that have been judged already, in another layout or call
form), or by a call that is drawn for it. A batch has run by the time that the generator which yielded it goes on.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.edit import as_function, distinct_rows
from difffuzz.case.model import Case, Shape
from difffuzz.case.quick import cached_property
from difffuzz.operators.evaluate import Expected, InvalidCall, Reading, call_dtypes, result_of
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.comparison import References
from difffuzz.oracle.rearrangements import PlainResult
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import apply_goal, template_for
from difffuzz.strategies.goals import Goal
from difffuzz.strategies.small_cases import SMALL, Sampler
from difffuzz.strategies.template import Template
from difffuzz.strategies.value_grid import ValueGrid, value_grid
from difffuzz.subjects.catalogue.search.limits import LARGE, MOST_IN_A_MESSAGE, BatchLimits
from difffuzz.subjects.catalogue.search.running import CatalogueBatch, CatalogueSource
from difffuzz.subjects.catalogue.search.work_item import WorkItem

Batches = Iterator[list[CatalogueBatch]]
LARGE_ROWS = 4  # For a large call.
POOL_SIZE = 24  # A small case is the most novel of so many calls, or of four times as many where it costs a compile.
ATTEMPTS = 3  # How often a small case is tried.
MOST_REFUSALS = 6  # Of an operator's call form.
TAKEN = -math.inf  # As a count: it has run once, so no number of refusals adds up to giving up.


class JudgedGrid(NamedTuple):
    """A value grid whose plain call has run."""

    grid: ValueGrid
    results: dict[Backend, PlainResult]


class QuickReferences(References):
    """The references of small cases, which do not try real summation orders to narrow their bounds.

    Those would double the cost of a small call, whose bound is nearly as tight without them.
    """

    def under(self, reading: Reading) -> list[Expected]:
        return super().under(replace(reading, summation_order=0))

    @cached_property
    def of_members(self) -> tuple[References, Shape]:
        members, lengths = References(self.case).of_members
        return QuickReferences(members.case), lengths


def is_undecided_derivative(references: References) -> bool:
    """Return whether a case that has been judged is a derivative with no finite bound on any element."""
    references = references.of_members[0] if "vmap" in references.case.nest else references
    if not references.case.gradient:
        return False
    outputs = references.under(Reading(call_dtypes(references.case)[-1][0]))
    return not any(np.isfinite(each.rad).any() and each.mid.size for each in outputs)


class Refusals:
    """Counts the calls that a group's backends refuse, so that the scheduler stops asking for what they do not have."""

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


class GoalSource(CatalogueSource):
    """The part of a backend group that runs goals. `BackendGroup` decides which, and when."""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, limits: BatchLimits) -> None:
        super().__init__(backends, plan)
        self.limits, self.batch_seconds = limits, limits.seconds
        self._expander = Expander(seed, writes=any(each.traits.views for each in backends))
        self._refusals = Refusals()

    def _run_goals(self, item: WorkItem, goals: list[Goal], judged: JudgedGrid | None, past_core: bool) -> Batches:
        """Run these goals of the item: the small cases, and then the others."""
        yield from self._run_small_cases(item, [goal for goal in goals if goal.size_class == SMALL])
        waiting: list[CatalogueBatch] = []
        packed: dict[Goal, CatalogueBatch | None] = {}
        for goal in (goal for goal in goals if goal.size_class != SMALL):
            if judged and self._uses_grid(item, goal):
                if goal != Goal():  # That is the grid's plain call.
                    waiting.append(self._from_grid(judged, goal, past_core))
            elif batch := self._from_packed(item, goal, packed) or self._drawn_for(item, goal):
                waiting.append(batch)
            else:
                self.unmet += 1
            if len(waiting) >= MOST_IN_A_MESSAGE:
                yield from self._send(item, waiting)
                waiting = []
        yield from self._send(item, waiting)
        item.record(self.tally.ledger)

    def _send(self, item: WorkItem, batches: list[CatalogueBatch]) -> Batches:
        """Run the batches. Where a backend refuses to write in place or to `out`, run the plain function instead."""
        if batches:
            yield batches
        again = []
        for batch in (each for each in batches if each.case.call.destination and not each.fatal):
            self._refusals.count_form(batch)
            if refused := batch.refused.intersection(batch.plain or item.backends):
                case = as_function(batch.case)
                again.append(CatalogueBatch(case, plain=batch.plain, index=batch.index, only_on=refused))
        if again:
            yield again

    def _run_small_cases(self, item: WorkItem, goals: list[Goal]) -> Batches:
        """Run a small case for each goal, and then another on the backends for which that one showed nothing."""
        pool_size = POOL_SIZE if item.eager else 4 * POOL_SIZE
        sampler = Sampler(self._expander.pick, item.op, item.dtype, item.seen, pool_size)
        left = [(goal, frozenset(item.backends)) for goal in goals]
        for attempt in range(ATTEMPTS):
            tried = []
            for goal, backends in left:
                if template := sampler.template(item.kind.gradient, goal, novel=attempt == 0):
                    case = distinct_rows(self._expander.small_case(template, goal.values == "few", not item.eager))
                    tried.append((goal, CatalogueBatch(case, QuickReferences(case), backends, template=template)))
                elif attempt == 0:
                    self.unmet += 1
            for start in range(0, len(tried), MOST_IN_A_MESSAGE):
                yield [batch for _, batch in tried[start : start + MOST_IN_A_MESSAGE]]
            left = [(goal, backends) for goal, batch in tried if (backends := self._to_retry(item, batch))]

    def _to_retry(self, item: WorkItem, batch: CatalogueBatch) -> frozenset[Backend]:
        """Return the backends that need another small case, as they refused this one or nothing in it was decided."""
        self._refusals.count_small_case(item, batch)
        if batch.fatal or batch.case.call.destination:
            return frozenset()
        if batch.judged and batch.references and is_undecided_derivative(batch.references):
            return batch.judged
        return self._refusals.may_yet_take(item, batch.refused)

    def _uses_grid(self, item: WorkItem, goal: Goal) -> bool:
        return item.has_grid and not (goal.trait or goal.partner)

    def _run_grid(self, item: WorkItem) -> Generator[list[CatalogueBatch], None, JudgedGrid | None]:
        """Run the plain call of a new value grid, and return the results, unless no backend gave any.

        One element can make a whole call fail. The grid then loses its undefined elements, and after a crash or a hang
        all but the ordinary ones.
        """
        grid = value_grid(item.op, item.dtype, item.kind.gradient, self._expander.pick, self._expander.rng)
        yield [batch := CatalogueBatch(grid.plain(), plain={})]
        for safe_elements in _defined, _ordinary:
            failed = batch.fatal or (safe_elements is _defined and len(batch.judged) < len(item.backends))
            if failed and not (kept := safe_elements(grid)).all() and kept.any():
                grid = grid.where(kept)
                yield [batch := CatalogueBatch(grid.plain(), plain={})]
        return JudgedGrid(grid, batch.plain) if batch.plain else None

    def _from_grid(self, judged: JudgedGrid, goal: Goal, past_core: bool) -> CatalogueBatch:
        rows = self.limits.rows if past_core and goal.size_class != "long" and not judged.grid.gradient else 1
        case, index = judged.grid.rearrange(goal, self._expander.pick, self._expander.rng, rows)
        return CatalogueBatch(case, plain=judged.results, index=index)

    def _from_packed(
        self, item: WorkItem, goal: Goal, packed: dict[Goal, CatalogueBatch | None]
    ) -> CatalogueBatch | None:
        """Rearrange a packed call of a reduction or the like, if the goal only asks for a layout and a form.

        `packed` keeps a turn's packed calls, so that all its goals of one size need one reference.
        """
        if not (item.eager and item.op.arity) or item.op.elementwise:
            return None
        if goal.trait or goal.partner or goal.nest or goal.layout in ("packed", "expanded"):
            return None
        if (size := Goal(goal.size_class, values=goal.values)) not in packed:
            drawn = self._drawn_for(item, size)
            packed[size] = replace(drawn, references=References(drawn.case)) if drawn else None
        if not (plain := packed[size]):
            return None
        assert plain.template and plain.references
        template = apply_goal(self._expander.pick, plain.template.steps[0], item.kind.gradient, goal)
        case = self._expander.rearrange(template, plain.case)
        return CatalogueBatch(case, plain.references.of_rearrangement(case))

    def _drawn_for(self, item: WorkItem, goal: Goal) -> CatalogueBatch | None:
        """Draw a call for the goal, and fill it. Return None if the operator has no such call."""
        template = template_for(self._expander.pick, item.op, item.dtype, item.kind.gradient, goal)
        if not template:
            return None
        if not goal.limit:
            only_on = frozenset(item.backends) if goal.nest else None
            return CatalogueBatch(self._fill(template, goal.values != "few"), only_on=only_on, template=template)
        try:
            result_of(case := self._expander.expand(template, 1), thorough=True)
        except InvalidCall:  # Most operators have no answer for so extreme a parameter.
            return None
        return CatalogueBatch(case, template=template)

    def _fill(self, template: Template, every_value: bool) -> Case:
        """Fill a goal's call with a row for each class of value, or with a few rows."""
        if every_value and template.size:
            rows = LARGE_ROWS if template.size > LARGE else None
            return distinct_rows(self._expander.cover(template, rows, shortcuts=not rows))
        if template.has_lone_operand and not template.is_one_elementwise_call and template.size <= LARGE:
            return self._expander.cover(template, 1, shortcuts=True)
        rows = 3 if template.steps[0].operator.elementwise else 2
        return self._expander.expand(template, rows if template.size else 1, rows)


def _defined(grid: ValueGrid) -> Array:
    """Mark the elements that have an answer. A library may refuse a whole call for one integer divided by zero."""
    case, undefined = grid.plain(), None
    if case.dtype not in FORMATS:
        undefined = References(case).under(Reading(call_dtypes(case)[-1][0]))[0].undefined
    return np.ones(grid.size, bool) if undefined is None else ~undefined[0]


def _ordinary(grid: ValueGrid) -> Array:
    """Mark the elements in which no operand is special or extreme."""
    return np.logical_and.reduce([trigger_levels(column, dtype) == 0 for dtype, column in grid.columns])
