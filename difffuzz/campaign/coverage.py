"""Which operator and dtype comes next, and which of several drawn signatures is the most worth running."""

import bisect
import heapq
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from difffuzz.case.dtypes import CLASSES, FLOATS, FORMATS
from difffuzz.operators import CATALOGUE, CHAIN
from difffuzz.strategies.signature import Signature
from difffuzz.strategies.signatures import Target

FLOAT_WEIGHT = 3
CONVERTED_WEIGHT = 0.15  # An integer that a float function converts first runs the float's kernel.
EARLY = 0.3
SIZE_CLASSES = (1, 2, 16, 64, 512, 4096, 32768)
ELEMENTS_PER_BATCH_COST = 8000  # So many elements cost about as much as a batch's own overhead.


class Rota:
    """Each target has an early first turn, and then turns in proportion to its weight."""

    def __init__(self, targets: Sequence[Target], chain_share: float, rng: random.Random) -> None:
        weights = {target: _weight(*target) for target in targets}
        chains = sum(weight for (op, _), weight in weights.items() if op == CHAIN)
        scale = chain_share * (sum(weights.values()) - chains) / (chains or 1) or 1
        gaps = {target: 1 / (weight * (scale if target[0] == CHAIN else 1)) for target, weight in weights.items()}
        self._queue = sorted((rng.random() * min(gap, EARLY * math.sqrt(gap)), gap, each) for each, gap in gaps.items())

    def next_target(self) -> Target:
        due, gap, target = self._queue[0]
        heapq.heapreplace(self._queue, (due + gap, gap, target))
        return target


def _weight(op: str, dtype: str) -> float:
    own: float = 1 if op == CHAIN else CATALOGUE[op].weight
    if op != CHAIN and dtype not in FORMATS and CATALOGUE[op].result in ("float", "real"):
        return own * CONVERTED_WEIGHT
    return own * (FLOAT_WEIGHT if dtype in FLOATS else 1)


def largest_operand(signature: Signature) -> int:
    return max(math.prod(slot.shape) for slot in signature.slots)


class Novelty:
    """Prefers the size classes, layouts, forms and parameters that an operator has met least, for what they cost."""

    def __init__(self) -> None:
        self._met: Counter[int] = Counter()

    def choose(self, candidates: Sequence[Signature]) -> Signature:
        features = [[*map(hash, _features(each))] for each in candidates]

        def worth(number: int) -> float:
            cost = 1 + largest_operand(candidates[number]) / ELEMENTS_PER_BATCH_COST
            return sum(1 / (1 + self._met[each]) ** 2 for each in features[number]) / math.sqrt(cost)

        best = max(range(len(candidates)), key=worth)
        self._met.update(features[best])
        return candidates[best]


def _features(signature: Signature) -> Iterator[object]:
    if len(signature.steps) > 1:  # Chains differ by more than this could tell.
        return
    step, slots = signature.steps[0], signature.slots
    size = bisect.bisect(SIZE_CLASSES, largest_operand(signature))
    rank = max(len(slot.shape) for slot in slots)
    dtype = next((slot.dtype for slot in slots if not slot.scalar), slots[0].dtype)
    yield step.op, "extent", size, min(rank, 2)
    yield step.op, "rank", min(rank, 5), signature.gradient
    yield step.op, "size", CLASSES[dtype], size
    yield step.op, "scalars", dtype, tuple(slot.scalar for slot in slots)
    yield step.op, "form", CLASSES[dtype], signature.form, signature.gradient
    yield step.op, "target", signature.form, signature.layouts[-1:], min(rank, 2)
    yield step.op, "layouts", CLASSES[dtype], signature.layouts[len(slots) - 1 : len(slots)]
    yield (
        step.op,
        "parameters",
        tuple(
            value if not isinstance(value, tuple) else len(value)
            for value in step.params.values()
            if not isinstance(value, float)
        ),
    )
