"""Judges against a reference that is not exact. Each element's tolerance is the rounding noise that it shows there."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import FORMATS, HALVES, INTEGERS, Array, cast, ulp
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.text import number
from difffuzz.oracle.classify import LARGEST_IMPRECISION, MOST_ULPS
from difffuzz.oracle.discrepancy import Discrepancy, Kind, Verdict, wrong_element
from difffuzz.subject import Purpose

FOR_AN_ELEMENT = 24  # Times its noise.
FOR_THE_RMS = 5
PAST_THE_ENDS = 1.25  # Of the noisy runs, which have been on both sides of any discontinuity within reach.
# Noisy runs of the reference. More only widen the tolerance, so the first count that passes a result is final.
SAMPLES = {"probe": (0, 6, 24), "search": (0, 6, 24, 64), "confirm": (0, 6, 64)}
MASKED = -9e3  # The mildest of the usual values for a masked logit is -1e4.
LARGE = 2**14  # Elements. If so large a case is wrong in most of its results, a few runs show that.

# Measures the reference, given a row and a count of noisy runs. A text says why it refuses.
Measure = Callable[[int, int], list[Measured] | str]


class Rules(NamedTuple):
    """How a subject wants one case judged."""

    precision: str = ""  # A coarser one that the kernel may compute in.
    same_dtypes: bool = True  # False for a port, which may keep the inputs' floats and pick its own integers.
    results: float = math.inf  # The outputs after so many are derivatives.
    hasty: bool = False  # Few noisy runs may settle a result that is plainly wrong, even in a small case.
    any_formula: bool = False  # The kernel may take other steps than the reference, and so spread an overflow further.
    dear: bool = False  # A noisy run takes seconds, so one may settle an error that is far past every element's noise.


class ComparedOutput(NamedTuple):
    """One output against its reference."""

    wrong: Array
    judged: Array
    times: Array  # Each element's error, in units of its noise.
    allowed: Array  # The largest error of each.
    scale: float  # The RMS of the true values.
    noise: Array = 0.0


def judge_measured(case: Case, outcome: Outcome, measure: Measure, purpose: Purpose, rules: Rules) -> Verdict:
    """Judge one row's result for an input that the reference takes. A probe may be hasty, as it is confirmed later."""
    row = outcome.rows[0]
    verdict = Verdict()
    with np.errstate(all="ignore"):
        for samples in sorted({*SAMPLES[purpose], int(rules.dear)}):
            if isinstance(measured := measure(row, samples), str):
                return verdict
            if not samples and (mismatch := _mismatch(case, outcome, measured, rules)):
                verdict.discrepancies.append(mismatch)
                if mismatch.kind == "shape":
                    return Verdict([mismatch])
            compared = [compare_output(case, n, *each, rules) for n, each in enumerate(zip(outcome.outputs, measured))]
            if samples and rules.dear and any(map(_is_past_all_noise, compared)):
                break
            may_stop_early = samples and (rules.hasty or case.elements > LARGE)
            if may_stop_early and any(_is_plainly_wrong(each, purpose) for each in compared):
                break
            if not any(each.wrong.any() for each in compared):
                break
            # A run may end before it confirms a suspect, so a near miss gets as many runs as confirming it would.
            if purpose == "search" and samples >= max(SAMPLES["probe"]) and any(map(_is_far_off, compared)):
                break
        assert not isinstance(measured, str)
        failing = (n for n, each in enumerate(compared) if each.wrong.any())
        verdict.discrepancies += [_worst(row, n, outcome.outputs[n], measured[n], compared[n]) for n in failing]
    verdict.values = sum(int(each.judged.sum()) for each in compared)
    verdict.undefined = sum(int((np.isnan(m.truth) & ~each.judged).sum()) for m, each in zip(measured, compared))
    verdict.undecided = sum(each.judged.size for each in compared) - verdict.values - verdict.undefined
    verdict.nontrivial = int(any((each.judged & (m.truth != 0)).any() for m, each in zip(measured, compared)))
    verdict.cases = int(bool(verdict.values or verdict.discrepancies))
    return verdict


def _is_far_off(compared: ComparedOutput) -> bool:
    return not (compared.times[compared.wrong] < 3 * FOR_AN_ELEMENT).all()


def _is_past_all_noise(compared: ComparedOutput) -> bool:
    noise = np.broadcast_to(compared.noise, compared.wrong.shape)
    errors = (compared.times * noise)[compared.wrong]
    return not (errors <= 3 * FOR_AN_ELEMENT * noise[np.isfinite(noise)].max(initial=0)).all()


def _is_plainly_wrong(compared: ComparedOutput, purpose: Purpose) -> bool:
    if purpose == "probe" and _is_far_off(compared):
        return True
    return purpose != "confirm" and bool(compared.wrong.sum() * 4 > compared.wrong.size)


def _mismatch(case: Case, outcome: Outcome, measured: Sequence[Measured], rules: Rules) -> Discrepancy | None:
    """Find a wrong shape or dtype. Default widths differ between frameworks, and a dtype may follow a precision."""
    row, inputs = outcome.rows[0], {case.dtype_of(view) for view in case.inputs if not view.scalar}
    got, want = [values.shape[1:] for _, values in outcome.outputs], [each.truth.shape for each in measured]
    if got != want:
        return Discrepancy("shape", row=row, dtype=case.dtype, got=str(got), want=str(want))
    for output, ((dtype, _), each) in enumerate(zip(outcome.outputs, measured)):
        alike = {dtype, each.dtype} <= set(INTEGERS) or (dtype in inputs and {dtype, each.dtype} <= set(FORMATS))
        # torch widens some tangents of 0-d operands, in a reference too, so neither side shows which is right.
        follows = dtype == rules.precision and dtype in HALVES and each.dtype in FORMATS
        if (
            each.dtype not in ("", dtype)
            and "jvp" not in case.nest
            and not follows
            and (rules.same_dtypes or not alike)
        ):
            return Discrepancy("dtype", row=row, output=output, dtype=dtype, got=dtype, want=each.dtype)
    return None


def compare_output(case: Case, output: int, result: Data, measured: Measured, rules: Rules) -> ComparedOutput:
    """Compare one output of one row with what was measured of its reference."""
    dtype, got, truth = result.dtype, result.values[0, ...], measured.truth
    if truth.dtype.kind not in "fc":
        # Where rounding or a tie moves a choice, the noisy runs have not met every answer that is right.
        certain = (measured.low == measured.high) & (measured.plain == truth)
        wrong = certain & (got != truth)
        return ComparedOutput(wrong, certain | (got == truth), wrong * 1.0, np.zeros(got.shape), 0.0)
    dtypes = [each for each in (dtype, measured.dtype) if each in FORMATS]
    if rules.precision in HALVES:
        dtypes.append(rules.precision)
    form = FORMATS[max(dtypes or ["float64"], key=lambda each: FORMATS[each].unit)]
    finite = np.isfinite(truth) & np.isfinite(measured.plain) & np.isfinite(measured.spread)
    scale = rms(_without_masked(truth[finite]))
    # Another valid formula may cancel where the reference's does not, so no element is compared to much less than most.
    least = form.unit * (np.abs(truth) / 2 + scale / 4) + (form.tiny if "float16" in dtypes else form.normal)
    noise = np.hypot(np.hypot(measured.spread, np.abs(measured.plain - truth)), least)
    if rules.precision == "normwise":
        noise = np.full(noise.shape, noise[finite].max(initial=0))
    reach = PAST_THE_ENDS * np.fmax(np.abs(measured.high - truth), np.abs(measured.low - truth))
    allowed, error = np.fmax(FOR_AN_ELEMENT * noise, reach), np.abs(got - truth)
    is_lost = ~np.isfinite(got) & _has_exploded(measured, allowed, rules)
    may_overflow = is_lost | (np.isinf(got) & (np.abs(truth) + allowed > form.largest))
    wrong = finite & ~(error <= allowed) & ~may_overflow
    times = np.where(finite & ~may_overflow, error / noise, 0)
    if not wrong.any() and _is_noisy(times[finite & ~_is_at_an_end(got, measured)]):
        wrong, allowed = times > FOR_THE_RMS, FOR_THE_RMS * noise
    is_tight = allowed < np.fmax(np.abs(truth), scale)
    decided = wrong | (error <= FOR_AN_ELEMENT * least) | (finite & is_tight & ~is_lost)
    due = _is_due(case, measured) if output < rules.results else np.False_
    same = _has_its_infinities(got, measured.plain, form.unit) | (np.isnan(got) & np.isnan(truth))
    wrong = wrong | (due & ~same)
    return ComparedOutput(wrong, decided | due, times, allowed, scale, noise)


def _without_masked(values: Array) -> Array:
    """Leave out the logits that a mask has set to -1e9 or the like. Beside those, any error would look small."""
    if values.dtype.kind == "c" or (lowest := values.min(initial=0)) > MASKED:
        return values
    rest = values[values > lowest / 2]
    return rest if rest.size < values.size - 1 and 0 < np.abs(rest).max(initial=0) < -lowest / 100 else values


def _has_exploded(measured: Measured, allowed: Array, rules: Rules) -> Array:
    """Mark where a correct formula may lose all: the reference overflows, or is noise that is too large to square."""
    finite, size = np.isfinite(measured.truth), np.abs(measured.truth)
    overflows = rules.any_formula and (finite & ~np.isfinite(measured.plain)).any()
    is_huge = size[finite].max(initial=0) > math.sqrt(FORMATS["float32"].largest)
    return overflows | (is_huge & (allowed > np.fmax(size, math.sqrt(FORMATS["float32"].largest))))


def _is_due(case: Case, measured: Measured) -> Array:
    """Mark where an infinity is the answer, or a NaN that was passed in comes out. Gradients have no rule for these."""
    given_nan = any(np.isnan(values).any() for _, values in case.buffers)
    infinite = np.isinf(measured.truth) & (measured.truth == measured.plain)
    return infinite | (given_nan & np.isnan(measured.truth) & np.isnan(measured.plain))


def _has_its_infinities(got: Array, plain: Array, unit: float) -> Array:
    """Compare loosely: the finite part beside an infinite one has no measured noise, so it may lose half its digits."""
    slack = math.sqrt(unit)
    real, imaginary = (np.isclose(part(got), part(plain), slack, slack) for part in (np.real, np.imag))
    return real & imaginary


def _is_at_an_end(got: Array, measured: Measured) -> Array:
    """Mark the results at an extreme of the noisy runs, as on the other side of a discontinuity."""
    near = np.abs(measured.high - measured.low) / 32
    return (np.abs(got - measured.low) <= near) | (np.abs(got - measured.high) <= near)


def _is_noisy(times: Array) -> bool:
    """Say whether the errors are too large as a whole. Those that are all alike may be one, so they count as few."""
    if rms(times) <= FOR_THE_RMS:
        return False
    distinct = len(np.unique(np.round(times, 1)))
    return rms(times) > FOR_THE_RMS + (FOR_AN_ELEMENT - FOR_THE_RMS) / math.sqrt(distinct)


def rms(values: Array) -> float:
    top = float(np.abs(values).max(initial=0))
    return top * float(np.sqrt(np.mean(np.abs(values / top) ** 2))) if top else 0.0


def _worst(row: int, output: int, result: Data, measured: Measured, compared: ComparedOutput) -> Discrepancy:
    """Describe an output's failure at its worst element."""
    dtype, got, truth = result.dtype, result.values[0, ...], measured.truth
    at = np.unravel_index(np.argmax(np.where(compared.wrong, np.nan_to_num(compared.times, nan=np.inf), -1)), got.shape)
    kind: Kind = "value"
    measures: dict[str, Array] = {}
    if dtype in FORMATS and np.isfinite(got[at]) and np.isfinite(truth[at]):
        error = abs(got[at] - truth[at])
        # Near zero both counts of ULP would reach their cap, and shrinking needs their ratio.
        spacing = np.fmax(ulp(truth[at], dtype), np.float64(error) / MOST_ULPS)
        is_large = np.abs(got - truth) >= LARGEST_IMPRECISION * np.fmax(np.abs(truth), compared.scale)
        kind = "value" if (is_large & compared.wrong).any() else "precision"
        both = np.isfinite(got) & np.isfinite(truth)
        sizes = {"ulps": error / spacing, "bound": compared.allowed[at] / spacing}
        sizes["scale"] = compared.scale
        sizes["rms"] = rms((got - truth)[both]) / (compared.scale or math.inf)
        measures = {name: float(np.fmin(size, MOST_ULPS)) for name, size in sizes.items()}
    elif dtype in FORMATS:
        kind = "overflow" if np.isinf(got[at]) and np.isfinite(truth[at]) else "special-value"
    measures |= {"exact": str(truth[at]), **_ends(truth[at], float(compared.allowed[at]), dtype)}
    place = {"row": row, "output": output, "index": tuple(map(int, at))}
    return wrong_element(kind, dtype, got[at], cast(truth[at], dtype), compared.wrong, **place, **measures)


def _ends(truth: Array, allowed: float, dtype: str) -> dict[str, Array]:
    if dtype not in FORMATS or not np.isfinite(truth):
        return {}
    if np.iscomplexobj(truth):
        return {"high": repr(allowed)}
    return {"low": number(truth - allowed, dtype), "high": number(truth + allowed, dtype)}
