"""A backend group is some backends that cost about the same, and so get the same cases.

It gives turns to its work items (an operator in a dtype). A turn runs the item's next coverage goals, and then some
random calls. Programs of several calls come between the turns.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import distinct_rows
from difffuzz.case.model import Case
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.calls import CallSupport
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goals import CallKind, Goal
from difffuzz.strategies.random_templates import Cell, draw_templates
from difffuzz.strategies.small_cases import SMALL, Sampler
from difffuzz.strategies.template import Template
from difffuzz.strategies.transforms import LONE, NESTED, nests
from difffuzz.subjects.catalogue.search.goal_source import ATTEMPTS, Batches, GoalSource, JudgedGrid
from difffuzz.subjects.catalogue.search.limits import MOST_IN_A_MESSAGE, BatchLimits
from difffuzz.subjects.catalogue.search.programs import ProgramQueue
from difffuzz.subjects.catalogue.search.queue import WorkQueue
from difffuzz.subjects.catalogue.search.running import CatalogueBatch
from difffuzz.subjects.catalogue.search.work_item import WorkItem, work_items

TURNS_AT_ONCE = 12  # Their random calls are drawn together, as each call of Hypothesis has a price.
DRAWN_AT_ONCE = 90  # Hypothesis refuses a much larger example.
RANDOM_IN_A_MESSAGE = MOST_IN_A_MESSAGE // 4
PLANNED_PROGRAMS = 0.7  # The share of programs that come from `ProgramQueue`. Hypothesis draws the rest, as chains.
FIRST_DTYPES = ("float32", "int32")
SOON = 3  # An item with less delay than this keeps its value grid for its second turn.


class BackendGroup(GoalSource):
    """Schedules cases for backends that run eagerly. `compiling.py` adapts it to the others."""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, limits: BatchLimits) -> None:
        super().__init__(backends, plan, seed, limits)
        traits = [backend.traits for backend in backends]
        self._support = CallSupport(any(each.views for each in traits), max(each.derivatives for each in traits))
        self._random = random.Random(seed)
        self.items = work_items(backends, plan)
        chosen = (dtype for name, dtype in plan.cells if name == CHAIN)
        self.program_dtypes = [dtype for dtype in chosen if any(t.chains and dtype in t.dtypes for t in traits)]
        self._programs = ProgramQueue(backends, self.program_dtypes, plan.ledger, seed)
        for item in self.items:
            item.record(self.tally.ledger)
        first = [item for item in self.items if item.dtype in FIRST_DTYPES and item.kind is CallKind.PLAIN]
        self._untried = [] if traits[0].wraps else first
        self._queue = WorkQueue(self.items, limits.seconds, self._random)
        self._grids: dict[WorkItem, JudgedGrid] = {}  # From a first turn, for the second.
        words = list(plan.selection.typed.values())
        self._unmet_words = words if len(words) > 1 else []  # Each as the operators that it selects.

    @property
    def has_untried(self) -> bool:
        """Whether an operator still waits for its first call in float32 or int32."""
        while self._untried and self._untried[-1].done:
            self._untried.pop()
        return bool(self._untried)

    def batches(self) -> Batches:
        yield from self._run_first_calls()
        while True:
            waiting = [self._queue.take() for _ in range(min(TURNS_AT_ONCE, len(self._queue)))]
            try:
                yield from self._run_round(waiting)
            finally:  # After an error, the items that have not had their turn must not be lost.
                for item in waiting:
                    self._queue.put(item, self.limits.seconds)

    def _run_first_calls(self) -> Batches:
        """Run one ordinary call for each of several words of `--op`, as one turn could use up a short run."""
        expander = Expander(self._plan.seed)  # Its own, so that the other cases do not depend on these.
        while self._unmet_words:
            ops = self._unmet_words.pop()
            items = (each for each in self.items if each.op.name in ops and each.kind is CallKind.PLAIN)
            for item in itertools.islice(itertools.cycle(sorted(items, key=attrgetter("small_case_delay"))), ATTEMPTS):
                if template := Sampler(expander.pick, item.op, item.dtype, Counter(), 1).template(0, Goal(SMALL)):
                    case = expander.small_case(template, few_values=True, ample=False).take([0])
                    yield [batch := CatalogueBatch(case)]
                    if batch.judged:
                        break

    def _run_round(self, waiting: list[WorkItem]) -> Batches:
        """Take each item off the list and give it a turn, and then run some programs."""
        counts = [self._round_at_random(self.limits.random_calls_in_turn(item)) for item in waiting]
        calls = [(item.op.name, item.dtype) for item, count in zip(waiting, counts) for _ in range(count)]
        programs = self._round_at_random(self.limits.programs * len(waiting)) if waiting else TURNS_AT_ONCE
        chains = self._choose_chains(programs)
        drawn = self._draw(calls + chains)
        for count in counts:
            yield from self._run_turn(waiting.pop(0), list(itertools.islice(drawn, count)))
        yield from self._run_random([*drawn, *self._planned_programs(programs - len(chains))], past_core=False)

    def _run_turn(self, item: WorkItem, random_calls: list[Template]) -> Batches:
        """Run the item's next goals, queue it again with the time that they took, and run its random calls."""
        first, past_core, seconds = item.done, item.done >= item.core_end, self.limits.seconds
        item.done += self.limits.goals_in_turn(item)  # Now, so that a goal that we fail to build is not tried for ever.
        goals = [self._refusals.in_a_usable_form(item, item.goals[n % item.total]) for n in range(first, item.done)]
        try:
            start = self.searched
            grid = self._grids.pop(item, None)
            if not grid and any(self._uses_grid(item, goal) for goal in goals):
                grid = yield from self._run_grid(item)
            if grid and item.quick and item.done < item.core_end and item.delay < SOON:
                self._grids[item] = grid
            yield from self._run_goals(item, goals, grid, past_core)
            seconds = max((self.searched - start) / len(goals), seconds)
        finally:
            self._queue.put(item, seconds)
        yield from self._run_random([self._as_kind_of(item, each) for each in random_calls], past_core)

    def _run_random(self, templates: list[Template], past_core: bool) -> Batches:
        for start in range(0, len(templates), RANDOM_IN_A_MESSAGE):
            some = templates[start : start + RANDOM_IN_A_MESSAGE]
            yield [CatalogueBatch(self._fill_random(self._maybe_packed(each), past_core)) for each in some]

    def _round_at_random(self, mean: float) -> int:
        return int(mean + self._random.random())

    def _draw(self, cells: list[Cell]) -> Iterator[Template]:
        for start in range(0, len(cells), DRAWN_AT_ONCE):
            some = cells[start : start + DRAWN_AT_ONCE]
            yield from draw_templates(some, self._support, self._random.getrandbits(64), self._plan.project.catalogue)

    def _choose_chains(self, programs: int) -> list[Cell]:
        """Decide which of so many programs are chains, and in which dtypes."""
        if not self.program_dtypes:
            return []
        weights = [4 if each in FORMATS else 1 for each in self.program_dtypes]  # There are twice as many integers.
        dtypes = self._random.choices(self.program_dtypes, weights, k=programs)
        return [(CHAIN, dtype) for dtype in dtypes if self._random.random() > PLANNED_PROGRAMS]

    def _planned_programs(self, count: int) -> list[Template]:
        if not self.program_dtypes:
            return []
        taken = [self._programs.take() for _ in range(count)]
        self.unmet += taken.count(None)
        self._programs.record(self.tally.ledger)
        return [each for each in taken if each]

    def _as_kind_of(self, item: WorkItem, template: Template) -> Template:
        """Put a random call under transforms, or take its gradient away, as the item's kind needs."""
        if item.kind is CallKind.TRANSFORMED:
            nest = self._random.choice(nests(item.op, item.dtype, LONE * 3 + NESTED))
            return replace(template, form="function", gradient=0, nest=nest)
        return replace(template, gradient=0) if item.kind is CallKind.PLAIN else template

    def _maybe_packed(self, template: Template) -> Template:
        """Drop the layouts half the time, as vector loops need packed operands."""
        return replace(template, layouts=()) if self._random.random() < 0.5 else template

    def _fill_random(self, template: Template, past_core: bool) -> Case:
        return distinct_rows(self._expander.expand(template, self.limits.random_rows(template, past_core), recipes=4))
