"""Which program comes next. In each dtype, the pairs of neighbours are the aims of a kernel of their own."""

import contextlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.campaign.ledger import Ledger, owner
from difffuzz.case.dtypes import FLOATS
from difffuzz.operators.catalogue import BUILT_IN, CHAIN
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.layouts import WRITABLE
from difffuzz.strategies.links import ProgramSupport
from difffuzz.strategies.programs import neighbours, program
from difffuzz.strategies.template import Template, one_in
from difffuzz.strategies.transforms import LONE, NESTED

WEIGHTS = {"float32": 24, "int32": 3, "int64": 3, "float64": 2, "float16": 2, "bfloat16": 2}
RARE = 0.1  # Any other dtype.
TRIES = 4


class Programs:
    def __init__(self, backends: Sequence[Backend], dtypes: Sequence[str], ledger: Ledger, seed: int) -> None:
        self.dtypes = dtypes
        self._backends = [each for each in backends if each.traits.chains]
        self._random, self._expander = random.Random(seed), Expander(seed)
        self._writes = any(each.traits.views for each in self._backends)
        self._total = len(neighbours(self._writes, ""))
        self._owners = [owner(each.label, each.traits) for each in self._backends]
        self._done = {dtype: self._noted(ledger, dtype) for dtype in dtypes}

    def _noted(self, ledger: Ledger, dtype: str) -> int:
        noted = [ledger.get(each, {}).get(f"{CHAIN} {dtype} 0", (0, 0)) for each in self._owners]
        return min(done * (total == self._total) for done, total in noted)

    def enter(self, ledger: Ledger) -> None:
        for each, (dtype, done) in itertools.product(self._owners, self._done.items()):
            ledger.setdefault(each, {})[f"{CHAIN} {dtype} 0"] = done, self._total

    def take(self) -> Template | None:
        """None if the next pair has no valid program."""
        (dtype,) = self._random.choices(self.dtypes, [WEIGHTS.get(each, RARE) for each in self.dtypes])
        pair = neighbours(self._writes, dtype)[self._done[dtype] % self._total]
        self._done[dtype] += 1
        for _ in range(TRIES):
            traits = self._random.choice(self._backends).traits
            reach = ProgramSupport({name for name in BUILT_IN if traits.spells(name)}, traits.dtypes, traits.views)
            if drawn := program(self._expander, reach, pair, dtype):
                with contextlib.suppress(InvalidCall):  # It may use a result that a write has left undefined.
                    result_of(self._expander.expand(drawn[0], 1), thorough=True)
                    return self._dressed(*drawn)
        return None

    def _dressed(self, sketch: Template, packed: bool) -> Template:
        pick, traits = self._expander.pick, self._backends[0].traits
        if traits.views and not packed:
            images = ("channels-last",) * 4 * any(len(slot.shape) == 4 for slot in sketch.slots)
            sketch = replace(sketch, layouts=tuple(pick((*WRITABLE[:-1], *images)) for _ in sketch.slots))
        sketch = replace(sketch, constants=traits.wraps and one_in(pick, 3))
        if sketch.writes:
            return replace(sketch, overlapping=not packed and one_in(pick, 8))
        orders = min(traits.derivatives, *(step.operator.derivatives for step in sketch.steps))
        floats = {step.params.get("dtype") for step in sketch.steps} == {None} and sketch.slots[0].dtype in FLOATS
        if sketch.returns or not one_in(pick, 3):
            return sketch
        nests = [each for each in LONE * 6 + NESTED if len(each) - each.count("vmap") <= orders * floats]
        if floats and orders and (one_in(pick, 3) or not traits.transforms):
            return replace(sketch, gradient=1)
        return replace(sketch, nest=pick(nests)) if traits.transforms else sketch
