"""What to try next. Backends share time, not cases, so one that compiles never holds the others back."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import hypothesis

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Case
from difffuzz.operators import CATALOGUE
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.signature import Signature
from difffuzz.strategies.signatures import Reach, Target, dress, signatures

ROUNDS = (30, 200)  # Signatures in the first seeded batch, and in each later one.
FLOAT_WEIGHT = 3
ELEMENTWISE_BATCH = (20_000, 48)  # The most values and rows in a batch.
COMPOSITE_BATCH = (6_000, 4)  # Their reference takes one row at a time.
BATCHES_PER_COMPILE = 5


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
        self._expander = Expander(seed)
        self._visits: Counter[tuple[str, str]] = Counter()
        self.batches = (batch for signature in self._signatures() for batch in self._expand(signature))

    def _signatures(self) -> Iterator[Signature]:
        yield from self._draw(ROUNDS[0])
        while True:
            yield from self._draw(ROUNDS[1])

    def _draw(self, count: int) -> list[Signature]:
        drawn: list[Signature] = []

        @hypothesis.seed(self._random.getrandbits(64))
        @hypothesis.settings(
            max_examples=count,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(signatures(self._most_due(count), self._reach))
        def collect(signature: Signature) -> None:
            drawn.append(signature)

        collect()
        self._visits.update(signature.target for signature in drawn)
        return drawn

    def _most_due(self, count: int) -> list[Target]:
        """Each operator and dtype comes up early, and after that in proportion to its weight."""
        queue = []
        for number, (op, dtype) in enumerate(self.targets):
            weight = op.weight * (FLOAT_WEIGHT if dtype in FORMATS else 1)
            queue.append(((self._visits[op.name, dtype] + self._random.random() / 2) / weight, 1 / weight, number))
        heapq.heapify(queue)
        return [
            self.targets[heapq.heapreplace(queue, (queue[0][0] + queue[0][1], *queue[0][1:]))[2]] for _ in range(count)
        ]

    def _expand(self, signature: Signature) -> Iterator[Case]:
        """Several batches from one signature, each with its own values."""
        packed = replace(signature, layouts=())
        variants = [signature, packed, dress(self._expander.pick, signature, self._reach)]
        if self.compile_seconds:
            variants = [signature, *[packed] * (BATCHES_PER_COMPILE - 1)]
        for variant in variants:
            simple = all(CATALOGUE[step.op].elementwise for step in variant.steps) and not variant.gradient
            values, rows = ELEMENTWISE_BATCH if simple else COMPOSITE_BATCH
            size = max(math.prod(slot.shape) for slot in variant.slots)
            yield self._expander.expand(variant, max(1, min(rows if size else 1, values // max(size, 1))))


def lanes(backends: Sequence[Backend], targets: Sequence[Target], seed: int) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        groups.setdefault((traits.name, traits.wraps) if traits.compile_seconds > 0.02 else None, []).append(backend)
    made = [Lane(group, targets, seed * 1000 + number) for number, group in enumerate(groups.values())]
    return [lane for lane in made if lane.targets]
