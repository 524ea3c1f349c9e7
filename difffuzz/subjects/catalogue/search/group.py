"""A backend group is some backends that cost about the same, and so get the same cases.

Its cases come in three streams: the coverage goals of work items, calls that Hypothesis draws freely, and programs of
several calls. The last two each get a fixed share, and the work item that is due first gets the rest.
"""

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.case.dtypes import FLOATS
from difffuzz.case.edit import distinct_rows
from difffuzz.case.model import Case
from difffuzz.case.operator import first_choice
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.calls import CallSupport
from difffuzz.strategies.expand import RECIPES, Expander
from difffuzz.strategies.goal_calls import template_for
from difffuzz.strategies.goals import CallKind, Goal
from difffuzz.strategies.random_templates import one_example, templates
from difffuzz.strategies.template import Template
from difffuzz.strategies.transforms import derivative_order
from difffuzz.strategies.tuning import ATTEMPTS, FREE, LARGE, TRIES, WEIGHTS, Costs
from difffuzz.strategies.value_grid import value_grid
from difffuzz.subjects.catalogue.search.goal_source import Batches, GoalSource
from difffuzz.subjects.catalogue.search.programs import ProgramQueue
from difffuzz.subjects.catalogue.search.running import CatalogueBatch
from difffuzz.subjects.catalogue.search.work_item import (
    WorkItem,
    weight_of_dtype,
    weight_of_references,
    work_items,
)


class BackendGroup(GoalSource):
    """Schedules cases for backends that run eagerly. `compiling.py` adapts it to the others."""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, costs: Costs) -> None:
        super().__init__(backends, plan, seed, costs)
        traits = [backend.traits for backend in backends]
        views, transforms = any(each.views for each in traits), any(each.transforms for each in traits)
        self._support = CallSupport(views, max(each.derivatives for each in traits), transforms)
        self._random = random.Random(seed)
        self.items = work_items(backends, plan, costs.seconds)
        chosen = (dtype for name, dtype in plan.cells if name == CHAIN)
        self.program_dtypes = [dtype for dtype in chosen if any(t.chains and dtype in t.dtypes for t in traits)]
        self._programs = ProgramQueue(backends, self.program_dtypes, plan.ledger, seed)
        self._queue: list[tuple[float, bool, float, WorkItem]] = []
        for item in self.items:
            item.record(self.tally.ledger)
            self._enqueue(item)
        first = [item for item in self.items if item.is_the_operator_itself]
        self._untried = [] if traits[0].wraps else first
        self._unvisited = list(self.items)
        words = list(plan.selection.typed.values())
        if plan.max_cases:
            words = [frozenset([name]) for name in dict.fromkeys(item.op.name for item in reversed(self.items))]
        self._unmet_words = words if len(words) > 1 else []  # Each as the operators that it selects.
        self._free = self._drawn_freely()
        self.rows_sent = self.rows_drawn_freely = self._idle_turns = 0
        self._seconds_of_programs = self._seconds_of_goals = 0.0

    @property
    def has_untried(self) -> bool:
        """Whether an operator still waits for its first call."""
        return _any_is_left(self._untried)

    @property
    def has_unvisited(self) -> bool:
        return _any_is_left(self._unvisited)

    @property
    def is_exhausted(self) -> bool:
        return self._idle_turns > TRIES + len(self.items)

    def batches(self) -> Batches:
        self._free = self._drawn_freely()
        yield from self._run_first_calls()
        while True:
            seconds = self._seconds_of_programs + self._seconds_of_goals
            if self.rows_drawn_freely < FREE * self.rows_sent:
                turn = self._run_a_free_call()
            elif self.program_dtypes and (not self._queue or self._seconds_of_programs < self.costs.programs * seconds):
                turn = self._run_a_program()
            else:
                turn = self._run_a_goal()
            self._idle_turns += 1
            for batches in turn:
                self.rows_sent += sum(each.case.rows for each in batches)
                self._idle_turns = 0
                yield batches
            if self._idle_turns:
                yield []

    def _run_first_calls(self) -> Batches:
        """Run one call for each of several words of `--op`, as one turn could use up a short run.

        In a run of `--max-cases` each operator gets one.
        """
        expander = Expander(self._plan.seed)  # Its own, so that the other cases do not depend on these.
        while self._unmet_words:
            ops = self._unmet_words.pop()
            items = [each for each in self.items if each.op.name in ops and each.kind is CallKind.PLAIN]
            for batch in _first_calls(sorted(items, key=lambda each: -each.weight), expander):
                yield [batch]
                if batch.judged:
                    break

    def _enqueue(self, item: WorkItem) -> None:
        heapq.heappush(self._queue, (item.due(self.costs.seconds), self._can_wait(item), self._random.random(), item))

    def _can_wait(self, item: WorkItem) -> bool:
        """Of items that are due together, those in the kind of dtype that their operator is meant for go first."""
        return (item.dtype in FLOATS) != (first_choice(item.op) in FLOATS)

    def _run_a_goal(self) -> Batches:
        """Give a turn to the work item that is due first."""
        item, start = heapq.heappop(self._queue)[-1], self.searched
        try:
            for goal in item.next_turn():
                yield from self._run_goal(item, goal)
            if item.is_the_operator_itself and item.done == 1:
                yield from self._try_other_dtypes(item)
        finally:  # An error of ours must not lose the item.
            item.spent += (seconds := self._seconds_since(start))
            self._seconds_of_goals += seconds
            item.record(self.tally.ledger)
            self._enqueue(item)

    def _try_other_dtypes(self, first: WorkItem) -> Batches:
        """Call an operator in other dtypes, for the backends that have refused it in its usual one."""
        refusing = set(first.backends) - first.taken_by
        others = (each for each in self.items if each.op is first.op and each.kind is CallKind.PLAIN and each != first)
        for item in sorted(others if refusing else (), key=lambda each: -weight_of_dtype(each.op, each.dtype)):
            if backends := frozenset(refusing.intersection(item.backends)):
                yield from self._run_drawn(item, Goal(), backends)
                refusing -= item.taken_by

    def _seconds_since(self, start: float) -> float:
        """Return what a turn is charged. One that has sent nothing must not be free, or it would come for ever."""
        return self.searched - start or self.costs.seconds

    def _run_a_program(self) -> Batches:
        start = self.searched
        if template := self._programs.take():
            yield from self._run_random(template, self._fill_random(template))
        self.unmet += not template
        self._programs.record(self.tally.ledger)
        self._seconds_of_programs += self._seconds_since(start)

    def _run_a_free_call(self) -> Batches:
        template = next(self._free)
        # A backend that refused the form would judge nothing, and workers that rearrange try every form.
        case = self._fill_random(template if self._compiles else replace(template, form="function"))
        if self._plan.max_cases and not self._compiles:  # One such batch could use up a small count.
            case = case.take(range(case.rows)[: math.ceil(FREE * self.rows_sent)])
        self.rows_drawn_freely += case.rows
        yield from self._run_random(template, case)

    def _drawn_freely(self) -> Iterator[Template]:
        """Yield for ever what Hypothesis draws. Operators, dtypes and programs are likelier by their weights."""
        catalogue = self._plan.project.catalogue
        dtypes: defaultdict[str, list[str]] = defaultdict(list)
        for item in (each for each in self.items if each.kind is CallKind.PLAIN):
            dtypes[item.op.name] += [item.dtype] * round(weight_of_dtype(item.op, item.dtype) / WEIGHTS["rare dtype"])
        ops = [name for name in dtypes for _ in range(round(weight_of_references(catalogue[name]) ** 0.5))]
        if self.program_dtypes:
            ops += [CHAIN] * max(round(len(ops) * self.costs.programs / (1 - self.costs.programs)), 1)
            dtypes[CHAIN] = self._programs.likely_dtypes
        strategy = templates(ops, dtypes, self._support, catalogue)
        while True:
            yield from one_example(strategy, self._random.getrandbits(64))

    def _run_random(self, template: Template, case: Case) -> Batches:
        yield [CatalogueBatch(case, only_on=self._able(case))]

    def _able(self, case: Case) -> frozenset[Backend]:
        return frozenset(each for each in self.backends if not self.lacks(each, case))

    def _fill_random(self, template: Template) -> Case:
        """Fill a call with as many random rows as its reference allows."""
        # The reference of a large second derivative takes seconds.
        if template.size > LARGE and derivative_order(template.nest) + template.gradient > 1:
            template = replace(template, nest=template.nest[:1], gradient=min(template.gradient, 1))
        return distinct_rows(self._expander.expand(template, max(self._affordable_rows(template), 1), RECIPES))


def _first_calls(items: list[WorkItem], expander: Expander) -> Iterator[CatalogueBatch]:
    """Yield single cases to try in turn: a whole value grid if there is one, and then ordinary calls."""
    if items and (first := items[0]).op.elementwise:
        yield CatalogueBatch(value_grid(first.op, first.dtype, 0, expander.pick, expander.rng).plain())
    for item in itertools.islice(itertools.cycle(items), ATTEMPTS):
        if template := template_for(expander.pick, item.op, item.dtype, 0, Goal()):
            yield CatalogueBatch(expander.small_case(template, True, ample=False).take([0]))


def _any_is_left(items: list[WorkItem]) -> bool:
    """Say whether an item has had no turn, and drop from the list some that have."""
    while items and items[-1].done:
        items.pop()
    return bool(items)
