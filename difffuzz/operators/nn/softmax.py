"""softmax, log_softmax and logsumexp, each with the maximum taken out and with its textbook gradient."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FLOATS, REAL, Array
from difffuzz.case.operator import Operator, Part
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import Axes, total
from difffuzz.exact.ball import Ball, with_pullback
from difffuzz.exact.pullback import stabilised
from difffuzz.operators.rows import along_axis


def _peak(x: Ball, axis: Axes) -> Array:
    """Return the maximum to shift by. Any shift cancels, so this one is exact even where `x` is not."""
    return np.asarray(np.max(x.mid, arrays.axes_of(axis, x.ndim), keepdims=True, initial=-np.inf))


def _unless_infinite(result: Ball, peak: Array) -> Ball:
    """Mark as undefined what has an infinite maximum: the formula gives NaN, and a kernel may give the limit."""
    return result.either_zero().undefined_at(np.broadcast_to(np.isinf(peak), result.shape))


def _around_the_peak(x: Ball, axis: Axes) -> tuple[Ball, Ball, Ball]:
    """Return the largest element, how far each lies from it, and the sum of the exponentials of the others.

    The largest takes no part in that sum. So nothing cancels where it has nearly all the weight, in any derivative.
    """
    axes = arrays.axes_of(axis, x.ndim)
    ranks = np.where(x.mid == _peak(x, axes), np.arange(x.mid.size).reshape(x.shape), -1)
    is_peak = ranks == np.max(ranks, axes, keepdims=True, initial=0)  # One of those that tie.
    peak = total(arrays.where(is_peak, x, x.lift(0)), axes, True)
    shifted = arrays.where(is_peak, x.lift(0), x - peak)
    return peak, shifted, total(arrays.where(is_peak, x.lift(0), f.exp(shifted)), axes, True)


def softmax(x: Ball, axis: int) -> Ball:
    def usual(x: Ball) -> Ball:
        peak = _peak(x, axis)
        powers = f.exp(x.constant() - peak)
        y = f.within(powers / total(powers, axis, True), 1)  # A kernel may multiply by the reciprocal.
        y = _unless_infinite(y, peak)
        return with_pullback(y, x, lambda g, y: y * (g - total(g * y, axis, True)))

    def stable(x: Ball) -> Ball:
        _, shifted, others = _around_the_peak(x, axis)
        return f.exp(shifted) / (1 + others)

    return stabilised(usual, stable)(x)


def _log_total(shifted: Ball, axis: Axes) -> Ball:
    return f.log(total(f.exp(shifted), axis, True))


def log_softmax(x: Ball, axis: int) -> Ball:
    def usual(x: Ball) -> Ball:
        peak = _peak(x, axis)
        shifted = x.constant() - peak
        y = _unless_infinite(shifted - _log_total(shifted, axis), peak)
        return with_pullback(y, x, lambda g, y: g - f.exp(y) * total(g, axis, True))

    def stable(x: Ball) -> Ball:
        _, shifted, others = _around_the_peak(x, axis)
        return shifted - f.log1p(others)

    return stabilised(usual, stable)(x)


def logsumexp(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    def usual(x: Ball) -> Ball:
        peak = _peak(x, axis)
        y = arrays.where(np.isinf(peak), x.lift(peak), _log_total(x.constant() - peak, axis) + peak).either_zero()
        return with_pullback(y, x, lambda g, y: g * f.exp(x - y))

    def stable(x: Ball) -> Ball:
        peak, _, others = _around_the_peak(x, axis)
        return peak + f.log1p(others)

    result = stabilised(usual, stable)(x)
    return result if keepdims else arrays.reshape(result, np.squeeze(result.mid, arrays.axes_of(axis, x.ndim)).shape)


def _operator(reference: Callable[..., Ball], **params: Any) -> Operator:
    return Operator(
        reference.__name__, "softmaxes", "softmax", reference, FLOATS, "float", params,
        arity=1, derivatives=2, points=(11.09, 88.72, -103.9, 709.78), weight=6, built_on=(Part("max"),),
        row_rule=along_axis,
    )  # fmt: skip


OPERATORS = [
    _operator(softmax, axis=-1),
    _operator(log_softmax, axis=-1),
    replace(_operator(logsumexp, axis=None, keepdims=False), dtypes=REAL),
]
