"""A stream of batches for backends that get the same cases: the census first, and then drawn sketches."""

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from difffuzz.backends.client import Backend
from difffuzz.campaign.search.coverage import Novelty, Priorities, Rota, is_converted, largest_operand
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import distinct_rows
from difffuzz.case.model import Case
from difffuzz.case.operator import Catalogue, Operator
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.calls import Cell, Reach, sketches
from difffuzz.strategies.census import census, census_of_forms
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.sketch import Sketch

DRAWN_AT_ONCE = 90  # Sketches in one seeded batch.
CENSUS_RECIPES = 14
GRADIENTS_AT_FULL_DEPTH = 0.15  # The share of those drawn that are kept.
MOST_REFUSALS = 6
LARGE = 10_000  # Elements. The reference of so large a call costs more than its compile.
LARGE_ROWS = 2


class Size(NamedTuple):
    """Of a batch."""

    values: int
    rows: int
    recipes: int
    fewest_rows: int = 1


class Pace(NamedTuple):
    """How a lane spends its time."""

    priorities: Priorities
    candidates: int  # Sketches drawn for each one that is run.
    visits_to_full_depth: int
    census_rows: int
    simple: Size  # For elementwise calls.
    costly: Size  # For those whose reference is slow, or takes one row at a time.


def _reference_cost(op: Operator, dtype: str) -> float:
    """Where calls are cheap, the reference sets the pace. An integer's is the quickest, and float64's the slowest."""
    if dtype in FORMATS:
        return 1 if dtype == "float64" else 0.8
    return 1 if is_converted(op, dtype) else 0.4


EAGER = Pace(
    Priorities(chains=0.02, integers=1, delay=_reference_cost, hurry=4),
    candidates=3,
    visits_to_full_depth=40,
    census_rows=14,
    simple=Size(120_000, 320, 4),
    costly=Size(6_000, 4, 4),
)


def draw_sketches(cells: Sequence[Cell], reach: Reach, seed: int, catalogue: Catalogue) -> list[Sketch]:
    """One for each cell, all in a single example.

    Hypothesis follows each example with several near copies of it, which would spend most of a run on a few shapes.
    So it gets two: its simplest, which is None, and one at random.
    """
    drawn: list[Sketch] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.none() | sketches(cells, reach, catalogue))
    def collect(batch: list[Sketch] | None) -> None:
        drawn.extend(batch or ())

    collect()
    return drawn


class Lane:
    """Backends that cost about the same, and so get the same cases. These ones run eagerly."""

    def __init__(
        self, backends: Sequence[Backend], cells: Sequence[Cell], seed: int, pace: Pace, catalogue: Catalogue
    ) -> None:
        self._catalogue = catalogue
        self.backends = backends
        self.spent = 0.0
        traits = [backend.traits for backend in backends]
        self.compile_seconds = max(each.compile_seconds for each in traits)
        self.cells = [(op, dtype) for op, dtype in cells if any(t.spells(op) and dtype in t.dtypes for t in traits)]
        self._pace = pace
        self._reach = Reach(any(each.views for each in traits), max(each.derivatives for each in traits))
        self._random = random.Random(seed)
        self._expander = Expander(seed, self._reach.views)
        self._rota = Rota(self.cells, pace.priorities, self._random, catalogue)
        self._novelty = Novelty()
        self._visits: Counter[Cell] = Counter()
        self._refusals: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._batches = self._all_batches()

    def next_cases(self) -> list[Case]:
        """One batch, or several that are to be compiled together."""
        try:
            return next(self._batches)
        except Exception:  # It has ended the generator, but need not end the run.
            self._batches = self._all_batches()
            raise

    def note(self, case: Case, ran: bool) -> None:
        """Learn which operators no backend offers in place or with `out=`, and stop asking."""
        if ran:
            self._refusals[case.op, case.call.form] = -math.inf
        elif case.call.destination:
            self._refusals[case.op, case.call.form] += 1

    def _all_batches(self) -> Iterator[list[Case]]:
        while True:
            cells = [self._rota.next_cell() for _ in range(DRAWN_AT_ONCE // self._pace.candidates)]
            counts = [*map(self._candidates, cells)]
            wanted = [cell for cell, count in zip(cells, counts) for _ in range(count)]
            drawn = iter(draw_sketches(wanted, self._reach, self._random.getrandbits(64), self._catalogue))
            for cell, count in zip(cells, counts):
                yield from self._visit(cell, list(itertools.islice(drawn, count)))

    def _candidates(self, cell: Cell) -> int:
        """Drawing costs less than running, so a cell's first visits choose among several sketches."""
        young = self._visits[cell] < EAGER.visits_to_full_depth
        return self._pace.candidates if young and cell[0] != CHAIN else 1

    def _visit(self, cell: Cell, candidates: list[Sketch]) -> Iterator[list[Case]]:
        self._visits[cell] += 1
        if self._visits[cell] == 1 and (op := self._catalogue.get(cell[0])):
            for sketch in census(op, cell[1], self._reach) + census_of_forms(op, cell[1]):
                yield [self._expand_census(sketch)]
        if candidates:
            for variant in self._variants(self._novelty.choose(candidates)):
                yield [self._expand(self._thinned(variant, cell), self._depth(cell))]

    def _depth(self, cell: Cell) -> float:
        """Breadth comes first. As a cell is visited again its structure holds fewer surprises, so batches grow."""
        return min(1, self._visits[cell] / self._pace.visits_to_full_depth)

    def _expand_census(self, sketch: Sketch) -> Case:
        rows = CENSUS_RECIPES if sketch.gradient else self._pace.census_rows
        most = self._pace.simple.values // largest_operand(sketch) + 1
        return self._expander.expand(sketch, min(rows, most), CENSUS_RECIPES)

    def _variants(self, sketch: Sketch) -> list[Sketch]:
        """A sketch runs as drawn, and packed, where vector loops are: wholly, or but for one operand."""
        gradient = 0 if sketch.gradient and self._random.random() < 0.5 else sketch.gradient
        spared = self._random.randrange(3 * len(sketch.slots)) if len(sketch.slots) > 1 else None
        layouts = [each if number == spared else "packed" for number, each in enumerate(sketch.layouts[:-1])]
        variants = [sketch, replace(sketch, layouts=tuple(layouts), gradient=gradient)]
        if sketch.form == "out":  # Writing has paths of its own, and only a gap can show a stray write.
            gapped = self._random.choice(("padded", "padded", "stepped", "mixed"))
            variants.append(replace(sketch, layouts=(*["packed"] * len(sketch.slots), gapped)))
        return [self._random.choice(variants)] if largest_operand(sketch) > EAGER.costly.values else variants

    def _thinned(self, sketch: Sketch, cell: Cell) -> Sketch:
        """Gradients, whose references are slow, get rarer with depth."""
        keep = self._random.random() > self._depth(cell) * (1 - GRADIENTS_AT_FULL_DEPTH)
        return sketch if keep else replace(sketch, gradient=0)

    def _offered(self, sketch: Sketch) -> Sketch:
        refused = self._refusals[sketch.steps[0].operator.name, sketch.form] > MOST_REFUSALS
        return replace(sketch, form="function") if refused else sketch

    def _expand(self, sketch: Sketch, depth: float = 1.0) -> Case:
        simple = all(step.operator.elementwise for step in sketch.steps) and not sketch.gradient
        most = self._pace.simple if simple else self._pace.costly
        size = largest_operand(sketch)
        rows = math.ceil(min(most.rows, most.values / max(size, 1)) * (depth if simple else (1 + depth) / 2))
        rows = max(min(most.fewest_rows, LARGE_ROWS) if is_large(sketch) else most.fewest_rows, rows) if size else 1
        return distinct_rows(self._expander.expand(self._offered(sketch), rows, most.recipes))


def is_large(sketch: Sketch) -> bool:
    return largest_operand(sketch) > LARGE
