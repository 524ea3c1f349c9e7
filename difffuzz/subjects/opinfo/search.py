"""The batches for torch's table: a few for each of its entries, and then the same round again, with more."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.subjects.catalogue.search.lane import EAGER, Batch, Lane
from difffuzz.subjects.opinfo.generator import Aim, Drawer, aims
from difffuzz.subjects.opinfo.record import Listed
from difffuzz.subjects.pair.record import OPINFO

# In the first rounds. Mistaken formulas show best in float64.
FIRST_DTYPES = ("float32", "float64", "float64", "complex128", "bfloat16", "float32", "int64")
WEIGHTS = {"float32": 8, "float64": 10, "complex128": 3, "complex64": 2, "bfloat16": 3, "float16": 3}  # Others have 1.
FIRST_CASES, CASES, MOST_CASES = 3, 5, 40  # In an entry's turn.
ROWS_FOR_A_COMPILE = 4
DECLARED_SECONDS = 0.02  # What a case is taken to cost where no clock is read.


class TableLane(Lane):
    def __init__(self, backend: Backend, ops: Sequence[Listed], plan: Plan, seed: int) -> None:
        self._compiles = backend.traits.wraps
        pace = EAGER._replace(seconds=DECLARED_SECONDS + backend.traits.compile_seconds)
        super().__init__([backend], replace(plan, cells=()), seed, pace)
        self._ops, self._drawer, self._rounds = list(ops), Drawer(seed), 0
        self._left: dict[tuple[str, str, str], list[Aim]] = {}  # So that each aim comes once before any comes again.

    @property
    def has_untried(self) -> bool:
        return not self._rounds

    @property
    def is_spent(self) -> bool:
        return not self._ops

    def _all_batches(self) -> Iterator[list[Batch]]:
        while True:
            self._random.shuffle(self._ops)
            for op in [*self._ops]:
                yield from self._visit(op)
            self._rounds += 1

    def _visit(self, op: Listed) -> Iterator[list[Batch]]:
        backend, wanted = self.backends[0], FIRST_DTYPES[self._rounds :][:1]
        (dtype,) = [each for each in wanted if each in op.dtypes] or self._random.choices(
            op.dtypes, [WEIGHTS.get(each, 1) for each in op.dtypes]
        )
        drawn = backend.samples(op.name, op.variant, dtype, self._random.getrandbits(31), MOST_CASES)
        if isinstance(drawn, str):
            self.tried[backend.label, f"{OPINFO} {op.name}", drawn, True] += 1
            self._ops = [each for each in self._ops if each != op or self._rounds]
            yield []
            return
        samples, total = drawn
        for number in range(self._count(op, total)):
            left = self._left.setdefault((op.name, op.variant, dtype), [])
            left += [] if left else self._random.sample(every := aims(op, dtype, self._compiles), len(every))
            aim = left.pop() if self._rounds or number or self._compiles else Aim(laid=op.movable)
            rows = ROWS_FOR_A_COMPILE if self._compiles else 1
            yield [batch := Batch(self._drawer.case(op, samples[number % len(samples)], aim, rows))]
            self.tried[backend.label, f"{OPINFO} {op.name}", "", not batch.judged] += rows
            if batch.fatal:
                break

    def _count(self, op: Listed, samples: int) -> int:
        """An entry with more samples has more parameters. The catalogue has most of the elementwise ones."""
        if self._compiles or not self._rounds:
            return 1 if self._compiles else FIRST_CASES
        return CASES if op.elementwise else min(round(CASES + 2 * math.sqrt(samples)), MOST_CASES)
