"""The backend groups for which each new shape costs a compile.

They put more values through each compiled shape. They also run sequences: one compiled function, called three times on
other arguments, as it may go wrong only when its code is reused or compiled again.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.backends.program import cotangent_of
from difffuzz.campaign.events import Plan
from difffuzz.case.edit import with_fixed_scalars
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate
from difffuzz.strategies.calls import resized
from difffuzz.strategies.goals import Goal
from difffuzz.strategies.layouts import FORWARD
from difffuzz.strategies.template import Slot, Step, Template, one_in
from difffuzz.subjects.catalogue.search.goal_source import Batches, JudgedGrid
from difffuzz.subjects.catalogue.search.group import BackendGroup
from difffuzz.subjects.catalogue.search.limits import LARGE, BatchLimits
from difffuzz.subjects.catalogue.search.running import CatalogueBatch
from difffuzz.subjects.catalogue.search.work_item import WorkItem

MORE_ROWS = 24
FUSED_CALLS = 16  # In one graph, where a compile takes seconds.
FUSED_ROWS = 10
SEQUENCE_CALLS = 4  # In a graph that is called on several shapes, as it then takes far longer to compile.
SEQUENCE_ODDS = 5  # One compiled function in so many is run as a sequence.
FUSED_SEQUENCE_ODDS = 20
OUTSIDE_EVERY = 3  # One `jvp` in so many also runs with the transform outside the compiled function, in its own graph.


class CompilingGroup(BackendGroup):
    """Backends that compile each call or program by itself, such as JAX."""

    def _run_grid(self, item: WorkItem) -> Generator[list[CatalogueBatch], None, JudgedGrid | None]:
        """Run the grid and, in a first turn, more values in its shape, which are nearly free once that is compiled."""
        judged = yield from super()._run_grid(item)
        if judged and item.done <= self.limits.first_goals:
            grid = judged.grid
            operands = grid.columns[:-1] if grid.gradient else grid.columns  # The last is then the cotangent.
            step = Step(item.op, tuple(Slot((grid.size,), dtype) for dtype, _ in operands))
            rows = MORE_ROWS // (1 + 3 * grid.gradient)
            yield [CatalogueBatch(self._expander.expand(Template((step,), gradient=grid.gradient), rows, recipes=4))]
        return judged

    def _run_random(self, templates: list[Template], past_core: bool) -> Batches:
        wraps = self.backends[0].traits.wraps
        for template in templates:
            if len(template.steps) > 1 and template.size > LARGE:
                template = replace(template, gradient=0)
            if wraps and template.nest and one_in(self._random.choice, 3):
                template = replace(template, outside=True)
            case = self._fill_random(template, past_core=True)
            if wraps and _suits_a_sequence(template) and one_in(self._random.choice, SEQUENCE_ODDS):
                yield from self._run_sequence([template], [case])
            else:
                yield [CatalogueBatch(case)]

    def _run_sequence(self, templates: list[Template], cases: list[Case]) -> Batches:
        """Run the cases together, and then twice more on other arguments."""
        yield [*map(CatalogueBatch, cases)]
        for _ in range(2):
            cases = [*map(self._follow_up, templates, cases)]
            yield [*map(CatalogueBatch, cases)]

    def _follow_up(self, template: Template, previous: Case) -> Case:
        """Return the same program on other values and numbers, and mostly on other shapes, layouts or aliases too."""

        def outline(case: Case) -> object:
            return case.call.form, case.nest, len(case.views)

        earlier = (*previous.earlier, replace(previous.take([0]), earlier=()))
        for other in (each for _ in range(4) if (each := self._varied(template)).size <= LARGE):
            with contextlib.suppress(InvalidCall):
                case = self._fill_random(other, past_core=True)
                evaluate(case.take([0]), Reading(call_dtypes(case)[-1][0]))  # Raises if the shapes do not fit.
                if outline(case) == outline(previous):
                    return replace(case, earlier=earlier)
        return replace(previous, earlier=earlier)

    def _varied(self, template: Template) -> Template:
        """Change one thing that a compiled function's guards should notice."""
        pick, changes = self._expander.pick, ["shapes", "shapes", "numbers"]
        if self._support.views:
            changes += ["layouts", "aliases"]
        change = pick(changes)
        if change == "layouts" and not any(step.operator.name == "view" for step in template.steps):
            return replace(template, layouts=tuple(pick(FORWARD) for _ in template.slots))
        if change == "aliases" and template.writes:
            return replace(template, overlapping=not template.overlapping)
        return template if change == "numbers" else resized(pick, template)


def _suits_a_sequence(template: Template) -> bool:
    """Return whether it is small, and the same function on other numbers. Other constants would make another."""
    return template.size <= LARGE and not (template.constants or template.nest)


class FusingGroup(CompilingGroup):
    """Backends whose compile takes seconds, such as `torch:compile`. Several cases wait to share one graph."""

    share = 2.5  # A run reaches the least of such a backend.

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, limits: BatchLimits) -> None:
        super().__init__(backends, plan, seed, limits)
        self._graphs: defaultdict[object, dict[Case, Template]] = defaultdict(dict)  # Those that are not yet full.
        self._jvps = itertools.count()

    def _uses_grid(self, item: WorkItem, goal: Goal) -> bool:
        return False  # The cases of a graph need as many rows each.

    def _fill(self, template: Template, every_value: bool) -> Case:
        return self._fill_random(template, past_core=True)

    def _fill_random(self, template: Template, past_core: bool) -> Case:
        if template.size > LARGE:
            return with_fixed_scalars(self._expander.expand(template, 2, 2))
        case = self._expander.cover(template, FUSED_ROWS)  # `vmap` makes one row of several.
        return with_fixed_scalars(case.take([row % case.rows for row in range(FUSED_ROWS)]))

    def _run_random(self, templates: list[Template], past_core: bool) -> Batches:
        for template in map(self._maybe_packed, templates):
            yield from self._fuse(template, self._fill_random(template, past_core))

    def _send(self, item: WorkItem, batches: list[CatalogueBatch]) -> Batches:
        for batch in batches:
            yield from self._fuse(batch.template, batch.case) if batch.template else [[batch]]

    def _fuse(self, template: Template, case: Case) -> Batches:
        """Add the case to a graph of like ones, and run that graph if it is full."""
        if case.nest == ("jvp",) and next(self._jvps) % OUTSIDE_EVERY == 0:
            yield [CatalogueBatch(replace(case, outside=True))]
        is_sequence = _suits_a_sequence(template) and one_in(self._random.choice, FUSED_SEQUENCE_ODDS)
        graph = self._graphs[alike := (bool(cotangent_of(case)), case.rows, is_sequence)]
        graph[case] = template
        if len(graph) == (SEQUENCE_CALLS if is_sequence else FUSED_CALLS):
            del self._graphs[alike]
            if is_sequence:
                yield from self._run_sequence([*graph.values()], [*graph])
            else:
                yield [*map(CatalogueBatch, graph)]
