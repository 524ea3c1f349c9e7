"""Elementwise activations. None prescribes the sign of a zero."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, REAL
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import where
from difffuzz.exact.ball import Ball, link
from difffuzz.exact.pullback import stabilised
from difffuzz.operators.elementwise.parts import PI, number
from difffuzz.operators.elementwise.special import erf, erfc
from difffuzz.operators.elementwise.standard import EXP_EDGES, clip, maximum, minimum
from difffuzz.operators.validate import require

GELU_IS_RELU = 40  # Past it they differ by less than the smallest float64.


def relu(x: Ball) -> Ball:
    return maximum(x, x.lift(0))


# Frameworks take the slope from the rounded result.
_logistic = replace(f.logistic, slopes=lambda x: sigmoid(x) * (1 - sigmoid(x)), stable_slopes=f.logistic.slopes)


def sigmoid(x: Ball) -> Ball:
    """Return 1 / (1 + exp(-x)). That may be zero once the exponential overflows, where the true value is subnormal."""
    result = _logistic(x).either_zero()
    overflows = (result.mid - result.rad) * FORMATS[x.math.dtype].largest <= 1
    return result.widened(np.where(overflows, result.mid, 0))


def _gated(x: Ball, result: Ball) -> Ball:
    """Mark x times a closing gate as undefined at -inf, where the formula gives NaN and the limit is 0."""
    return result.either_zero().undefined_at(np.isneginf(x.mid))


def silu(x: Ball) -> Ball:
    return _gated(x, x * sigmoid(x))


def _twice_the_gate(odd: f.Function, stable: Callable[[Ball], Ball]) -> Callable[[Ball], Ball]:
    """Make 1 + odd(x), which cancels in the left tail."""
    # Only the sum matters, so a kernel may spend the function's budget at the size of its larger term.
    return stabilised(lambda x: (1 + odd(x)).widened(f.ULPS * x.math.accumulator.unit), stable)


def gelu(x: Ball, approximate: str) -> Ball:
    require(approximate in ("none", "tanh"), "approximate must be 'none' or 'tanh'")
    far = np.abs(x.mid) - x.spread > GELU_IS_RELU
    near = where(far, x.lift(0), x)
    if approximate == "tanh":
        inner = number(x, np.sqrt(2 / PI)) * (near + 0.044715 * (near * near * near))
        gate = _twice_the_gate(f.tanh, lambda t: 2 * f.logistic(2 * t))(inner)
    else:
        gate = _twice_the_gate(erf, lambda t: erfc(-t))(near * number(x, np.sqrt(np.longdouble(0.5))))
    return _gated(x, where(far, relu(x), 0.5 * near * gate))


def softplus(x: Ball, beta: float) -> Ball:
    require(beta, "beta must not be zero")
    if beta == 1:
        return f.logaddexp(x, x.lift(0))
    return f.within(f.logaddexp(x * beta, x.lift(0)) / beta, 2)  # A kernel may multiply by the reciprocal.


def _bent_at_zero(x: Ball, below: Callable[[Ball], Ball], slope_below: Callable[[Ball], Ball]) -> Ball:
    """Return x above zero and `below` under it. At zero, any slope between the two is right."""

    def back(g: Ball) -> Ball:
        one, left, side = x.lift(1), slope_below(where(x.mid > 0, x.lift(0), x)), f.step(x)
        return g * where(side.rad > 0, left + side * (one - left), where(x.mid > 0, one, left))

    value = relu(x) + below(minimum(x, x.lift(0)))
    return replace(value.either_zero(), parents=link((x, back)))


def elu(x: Ball, alpha: float) -> Ball:
    exp = stabilised(lambda low: f.expm1(low) + 1, f.exp)  # Frameworks take the slope from the rounded result.
    return _bent_at_zero(x, lambda low: alpha * f.expm1(low), lambda low: alpha * exp(low))


def leaky_relu(x: Ball, negative_slope: float) -> Ball:
    return _bent_at_zero(x, lambda low: negative_slope * low, lambda low: low.lift(negative_slope))


def hardtanh(x: Ball, min_val: float, max_val: float) -> Ball:
    require(min_val <= max_val, "min_val must not exceed max_val")
    return clip(x, x.lift(min_val), x.lift(max_val))


def hardswish(x: Ball) -> Ball:
    return _gated(x, x * f.within(hardtanh(x + 3, 0, 6) / 6, 1))  # A kernel may multiply by the reciprocal.


def _activation(reference: Callable[..., Ball], *points: float, alias: str = "", **params: Any) -> Operator:
    return Operator(
        reference.__name__, "activation", "activation", reference, FLOATS, "float", params, elementwise=True,
        arity=1, prefers_ordinary=True, derivatives=2, points=points, aliases=tuple(alias.split()),
    )  # fmt: skip


TAILS = (0, 17, 37, *(-abs(edge) for edge in EXP_EDGES), 88.72)

OPERATORS = [
    replace(_activation(relu, 0, 1), dtypes=REAL, result="same", float8=True),
    replace(_activation(sigmoid, *TAILS, alias="expit logistic"), dtypes=REAL),
    _activation(silu, -1.278, *TAILS, alias="swish"),
    _activation(gelu, 0, -0.752, 1.414, 3, -3, 5.5, -5.5, -10, approximate="none"),
    _activation(softplus, 20, *TAILS, beta=1),
    _activation(elu, 0, 0, -1, -17, alpha=1),
    _activation(leaky_relu, 0, negative_slope=0.01),
    _activation(hardtanh, 0, 1, -1, 6, alias="hard_tanh", min_val=-1, max_val=1),
    _activation(hardswish, 0, 3, -3, -1.5, alias="hard_swish hard_silu"),
]
