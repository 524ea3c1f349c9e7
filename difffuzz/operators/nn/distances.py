"""Distances and similarities of vectors, and the losses that are built on them."""

import math

import numpy as np

from difffuzz.case.operator import Part
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import Axes, move, reshape, total, where
from difffuzz.exact.ball import Ball, with_pullback
from difffuzz.operators.linalg.norms import vector_norm
from difffuzz.operators.nn.criteria import criterion, hinge, quotient, reduced, stored, undefined_with
from difffuzz.operators.nn.windows import require_room
from difffuzz.operators.rows import along_axis, on_matrices, unchanged
from difffuzz.operators.validate import require

Order = float | str  # A number, "inf" or "neg_inf".
MOST_DIRECT_ROWS = 25  # Past these, torch documents that a Euclidean cdist is taken from a matrix product.
PRODUCT_FROM = {"if_necessary": MOST_DIRECT_ROWS, "always": -1, "never": math.inf}
COSINE_GUARD = 1e-12  # The most that cosine_embedding_loss adds to a squared length, to keep zero from its divisor.


def root(powers: Ball, p: float) -> Ball:
    """Take the p-th root. The exponent 1 / p is rounded, and the logarithm of the result amplifies that."""
    if p == 2:
        return f.sqrt(powers)
    result = f.power(powers, powers.math.exactly(1 / np.longdouble(p)))
    return result.widened(np.where(result.mid > 0, 2 * powers.math.unit * result.mid * np.abs(np.log(result.mid)), 0))


def _norm(x: Ball, p: Order, axis: Axes) -> Ball:
    """Take a norm by the formula that defines these operators, whose powers are not scaled. The axis is kept."""
    if p == 0:  # Whether a NaN counts as not zero, or spreads, is open.
        return vector_norm(x, axis, True, p).undecided(np.isnan(x.mid).any(axis, keepdims=True))
    if isinstance(p, str) or p == 1:
        return vector_norm(x, axis, True, p)
    size = f.absolute(x)
    norm = root(total(size * size if p == 2 else f.power(size, x.lift(p)), axis, True), p)

    def back(g: Ball, norm: Ball) -> Ball:
        if p == 2:
            return x * stored(g / norm)
        above, below = (stored(f.power(each, x.lift(p - 1))) for each in (size, norm))
        return f.side(x) * stored(above * stored(g * stored(1 / below) if p < 1 else g / below))

    return stored(with_pullback(norm, x, back))


def _dropped(x: Ball, axis: Axes) -> Ball:
    return reshape(x, np.squeeze(x.mid, axis).shape)


def _at_least(x: Ball, eps: float) -> Ball:
    return where(x.mid + x.spread < eps - x.lift(eps).spread, x.lift(eps), f.maximum(x, x.lift(eps)))


def normalize(x: Ball, *, p: Order, axis: int, eps: float) -> Ball:
    return f.within(quotient(x, _at_least(_norm(x, p, axis), eps)), 1)


def cosine_similarity(a: Ball, b: Ball, *, axis: int, eps: float) -> Ball:
    require(eps >= 0, "eps must not be negative")
    shape = np.broadcast_shapes(a.shape, b.shape)
    a, b = (normalize(arrays.broadcast(each, shape), p=2, axis=axis, eps=eps) for each in (a, b))
    return total(a * b, axis)


def pairwise_distance(a: Ball, b: Ball, *, p: Order, eps: float, keepdims: bool) -> Ball:
    norm = _norm(stored(stored(a - b) + eps), p, -1)
    return norm if keepdims else _dropped(norm, -1)


def dist(a: Ball, b: Ball, *, p: Order) -> Ball:
    gaps = stored(a - b)
    axes = arrays.axes_in_a_row(gaps)
    return _dropped(_norm(gaps, p, axes), axes)


def _between_rows(a: Ball, b: Ball, p: Order) -> Ball:
    require(p != "neg_inf" and (isinstance(p, str) or p >= 0), "p must not be negative")
    require_room(math.prod(np.broadcast_shapes(a.shape, b.shape)))
    gaps = stored(a - b)
    return _dropped(_norm(gaps, p if gaps.shape[-1] else 1, -1), -1)


def cdist(a: Ball, b: Ball, *, p: Order, use_product: str) -> Ball:
    """Return the distances between all rows. With a matrix product, the squared lengths of near points cancel."""
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1] or use_product not in PRODUCT_FROM:
        raise ValueError(f"it takes two stacks of rows of one length, and use_product from {', '.join(PRODUCT_FROM)}")
    if p != 2 or max(a.shape[-2], b.shape[-2]) <= PRODUCT_FROM[use_product]:
        return _between_rows(move(a, lambda x: x[..., None, :]), move(b, lambda x: x[..., None, :, :]), p)
    left, right = ([stored(total(stored(x * x), -1, True)), x.lift(np.ones((*x.shape[:-1], 1)))] for x in (a, b))
    rows, columns = arrays.concatenate([stored(-2 * a), *left], -1), arrays.concatenate([b, *right[::-1]], -1)
    return f.sqrt(stored(arrays.matmul(rows, arrays.transposed(columns))))


def pdist(x: Ball, *, p: Order) -> Ball:
    require(len(x.row_shape) == 2, "it takes a matrix")
    require_room(x.shape[-2] ** 2)
    first, second = np.triu_indices(x.shape[-2], 1)
    return _between_rows(arrays.take(x, first, -2), arrays.take(x, second, -2), p)


def cosine_embedding_loss(a: Ball, b: Ball, target: Ball, *, margin: float, reduction: str) -> Ball:
    if a.shape != b.shape or len(a.row_shape) not in (1, 2) or target.shape != a.shape[:-1]:
        raise ValueError("it takes two vectors or two matrices of one shape, and a target for each row")
    guard = arrays.between(0, COSINE_GUARD, a.math).widened(COSINE_GUARD * a.math.unit)
    left, right, product = (stored(total(stored(x * y), -1)) for x, y in ((a, a), (b, b), (a, b)))
    cosine = quotient(product, stored(f.sqrt((left + guard) * (right + guard))))
    losses = where(target.mid == 1, 1 - cosine, hinge(cosine - margin))
    return undefined_with(reduced(losses, reduction), np.abs(target.mid) != 1)


def triplet_margin_loss(
    anchor: Ball, positive: Ball, negative: Ball, *, margin: float, p: Order, eps: float, swap: bool, reduction: str
) -> Ball:
    if margin <= 0 or not anchor.ndim == positive.ndim == negative.ndim:
        raise ValueError("the margin must be positive, and the operands of one rank")

    def apart(a: Ball, b: Ball) -> Ball:
        return pairwise_distance(a, b, p=p, eps=eps, keepdims=False)

    far = f.minimum(apart(anchor, negative), apart(positive, negative)) if swap else apart(anchor, negative)
    return reduced(hinge(stored(margin + apart(anchor, positive)) - far), reduction)


TRIPLET = {"margin": 1.0, "p": 2.0, "eps": 1e-6, "swap": False}
BY_NORM = {"weight": 3, "built_on": (Part("vector_norm"),), "row_rule": along_axis}
OPERATORS = [
    criterion(normalize, "distance", "along_an_axis", {"p": 2.0, "axis": 1, "eps": 1e-12}, **BY_NORM),
    criterion(cosine_similarity, "distance", "along_an_axis", {"axis": 1, "eps": 1e-8}, **BY_NORM),
    criterion(pairwise_distance, "distance", "paired_rows", {"p": 2.0, "eps": 1e-6, "keepdims": False}),
    criterion(dist, "distance", "paired_rows", {"p": 2.0}, arity=2, weight=1),
    criterion(cdist, "distance", "all_rows", {"p": 2.0, "use_product": "if_necessary"}, weight=4, row_rule=on_matrices),
    criterion(pdist, "distance", "all_rows", {"p": 2.0}, weight=3),
    criterion(cosine_embedding_loss, "loss", "embeddings", {"margin": 0.0}, constants=(2,), row_rule=unchanged),
    criterion(triplet_margin_loss, "loss", "paired_rows", TRIPLET),
]  # fmt: skip
