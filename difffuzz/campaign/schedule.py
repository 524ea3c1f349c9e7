"""What to try next. Backends share time, not cases, so one that compiles never holds the others back."""

import heapq
import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import hypothesis
from hypothesis import strategies as st

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Case
from difffuzz.operators import CATALOGUE
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.signature import Signature
from difffuzz.strategies.signatures import Reach, Target, dress, signatures

ROUND = 60  # Signatures in one seeded batch.
EARLY = 0.5  # Every target's first turn comes before a weight of 1 has had half a turn.
FLOAT_WEIGHT = 3
ELEMENTWISE_BATCH = (20_000, 48)  # The most values and rows in a batch.
COMPOSITE_BATCH = (6_000, 4)  # Their reference takes one row at a time.
BATCHES_PER_COMPILE = 8
ROWS_PER_COMPILED_BATCH = 12


def draw_signatures(targets: Sequence[Target], reach: Reach, seed: int) -> list[Signature]:
    """One for each target, all in a single example.

    Hypothesis follows each example with several near copies of it, which would spend most of a run on a few shapes.
    So it gets two: its simplest, which is None, and one at random.
    """
    drawn: list[Signature] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.none() | signatures(targets, reach))
    def collect(batch: list[Signature] | None) -> None:
        drawn.extend(batch or ())

    collect()
    return drawn


class Lane:
    """Backends that cost about the same, and so get the same cases."""

    def __init__(self, backends: Sequence[Backend], targets: Sequence[Target], seed: int) -> None:
        self.backends = backends
        self.spent = 0.0
        traits = [backend.traits for backend in backends]
        self.compile_seconds = max(each.compile_seconds for each in traits)
        self.targets = [
            (op, dtype) for op, dtype in targets if any(t.spells(op.name) and dtype in t.dtypes for t in traits)
        ]
        self._reach = Reach(any(each.views for each in traits), max(each.derivatives for each in traits))
        self._random = random.Random(seed)
        self._expander = Expander(seed, self._reach.views)
        intervals = [1 / (op.weight * (FLOAT_WEIGHT if dtype in FORMATS else 1)) for op, dtype in self.targets]
        self._queue = sorted((self._random.random() * min(gap, EARLY), gap, i) for i, gap in enumerate(intervals))
        self._pending: deque[Signature] = deque()
        self._variants: deque[Signature] = deque()

    def next_batch(self) -> Case:
        while not self._variants:
            while not self._pending:
                self._pending += draw_signatures(self._most_due(ROUND), self._reach, self._random.getrandbits(64))
            self._variants += self._vary(self._pending.popleft())
        return self._expand(self._variants.popleft())

    def _most_due(self, count: int) -> list[Target]:
        """Each operator and dtype comes up early, and after that in proportion to its weight."""
        chosen = []
        for _ in range(count):
            due, interval, number = self._queue[0]
            heapq.heapreplace(self._queue, (due + interval, interval, number))
            chosen.append(self.targets[number])
        return chosen

    def _vary(self, signature: Signature) -> list[Signature]:
        """Several batches from one signature, each with its own values."""
        packed = replace(signature, layouts=())
        if self.compile_seconds:
            return [signature, *[packed] * (BATCHES_PER_COMPILE - 1)]
        return [signature, packed, dress(self._expander.pick, signature, self._reach)]

    def _expand(self, signature: Signature) -> Case:
        simple = all(CATALOGUE[step.op].elementwise for step in signature.steps) and not signature.gradient
        values, rows = ELEMENTWISE_BATCH if simple else COMPOSITE_BATCH
        rows = min(rows, ROWS_PER_COMPILED_BATCH) if self.compile_seconds else rows
        size = max(math.prod(slot.shape) for slot in signature.slots)
        return self._expander.expand(signature, max(1, min(rows if size else 1, values // max(size, 1))))


def lanes(backends: Sequence[Backend], targets: Sequence[Target], seed: int) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        groups.setdefault((traits.name, traits.wraps) if traits.compile_seconds > 0.02 else None, []).append(backend)
    made = [Lane(group, targets, seed * 1000 + number) for number, group in enumerate(groups.values())]
    return [lane for lane in made if lane.targets]
