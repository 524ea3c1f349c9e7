"""What losses and distances share: reductions, weights, and the liberties of a derivative that is written by hand."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, Array
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball, link
from difffuzz.exact.gradient import SLOPE_ULPS, SUBNORMAL_STEPS
from difffuzz.exact.pullback import pull_back, stabilised
from difffuzz.operators.nn.activations import sigmoid
from difffuzz.operators.reductions.standard import share
from difffuzz.operators.rows import broadcasting


def stored(x: Ball) -> Ball:
    """Keep a stage and its gradient in an array, as a kernel that is not fused does. float16's range is narrow."""
    return replace(arrays.stored(x), parents=link((x, stored)))


def hinge(x: Ball) -> Ball:
    """Return max(x, 0), which is exact where x is surely negative."""
    return arrays.where(x.mid + x.spread < 0, x.lift(0), f.maximum(x, x.lift(0)))


def sloped(value: Ball, *slopes: tuple[Ball, Callable[[], Ball]]) -> Ball:
    """Give an elementwise value its derivative for each operand."""

    def back(slope: Callable[[], Ball], g: Ball) -> Ball:
        return g * stored(slope())

    return replace(value, parents=link(*((x, functools.partial(back, slope)) for x, slope in slopes)))


def gate(x: Ball) -> Ball:
    """Return the sigmoid. Its slope s(1 - s) may be taken from s(x) or s(-x), so it may cancel in either tail."""

    def usual(x: Ball) -> Ball:
        value = sigmoid(x)
        return sloped(value, (x, lambda: (value * (1 - value)).widened(np.float64(f.ULPS * x.math.unit))))

    return stabilised(usual, f.logistic)(x)


def softplus(x: Ball) -> Ball:
    return sloped(f.logaddexp(x, x.lift(0)), (x, lambda: gate(x)))


def quotient(a: Ball, b: Ball) -> Ball:
    """Divide, with the stages of the gradient stored."""
    value = a / b
    return replace(value, parents=link((a, lambda g: stored(g / b)), (b, lambda g: -g * stored(stored(value) / b))))


def undefined_with(result: Ball, where: Array) -> Ball:
    """Mark the whole result as undefined if any element is out of range, as a framework refuses the whole call."""
    return result.undefined_at(np.full(result.shape, arrays.row_any(where, result)))


def averaged(x: Ball, count: int) -> Ball:
    """Divide by a count. Going back, a kernel may hold 1 / count in the dtype, where it can be subnormal."""
    return sloped(share(x, count), (x, lambda: share(x.lift(1), count)))


def weighted(losses: Ball, weight: Ball | None) -> Ball:
    if weight is not None and np.broadcast_shapes(weight.shape, losses.shape) != losses.shape:
        raise ValueError(f"a weight of shape {weight.shape} does not broadcast to {losses.shape}")
    return losses if weight is None else stored(losses) * weight


def row_total(x: Ball) -> Ball:
    """Add up all elements, or with several rows of a case those of each."""
    return arrays.total(x, arrays.axes_in_a_row(x))


def reduced(losses: Ball, reduction: str, weights: Ball | None = None) -> Ball:
    """Apply a loss's `reduction`."""
    # A mean is over the sum of `weights`, if given. Its sums are held in the accumulator until they are divided.
    if reduction not in ("none", "sum", "mean"):
        raise ValueError("the reduction must be 'none', 'sum' or 'mean'")
    if reduction == "none":
        return losses
    whole = row_total(stored(losses))
    if reduction == "sum":
        return whole
    if weights is None:
        return averaged(whole, math.prod(losses.row_shape))
    divisor = row_total(weights)
    return f.within(whole / divisor, 1).undecided((divisor.mid == 0) & (whole.mid != 0))


def in_any_order(reference: Callable[..., Ball]) -> Callable[..., Ball]:
    """Let a gradient's factors be taken in any order, which adds roundings and lets other stages leave the range."""

    def wrapped(*operands: Ball | None, **params: Any) -> Ball:
        copies = [x if x is None or x.parents is None else arrays.broadcast(x, x.shape) for x in operands]
        result = reference(*copies, **params).either_zero()

        def back(x: Ball, g: Ball) -> Ball:
            floats = [each for each in operands if each and each.math.floating]
            scale, reach = arrays.peak(g, x, 1), functools.reduce(np.maximum, (arrays.peak(y, x, 1) for y in floats))
            (gradient,) = pull_back(result, g * g.lift(1).widened(SLOPE_ULPS * result.math.unit), [x])
            gradient = gradient.widened(result.math.tiny * scale * np.minimum(2 * reach, SUBNORMAL_STEPS))
            return gradient.undecided(scale * reach > FORMATS[result.math.dtype].largest)

        edges = ((x, functools.partial(back, copy)) for x, copy in zip(operands, copies) if x and copy)
        return replace(result, parents=link(*edges))

    return wrapped


def criterion(
    reference: Callable[..., Ball], family: str, draw: str, params: dict[str, Any], **fields: Any
) -> Operator:
    """Make the record of a loss or a distance."""
    params = {**params, "reduction": "mean"} if family == "loss" else params
    fields = {"derivatives": 2, "weight": 2, "row_rule": broadcasting, **fields}
    return Operator(reference.__name__, family, draw, in_any_order(reference), FLOATS, "float", params, **fields)
