"""The lanes of backends for which each new shape costs a compile."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from difffuzz.backends.client import Backend
from difffuzz.backends.program import cotangent_of
from difffuzz.campaign.events import Plan
from difffuzz.case.edit import with_fixed_scalars
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate
from difffuzz.strategies.calls import resized
from difffuzz.strategies.goals import Goal
from difffuzz.strategies.layouts import WRITABLE
from difffuzz.strategies.template import Slot, Step, Template, one_in
from difffuzz.subjects.catalogue.search.lane import LARGE, Lane, Pace, Twins
from difffuzz.subjects.catalogue.search.queue import Kernel
from difffuzz.subjects.catalogue.search.running import CatalogueBatch

MORE_ROWS = 24
FUSED_CALLS = 16  # In one graph, where a compile takes seconds.
FUSED_ROWS = 10
SEQUENCE_CALLS = 4  # In a graph that is called on several shapes, as it then takes far longer to compile.
SEQUENCE_ODDS = 5  # One compiled function in so many is called three times, on other arguments.
FUSED_SEQUENCE_ODDS = 20
OUTSIDE_EVERY = 3  # Of the calls in forward mode. Such a call has a graph to itself.

# A compile should buy many values.
COMPILED = Pace(seconds=0.1, first=1, most=2, chance=0.3, chains=0.02, values=700_000, rows=500)
WHOLE_PROGRAMS = COMPILED._replace(chains=2)  # A single call compiles to much the same as it does eagerly.
BESIDE_EAGER = COMPILED._replace(chains=9)  # Where the eager backend is in the run too.
FUSED = COMPILED._replace(chains=2, most=1, seconds=0.5)


class CompilingLane(Lane):
    """Each new shape costs a compile."""

    def _plain(self, kernel: Kernel) -> Generator[list[CatalogueBatch], None, Twins | None]:
        """Once the table's shape is compiled, more values in it are nearly free."""
        twins = yield from super()._plain(kernel)
        if twins and kernel.done <= self.pace.first:
            made = twins[0]
            slots = tuple(Slot((made.size,), dtype) for dtype, _ in made.columns[: -1 if made.gradient else None])
            sketch = Template((Step(kernel.op, slots),), gradient=made.gradient)
            yield [CatalogueBatch(self._expander.expand(sketch, MORE_ROWS // (1 + 3 * made.gradient), 4))]
        return twins

    def _by_chance(self, sketches: list[Template], deep: bool) -> Iterator[list[CatalogueBatch]]:
        for sketch in sketches:
            sketch = replace(sketch, gradient=0) if len(sketch.steps) > 1 and sketch.size > LARGE else sketch
            cases = [self._expand(sketch := self._maybe_outside(sketch), deep=True)]
            if self.backends[0].traits.wraps and _can_follow(sketch) and one_in(self._random.choice, SEQUENCE_ODDS):
                yield from self._in_sequence([sketch], cases)
            else:
                yield [CatalogueBatch(cases[0])]

    def _maybe_outside(self, sketch: Template) -> Template:
        wraps = self.backends[0].traits.wraps
        return replace(sketch, outside=True) if wraps and sketch.nest and one_in(self._random.choice, 3) else sketch

    def _in_sequence(self, sketches: list[Template], cases: list[Case]) -> Iterator[list[CatalogueBatch]]:
        """A function that is compiled whole may go wrong only when it is compiled again."""
        yield [*map(CatalogueBatch, cases)]
        for _ in range(2):
            cases = [*map(self._follow_up, sketches, cases)]
            yield [*map(CatalogueBatch, cases)]

    def _follow_up(self, sketch: Template, previous: Case) -> Case:
        """The same program on other values and numbers, and mostly on other shapes, layouts or aliases too."""

        def outline(case: Case) -> object:
            return case.call.form, case.nest, len(case.views)

        earlier = (*previous.earlier, replace(previous.take([0]), earlier=()))
        for other in (each for _ in range(4) if (each := self._varied(sketch)).size <= LARGE):
            with contextlib.suppress(InvalidCall):
                case = self._expand(other, deep=True)
                evaluate(case.take([0]), Reading(call_dtypes(case)[-1][0]))  # Raises if the shapes do not fit.
                if outline(case) == outline(previous):
                    return replace(case, earlier=earlier)
        return replace(previous, earlier=earlier)

    def _varied(self, sketch: Template) -> Template:
        pick = self._expander.pick
        change = pick(("shapes", "shapes", "numbers", *["layouts", "aliases"] * self._reach.views))
        if change == "layouts" and not any(step.operator.name == "view" for step in sketch.steps):
            return replace(sketch, layouts=tuple(pick(WRITABLE[:-1]) for _ in sketch.slots))
        if change == "aliases" and sketch.writes:
            return replace(sketch, overlapping=not sketch.overlapping)
        return sketch if change == "numbers" else resized(pick, sketch)


def _can_follow(sketch: Template) -> bool:
    """Other constants would make another function."""
    return sketch.size <= LARGE and not (sketch.constants or sketch.nest)


class FusingLane(CompilingLane):
    """A compile takes seconds, so several calls of one order of derivative share a graph."""

    share = 2.5  # A run reaches the least of such a backend.

    @cached_property
    def _waiting(self) -> defaultdict[object, dict[Case, Template]]:
        return defaultdict(dict)

    @cached_property
    def _tangents(self) -> Iterator[int]:
        return itertools.count()

    def _is_twin(self, kernel: Kernel, aim: Goal) -> bool:
        return False  # The calls of a graph need as many rows each.

    def _filled(self, sketch: Template, every_value: bool) -> Case:
        return self._expand(sketch, deep=True)

    def _expand(self, sketch: Template, deep: bool) -> Case:
        if sketch.size > LARGE:
            return with_fixed_scalars(self._expander.expand(sketch, 2, 2))
        case = self._expander.cover(sketch, FUSED_ROWS)  # `vmap` makes one row of several.
        return with_fixed_scalars(case.take([row % case.rows for row in range(FUSED_ROWS)]))

    def _by_chance(self, sketches: list[Template], deep: bool) -> Iterator[list[CatalogueBatch]]:
        for sketch in map(self._maybe_packed, sketches):
            yield from self._fuse(sketch, self._expand(sketch, deep))

    def _run(self, kernel: Kernel, batches: list[CatalogueBatch]) -> Iterator[list[CatalogueBatch]]:
        for batch in batches:
            yield from self._fuse(batch.sketch, batch.case) if batch.sketch else [[batch]]

    def _fuse(self, sketch: Template, case: Case) -> Iterator[list[CatalogueBatch]]:
        if case.nest == ("jvp",) and next(self._tangents) % OUTSIDE_EVERY == 0:
            yield [CatalogueBatch(replace(case, outside=True))]
        again = _can_follow(sketch) and one_in(self._random.choice, FUSED_SEQUENCE_ODDS)
        group = self._waiting[graph := (bool(cotangent_of(case)), case.rows, again)]
        group[case] = sketch
        if len(group) == (SEQUENCE_CALLS if again else FUSED_CALLS):
            del self._waiting[graph]
            yield from self._in_sequence([*group.values()], [*group]) if again else [[*map(CatalogueBatch, group)]]


def compiling_lane(backends: Sequence[Backend], plan: Plan, seed: int, beside_eager: bool) -> Lane:
    traits = backends[0].traits
    if traits.specializes:
        return FusingLane(backends, plan, seed, FUSED)
    whole = BESIDE_EAGER if beside_eager else WHOLE_PROGRAMS
    return CompilingLane(backends, plan, seed, whole if traits.wraps else COMPILED)
