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
from difffuzz.campaign.tally import Tally
from difffuzz.case.contexts import suits
from difffuzz.case.edit import with_fixed_scalars
from difffuzz.case.layouts import FORWARD
from difffuzz.case.model import Case
from difffuzz.operators.catalogue import CHAIN
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate
from difffuzz.strategies.calls import resized, with_any_arrangement
from difffuzz.strategies.expand import RECIPES
from difffuzz.strategies.goals import Goal, GridGoal
from difffuzz.strategies.template import Slot, Step, Template, one_in
from difffuzz.strategies.tuning import FEW_ROWS, GRAPH_CALLS, GRAPHS_SHARE, LARGE, ODDS, STAGE_SHARE, Costs
from difffuzz.strategies.values import CLASSES
from difffuzz.subjects.catalogue.search.goal_source import Batches, JudgedGrid
from difffuzz.subjects.catalogue.search.group import BackendGroup
from difffuzz.subjects.catalogue.search.running import CatalogueBatch
from difffuzz.subjects.catalogue.search.work_item import WorkItem


class CompilingGroup(BackendGroup):
    """Backends that compile each call or program by itself, such as JAX."""

    def _run_as_a_vector(
        self, item: WorkItem, backends: frozenset[Backend]
    ) -> Generator[list[CatalogueBatch], None, JudgedGrid]:
        """Run the grid, and more values in its shape, which are nearly free once that is compiled."""
        grid, results = yield from super()._run_as_a_vector(item, backends)
        if results:
            operands = grid.columns[:-1] if grid.gradient else grid.columns  # The last is then the cotangent.
            step = Step(item.op, tuple(Slot((grid.size,), dtype) for dtype, _ in operands))
            rows = FEW_ROWS if grid.gradient else 2 * len(CLASSES)
            yield [CatalogueBatch(self._expander.expand(Template((step,), gradient=grid.gradient), rows, RECIPES))]
        return grid, results

    def _batch_for(self, goal: Goal, template: Template) -> CatalogueBatch | None:
        """Give half the calls a random form and layouts, since no worker rearranges them."""
        if one_in(self._random.choice, 2) and not goal.limit:
            template = with_any_arrangement(self._random.choice, template, self._support.views)
        return super()._batch_for(goal, template)

    def _fill_random(self, template: Template) -> Case:
        is_costly = len(template.steps) > 1 and template.size > LARGE
        return super()._fill_random(replace(template, gradient=0) if is_costly else template)

    def _run_random(self, template: Template, case: Case) -> Batches:
        pick, wraps = self._random.choice, self.backends[0].traits.wraps
        case = self._in_a_context(case)
        if wraps and case.needs_transforms and case.nest != ("vjp",) and one_in(pick, 3):
            yield [CatalogueBatch(replace(case, outside=True))]
        elif wraps and _suits_a_sequence(template) and one_in(pick, ODDS):
            yield from self._run_sequence([template], [case])
        else:
            yield [CatalogueBatch(case)]

    def _in_a_context(self, case: Case) -> Case:
        """Give some cases a context. One that few cases suit goes first."""
        fitting = [each for each in self.backends[0].traits.contexts if suits(each, case)]
        rare = [each for each in fitting if each in ("autocast", "parameters")]
        if not (fitting and one_in(self._random.choice, 2 if rare else ODDS)):
            return case
        return replace(case, contexts=(self._random.choice(rare or fitting),))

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
        vary = self._with_other_parameters if "parameters" in previous.contexts else self._varied
        for other in (each for _ in range(4) if (each := vary(template)).size <= LARGE):
            with contextlib.suppress(InvalidCall):
                case = replace(self._fill_random(other), stage=previous.stage, contexts=previous.contexts)
                evaluate(case.take([0]), Reading(call_dtypes(case)[-1][0]))  # Raises if the shapes do not fit.
                if outline(case) == outline(previous):
                    return replace(case, earlier=earlier)
        return replace(previous, earlier=earlier)

    def _with_other_parameters(self, template: Template) -> Template:
        factor = self._random.choice((0.25, 0.5, 0.75, 1.5, 2))

        def scaled(step: Step) -> Step:
            params = {**step.operator.params, **step.params}
            return replace(step, params={name: x * factor if type(x) is float else x for name, x in params.items()})

        return replace(template, steps=tuple(map(scaled, template.steps)))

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

    share = GRAPHS_SHARE
    stage = ""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, costs: Costs) -> None:
        super().__init__(backends, plan, seed, costs)
        self._graphs: defaultdict[object, dict[Case, Template]] = defaultdict(dict)  # Those that are not yet full.
        self._jvps = itertools.count()

    def _seconds_since(self, start: float) -> float:
        return self.costs.seconds  # The turn that fills a graph would otherwise pay for all of it.

    def _try_other_dtypes(self, first: WorkItem) -> Batches:
        return iter(())  # The first call still waits for its graph.

    def _run_goal(self, item: WorkItem, goal: Goal | GridGoal) -> Batches:
        """Draw a call in place of a value grid, as the cases of a graph need as many rows each."""
        if isinstance(goal, GridGoal):
            goal = Goal(self._random.choice(goal.size_classes or ("long",)))
        return super()._run_goal(item, goal)

    def _fill(self, goal: Goal, template: Template) -> Case:
        return self._fill_random(template)

    def _fill_random(self, template: Template) -> Case:
        if template.size > LARGE:
            return with_fixed_scalars(self._expander.expand(template, 2, 2))
        case = self._expander.cover(template, len(CLASSES))  # `vmap` makes one row of several.
        return with_fixed_scalars(case.take([row % case.rows for row in range(len(CLASSES))]))

    def _send(self, batch: CatalogueBatch) -> Batches:
        assert batch.template
        return self._run_random(batch.template, batch.case)

    def _run_random(self, template: Template, case: Case) -> Batches:
        """Add the case to a graph of like ones, and run that graph if it is full.

        A graph that has a context, or is called on several shapes, may take far longer to compile. It is smaller.
        """
        case = replace(case, stage=self.stage)
        if case.nest == ("jvp",) and next(self._jvps) % 3 == 0:
            yield [CatalogueBatch(replace(case, outside=True))]
        case = self._in_a_context(case)
        odds = 1 if "parameters" in case.contexts else 2 if "dynamic" in case.contexts else ODDS**2
        is_sequence = _suits_a_sequence(template) and one_in(self._random.choice, odds)
        graph = self._graphs[alike := (bool(cotangent_of(case)), case.rows, is_sequence, case.contexts)]
        graph[case] = template
        if len(graph) == (GRAPH_CALLS // 4 if is_sequence or case.contexts else GRAPH_CALLS):
            del self._graphs[alike]
            if is_sequence:
                yield from self._run_sequence([*graph.values()], [*graph])
            else:
                yield [*map(CatalogueBatch, graph)]


class StageGroup(FusingGroup):
    """Programs for an early stage of a compiler, which takes a fraction of the time. They meet no coverage goal."""

    share = STAGE_SHARE

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, costs: Costs, stage: str) -> None:
        programs = tuple(cell for cell in plan.cells if cell[0] == CHAIN)
        super().__init__(backends, replace(plan, cells=programs, ledger={}), seed, costs)
        self.stage = stage

    def take_tally(self) -> Tally:
        return replace(super().take_tally(), ledger={})
