"""What all normalisations share: take a mean and a variance, standardise, then scale and shift."""

from typing import NamedTuple

import mpmath as mp
import numpy as np

from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball, depending, link, with_pullback

Axes = tuple[int, ...]
FOLDED_ROUNDINGS = 5  # Of the two products, their sums and the difference.


class Moments(NamedTuple):
    """The statistics of a normalisation. Each keeps the reduced axes, and no gradient flows through them."""

    mean: Ball
    variance: Ball
    inverse: Ball  # 1 / sqrt(variance + eps)


def _underflow(x: Ball) -> float:
    """Return the most that one step can lose at the bottom of the accumulator's range."""
    return x.math.accumulator.normal if x.math.flush else x.math.accumulator.tiny


def _average(x: Ball, axes: Axes) -> Ball:
    """Take a mean in the accumulator, which may multiply by the reciprocal of the count."""
    share = arrays.total(x, axes, True) / x.math.exactly(arrays.count(x, axes))
    return share.widened(2 * x.math.accumulator.unit * np.abs(share.mid))


def _running_mean(x: Ball, axes: Axes) -> Ball:
    """Take a mean by Welford's update, which rounds even where a sum would be exact, and turns infinity into NaN."""
    mean = _average(x, axes)
    drift = x.math.accumulator.unit * np.sum(np.abs(x.mid), axes, keepdims=True)
    return replace(mean, rad=np.fmax(mean.rad, 0 if x.math.follows_order else drift)).undecided(np.isinf(drift))


def inverse_deviation(variance: Ball, eps: float) -> Ball:
    """Return 1 / sqrt(variance + eps)."""
    if eps < 0:
        raise ValueError("eps must not be negative")
    # A variance is never negative, though its ball may reach below zero.
    root = f.Function(lambda v: 1 / np.sqrt(np.maximum(v, 0) + eps), lambda v: 1 / mp.sqrt(v + eps), ulps=0)
    inverse = root(variance.widened(variance.math.tiny))  # The usual eps is subnormal in float16.
    # eps, the sum, the root and the reciprocal each round, and a GPU's rsqrt is good to 2 ULP.
    return inverse.widened(inverse.mid * (2 * variance.math.unit + 4 * variance.math.accumulator.unit))


def _through_a_factor(gradient: Ball, g: Ball, x: Ball, axes: Axes, moments: Moments) -> Ball:
    """Widen a gradient for the chain rule's factor Σ(g x) inverse³ / n, which leaves the range long before it does."""
    form, cube = x.math.accumulator, moments.inverse.mid**3
    sizes = np.abs(x.mid) + np.abs(moments.mean.mid) + 1
    term = np.sum(np.abs(g.mid) * sizes, axes, keepdims=True) * np.maximum(cube, 1) * sizes
    out_of_range = (cube * form.unit < form.normal) | (term > form.largest)
    return gradient.widened(2 * _underflow(x) * sizes).undecided(out_of_range)


def _folded(g: Ball, x: Ball, axes: Axes, moments: Moments) -> Ball:
    """Return what a second derivative loses where the gradient takes Σ(g x) - mean Σg, whose terms round apart."""
    inverse = moments.inverse.mid
    sizes = (np.abs(x.mid) + np.abs(moments.mean.mid)) * inverse
    peak = np.max(np.abs(g.mid) * sizes, axes, keepdims=True, initial=0)
    return x.lift(np.zeros(x.shape)).widened(FOLDED_ROUNDINGS * x.math.accumulator.unit * peak * inverse**2)


def standardize(x: Ball, axes: Axes, eps: float, centred: bool = True) -> tuple[Ball, Moments]:
    """Standardise in two passes: the mean, then the squares of the deviations from it."""
    fixed = x.constant()
    mean = _running_mean(fixed, axes) if centred else x.lift(0)
    deviation = fixed - mean if centred else fixed
    variance = _average(deviation * deviation, axes)
    inverse = inverse_deviation(variance, eps)
    normal, moments = deviation * inverse, Moments(mean, variance, inverse)

    def back(cotangent: Ball, normal: Ball) -> Ball:
        g = arrays.broadcast(cotangent.constant(), x.shape)
        scale = with_pullback(inverse, x, lambda h, s: -(h * s * s * normal / x.math.exactly(arrays.count(x, axes))))
        # The chain rule scales the cotangent before it adds it up, so not even a sum of ones is exact.
        rest = (g - _running_mean(g, axes) if centred else g) - normal * _average(g * normal, axes)
        gradient = _through_a_factor(rest * scale, g, x, axes, moments)
        gradient = depending(gradient, x, lambda h: h * _folded(g, x, axes, moments))
        return depending(gradient, cotangent, lambda h: back(h, normal))  # The Jacobian is symmetric.

    return with_pullback(normal, x, back), moments


def affine(normal: Ball, x: Ball, moments: Moments, weight: Ball | None, bias: Ball | None) -> Ball:
    """Apply the weight and the bias."""
    # Kernels fold the statistics in, as x * scale + (bias - mean * scale), whose terms round and overflow apart.
    scaled = normal if weight is None else normal * weight
    result = scaled if bias is None else scaled + bias
    scale = np.abs(moments.inverse.mid * (1 if weight is None else weight.mid))
    sizes = np.abs(x.mid) + np.abs(moments.mean.mid)
    form = x.math.accumulator
    offset = 0 if bias is None else np.abs(bias.mid)
    terms = 2 * sizes * scale + offset
    result = result.widened(np.nan_to_num(form.unit * terms + _underflow(x) * (sizes + 1)))
    shift_overflows = (offset < np.inf) & (np.abs(moments.mean.mid) * scale + offset > form.largest)
    result = result.undecided(shift_overflows | (np.maximum(sizes, 1) * scale > form.largest / 2)).either_zero()

    def underflow(g: Ball) -> Ball:
        # The gradient may take that scale too, which has lost what lies below the smallest number.
        underflows = (scale < form.normal) & (weight is not None and weight.mid != 0)
        return x.lift(np.zeros(x.shape)).widened(np.where(underflows, _underflow(x) * np.abs(g.mid), 0))

    if result.parents is None or not x.math.branches_on(scale < form.normal):
        return result
    return replace(result, parents=link((result, lambda g: g), (x, underflow)))
