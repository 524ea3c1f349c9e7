"""Losses that compare each element with its target, with torch's operands and parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import where
from difffuzz.exact.ball import Ball, link
from difffuzz.exact.pullback import stabilised
from difffuzz.operators.elementwise.parts import PI, instead, number
from difffuzz.operators.nn import criteria
from difffuzz.operators.nn.criteria import averaged, gate, hinge, quotient, reduced, sloped, softplus, stored, weighted
from difffuzz.operators.rows import unchanged
from difffuzz.operators.validate import require

LOWEST_LOG = -100  # binary_cross_entropy clamps its logarithms here.


def _alike(x: Ball, *others: Ball | None) -> None:
    """Refuse operands whose shapes differ."""
    if any(each is not None and each.shape != x.shape for each in others):
        raise ValueError(f"the operands must all have the shape {x.shape}")


def _error(x: Ball, target: Ball, weight: Ball | None = None) -> Ball:
    _alike(x, weight, None if weight is None else target)
    return stored(x - target)


def mse_loss(x: Ball, target: Ball, weight: Ball | None = None, *, reduction: str) -> Ball:
    error = _error(x, target, weight)
    return reduced(weighted(error * error, weight), reduction, weight)


def l1_loss(x: Ball, target: Ball, weight: Ball | None = None, *, reduction: str) -> Ball:
    return reduced(weighted(f.absolute(_error(x, target, weight)), weight), reduction, weight)


def _clipped(x: Ball, edge: float) -> Ball:
    inside = f.minimum(f.maximum(x, x.lift(-edge)), x.lift(edge))
    return where(np.abs(x.mid) - x.spread > edge + x.lift(edge).spread, x.lift(np.sign(x.mid)) * edge, inside)


def smooth_l1_loss(x: Ball, target: Ball, *, beta: float, reduction: str) -> Ball:
    require(beta >= 0, "beta must not be negative")
    if not beta:
        return l1_loss(x, target, reduction=reduction)
    error = _error(x, target)
    size = f.absolute(error)
    losses = where(size.mid < beta, f.within(0.5 * size * size / beta, 1), size - 0.5 * x.lift(beta))
    return reduced(sloped(losses, (error, lambda: _clipped(error, beta) / beta)), reduction)


def huber_loss(x: Ball, target: Ball, weight: Ball | None = None, *, delta: float, reduction: str) -> Ball:
    """Return the Huber loss. Unlike the other two losses with weights, its mean is over the count."""
    require(delta > 0, "delta must be positive")
    error = _error(x, target, weight)
    size = f.absolute(error)
    losses = where(size.mid < delta, 0.5 * size * size, delta * (size - 0.5 * x.lift(delta)))
    return reduced(weighted(sloped(losses, (error, lambda: _clipped(error, delta))), weight), reduction)


def _clamped_logs(x: Ball) -> tuple[Ball, Ball, Array]:
    """Return log(x) and log(1 - x) as `binary_cross_entropy` clamps them, and where it does."""
    logs = f.log(x), f.log1p(-x)
    hit, miss = (instead(each.mid < LOWEST_LOG, LOWEST_LOG, each) for each in logs)
    return hit, miss, (logs[0].mid < LOWEST_LOG) | (logs[1].mid < LOWEST_LOG)


def _cross_entropy(x: Ball, target: Ball) -> Ball:
    hit, miss, _ = _clamped_logs(x)
    return (target - 1) * miss - target * hit


def _usual_cross_entropy(x: Ball, target: Ball) -> Ball:
    """Give the loss the slopes that frameworks write by hand. The clamp is defined for the value alone."""
    hit, miss, clamped = _clamped_logs(x)
    return sloped(
        (target - 1) * miss - target * hit,
        (x, lambda: ((x - target) / ((1 - x) * x)).undecided(clamped)),
        (target, lambda: (miss - hit).widened(2 * x.math.unit).undecided(clamped)),  # Or as log((1 - x) / x).
    )


def binary_cross_entropy(x: Ball, target: Ball, weight: Ball | None = None, *, reduction: str) -> Ball:
    _alike(x, target)
    losses = stabilised(_usual_cross_entropy, _cross_entropy)(x, target)
    outside = ~((x.mid >= 0) & (x.mid <= 1) & (target.mid >= 0) & (target.mid <= 1))
    result = criteria.undefined_with(reduced(weighted(losses, weight), reduction), outside)
    # The cotangent may meet the slope, which has no bound, before the weight and the count scale it down.
    steepness = np.nan_to_num(np.abs(x.mid - target.mid) / (x.mid * (1 - x.mid)), posinf=0)
    room = FORMATS[x.math.dtype].largest / (steepness if reduction == "none" else arrays.row_max(steepness, result))
    return replace(result, parents=link((result, lambda g: arrays.broadcast(g, g.shape).undecided(abs(g.mid) > room))))


def _in_either_form(slope: Ball, term: Ball) -> Ball:
    """Widen a slope that may be derived by hand or step by step. The second way, a term of this size cancels."""
    return slope.widened(f.ULPS * slope.math.unit * np.abs(term.mid))


def _usual_logit_loss(x: Ball, target: Ball, pos_weight: Ball | None = None) -> Ball:
    """Follow the usual formula, whose one softplus for both labels cancels where the prediction is sure."""
    factor = x.lift(1) if pos_weight is None else stored(weighted(target, pos_weight - 1) + 1)
    miss = softplus(-x).widened(2 * x.math.unit)  # As a log-sum-exp, it is the logarithm of a rounded sum near 1.
    hits = stored(weighted(target, pos_weight))
    return sloped(
        (stored((1 - target) * x) + stored(factor * miss)).undecided(np.isinf(x.mid + factor.mid)),
        (x, lambda: _in_either_form((hits + 1 - target) * gate(x) - hits, factor)),
        (target, lambda: _in_either_form(stored(weighted(miss, pos_weight)) - softplus(x), miss + 1)),
    )


def _stable_logit_loss(x: Ball, target: Ball, pos_weight: Ball | None = None) -> Ball:
    hit, miss = softplus(-x), softplus(x)
    losses = weighted(target, pos_weight) * hit + (1 - target) * miss
    # As miss - hit is x, the slope for the target need not cancel near 0.
    to_target = (
        -x if pos_weight is None else where(np.abs(x.mid) < 1, (pos_weight - 1) * hit - x, pos_weight * hit - miss)
    )
    to_x = (1 - target) * f.logistic(x) - weighted(target, pos_weight) * f.logistic(-x)
    return sloped(losses, (x, lambda: to_x), (target, lambda: to_target))


def binary_cross_entropy_with_logits(
    x: Ball, target: Ball, weight: Ball | None = None, pos_weight: Ball | None = None, *, reduction: str
) -> Ball:
    _alike(x, target)
    losses = stabilised(_usual_logit_loss, _stable_logit_loss)(*filter(None, (x, target, pos_weight)))
    return reduced(weighted(losses, weight), reduction)


def kl_div(x: Ball, target: Ball, *, reduction: str, log_target: bool) -> Ball:
    """Return the divergence. A zero target beside an infinite logarithm is NaN by the formula, and 0 by convention."""
    if log_target:
        losses = (stored(f.exp(target)) * stored(target - x)).undecided(np.isinf(target.mid) | np.isinf(x.mid))
    else:
        product = target * f.log(target)
        entropy = replace(instead(target.mid == 0, 0, product), parents=product.parents)
        losses = (stored(entropy) - stored(target * x)).undecided((target.mid == 0) & ~np.isfinite(x.mid))
    if reduction == "batchmean":
        return averaged(reduced(losses, "sum"), x.row_shape[0] if x.row_shape else 1)
    return reduced(losses, reduction)


def poisson_nll_loss(x: Ball, target: Ball, *, log_input: bool, full: bool, eps: float, reduction: str) -> Ball:
    _alike(x, target)
    losses = stored(f.exp(x)) - stored(target * x) if log_input else x - stored(target * f.log(stored(x + eps)))
    if full:
        count = instead(target.mid <= 1, 1, target)
        stirling = stored(count * f.log(count)) - count + 0.5 * f.log(stored(number(x, 2 * PI) * count))
        losses = stored(losses) + instead(target.mid <= 1, 0, stirling)
    return reduced(losses, reduction)


def gaussian_nll_loss(x: Ball, target: Ball, variance: Ball, *, full: bool, eps: float, reduction: str) -> Ball:
    _alike(x, target)
    if variance.shape == x.shape[:-1] != x.shape:
        variance = arrays.reshape(variance, (*variance.shape, 1))
    if variance.ndim != x.ndim or [b for a, b in zip(x.shape, variance.shape) if a != b] not in ([], [1]):
        raise ValueError("the variance must have the input's shape, or one element along one of its axes")
    error, floor = _error(x, target), x.lift(eps)
    # torch lets the gradient pass the clamp, and calculus does not.
    low = variance.mid <= eps + floor.spread
    clamped = sloped(where(low, floor, variance), (variance, lambda: x.lift(np.ones(low.shape)).undecided(low)))
    losses = 0.5 * stored(f.log(clamped) + stored(quotient(stored(error * error), clamped)))
    losses = losses + number(x, np.log(2 * PI) / 2) if full else losses
    return criteria.undefined_with(reduced(losses, reduction), variance.mid < 0)


def soft_margin_loss(x: Ball, target: Ball, *, reduction: str) -> Ball:
    _alike(x, target)
    return reduced(softplus(stored(-x * target)), reduction)


def margin_ranking_loss(first: Ball, second: Ball, target: Ball, *, margin: float, reduction: str) -> Ball:
    require(first.ndim == second.ndim == target.ndim, "the operands must have one rank")
    return reduced(hinge(stored(-target * stored(first - second)) + margin), reduction)


def hinge_embedding_loss(x: Ball, target: Ball, *, margin: float, reduction: str) -> Ball:
    losses = where(target.mid == 1, x, hinge(margin - x))
    return criteria.undefined_with(reduced(losses, reduction), np.abs(target.mid) != 1)


def multilabel_soft_margin_loss(x: Ball, target: Ball, weight: Ball | None = None, *, reduction: str) -> Ball:
    _alike(x, target)
    losses = stored(target * softplus(-x)) + stored((1 - target) * softplus(x))
    return reduced(averaged(arrays.total(stored(weighted(losses, weight)), -1), x.shape[-1]), reduction)


def _of_one_rank(reference: Callable[..., Ball], x: Ball, target: Ball, **params: Any) -> Ball:
    """Take all rows at once, unless lining the operands up would change which axis is the batch."""
    require(x.ndim == target.ndim, "the ranks differ")
    return reference(x, target, **params)


def _loss(reference: Callable[..., Ball], params: dict[str, Any], *points: float, **fields: Any) -> Operator:
    return criteria.criterion(reference, "loss", "elementwise_loss", params, points=points, **fields)


LOGITS = (0, 17, -17, 88.72, -88.72)
OPERATORS = [
    _loss(mse_loss, {}, arity=2),
    _loss(l1_loss, {}, arity=2),
    _loss(smooth_l1_loss, {"beta": 1.0}, 0, 1, -1, arity=2),
    _loss(huber_loss, {"delta": 1.0}, 0, 1, -1, arity=2),
    _loss(binary_cross_entropy, {}, 0, 1, constants=(2,), aliases=("bce_loss",)),
    _loss(binary_cross_entropy_with_logits, {}, *LOGITS, arity=2, constants=(2, 3), weight=3),
    _loss(kl_div, {"log_target": False}, row_rule=_of_one_rank),
    _loss(poisson_nll_loss, {"log_input": True, "full": False, "eps": 1e-8}, 0, 1),
    _loss(gaussian_nll_loss, {"full": False, "eps": 1e-6}, row_rule=unchanged),
    _loss(soft_margin_loss, {}, *LOGITS, constants=(1,)),
    _loss(margin_ranking_loss, {"margin": 0.0}, weight=1),
    _loss(hinge_embedding_loss, {"margin": 1.0}, 1, constants=(1,), weight=1),
    _loss(multilabel_soft_margin_loss, {}, *LOGITS, weight=1),
]
