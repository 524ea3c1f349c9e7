"""What to try next. Backends share time, not cases, so one that compiles never holds the others back."""

import contextlib
import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from difffuzz.backends.client import Backend
from difffuzz.campaign.search.coverage import Priorities, largest_operand
from difffuzz.campaign.search.lane import EAGER, GRADIENTS_AT_FULL_DEPTH, LARGE_ROWS, Lane, Pace, Size, is_large
from difffuzz.case.dtypes import CLASSES, SIGNED, UNSIGNED
from difffuzz.case.edit import with_fixed_scalars
from difffuzz.case.model import Case
from difffuzz.case.operator import Catalogue, Operator
from difffuzz.operators.catalogue import CHAIN
from difffuzz.operators.evaluate import INVALID, Reading, call_dtypes, evaluate
from difffuzz.strategies.calls import Cell, resized
from difffuzz.strategies.census import census
from difffuzz.strategies.sketch import Sketch, one_in

FIRST_ROUND = 2.5  # Visits for each operator, in which it meets its main classes of dtype.
CHEAP_COMPILE = 0.02  # Seconds.
WAIT = 4  # So many times later comes the first turn of a cell that tells little for its cost.
FUSED_CALLS = 16  # In one graph, where a compile takes seconds.
FUSED_ROWS = 10
HANDFUL = 8  # Elements.
SEQUENCE_CALLS = 4  # In a graph that is called on several shapes, as it then takes far longer to compile.
SEQUENCE_ODDS = 5  # One compiled function in so many is called on three shapes in turn.


def _compiles_cost(op: Operator, dtype: str) -> float:
    """An operator such as a convolution takes many."""
    return 1 if op.elementwise or op.arity else WAIT


def _generated_code_cost(op: Operator, dtype: str) -> float:
    """Generated kernels widen the half types, and leave complex numbers to the eager ones, so these tell little."""
    return WAIT if CLASSES[dtype] in ("half", "complex") else 1


# A compile should buy a well-chosen sketch, and many values.
COMPILED = Pace(
    Priorities(chains=0.02, integers=0.4, delay=_compiles_cost, hurry=1),
    candidates=9,
    visits_to_full_depth=4,
    census_rows=56,
    simple=Size(700_000, 500, 9, 4),
    costly=Size(30_000, 12, 6, 4),
)


def _compiled(**priorities: Any) -> Pace:
    return COMPILED._replace(priorities=COMPILED.priorities._replace(**priorities))


WHOLE_PROGRAMS = _compiled(chains=0.7)  # A single call compiles to much the same as it does eagerly.
BESIDE_EAGER = _compiled(chains=0.9)  # Where the eager backend is in the run too.
FUSED = _compiled(chains=0.25, delay=_generated_code_cost)


class CompilingLane(Lane):
    """Each new sketch costs a compile, so a visit is the census or one sketch."""

    @cached_property
    def _postponed(self) -> deque[Sketch]:
        """The census's second derivatives, each of which costs more than all the rest of it."""
        return deque()

    @cached_property
    def _first_round(self) -> float:
        return FIRST_ROUND * len({op for op, _ in self.cells})

    def _visit(self, cell: Cell, candidates: list[Sketch]) -> Iterator[list[Case]]:
        if self._postponed and self._visits.total() > self._first_round:
            yield [self._expand_census(self._postponed.popleft())]
        self._visits[cell] += 1
        op, dtype = cell
        alike = next((kind for kind in (SIGNED, UNSIGNED) if dtype in kind), [dtype])  # One census stands for four.
        due = op != CHAIN and sum(self._visits[op, each] for each in alike) == 1
        if first := census(self._catalogue[op], dtype, self._reach) if due else []:
            yield from self._census(first)
        elif candidates:
            # A short run has no second visit, so the first is not spent on scalars or a handful of values.
            plain = [each for each in candidates if self._visits[cell] == 1 and _is_plain(each)]
            sketch = self._novelty.choose(plain or candidates)
            if op == CHAIN and is_large(sketch) and self._random.random() > GRADIENTS_AT_FULL_DEPTH:
                sketch = replace(sketch, gradient=0)
            yield from self._drawn(sketch, self._depth(cell))

    def _census(self, sketches: list[Sketch]) -> Iterator[list[Case]]:
        for sketch in sketches[: 1 if self.backends[0].traits.wraps else None]:
            if sketch.gradient == 2:
                self._postponed.append(sketch)
            else:
                yield [self._expand_census(sketch)]

    def _drawn(self, sketch: Sketch, depth: float) -> Iterator[list[Case]]:
        if sketch.gradient and not self.backends[0].traits.wraps:  # The gradient needs the same compiles.
            yield [self._expand(replace(sketch, gradient=0), depth)]
        cases = [self._expand(sketch, depth)]
        if self.backends[0].traits.wraps and not is_large(sketch) and one_in(self._random.choice, SEQUENCE_ODDS):
            yield from self._in_sequence([sketch], cases)
        else:
            yield cases

    def _in_sequence(self, sketches: list[Sketch], cases: list[Case]) -> Iterator[list[Case]]:
        """A function that is compiled whole may go wrong only when it is compiled again."""
        yield cases
        for _ in range(2):
            cases = [*map(self._follow_up, sketches, cases)]
            yield cases

    def _follow_up(self, sketch: Sketch, previous: Case) -> Case:
        """The same program on other shapes, if some fit it."""

        def outline(case: Case) -> object:
            return case.call.form, case.gradient, len(case.views)

        earlier = (*previous.earlier, replace(previous.take([0]), earlier=()))
        for other in itertools.filterfalse(is_large, (resized(self._expander.pick, sketch) for _ in range(4))):
            with contextlib.suppress(*INVALID):
                case = self._expand(other)
                evaluate(case.take([0]), Reading(call_dtypes(case)[-1][0]))  # Raises if the shapes do not fit.
                if outline(case) == outline(previous):
                    return replace(case, earlier=earlier)
        return replace(previous, earlier=earlier)


class FusingLane(CompilingLane):
    """A compile takes seconds, so several calls of one order of derivative share a graph."""

    @cached_property
    def _waiting(self) -> defaultdict[object, dict[Case, Sketch]]:
        return defaultdict(dict)

    def _visit(self, cell: Cell, candidates: list[Sketch]) -> Iterator[list[Case]]:
        """A gradient brings its call along, so it is the better start. A chain has only one candidate."""
        gradients = [each for each in candidates if each.gradient and not self._visits[cell]]
        return super()._visit(cell, gradients or candidates)

    def _census(self, sketches: list[Sketch]) -> Iterator[list[Case]]:
        yield from self._drawn(sketches[0], 1)

    def _drawn(self, sketch: Sketch, depth: float) -> Iterator[list[Case]]:
        if self._random.random() < 0.5:  # Vector loops are compiled only for packed operands.
            sketch = replace(sketch, layouts=())
        if sketch.gradient:  # A backward graph does not show the result.
            yield from self._drawn(replace(sketch, gradient=0), depth)
        case = self._expand(sketch)
        # A library call cuts a graph into pieces that are compiled apart.
        graph = case.gradient, case.rows, case.elementwise
        group = self._waiting[graph]
        group[case] = sketch
        if len(group) == FUSED_CALLS:
            yield [*self._waiting.pop(graph)]
        elif len(group) == SEQUENCE_CALLS and not is_large(sketch) and one_in(self._random.choice, SEQUENCE_ODDS):
            del self._waiting[graph]
            yield from self._in_sequence([*group.values()], [*group])

    def _expand(self, sketch: Sketch, depth: float = 1.0) -> Case:
        rows = LARGE_ROWS if is_large(sketch) else FUSED_ROWS
        return with_fixed_scalars(self._expander.expand(self._offered(sketch), rows, rows))


def _is_plain(sketch: Sketch) -> bool:
    return largest_operand(sketch) >= HANDFUL and all(s.shape and all(s.shape) for s in sketch.slots)


def lanes(backends: Sequence[Backend], cells: Sequence[Cell], seed: int, catalogue: Catalogue) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        way = (traits.name, traits.wraps) if traits.compile_seconds > CHEAP_COMPILE else None
        groups.setdefault(way, []).append(backend)
    eager = {backend.traits.name for backend in backends if not backend.traits.wraps}
    made = [_lane(group, cells, seed * 1000 + number, eager, catalogue) for number, group in enumerate(groups.values())]
    return [lane for lane in made if lane.cells]


def _lane(backends: list[Backend], cells: Sequence[Cell], seed: int, eager: set[str], catalogue: Catalogue) -> Lane:
    traits = backends[0].traits
    if traits.compile_seconds <= CHEAP_COMPILE:
        return Lane(backends, cells, seed, EAGER, catalogue)
    if traits.specializes:
        return FusingLane(backends, cells, seed, FUSED, catalogue)
    whole = BESIDE_EAGER if traits.name in eager else WHOLE_PROGRAMS
    return CompilingLane(backends, cells, seed, whole if traits.wraps else COMPILED, catalogue)
