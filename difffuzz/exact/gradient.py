"""Differentiation of balls. Pullbacks are written on balls, so they carry bounds, and can be differentiated in turn."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, holds
from difffuzz.case.quick import broadcast_to, replace
from difffuzz.exact.arrays import broadcast, peak, row_any, row_max
from difffuzz.exact.ball import Ball, Pullback, link
from difffuzz.exact.functions import within
from difffuzz.exact.pullback import gathered, pull_back

SLOPE_ULPS = 4  # Frameworks arrange a derivative's formula in different ways, each with a few roundings.
SUBNORMAL_STEPS = 64  # An underflow that is magnified further than this is worth reporting.
LARGEST_CONSTANT = 4  # In a derivative's formula, such as 2, π or log(10).
HEADROOM = 16  # A slope this near to overflow is the reciprocal of a subnormal, or is still to be scaled down.


def variable(x: Ball) -> Ball:
    """Mark a ball as one that gradients flow to."""
    return replace(x, parents=())


def through(cotangent: Ball, dtype: str) -> Ball:
    """Narrow a cotangent to the operand's dtype. A call that was asked for a wider one may take its gradient in it."""
    if holds(dtype, cotangent.math.dtype):
        return cotangent
    narrowed = replace(cotangent, math=replace(cotangent.math, dtype=dtype), unrounded=True)
    # Between the two half types, neither is the narrower.
    return narrowed.undecided(_overflows(narrowed) | (not holds(cotangent.math.dtype, dtype)))


def gradients(result: Ball, cotangent: Ball, variables: Sequence[Ball], order: int, local: bool = False) -> list[Ball]:
    """Return the gradient for each variable.

    Second order gives, for each first gradient in turn, the gradient of its sum for each variable. A derivative means
    nothing at an infinity or a NaN, nor does what is computed from one. A `local` program is made of `pointwise` steps,
    which see to that themselves.
    """
    if cotangent.shape != result.shape:
        raise ValueError(f"the cotangent has shape {cotangent.shape}, and the result {result.shape}")
    found = pull_back(result, cotangent, variables)
    if order == 2:
        found = [
            second.undecided(_reaching(over, second))
            for g, over in ((g, _overflows(g)) for g in found)
            for second in pull_back(g, g.lift(np.ones(g.shape)), variables)
        ]
        found = [g.widened(_underflow_twice(g, result, variables)) for g in found]
    meaningless = ~np.isfinite(cotangent.mid)
    if not local:
        meaningless = meaningless | ~(np.isfinite(result.mid) & np.isfinite(result.spread))
        meaningless = meaningless | row_any(_undefined(result), result)
        for x in variables:
            meaningless = meaningless | _reaching(~np.isfinite(x.mid), result)
    return [g.undecided(~np.isfinite(g.mid) | _reaching(meaningless, g)).either_zero() for g in found]


def _reaching(mask: Array, x: Ball) -> Array:
    """Carry a mask over to `x`: in its own places if the shapes are the same, and otherwise to its whole row."""
    return mask if mask.shape == x.shape else row_any(mask, x)


def _undefined(x: Ball) -> Array:
    return np.False_ if x.undefined is None else broadcast_to(x.undefined, x.shape)


def _underflow_twice(g: Ball, result: Ball, variables: Sequence[Ball]) -> Array:
    """Return what the second derivative `g` may lose to underflow."""
    # A cotangent may be scaled down first, round among the subnormals, and only then meet a factor such as 2x.
    reach = 2 * functools.reduce(np.maximum, (peak(x, g) for x in variables))
    lost = result.math.tiny * np.minimum(reach, SUBNORMAL_STEPS)
    if result.math.dtype != "float16":  # So may a first slope that was lost below the normal range.
        lost += FORMATS[result.math.dtype].normal * HEADROOM
    return lost


class DerivativeStep(NamedTuple):
    """One jvp or vjp of a nested derivative."""

    forward: bool
    variables: Sequence[Ball]
    seeds: Sequence[Ball]  # A tangent for each variable, or one cotangent.


def nested(result: Ball, steps: Sequence[DerivativeStep], inputs: Sequence[Ball], local: bool) -> list[Ball]:
    """Take derivatives in turn, each of the first output of the one before it."""
    found, used = [result], [result, *inputs]
    for forward, variables, seeds in steps:
        if [each.shape for each in seeds] != [each.shape for each in (variables if forward else found[:1])]:
            raise ValueError("a tangent needs its variable's shape, and a cotangent the result's")
        used += [*seeds, found[0]]
        found = [push_forward(found[0], variables, seeds)] if forward else pull_back(found[0], seeds[0], variables)
    if len(steps) > 1:
        found = [_scaled_in_any_order(g, steps, result, inputs, local) for g in found]
    elif steps[0].forward and not local:
        found = [_slope_underflowed(g, steps[0].seeds) for g in found]
    out_of_range = [*map(_overflows, used), _undefined(result)]

    def meaningless(g: Ball) -> Array:
        own = (each if local and each.shape == g.shape == result.shape else row_any(each, g) for each in out_of_range)
        return functools.reduce(operator.or_, own, ~np.isfinite(g.mid))

    return [g.undecided(meaningless(g)).either_zero() for g in found]


def _slope_underflowed(g: Ball, tangents: Sequence[Ball]) -> Ball:
    """Widen a forward derivative, as a slope may round among the subnormals before it meets its tangent."""
    if g.exact:
        return g
    reach = functools.reduce(np.maximum, (row_max(np.abs(np.nan_to_num(each.mid)), g) for each in tangents))
    return g.widened(g.math.tiny * np.minimum(reach, SUBNORMAL_STEPS).astype(np.float64))


def _scaled_in_any_order(
    g: Ball, steps: Sequence[DerivativeStep], result: Ball, inputs: Sequence[Ball], local: bool
) -> Ball:
    """Widen a second derivative, whose factors include a seed from each step. Those may be taken first, or last."""

    def largest(balls: Sequence[Ball]) -> Array:
        sizes = (np.where(np.isfinite(x.mid), np.fmax(np.abs(x.mid), 1), 1) for x in balls)
        return functools.reduce(np.fmax, (x if local and x.shape == g.shape else row_max(x, g, 1) for x in sizes))

    scale = functools.reduce(operator.mul, (largest(step.seeds) for step in steps))
    room = FORMATS[g.math.dtype].largest / LARGEST_CONSTANT
    overflows = (scale * largest([result, *inputs]) > room) | (np.abs(g.mid) > room)
    return g.widened(_underflow_twice(g, result, inputs) * scale).undecided(overflows)


def push_forward(result: Ball, variables: Sequence[Ball], tangents: Sequence[Ball]) -> Ball:
    """Return the Jacobian-vector product. A pullback is linear in its cotangent, so pulling it back transposes it."""
    cotangent = variable(result.lift(np.ones(result.shape)))
    # A pullback may copy its cotangent, and only a step's copy keeps its link.
    pulled = pull_back(result, broadcast(cotangent, result.shape), variables)
    return gathered([pull_back(g, tangent, [cotangent])[0] for g, tangent in zip(pulled, tangents)])


def pointwise(formula: Callable[..., Any]) -> Callable[..., Ball]:
    """Wrap an elementwise reference, so that its gradient is the cotangent times a slope that is held in the dtype."""

    def reference(*operands: Any, **params: Any) -> Ball:
        def first(*args: Any) -> Ball:
            answer = formula(*args, **params)
            value: Ball = answer[0] if isinstance(answer, tuple) else answer
            return value

        def back(position: int) -> Pullback:
            slope = pointwise(lambda *args: _slope(first, args, position))
            return lambda g: _in_any_order(g, slope(*operands), [value, *floats])

        floats = [x for x in operands if x and x.math.floating]
        value = first(*(x and x.constant() for x in operands))
        return replace(value, parents=link(*((x, back(i)) for i, x in enumerate(operands) if x)))

    return reference


def _in_any_order(cotangent: Ball, slope: Ball, factors: Sequence[Ball]) -> Ball:
    """Multiply the cotangent by a slope, whose own factors a framework may take in any order."""
    # They are small constants, the result, and the operands or their reciprocals. A square is none of them, so a
    # formula that overflows by squaring is still judged.
    product = cotangent * slope
    if slope.exact or not slope.math.floating:
        return product
    steepness, result, *operands = (
        np.where(np.isfinite(x.mid) & (x.mid != 0), np.abs(x.mid), 1) for x in (slope, *factors)
    )
    sizes = [steepness, result, *operands, *(1 / size for size in operands)]
    scale = np.abs(cotangent.mid)
    gates = [result / size for size in operands]  # As the sigmoid is in x * sigmoid(x).
    least, most = functools.reduce(np.minimum, sizes + gates), functools.reduce(np.maximum, sizes)
    underflow = np.where((scale != 1) & (scale != 0), np.abs(slope.mid) * product.math.tiny / least, 0)
    room = FORMATS[product.math.dtype].largest / LARGEST_CONSTANT
    overflows = np.fmax(scale, 1) * most > room
    for size in operands:  # The cotangent may also meet the rest of the slope before it meets an operand.
        overflows = overflows | ((steepness / size <= room) & (scale * steepness / size > room))
    edges = link((cotangent, lambda g: _in_any_order(g, slope, factors)), (slope, lambda g: g * cotangent))
    return replace(product.widened(underflow).undecided(overflows), parents=edges)


def _slope(formula: Callable[..., Ball], operands: Sequence[Any], position: int) -> Ball:
    """Return the derivative of an elementwise formula for one of its operands."""
    x = broadcast(operands[position], np.broadcast_shapes(*(each.shape for each in operands if each)))
    x = variable(x) if x.parents is None else x
    linked = x if x.exact else broadcast(x, x.shape)  # A formula may widen it, and only a step keeps the link then.
    value = formula(*operands[:position], linked, *operands[position + 1 :])
    (slope,) = pull_back(value, value.lift(np.ones(value.shape)), [x])
    meaningless = _overflows(value) | _overflows(slope, HEADROOM)
    for each in filter(None, operands):
        meaningless = meaningless | _overflows(each)
    if not slope.exact:  # Below the normal range a slope is the reciprocal of what overflows, or has underflowed.
        slope = within(slope, SLOPE_ULPS).widened(np.float64(FORMATS[slope.math.dtype].normal))
    return slope.undecided(meaningless) if meaningless.any() else slope


def _overflows(x: Ball, factor: int = 1) -> Array:
    """Mark the elements that may not be finite in their dtype, once multiplied by `factor`."""
    if not x.math.floating:
        return np.False_
    return ~(x.outer_size() <= FORMATS[x.math.dtype].largest / factor)
