"""Which operator and dtype comes next, and which of several drawn sketches is the most worth running."""

import bisect
import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from difffuzz.case.dtypes import CLASSES, FORMATS, SIGNED
from difffuzz.case.operator import Catalogue, Operator
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.calls import Cell
from difffuzz.strategies.sketch import Sketch

WEIGHTS = {"float": 3, "half": 3, "complex": 1.5, "bool": 1}
CONVERTED_WEIGHT = 0.15  # An integer that a float function converts first runs the float's kernel.
EARLY = 0.3
AHEAD = {"float": 0.05, "half": 0.12, "complex": 0.06, "integer": 0.08, "bool": 0.5}  # Of the time to its first turn.
SIZE_CLASSES = (1, 2, 16, 64, 512, 4096, 32768)
ELEMENTS_PER_BATCH_COST = 8000  # So many elements cost about as much as a batch's own overhead.


class Priorities(NamedTuple):
    chains: float  # Their share of the sketches.
    integers: float  # The weight of each integer dtype, of which there are eight.
    delay: Callable[[Operator, str], float]  # Scales the time to a cell's first turn, by what it costs.
    hurry: float  # At first, an operator that is not elementwise gets so many times its turns.


class Rota:
    """Each cell has an early first turn, and then turns in proportion to its weight. Chains get a fixed share."""

    def __init__(self, cells: Sequence[Cell], priorities: Priorities, rng: random.Random, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        chains, integers, delay, self._hurry = priorities
        self._rng = rng
        self._chains = [cell for cell in cells if cell[0] == CHAIN]
        self._chain_weights = [_dtype_weight(dtype, integers) for _, dtype in self._chains]
        calls = [cell for cell in cells if cell[0] != CHAIN]
        self._chain_share = (chains if calls else 1) if self._chains else 0
        # One dtype of each class goes ahead, as the others mostly run the same source code. Of the half types that is
        # float16, which is short of range as well as of digits, of the integers one that has negative values, and
        # otherwise the cheapest.
        delays = {(op, dtype): delay(catalogue[op], dtype) for op, dtype in rng.sample(calls, len(calls))}
        ranked = sorted(delays, key=lambda cell: (cell[1] in ("float16", *SIGNED), -delays[cell]))
        ahead = set({(op, CLASSES[dtype]): (op, dtype) for op, dtype in ranked}.values())
        self._queue = []
        for cell in calls:
            gap = 1 / _weight(catalogue[cell[0]], cell[1], integers)
            first = min(gap, EARLY * math.sqrt(gap)) * (AHEAD[CLASSES[cell[1]]] if cell in ahead else 1)
            self._queue.append((rng.random() * first * delays[cell], gap, cell))
        self._queue.sort()

    def next_cell(self) -> Cell:
        if self._rng.random() < self._chain_share:
            return self._rng.choices(self._chains, self._chain_weights)[0]
        due, gap, cell = self._queue[0]
        # Early on the censuses take most of the time, and they say little about axes and parameters.
        hurried = due < EARLY and not self._catalogue[cell[0]].elementwise
        heapq.heapreplace(self._queue, (due + gap / (self._hurry if hurried else 1), gap, cell))
        return cell


def _weight(op: Operator, dtype: str, integers: float) -> float:
    return op.weight * _dtype_weight(dtype, integers) * (CONVERTED_WEIGHT if is_converted(op, dtype) else 1)


def is_converted(op: Operator, dtype: str) -> bool:
    return dtype not in FORMATS and op.result in ("float", "real")


def _dtype_weight(dtype: str, integers: float) -> float:
    return integers if CLASSES[dtype] == "integer" else WEIGHTS[CLASSES[dtype]]


def largest_operand(sketch: Sketch) -> int:
    return max(math.prod(slot.shape) for slot in sketch.slots)


class Novelty:
    """Prefers the size classes, layouts, forms and parameters that an operator has met least, for what they cost."""

    def __init__(self) -> None:
        self._met: Counter[int] = Counter()

    def choose(self, candidates: Sequence[Sketch]) -> Sketch:
        features = [[*map(hash, _features(each))] for each in candidates]

        def worth(number: int) -> float:
            cost = 1 + largest_operand(candidates[number]) / ELEMENTS_PER_BATCH_COST
            return sum(1 / (1 + self._met[each]) ** 2 for each in features[number]) / math.sqrt(cost)

        best = max(range(len(candidates)), key=worth)
        self._met.update(features[best])
        return candidates[best]


def _features(sketch: Sketch) -> Iterator[object]:
    if len(sketch.steps) > 1:  # Chains differ by more than this could tell.
        return
    step, slots = sketch.steps[0], sketch.slots
    size = bisect.bisect(SIZE_CLASSES, largest_operand(sketch))
    rank = max(len(slot.shape) for slot in slots)
    dtype = next((slot.dtype for slot in slots if not slot.scalar), slots[0].dtype)
    yield step.operator, "extent", size, min(rank, 2)
    if sketch.gradient:
        yield step.operator, "gradient", CLASSES[dtype], sketch.gradient
    yield step.operator, "rank", min(rank, 5), sketch.gradient
    yield step.operator, "size", CLASSES[dtype], size
    yield step.operator, "single elements", CLASSES[dtype], tuple(math.prod(slot.shape) == 1 for slot in slots)
    yield step.operator, "scalars", dtype, tuple(slot.scalar for slot in slots)
    yield step.operator, "form", CLASSES[dtype], sketch.form, sketch.gradient
    yield step.operator, "cell", sketch.form, sketch.layouts[-1:], min(rank, 2)
    yield step.operator, "layouts", CLASSES[dtype], sketch.layouts[len(slots) - 1 : len(slots)]
    settings = {name: len(v) if isinstance(v, tuple) else v for name, v in step.params.items() if type(v) is not float}
    yield step.operator, "parameters", tuple(settings.values())
    for name, value in settings.items():
        if name == "dtype" or value is True:  # Each switches to other code.
            yield step.operator, name, CLASSES.get(str(value)), CLASSES[dtype], sketch.gradient
