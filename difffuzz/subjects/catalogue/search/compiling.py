"""The backend groups for which each new shape costs a compile.

They put more values through each compiled shape. They also run sequences: one compiled function, called three times on
other arguments, as it may go wrong only when its code is reused or compiled again.
"""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.tally import Tally
from difffuzz.case.contexts import suits
from difffuzz.case.edit import with_fixed_scalars
from difffuzz.case.layouts import FORWARD
from difffuzz.case.model import Case
from difffuzz.operators.catalogue import CHAIN
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate, refusing
from difffuzz.strategies.calls import resized, with_any_arrangement
from difffuzz.strategies.expand import RECIPES
from difffuzz.strategies.goals import Goal, GridGoal
from difffuzz.strategies.template import Slot, Step, Template, one_in
from difffuzz.strategies.tuning import BATCHES_SHARE, CALLS_IN_A_BUILD, FEW_ROWS, LARGE, ODDS, STAGE_SHARE, Costs
from difffuzz.strategies.values import CLASSES
from difffuzz.subjects.catalogue.search.goal_source import Batches, JudgedGrid
from difffuzz.subjects.catalogue.search.group import BackendGroup
from difffuzz.subjects.catalogue.search.running import CatalogueBatch
from difffuzz.subjects.catalogue.search.work_item import WorkItem

ONE_OF_EACH_CLASS = ("float32", "float16", "complex64", "int32", "bool")


class CompilingGroup(BackendGroup):
    """Backends that compile each call or program by itself, such as JAX."""

    def _can_wait(self, item: WorkItem) -> bool:
        """A compiler has one formula for all dtypes of a class, so each class goes before a second dtype of any."""
        return item.dtype not in ONE_OF_EACH_CLASS

    def _run_as_a_vector(
        self, item: WorkItem, backends: frozenset[Backend]
    ) -> Generator[list[CatalogueBatch], None, JudgedGrid]:
        """Run the grid, and more values in its shape, which are nearly free once that is compiled."""
        grid, results, taking = yield from super()._run_as_a_vector(item, backends)
        if taking:
            operands = grid.columns[:-1] if grid.gradient else grid.columns  # The last is then the cotangent.
            step = Step(item.op, tuple(Slot((grid.size,), dtype) for dtype, _ in operands))
            rows = FEW_ROWS if grid.gradient else 2 * len(CLASSES)
            yield [CatalogueBatch(self._expander.expand(Template((step,), gradient=grid.gradient), rows, RECIPES))]
        return grid, results, taking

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
        elif wraps and _suits_a_sequence(template) and one_in(pick, self._odds_of_a_sequence(case)):
            yield from self._run_sequence(template, case)
        else:
            yield [CatalogueBatch(case)]

    def _odds_of_a_sequence(self, case: Case) -> int:
        """Guards matter most in two contexts. Elsewhere a compiler that specializes pays dearly for other shapes."""
        if {"parameters", "dynamic"}.intersection(case.contexts):
            return 1 if "parameters" in case.contexts else 2
        return ODDS**2 if self.backends[0].traits.specializes else ODDS

    def _in_a_context(self, case: Case) -> Case:
        """Give some cases a context. One that few cases suit goes first."""
        fitting = [each for each in self.backends[0].traits.contexts if suits(each, case)]
        rare = [each for each in fitting if each in ("autocast", "parameters")]
        if not (fitting and one_in(self._random.choice, 2 if rare else ODDS)):
            return case
        return replace(case, contexts=(self._random.choice(rare or fitting),))

    def _run_sequence(self, template: Template, case: Case) -> Batches:
        """Run the case, and then twice more on other arguments."""
        yield [CatalogueBatch(case)]
        for _ in range(2):
            yield [CatalogueBatch(case := self._follow_up(template, case))]

    def _follow_up(self, template: Template, previous: Case) -> Case:
        """Return the same program on other values and numbers, and mostly on other shapes, layouts or aliases too."""

        def outline(case: Case) -> object:
            return case.call.form, case.nest, len(case.views)

        earlier = (*previous.earlier, replace(previous.take([0]), earlier=()))
        vary = self._with_other_parameters if "parameters" in previous.contexts else self._varied
        for other in (each for _ in range(4) if (each := vary(template)).size <= LARGE):
            # An operand's values may be tied to its old shape, and only some rows may leave an index out of range.
            with contextlib.suppress(InvalidCall), refusing():
                case = replace(self._fill_random(other), stage=previous.stage, contexts=previous.contexts)
                evaluate(case, Reading(call_dtypes(case)[-1][0]))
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


class BatchingGroup(CompilingGroup):
    """Backends that compile for the numbers that they see, such as `torch:compile`. Cases wait to share a build."""

    share = BATCHES_SHARE
    stage = ""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, costs: Costs) -> None:
        super().__init__(backends, plan, seed, costs)
        self._waiting: list[CatalogueBatch] = []
        self._sent = 0

    def _seconds_since(self, start: float) -> float:
        return self.costs.seconds  # The turn that fills a build would otherwise pay for all of it.

    def _try_other_dtypes(self, first: WorkItem) -> Batches:
        return iter(())  # The first call still waits for its build.

    def _run_goal(self, item: WorkItem, goal: Goal | GridGoal) -> Batches:
        """Draw a call in place of a value grid, whose results are needed before the turn goes on."""
        if isinstance(goal, GridGoal):
            goal = Goal(self._random.choice(goal.size_classes or ("long",)))
        return super()._run_goal(item, goal)

    def _fill(self, goal: Goal, template: Template) -> Case:
        return self._fill_random(template)

    def _fill_random(self, template: Template) -> Case:
        if template.size > LARGE:
            return with_fixed_scalars(self._expander.expand(template, 2, 2))
        return with_fixed_scalars(self._expander.cover(template, len(CLASSES)))

    def _send(self, batch: CatalogueBatch) -> Batches:
        assert batch.template
        return self._run_random(batch.template, batch.case)

    def _run_random(self, template: Template, case: Case) -> Batches:
        """Let the case wait, and run all that wait if they are enough. The first builds are small, for short runs."""
        for batches in super()._run_random(template, replace(case, stage=self.stage)):
            self._waiting += batches
        shares_a_build = self.backends[0].traits.builds_together and not self.stage
        if len(self._waiting) >= (min(self._sent, CALLS_IN_A_BUILD) if shares_a_build else 1):
            batches, self._waiting = self._waiting, []
            self._sent += len(batches)
            yield batches

    def _run_sequence(self, template: Template, case: Case) -> Batches:
        """Judge only the last call, as each compiles those before it anew."""
        for _ in range(self._random.choice((1, 2, 2))):
            case = self._follow_up(template, case)
        yield [CatalogueBatch(case)]


class StageGroup(BatchingGroup):
    """Programs for an early stage of a compiler, which takes a fraction of the time. They meet no coverage goal."""

    share = STAGE_SHARE

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, costs: Costs, stage: str) -> None:
        programs = tuple(cell for cell in plan.cells if cell[0] == CHAIN)
        super().__init__(backends, replace(plan, cells=programs, ledger={}), seed, costs)
        self.stage = stage

    def take_tally(self) -> Tally:
        return replace(super().take_tally(), ledger={})
