"""What to try next. Backends share time, not cases, so one that compiles never holds the others back."""

import contextlib
import itertools
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from difffuzz.backends.client import Backend
from difffuzz.campaign.coverage import Novelty, Rota, largest_operand
from difffuzz.campaign.cuts import INVALID
from difffuzz.case.dtypes import CLASSES, INTEGERS
from difffuzz.case.edit import distinct_rows, with_fixed_scalars
from difffuzz.case.model import Case
from difffuzz.operators import CATALOGUE, CHAIN
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate, is_elementwise
from difffuzz.operators.record import Operator
from difffuzz.strategies.census import ALONG_AN_AXIS, census, census_of_forms
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.signature import Signature, one_in
from difffuzz.strategies.signatures import Reach, Target, resized, signatures

DRAWN_AT_ONCE = 90  # Signatures in one seeded batch.
CENSUS_RECIPES = 14
FIRST_ROUND = 2.5  # Visits for each operator, in which it meets its main classes of dtype.
CHEAP_COMPILE = 0.02  # Seconds.
GRADIENTS_AT_FULL_DEPTH = 0.15  # The share of those drawn that are kept.
MOST_REFUSALS = 6
FUSED_CALLS = 16  # In one graph, where a compile takes seconds.
FUSED_ROWS = 10
HANDFUL = 8  # Elements.
LARGE = 10_000  # Elements. The reference of so large a call costs more than its compile.
LARGE_ROWS = 2
SEQUENCE_CALLS = 4  # In a graph that is called on several shapes, as it then takes far longer to compile.
SEQUENCE_ODDS = 5  # One compiled function in so many is called on three shapes in turn.


class Size(NamedTuple):
    """Of a batch."""

    values: int
    rows: int
    recipes: int
    fewest_rows: int = 1


class Pace(NamedTuple):
    """How a lane spends its time."""

    chains: float  # Their share of the signatures.
    integers: float  # The weight of each integer dtype, of which there are eight.
    waits: Callable[[Operator, str], bool]  # Which targets tell too little for their cost to be among the very first.
    candidates: int  # Signatures drawn for each one that is run.
    visits_to_full_depth: int
    census_rows: int
    simple: Size  # For elementwise calls.
    costly: Size  # For those whose reference is slow, or takes one row at a time.


def _takes_many_compiles(op: Operator, dtype: str) -> bool:
    return not op.elementwise and op.signature not in ALONG_AN_AXIS


def _adds_little_code(op: Operator, dtype: str) -> bool:
    """Generated kernels widen the half types, and leave complex numbers to the eager ones."""
    return CLASSES[dtype] in ("half", "complex")


EAGER = Pace(0.02, 1, lambda op, dtype: False, 3, 40, 14, Size(120_000, 320, 4), Size(6_000, 4, 4))
# A compile should buy a well-chosen signature, and many values.
COMPILED = Pace(0.02, 0.4, _takes_many_compiles, 9, 4, 56, Size(700_000, 500, 9, 4), Size(30_000, 12, 6, 4))
WHOLE_PROGRAMS = COMPILED._replace(chains=0.7)  # A single call compiles to much the same as it does eagerly.
BESIDE_EAGER = COMPILED._replace(chains=0.9)  # The same, where the run has the eager backend too.
FUSED = COMPILED._replace(chains=0.25, waits=_adds_little_code)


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
        self._rota = Rota(self.targets, pace.chains, pace.integers, pace.waits, self._random)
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
        rows = max(min(most.fewest_rows, LARGE_ROWS) if _is_large(signature) else most.fewest_rows, rows) if size else 1
        return distinct_rows(self._expander.expand(self._offered(signature), rows, most.recipes))


class CompilingLane(Lane):
    """Each new signature costs a compile, so a visit is the census or one signature."""

    @cached_property
    def _postponed(self) -> deque[Signature]:
        """The census's second derivatives, each of which costs more than all the rest of it."""
        return deque()

    def _visit(self, target: Target, candidates: list[Signature]) -> Iterator[list[Case]]:
        if self._postponed and self._visits.total() > FIRST_ROUND * len({op for op, _ in self.targets}):
            yield [self._expand_census(self._postponed.popleft())]
        self._visits[target] += 1
        op, dtype = target
        alike = INTEGERS if dtype in INTEGERS else [dtype]  # One census stands for all eight.
        if first := census(*target, self._reach) if sum(self._visits[op, each] for each in alike) == 1 else []:
            yield from self._census(first)
        elif candidates:
            # A short run has no second visit, so the first is not spent on scalars or a handful of values.
            plain = [each for each in candidates if self._visits[target] == 1 and _is_plain(each)]
            signature = self._novelty.choose(plain or candidates)
            if op == CHAIN and _is_large(signature) and self._random.random() > GRADIENTS_AT_FULL_DEPTH:
                signature = replace(signature, gradient=0)
            yield from self._drawn(signature, self._depth(target))

    def _census(self, signatures: list[Signature]) -> Iterator[list[Case]]:
        for signature in signatures[: 1 if self.backends[0].traits.wraps else None]:
            if signature.gradient == 2:
                self._postponed.append(signature)
            else:
                yield [self._expand_census(signature)]

    def _drawn(self, signature: Signature, depth: float) -> Iterator[list[Case]]:
        if signature.gradient and not self.backends[0].traits.wraps:  # The gradient needs the same compiles.
            yield [self._expand(replace(signature, gradient=0), depth)]
        cases = [self._expand(signature, depth)]
        if self.backends[0].traits.wraps and not _is_large(signature) and one_in(self._random.choice, SEQUENCE_ODDS):
            yield from self._in_sequence([signature], cases)
        else:
            yield cases

    def _in_sequence(self, signatures: list[Signature], cases: list[Case]) -> Iterator[list[Case]]:
        """A function that is compiled whole may go wrong only when it is compiled again."""
        yield cases
        for _ in range(2):
            cases = [*map(self._follow_up, signatures, cases)]
            yield cases

    def _follow_up(self, signature: Signature, previous: Case) -> Case:
        """The same program on other shapes, if some fit it."""

        def outline(case: Case) -> object:
            return case.call.form, case.gradient, len(case.views)

        earlier = (*previous.earlier, replace(previous.take([0]), earlier=()))
        for other in itertools.filterfalse(_is_large, (resized(self._expander.pick, signature) for _ in range(4))):
            with contextlib.suppress(*INVALID):
                case = self._expand(other)
                evaluate(case.take([0]), Reading(call_dtypes(case)[-1][0]))  # Raises if the shapes do not fit.
                if outline(case) == outline(previous):
                    return replace(case, earlier=earlier)
        return replace(previous, earlier=earlier)


class FusingLane(CompilingLane):
    """A compile takes seconds, so several calls of one order of derivative share a graph."""

    @cached_property
    def _waiting(self) -> defaultdict[object, dict[Case, Signature]]:
        return defaultdict(dict)

    def _visit(self, target: Target, candidates: list[Signature]) -> Iterator[list[Case]]:
        """A gradient brings its call along, so it is the better start. A chain has only one candidate."""
        gradients = [each for each in candidates if each.gradient and not self._visits[target]]
        return super()._visit(target, gradients or candidates)

    def _census(self, signatures: list[Signature]) -> Iterator[list[Case]]:
        yield from self._drawn(signatures[0], 1)

    def _drawn(self, signature: Signature, depth: float) -> Iterator[list[Case]]:
        if self._random.random() < 0.5:  # Vector loops are compiled only for packed operands.
            signature = replace(signature, layouts=())
        if signature.gradient:  # A backward graph does not show the result.
            yield from self._drawn(replace(signature, gradient=0), depth)
        case = self._expand(signature)
        # A library call cuts a graph into pieces that are compiled apart.
        graph = case.gradient, case.rows, is_elementwise(case)
        group = self._waiting[graph]
        group[case] = signature
        if len(group) == FUSED_CALLS:
            yield [*self._waiting.pop(graph)]
        elif len(group) == SEQUENCE_CALLS and not _is_large(signature) and one_in(self._random.choice, SEQUENCE_ODDS):
            del self._waiting[graph]
            yield from self._in_sequence([*group.values()], [*group])

    def _expand(self, signature: Signature, depth: float = 1.0) -> Case:
        rows = LARGE_ROWS if _is_large(signature) else FUSED_ROWS
        return with_fixed_scalars(self._expander.expand(self._offered(signature), rows, rows))


def _is_plain(signature: Signature) -> bool:
    return largest_operand(signature) >= HANDFUL and all(s.shape and all(s.shape) for s in signature.slots)


def _is_large(signature: Signature) -> bool:
    return largest_operand(signature) > LARGE


def lanes(backends: Sequence[Backend], targets: Sequence[Target], seed: int) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        way = (traits.name, traits.wraps) if traits.compile_seconds > CHEAP_COMPILE else None
        groups.setdefault(way, []).append(backend)
    eager = {backend.traits.name for backend in backends if not backend.traits.wraps}
    made = [_lane(group, targets, seed * 1000 + number, eager) for number, group in enumerate(groups.values())]
    return [lane for lane in made if lane.targets]


def _lane(backends: list[Backend], targets: Sequence[Target], seed: int, eager: set[str]) -> Lane:
    traits = backends[0].traits
    if traits.compile_seconds <= CHEAP_COMPILE:
        return Lane(backends, targets, seed, EAGER)
    if traits.specializes:
        return FusingLane(backends, targets, seed, FUSED)
    whole = BESIDE_EAGER if traits.name in eager else WHOLE_PROGRAMS
    return CompilingLane(backends, targets, seed, whole if traits.wraps else COMPILED)
