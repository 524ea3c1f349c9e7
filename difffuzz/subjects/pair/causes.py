"""Finds when a pair's kernel fails. Each cause is shown by changing one thing in the shrunk case."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from difffuzz.backends.process import START_PATIENCE
from difffuzz.case.dtypes import FLOATS, Array
from difffuzz.case.edit import with_params
from difffuzz.case.model import Case, Outcome, View
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Verdict
from difffuzz.oracle.measured import ComparedOutput, Rules, compare_output
from difffuzz.subjects.measured.subject import measure_reference
from difffuzz.subjects.pair.domain import (
    Argument,
    Domain,
    far_axes,
    operands_of,
    output_names,
    varied,
    with_varied,
    without_gradient,
)
from difffuzz.subjects.pair.record import pair_of
from difffuzz.triage.answers import shown
from difffuzz.triage.causes import EARLIER_CALLS, LAYOUT, Cause
from difffuzz.triage.trial import Trial

HUGE_STRIDE = Cause("huge-stride", "only when an offset into `{}` passes 2³¹")
BLOCKS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
SHORT = 8  # Up to this length a failure may just need room.
WITHIN_NOISE = 2.5  # An error below so many times its noise is plainly only rounding.
UNLIKE = 8  # Values that are so many times as large as the example's are unlike them.
PRECISIONS = {
    "tf32": "the error is as large as TF32 or float16 factors would give",
    "float16": "the error is as large as a step in float16 would give",
    "bfloat16": "the error is as large as a step in bfloat16 would give",
}


def rules_for(domain: Domain, case: Case) -> Rules:
    """Return how a pair's case is judged."""
    pair, one_framework = pair_of(case), domain.reference == domain.pair.framework
    return Rules(
        case.call.params["precision"], one_framework, len(pair.outputs(())), any_formula=True, dear=pair.full_size
    )


@dataclass
class PairExperiments:
    """Runs variations of a shrunk case, to find what its failure needs."""

    trial: Trial
    domain: Domain

    def causes(self) -> Iterator[Cause]:
        """Yield what the failure needs, the most informative first."""
        failure = self.trial.failure
        if failure.on_example:
            yield Cause("refuses-its-example", "it refuses the example")
            return
        if failure.kind == "memory":
            yield Cause(failure.side_effect, failure.got)
        if names := self.domain.state.differing if failure.kind in WRONG_VALUE else ():
            more = f" and {len(names) - 1} more" if names[1:] else ""
            yield Cause("state", f"the two sides hold different values in `{names[0]}`{more}")
        if self.trial.case.earlier:
            yield self._earlier_calls()
        elif self.trial.case.call.params["opcheck"]:
            yield Cause("opcheck", "an operator is registered wrongly")
        elif failure.kind != "hang":
            yield from self._configuration()
            for experiment in (self._layouts, self._memory, self._values, self._sizes, self._gradient, self._precision):
                yield from experiment()
            yield from self._state()

    def _passes(self, case: Case, clearly: bool = False) -> bool:
        """Say whether a variation passes. If `clearly`, a small error must do more than fall just below its bound."""
        trial = self.trial
        outcome, verdict = trial.lab.examine(trial.backend, case)
        if not verdict.cases or self._has_the_failure(verdict):
            return False
        if not clearly or trial.failure.kind != "precision" or verdict.discrepancies:
            return True
        return all(
            (each.times < WITHIN_NOISE).mean() > 0.95 for each in self._held(case, outcome, 6) if each.times.size
        )

    def _held(self, case: Case, outcome: Outcome, samples: int) -> list[ComparedOutput]:
        if isinstance(measured := measure_reference(self.trial.backend, case, samples, START_PATIENCE), str):
            return []
        with np.errstate(all="ignore"):
            rules = rules_for(self.domain, case)
            return [compare_output(case, n, *each, rules) for n, each in enumerate(zip(outcome.outputs, measured))]

    def _fails(self, case: Case) -> bool:
        return self._has_the_failure(self.trial.lab.examine(self.trial.backend, case).verdict)

    def _has_the_failure(self, verdict: Verdict) -> bool:
        kind = self.trial.failure.kind
        return any(each.kind == kind or {each.kind, kind} <= set(WRONG_VALUE) for each in verdict.discrepancies)

    def _configuration(self) -> Iterator[Cause]:
        trial, numbers = self.trial, range(1, self.domain.configurations + 1)
        if numbers and self._passes(with_params(trial.case, tried_out=False)):
            yield Cause("tuning", "only as its autotuner launches it more than once, so it may need `reset_to_zero`")
        elif any(self._passes(with_params(trial.case, configuration=each)) for each in numbers):
            chosen = trial.backend.ask(("configurations", trial.case), START_PATIENCE)
            yield Cause("configuration", f"when the autotuner picks {' and '.join(chosen)}")

    def _state(self) -> Iterator[Cause]:
        if (names := self.trial.case.call.params["perturbed"]) and self._passes(
            with_params(self.trial.case, perturbed=())
        ):
            yield Cause("other-state", f"only once both sides have other values in `{names[0][0]}`")

    def _earlier_calls(self) -> Cause:
        trial = self.trial
        assert trial.outcome
        for earlier in (each.take([row]) for each in trial.case.earlier[-2:] for row in range(each.rows)[:4]):
            verdict = trial.lab.judge(trial.backend, References(earlier), trial.outcome).verdict
            if verdict.nontrivial and not verdict.discrepancies:
                return Cause("cached", "it returns the answer to an earlier call")
        return EARLIER_CALLS

    def _layouts(self) -> Iterator[Cause]:
        case = self.trial.case
        for number in far_axes(case):
            if self._passes(self.domain.with_small_gaps(case)):
                yield Cause(HUGE_STRIDE.name, HUGE_STRIDE.words.format(pair_of(case).names[number]))
        for view in (each for each in case.inputs if not each.packed):
            if self._passes(self.domain.changed(case, operands_of(case), [view.buffer])):
                yield Cause(LAYOUT.name, f"only for {_layout(view)} `{pair_of(case).names[view.buffer]}`")
        layout = case.call.params["cotangent"]
        if layout != "packed" and self._passes(with_params(case, cotangent="packed")):
            yield Cause(LAYOUT.name, f"only for {'an' if layout == 'expanded' else 'a'} {layout} cotangent")

    def _memory(self) -> Iterator[Cause]:
        """Fill unwritten memory in other ways, and take the guards away, to see whether the wrong value changes."""
        trial = self.trial
        if (
            trial.failure.kind not in WRONG_VALUE
            or trial.case.strided
            or far_axes(trial.case)
            or pair_of(trial.case).framework != "torch"
        ):
            return

        def changes(empty: str) -> bool:
            (outcome,) = trial.backend.run(with_params(trial.case, empty=empty))
            return outcome.status == "returned" and shown(outcome, trial.failure) != trial.failure.got

        if changes(trial.case.call.params["empty"]):
            return
        if trial.case.call.params["empty"] == "nan" and changes("zero"):
            yield Cause("never-written", "it uses memory that it never wrote")
        elif changes("unguarded"):
            yield Cause("reads-out-of-bounds", "it reads past the end of an array")

    def _values(self) -> Iterator[Cause]:
        """Blame an operand if values like the example's pass three times, unless only shrinking made it unlike."""
        rng, seen = np.random.default_rng(0), operands_of(self.trial.unshrunk or self.trial.case)
        for number, (arg, (_, values)) in enumerate(zip(self.domain.args, operands_of(self.trial.case))):
            if values.size and _unlike(seen[number].values, arg) and (words := _unlike(values, arg)):
                case = self._with_room(number, values.size + 1)
                others = (_usual(rng, arg, values.shape) for _ in range(1 if arg.scalar else 3))
                if all(self._passes(self.domain.with_operand(case, number, each)) for each in others):
                    yield Cause("values", f"only when `{arg.name}` {words}")

    def _with_room(self, number: int, length: int) -> Case:
        """Lengthen the axes that an operand indexes, so that its indices can differ, if the case still fails."""
        case = self.trial.case
        for n in self.domain.args[number].indexes:
            axis = self.domain.axes[n]
            if self._lengths[n] < length and all(arg != number for arg, _, _ in axis.places):
                case = self.domain.with_length(case, n, axis.nearest(length))
        return case if case is self.trial.case or self._fails(case) else self.trial.case

    @cached_property
    def _lengths(self) -> list[int]:
        return self.domain.lengths(self.trial.case)

    def _sizes(self) -> Iterator[Cause]:
        for n, axis in enumerate(self.domain.axes):
            if axis.varies and axis.places and (found := self._threshold(n) + (self._remainder(n) or self._power(n))):
                yield Cause("size", f"only when {self.domain.name(axis)} is {' and '.join(found)}")

    def _at(self, n: int, length: int) -> Case:
        return self.domain.with_length(self.trial.case, n, length)

    def _threshold(self, n: int) -> list[str]:
        """Find a length above which axis `n` fails, or that it fails only at 1."""
        axis, length = self.domain.axes[n], self._lengths[n]
        if length == 1 and all(self._passes(self._at(n, axis.nearest(each))) for each in (2, 3, 5)):
            return [str(axis.factor)]
        below = [axis.nearest(each) for each in (length // 2 - 1, length // 2)]
        if length <= SHORT or not all(each < length and self._passes(self._at(n, each), True) for each in below):
            return []
        last = length - axis.step
        return [f"above {axis.factor * (last if self._passes(self._at(n, last)) else below[-1]):,}"]

    def _remainder(self, n: int) -> list[str]:
        """Find a block size such that axis `n` passes at three multiples of it, and fails again between them."""
        axis, length = self.domain.axes[n], self._lengths[n]
        largest = min(max(length, axis.length, 128), BLOCKS[-1])
        blocks = sorted(each for each in {*BLOCKS, axis.length} if each <= largest)
        for block in (each for each in blocks if length % each and axis.step == axis.factor == 1):
            whole = length - length % block + block
            if whole + 2 * block > axis.most:
                break
            if all(self._passes(self._at(n, whole + k * block)) for k in range(3)):
                if length > SHORT and length % block == 1 and self._passes(self._at(n, length + 1)):
                    return self._period(n)
                if self._fails(self._at(n, length + block)):
                    return [f"no multiple of {block}"]
                break
        return []

    def _power(self, n: int) -> list[str]:
        axis, length = self.domain.axes[n], self._lengths[n]
        power = 1 << length.bit_length()
        if length.bit_count() == 1 or axis.step > 1 or 4 * power > axis.most:
            return []
        powers_pass = all(self._passes(self._at(n, each)) for each in (power, 2 * power, 4 * power))
        return ["no power of two"] if powers_pass and self._fails(self._at(n, 3 * power)) else []

    def _period(self, n: int) -> list[str]:
        length = self._lengths[n]
        block = next((each for each in BLOCKS if length % each == 1 and self._fails(self._at(n, length + each))), 0)
        return [f"one more than a multiple of {block}"] if block else []

    def _gradient(self) -> Iterator[Cause]:
        case = self.trial.case
        if case.gradient and self._passes(without_gradient(case)):
            failure, parameters = self.trial.failure, len(pair_of(case).outputs(varied(case)))
            if failure.kind in WRONG_VALUE and failure.output >= parameters:
                yield Cause("gradient", f"in {output_names(case)[failure.output]}")
                return
            wrt, wrong = varied(case), self.trial.failure.output - len(pair_of(case).outputs(()))
            wrt = wrt[wrong : wrong + 1] if self.trial.failure.kind in WRONG_VALUE and wrong >= 0 else wrt
            others = tuple(i for i, arg in enumerate(self.domain.args) if arg.gradient and i not in wrt)
            alone = len(wrt) == 1 and (not others or self._passes(with_varied(case, others)))
            words = f"only the gradient of `{pair_of(case).names[wrt[0]]}`" if alone else "only the backward pass"
            yield Cause("gradient", words)

    def _precision(self) -> Iterator[Cause]:
        """Find a coarser precision whose noise is about as large as the error."""
        trial = self.trial
        assert trial.outcome
        is_for_all = trial.failure.kind in ("precision", "value") and not trial.case.call.params["precision"]
        if is_for_all and self._is_right_normwise():
            yield Cause("normwise", "the error is small beside the largest element, as --precision normwise allows")
        if trial.failure.kind != "precision":
            return
        for precision, words in PRECISIONS.items():
            lenient, output = with_params(replace(trial.case, earlier=()), precision=precision), trial.failure.output
            for held in self._held(lenient, trial.outcome, 12)[output : output + 1]:
                if not held.wrong.any():
                    if 0.05 < held.times.max() < 6:
                        yield Cause(f"like-{precision}", words)
                    return

    def _is_right_normwise(self) -> bool:
        """Try the case as it was seen too, as a shrunk one may only just fail."""
        cases = {self.trial.case, self.trial.unshrunk or self.trial.case}
        return all(self._passes(with_params(each, precision="normwise"), clearly=True) for each in cases)


def _layout(view: View) -> str:
    strides = [stride for stride, length in zip(view.strides, view.shape) if length > 1]
    if not all(strides):
        return "an expanded"
    if strides != sorted(strides, reverse=True):
        return "a transposed"
    if strides and strides[-1] > 1 and view.shape[-1] > 1:
        return "a stepped"
    return "gaps between the rows of" if view.span()[1] - view.offset > view.size else "an offset into"


def _usual(rng: np.random.Generator, arg: Argument, shape: tuple[int, ...]) -> Array:
    if arg.indexes:
        return (np.arange(np.prod(shape, dtype=int)) + 1).reshape(shape)
    return rng.choice(arg.example.ravel(), shape)


def _unlike(values: Array, arg: Argument) -> str:
    """Say how these values differ from the example's, or return ""."""
    example = arg.example
    if arg.scalar:
        return "" if values == example else f"is not the example's {example}"
    if arg.indexes:
        found = {f"holds {each}": each in values for each in arg.sentinels}
        found |= {"repeats an index": len(np.unique(values)) < values.size, "holds index 0": 0 in values}
    elif arg.dtype in FLOATS:
        size, usual = (float(np.abs(each[np.isfinite(each)]).max(initial=0)) for each in (values, example))
        is_far = values.size > 1 and size > UNLIKE * usual and 0 < np.ptp(values) < size / UNLIKE
        found = {
            "is not finite": not np.isfinite(values).all(),
            "is far from zero beside its spread": is_far,
            f"is large, such as {values.flat[np.argmax(np.abs(values))]:.3g}": size > 2 * usual > 0,
            "holds a zero": 0 in values and 0 not in example,
            f"is small, such as {size:.3g}": size < usual / UNLIKE**2,
            f"is not all {example.flat[0]:g}": example.min() == example.max() and (values != example.flat[0]).any(),
            "holds a negative number": values.min() < 0 <= example.min(),
            "is all negative": values.max() < 0 and values.size > 2,
        }
    else:
        return ""
    return next((words for words, holds in found.items() if holds), "")
