"""A stream of batches for backends that get the same cases: the census first, and then drawn signatures."""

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
from difffuzz.campaign.coverage import Novelty, Priorities, Rota, is_converted, largest_operand
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import distinct_rows
from difffuzz.case.model import Case
from difffuzz.operators import CATALOGUE, CHAIN
from difffuzz.operators.record import Operator
from difffuzz.strategies.census import census, census_of_forms
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.signature import Signature
from difffuzz.strategies.signatures import Reach, Target, signatures

DRAWN_AT_ONCE = 90  # Signatures in one seeded batch.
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
    candidates: int  # Signatures drawn for each one that is run.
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
    """Backends that cost about the same, and so get the same cases. These ones run eagerly."""

    def __init__(self, backends: Sequence[Backend], targets: Sequence[Target], seed: int, pace: Pace) -> None:
        self.backends = backends
        self.spent = 0.0
        traits = [backend.traits for backend in backends]
        self.compile_seconds = max(each.compile_seconds for each in traits)
        self.targets = [(op, dtype) for op, dtype in targets if any(t.spells(op) and dtype in t.dtypes for t in traits)]
        self._pace = pace
        self._reach = Reach(any(each.views for each in traits), max(each.derivatives for each in traits))
        self._random = random.Random(seed)
        self._expander = Expander(seed, self._reach.views)
        self._rota = Rota(self.targets, pace.priorities, self._random)
        self._novelty = Novelty()
        self._visits: Counter[Target] = Counter()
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
        elif case.call.target:
            self._refusals[case.op, case.call.form] += 1

    def _all_batches(self) -> Iterator[list[Case]]:
        while True:
            targets = [self._rota.next_target() for _ in range(DRAWN_AT_ONCE // self._pace.candidates)]
            counts = [*map(self._candidates, targets)]
            wanted = [target for target, count in zip(targets, counts) for _ in range(count)]
            drawn = iter(draw_signatures(wanted, self._reach, self._random.getrandbits(64)))
            for target, count in zip(targets, counts):
                yield from self._visit(target, list(itertools.islice(drawn, count)))

    def _candidates(self, target: Target) -> int:
        """Drawing costs less than running, so a target's first visits choose among several signatures."""
        young = self._visits[target] < EAGER.visits_to_full_depth
        return self._pace.candidates if young and target[0] != CHAIN else 1

    def _visit(self, target: Target, candidates: list[Signature]) -> Iterator[list[Case]]:
        self._visits[target] += 1
        if self._visits[target] == 1:
            for signature in census(*target, self._reach) + census_of_forms(*target):
                yield [self._expand_census(signature)]
        if candidates:
            for variant in self._variants(self._novelty.choose(candidates)):
                yield [self._expand(self._thinned(variant, target), self._depth(target))]

    def _depth(self, target: Target) -> float:
        """Breadth comes first. As a target is visited again its structure holds fewer surprises, so batches grow."""
        return min(1, self._visits[target] / self._pace.visits_to_full_depth)

    def _expand_census(self, signature: Signature) -> Case:
        rows = CENSUS_RECIPES if signature.gradient else self._pace.census_rows
        most = self._pace.simple.values // largest_operand(signature) + 1
        return self._expander.expand(signature, min(rows, most), CENSUS_RECIPES)

    def _variants(self, signature: Signature) -> list[Signature]:
        """A signature runs as drawn, and packed, where vector loops are: wholly, or but for one operand."""
        gradient = 0 if signature.gradient and self._random.random() < 0.5 else signature.gradient
        spared = self._random.randrange(3 * len(signature.slots)) if len(signature.slots) > 1 else None
        layouts = [each if number == spared else "packed" for number, each in enumerate(signature.layouts[:-1])]
        variants = [signature, replace(signature, layouts=tuple(layouts), gradient=gradient)]
        if signature.form == "out":  # Writing has paths of its own, and only a gap can show a stray write.
            gapped = self._random.choice(("padded", "padded", "stepped", "mixed"))
            variants.append(replace(signature, layouts=(*["packed"] * len(signature.slots), gapped)))
        return [self._random.choice(variants)] if largest_operand(signature) > EAGER.costly.values else variants

    def _thinned(self, signature: Signature, target: Target) -> Signature:
        """Gradients, whose references are slow, get rarer with depth."""
        keep = self._random.random() > self._depth(target) * (1 - GRADIENTS_AT_FULL_DEPTH)
        return signature if keep else replace(signature, gradient=0)

    def _offered(self, signature: Signature) -> Signature:
        refused = self._refusals[signature.steps[0].op, signature.form] > MOST_REFUSALS
        return replace(signature, form="function") if refused else signature

    def _expand(self, signature: Signature, depth: float = 1.0) -> Case:
        simple = all(CATALOGUE[step.op].elementwise for step in signature.steps) and not signature.gradient
        most = self._pace.simple if simple else self._pace.costly
        size = largest_operand(signature)
        rows = math.ceil(min(most.rows, most.values / max(size, 1)) * (depth if simple else (1 + depth) / 2))
        rows = max(min(most.fewest_rows, LARGE_ROWS) if is_large(signature) else most.fewest_rows, rows) if size else 1
        return distinct_rows(self._expander.expand(self._offered(signature), rows, most.recipes))


def is_large(signature: Signature) -> bool:
    return largest_operand(signature) > LARGE
