"""Scaled dot-product attention, with the heads before the positions as in torch."""

import math

import numpy as np

from difffuzz.case.dtypes import FLOATS
from difffuzz.case.model import MOST_ELEMENTS
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.ball import Ball, link
from difffuzz.operators.elementwise.standard import identity
from difffuzz.operators.nn.softmax import softmax
from difffuzz.operators.rows import on_matrices


def _maybe_scaled_first(x: Ball, scale: float) -> Ball:
    """Widen a query or a key, as a kernel may give each the root of the scale, which can round or overflow."""
    form, size = x.math.accumulator, np.abs(x.mid)
    underflow = x.math.tiny / math.sqrt(min(abs(scale) or 1, 1))
    rounded = x.widened(3 * form.unit * size + underflow * (size > 0))
    overflows = np.isfinite(size) & (size * abs(scale) > form.largest)
    return replace(rounded.undecided(overflows), parents=link((x, identity)))


def _for_each_head(x: Ball, query: Ball) -> Ball:
    """Repeat a head of keys or values for the group of query heads that shares it."""
    if x.shape[:-2] == query.shape[:-2]:
        return x
    if x.ndim != query.ndim or x.shape[:-3] != query.shape[:-3] or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise ValueError(f"the heads of shape {x.shape} do not fit a query of shape {query.shape}")
    return arrays.move(x, lambda a: np.repeat(a, query.shape[-3] // x.shape[-3], -3))


def _scores(query: Ball, key: Ball, scale: float | None) -> Ball:
    factor = query.shape[-1] ** -0.5 if scale is None else scale
    query, key = (_maybe_scaled_first(each, factor) for each in (query, key))
    return arrays.matmul(query, arrays.transposed(key)) * factor


def _maybe_read_back(result: Ball, weights: Ball) -> Ball:
    """Widen the gradient for flash attention."""
    # It gets the weights' mean gradient from the stored result, whose rounding does not cancel.

    def rounding(cotangent: Ball) -> Ball:
        error = result.math.unit * np.sum(np.abs(cotangent.mid * result.mid), -1, keepdims=True)
        return weights.lift(np.zeros(weights.shape)).widened(np.nan_to_num(error))

    return replace(result, parents=link((result, identity), (weights, rounding)))


def scaled_dot_product_attention(
    query: Ball, key: Ball, value: Ball, mask: Ball | None = None, bias: Ball | None = None,
    *, is_causal: bool, scale: float | None,
) -> Ball:  # fmt: skip
    """Weigh values by the softmax of the scores. `mask` is true where a key takes part, and `bias` is added."""
    if query.ndim < 2 or key.shape[:-1] != value.shape[:-1] or key.ndim < 2 or not query.shape[-1]:
        raise ValueError(f"the shapes {query.shape}, {key.shape} and {value.shape} are no query, key and value")
    if np.prod((*query.shape[:-1], key.shape[-2]), dtype=float) > MOST_ELEMENTS:
        raise ValueError(f"its scores would have more than {MOST_ELEMENTS} elements")
    if mask is not None and mask.math.dtype != "bool":
        raise ValueError("the fourth operand is a boolean mask, and an additive one goes fifth")
    scores = _scores(query, _for_each_head(key, query), scale)
    visible = np.broadcast_to(True if mask is None else mask.mid != 0, scores.shape)
    if is_causal:
        visible = visible & np.tri(scores.shape[-2], scores.shape[-1], dtype=np.bool_)
    # A mask may be added as -inf, which hides no infinity or NaN, on the way there or back.
    leaks = ~visible & ~np.isfinite(scores.mid + scores.spread)
    if bias is not None:
        scores = scores + arrays.broadcast(bias, scores.shape)
    masked = replace(arrays.where(visible, scores, scores.lift(-np.inf)), parents=link((scores, identity)))
    weights = softmax(masked, -1).undecided(leaks)
    value = _for_each_head(value, query)
    # A streaming kernel adds the values up before it divides by the total weight.
    overflows = np.sum(np.abs(value.mid), -2, keepdims=True) > value.math.accumulator.largest
    result = _maybe_read_back(arrays.matmul(weights, value), weights).undecided(overflows)
    # For a query that sees no key, the formula gives NaN, torch zero, and JAX the mean of the values.
    return result.undefined_at(np.broadcast_to(~visible.any(-1, keepdims=True), result.shape))


OPERATORS = [
    Operator(
        "scaled_dot_product_attention", "attention", "attention", scaled_dot_product_attention, FLOATS, "float",
        {"is_causal": False, "scale": None},
        derivatives=2, unpromoted=(3,), weight=14, aliases=("dot_product_attention", "sdpa"), row_rule=on_matrices,
    )
]  # fmt: skip
