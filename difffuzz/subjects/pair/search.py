"""The batches for a pair: from small awkward sizes to past the example's, as far as its speed allows."""

import itertools
import math
import random
import time
from collections import deque
from collections.abc import Iterator, Sequence

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.source import Batch, Source
from difffuzz.campaign.tally import Tally
from difffuzz.case.edit import with_params
from difffuzz.findings.entry import Entry
from difffuzz.subjects.pair.domain import LONGEST, can_be_mended, domain_of, with_mended, without_gradient
from difffuzz.subjects.pair.drawn import drawn
from difffuzz.subjects.pair.generator import Generated, PairGenerator
from difffuzz.subjects.pair.layers import errors_by_layer
from difffuzz.subjects.pair.record import DRAWN_EXAMPLE, OPCHECK, THE_EXAMPLE, pair_of
from difffuzz.subjects.pair.storage import stored_pair
from difffuzz.triage.suspect import Suspect

MOST_ELEMENTS = 2**20
BATCHES = 60  # A batch may take the budget over this,
SECONDS = (0.15, 1.5)  # within these limits.
EXAMPLE_BY = 0.1  # The share of the time to search after which the example runs, however long it takes.
ROWS, ROWS_FOR_A_COMPILE = 3, 12
FEW = 2**13  # Elements. Up to so many, a row costs less than a compile.
MENDED = 0.8  # The share of cases in which submodules that are known to be wrong are mended.
REMEMBERED = 200  # Timings.
COUNTED_LENGTH, COUNTED_ELEMENTS = 260, 2**15  # Where no clock is read, unless the example has more.
LONG_LENGTHS = (513, 1025, 2049, 4097, 8193, 16385)  # A counted run tries each axis at these too,
LONG_SECONDS = 2.0  # until one takes so long.


class PairSource(Source):
    def __init__(self, backend: Backend, plan: Plan) -> None:
        traits, domain = backend.traits, domain_of(backend.traits)
        self._domain, self._plan, self._counted = domain, plan, plan.max_cases is not None
        self._generator = PairGenerator(domain, traits.views, bool(traits.derivatives), plan.seed)
        self._compiles = "jax" in (domain.reference, domain.pair.framework)
        self._compiles |= bool(traits.compile_seconds) and not self._counted  # That was timed.
        self._limit = min(max((plan.seconds or 0) / BATCHES, SECONDS[0]), SECONDS[1])
        self._example_by = (plan.deadline - time.monotonic()) * EXAMPLE_BY if plan.deadline else 0
        self._cases_before_long = (plan.max_cases or math.inf) / 2
        self._unnoted: list[tuple[Generated, Batch]] = []
        self._timings: deque[tuple[Sequence[int], float]] = deque(maxlen=REMEMBERED)
        self._overhead = math.inf  # What even the smallest batch takes.
        self._random, self._wrong_parts = random.Random(plan.seed), set[str]()
        super().__init__([backend])

    def batches(self) -> Iterator[list[Batch]]:
        return self._from_the_strategy() if self._domain.drawn else self._from_the_example()

    def _from_the_strategy(self) -> Iterator[list[Batch]]:
        example = self._generator.example()
        if self._domain.pair.example == "inputs":
            example = example._replace(case=with_params(example.case, drawn=DRAWN_EXAMPLE))
        yield from self._timed(example)
        self._note_errors(example)
        yield from self._every_way(example)
        while True:
            for each in drawn(self.backends[0], self._random.getrandbits(32)):
                yield from self._timed(self._with_other_state(each))

    def _from_the_example(self) -> Iterator[list[Batch]]:
        generator, example = self._generator, None
        rows = 1 if self._domain.pair.module else ROWS  # Each wrong row of a model takes seconds to judge.
        yield from self._timed(first := generator.case(generator.first_lengths(), rows, plain=True))
        job, jobs = self._plan.selection.job
        wrapping = iter(generator.with_each_huge_stride(first)[job::jobs])
        while True:
            if not example and self._is_the_example_due():
                yield from self._example(example := generator.example())
                self._note_errors(quick := first if self._is_the_example_slow() else example)
                yield from self._every_way(quick)
            if self._cases_before_long <= 0:
                self._cases_before_long = math.inf
                yield from self._long_axes()
            lengths = self._affordable(*generator.lengths())
            rows = ROWS_FOR_A_COMPILE if self._compiles and self._domain.size(lengths) < FEW else ROWS
            yield from self._timed(self._with_other_state(generator.case(lengths, rows)))
            if far := next(wrapping, None):
                yield from self._untimed(far._replace(case=with_mended(far.case, self._wrong_parts)))

    def _with_other_state(self, generated: Generated) -> Generated:
        """Vary the configuration and shared state, and mostly mend the wrong submodules, which would hide others."""
        generated = self._generator.with_configuration(self._generator.with_perturbed_state(generated))
        is_late = not self._plan.has_time(-(self._plan.seconds or 0) / 2)  # There would be no time to place it again.
        is_mended = self._wrong_parts and (self._random.random() < MENDED or is_late)
        return generated._replace(case=with_mended(generated.case, self._wrong_parts)) if is_mended else generated

    def _every_way(self, generated: Generated) -> Iterator[list[Batch]]:
        """Run a case in each configuration of the kernel's autotuners, and under opcheck. Jobs share this work."""
        (job, jobs), case = self._plan.selection.job, generated.case.take([0])
        for number in range(1, self._domain.configurations + 1)[job::jobs]:
            yield from self._timed(self._generator.with_configuration(generated._replace(case=case), number))
        if self._domain.has_operators and not job:
            checked = Generated(with_params(case, opcheck=True, example=False), generated.lengths, {OPCHECK})
            yield from self._untimed(checked)

    def explained(self, suspect: Suspect, entry: Entry) -> None:
        if (part := stored_pair(entry.case).part) and can_be_mended(self._domain.pair, part):
            self._wrong_parts.add(part)

    def _note_errors(self, generated: Generated) -> None:
        backend = self.backends[0]
        errors = errors_by_layer(backend, generated.case.take([0]))
        self.tally.measurements[backend.label] = THE_EXAMPLE in generated.features, errors

    def _is_the_example_due(self) -> bool:
        """Say whether to run the example now. A slow one waits, so that cheap cases come first."""
        return self.searched > self._example_by or not self._is_the_example_slow()

    def _is_the_example_slow(self) -> bool:
        whole = [axis.nearest(axis.length) for axis in self._domain.axes]
        return not self._counted and self._cost(whole) / ROWS >= self._limit

    def _example(self, example: Generated) -> Iterator[list[Batch]]:
        """Run the example. A slow one runs without its gradients first, as they make each noisy run far dearer."""
        scaled = self._domain.scaled
        if scaled and scaled.may_fit:
            if not self._plan.selection.job[0]:
                yield from self._untimed(self._generator.full_size())
            if self._is_the_example_slow():
                return
        if example.case.gradient and self._is_the_example_slow():
            forward = with_params(without_gradient(example.case), example=False)
            yield [Batch(forward)]
        yield from self._timed(example)

    def _long_axes(self) -> Iterator[list[Batch]]:
        """Make each axis ever longer, with the others short. Only the clock can tell what a length costs a kernel."""
        axes, short = self._domain.axes, self._generator.first_lengths()
        growing = dict.fromkeys(self._generator.free, COUNTED_LENGTH)  # With the length that each has had.
        for wanted, n in itertools.product(LONG_LENGTHS, list(growing)):
            lengths = [*short[:n], axes[n].nearest(wanted), *short[n + 1 :]]
            if lengths[n] > growing[n] and self._domain.size(lengths) <= MOST_ELEMENTS:
                start = time.monotonic()
                yield from self._timed(self._generator.case(lengths, 1, plain=True))
                growing[n] = lengths[n] if time.monotonic() - start < LONG_SECONDS else LONGEST

    def _untimed(self, generated: Generated) -> Iterator[list[Batch]]:
        self._cases_before_long -= generated.case.rows
        self._unnoted.append((generated, batch := Batch(generated.case)))
        yield [batch]
        if batch.judged:
            self._note_uncounted_configurations()

    def _note_uncounted_configurations(self) -> None:
        backend = self.backends[0]
        if self._domain.pair.framework == "torch" and backend.ask_or_fail("most_configurations") > max(
            self._domain.configurations, 1
        ):
            self.tally.lost.add(
                f"On some inputs {backend.label} launches an autotuner that its example does not, so not every "
                "configuration was judged. Compare it on an example that launches that one too."
            )

    def _timed(self, generated: Generated) -> Iterator[list[Batch]]:
        """Yield a case as a batch, and then note how long it took. A larger case would take no longer to build."""
        backend, rows = self.backends[0], generated.case.rows
        start = self.searched - backend.building * (not self._counted)
        (batches,) = self._untimed(generated)
        yield batches
        if batches[0].judged or not self._timings:
            seconds = max(self.searched - backend.building * (not self._counted) - start, 0)
            self._overhead = min(self._overhead, seconds)
            self._timings.append((generated.lengths, seconds * ROWS / min(rows, ROWS)))

    def take_tally(self) -> Tally:
        """Count what the batches have varied. It is done here, as `batches` is not resumed after the run's last."""
        axes, free = self._domain.axes, self._generator.free
        for (case, lengths, features), batch in self._unnoted:
            sizes = {(self._domain.name(axes[n]), str(lengths[n] * axes[n].factor)) for n in free}
            sizes = set() if pair_of(case).full_size else sizes
            if batch.judged or batch.raised:
                for topic, value in (*features, *sizes):
                    self.tally.tried[self.backends[0].label, topic, value, not batch.judged] += case.rows
        self._unnoted.clear()
        return super().take_tally()

    def _cost(self, lengths: Sequence[int]) -> float:
        """Estimate the seconds beyond the overhead. Far from all timings, work grows with a length's square."""

        def growth(timed: Sequence[int]) -> float:
            ratios = (max(new / old, 1) for new, old in zip(lengths, timed))
            return math.prod(each * max(each / 4, 1) for each in ratios)

        return min(max(seconds - self._overhead, seconds / 20) * growth(timed) for timed, seconds in self._timings)

    def _fits(self, lengths: Sequence[int]) -> bool:
        domain = self._domain
        if not self._counted:
            return domain.size(lengths) <= MOST_ELEMENTS and self._cost(lengths) <= self._limit + self._overhead
        whole = [axis.length for axis in domain.axes]
        short = all(length <= max(2 * own + 1, COUNTED_LENGTH) for length, own in zip(lengths, whole))
        return short and domain.size(lengths) <= max(domain.size(whole), COUNTED_ELEMENTS)

    def _affordable(self, lengths: list[int], focus: int | None) -> list[int]:
        """Halve lengths until the case fits: the longest first, and the tested axis last. An odd length stays odd."""
        axes = self._domain.axes
        while not self._fits(lengths):
            halves = {n: axes[n].nearest(lengths[n] // 2 | lengths[n] % 2) for n in self._generator.free}
            shorter = [n for n, half in halves.items() if half < lengths[n]]
            if not shorter:
                break
            n = max(shorter, key=lambda n: 3 if n == focus else lengths[n])
            lengths[n] = halves[n]
        return lengths
