"""What to try next. Backends share time, not cases, so one that compiles never holds the others back."""

import contextlib
import itertools
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from difffuzz.backends.client import Backend
from difffuzz.campaign.coverage import Novelty, Rota, largest_operand
from difffuzz.campaign.cuts import INVALID
from difffuzz.case.edit import distinct_rows, with_fixed_scalars
from difffuzz.case.model import Case
from difffuzz.operators import CATALOGUE
from difffuzz.operators.evaluate import result_of
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.signature import Signature
from difffuzz.strategies.signatures import Reach, Target, census, resized, signatures

ROUND = 30  # Targets in one seeded batch.
CANDIDATES = 3
CENSUS_ROWS = 14
CHAIN_SHARE = (0.02, 0.7)  # Chains for each single call: run eagerly, and where a whole program is compiled.
CHEAP_COMPILE = 0.02  # Seconds.
VISITS_TO_FULL_DEPTH = (40, 4)  # Run eagerly, and compiled.
GRADIENTS_AT_FULL_DEPTH = 0.15  # The share of those drawn that are kept.
MOST_REFUSALS = 6
FUSED_CALLS = 10  # In one graph, where a compile takes seconds.
SEQUENCE_ODDS = 5  # One compiled function in so many is called on three shapes in turn.


class Size(NamedTuple):
    """Of a batch."""

    values: int
    rows: int
    recipes: int


# For elementwise calls, and for those whose reference is costly or takes one row at a time.
EAGER = Size(120_000, 320, 4), Size(6_000, 4, 2)
COMPILED = Size(700_000, 500, 9), Size(30_000, 12, 6)  # A compile should buy more values.
FUSED = Size(0, 10, 10)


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
        self.targets = [(op, dtype) for op, dtype in targets if any(t.spells(op) and dtype in t.dtypes for t in traits)]
        self._compiles = self.compile_seconds > CHEAP_COMPILE
        self._whole_programs = self._compiles and traits[0].wraps
        self._fuses = traits[0].specializes
        self._reach = Reach(any(each.views for each in traits), max(each.derivatives for each in traits))
        self._random = random.Random(seed)
        self._expander = Expander(seed, self._reach.views)
        self._rota = Rota(self.targets, CHAIN_SHARE[self._whole_programs], self._random)
        self._novelty = Novelty()
        self._visits: Counter[tuple[str, str]] = Counter()
        self._refusals: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._pending: deque[tuple[Signature, float]] = deque()
        self._ready: deque[list[Case]] = deque()
        self._to_fuse: defaultdict[int, list[tuple[Signature, Case]]] = defaultdict(list)

    def next_cases(self) -> list[Case]:
        """One batch, or several that are to be compiled together."""
        while not self._ready:
            while not self._pending:
                self._pending += self._draw()
            self._ready += self._prepare(*self._pending.popleft())
        return self._ready.popleft()

    def note(self, case: Case, ran: bool) -> None:
        """Learn which operators no backend offers in place or with `out=`, and stop asking."""
        if ran:
            self._refusals[case.op, case.call.form] = -math.inf
        elif case.call.target:
            self._refusals[case.op, case.call.form] += 1

    def _draw(self) -> list[tuple[Signature, float]]:
        """Drawing costs less than running, so a target's first visits choose among several signatures."""
        targets = [self._rota.next_target() for _ in range(ROUND)]
        counts = [
            CANDIDATES if self._visits[each] < VISITS_TO_FULL_DEPTH[0] or self._compiles else 1 for each in targets
        ]
        wanted = [target for target, count in zip(targets, counts) for _ in range(count)]
        drawn = iter(draw_signatures(wanted, self._reach, self._random.getrandbits(64)))
        chosen = []
        for target, count in zip(targets, counts):
            candidates = list(itertools.islice(drawn, count))
            first = [] if self._visits[target] else census(*target)[: 1 if self._compiles else None]
            self._visits[target] += 1
            depth = min(1, self._visits[target] / VISITS_TO_FULL_DEPTH[self._compiles])
            chosen += [(each, 0.0) for each in first]
            chosen += (
                [(self._novelty.choose(candidates), depth)] if candidates and not (first and self._compiles) else []
            )
        return chosen

    def _prepare(self, signature: Signature, depth: float) -> list[list[Case]]:
        """A depth of 0 marks a census."""
        if not depth and not self._fuses:
            return [[self._expander.expand(signature, CENSUS_ROWS * (1 + 3 * self._compiles), CENSUS_ROWS)]]
        if not self._compiles:
            return [[self._expand(variant, depth)] for variant in self._variants(signature, depth)]
        if self._fuses and self._random.random() < 0.5:  # Vector loops are compiled only for packed operands.
            signature = replace(signature, layouts=())
        signature = self._thinned(signature, depth)
        case = self._expand(signature, depth)
        group = self._to_fuse[case.gradient]
        group.append((signature, case))
        if self._fuses and len(group) < FUSED_CALLS:
            return []
        del self._to_fuse[case.gradient]
        turns = [[case for _, case in group]]
        for _ in range(2 if self._whole_programs and not self._random.randrange(SEQUENCE_ODDS) else 0):
            turns.append([self._follow_up(signature, case) for (signature, _), case in zip(group, turns[-1])])
        return turns

    def _variants(self, signature: Signature, depth: float) -> Iterator[Signature]:
        """A signature runs as drawn and packed, where vector loops are.

        Breadth comes first. As a target is visited again, its structure holds fewer surprises, so the time goes to
        values: batches grow, and the gradients, whose references are slow, get rarer.
        """
        packed = replace(
            signature,
            layouts=(),
            gradient=0 if signature.gradient and self._random.random() < 0.5 else signature.gradient,
        )
        large = largest_operand(signature) > EAGER[1].values
        variants = [signature, packed]
        if signature.form == "out":  # Writing has paths of its own, and only a gap can show a stray write.
            gapped = self._random.choice(("padded", "padded", "stepped", "mixed"))
            variants.append(replace(signature, layouts=(*["packed"] * len(signature.slots), gapped)))
        for variant in [self._random.choice(variants)] if large else variants:
            yield self._thinned(variant, depth)

    def _thinned(self, signature: Signature, depth: float) -> Signature:
        keep = self._random.random() > depth * (1 - GRADIENTS_AT_FULL_DEPTH)
        return signature if keep else replace(signature, gradient=0)

    def _follow_up(self, signature: Signature, previous: Case) -> Case:
        """The same program on other shapes, if some fit it."""
        earlier = (*previous.earlier, replace(previous.take([0]), earlier=()))
        for _ in range(4):
            with contextlib.suppress(*INVALID):
                case = self._expand(resized(self._expander.pick, signature))
                result_of(case)
                if (case.call.form, case.gradient, len(case.views)) == (
                    previous.call.form,
                    previous.gradient,
                    len(previous.views),
                ):
                    return replace(case, earlier=earlier)
        return replace(previous, earlier=earlier)

    def _expand(self, signature: Signature, depth: float = 1.0) -> Case:
        op = signature.steps[0].op
        if self._refusals[op, signature.form] > MOST_REFUSALS:
            signature = replace(signature, form="function")
        if self._fuses:
            return with_fixed_scalars(self._expander.expand(signature, FUSED.rows, FUSED.recipes))
        simple = all(CATALOGUE[step.op].elementwise for step in signature.steps) and not signature.gradient
        most = (COMPILED if self._compiles else EAGER)[not simple]
        size = largest_operand(signature)
        rows = math.ceil(min(most.rows, most.values / max(size, 1)) * (depth if simple else (1 + depth) / 2))
        rows = max(1 + 3 * self._compiles, rows) if size else 1
        return distinct_rows(self._expander.expand(signature, rows, most.recipes))


def lanes(backends: Sequence[Backend], targets: Sequence[Target], seed: int) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        groups.setdefault((traits.name, traits.wraps) if traits.compile_seconds > CHEAP_COMPILE else None, []).append(
            backend
        )
    made = [Lane(group, targets, seed * 1000 + number) for number, group in enumerate(groups.values())]
    return [lane for lane in made if lane.targets]
