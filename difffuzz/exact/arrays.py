"""Steps that move, select or combine many elements of balls."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, Array
from difffuzz.case.model import MOST_ELEMENTS, Shape
from difffuzz.case.quick import broadcast_to, everywhere, replace
from difffuzz.exact import precise, summation_orders
from difffuzz.exact.ball import ZERO, Arithmetic, Ball, Pullback, integer_radius, link

Axes = int | tuple[int, ...] | None


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    """Return the axes that an `axis` parameter names, each counted from 0."""
    if axis is None:
        return tuple(range(ndim))
    if isinstance(axis, int):
        return (np.lib.array_utils.normalize_axis_index(axis, ndim),)
    return tuple(np.lib.array_utils.normalize_axis_tuple(axis, ndim))


def count(x: Ball, axis: Axes) -> int:
    """Return how many elements a reduction over `axis` combines."""
    return math.prod(x.shape[each] for each in axes_of(axis, x.ndim))


def axes_in_a_row(x: Ball) -> tuple[int, ...]:
    """Return all axes but the one that counts the rows of a case, if there is one."""
    return tuple(range(x.math.row_axes, x.ndim))


def row_max(values: Array, like: Ball, initial: float = 0) -> Array:
    """Return the largest of the values in each row of a case, in a shape that broadcasts against `like`."""
    values = np.asarray(values)
    if not (like.math.row_axes and values.ndim):
        return values.max(initial=initial)
    return values.max(tuple(range(1, values.ndim)), initial=initial).reshape(-1, *(1,) * (like.ndim - 1))


def row_any(mask: Array, like: Ball) -> Array:
    """Say for each row of a case whether any of its mask is set, in a shape that broadcasts against `like`."""
    return row_max(mask, like, False)


def peak(x: Ball, like: Ball, initial: float = 0) -> Array:
    """Return the largest finite magnitude in each row of a case, as doubles that broadcast against `like`."""
    return row_max(np.where(np.isfinite(x.mid), np.abs(x.mid), 0), like, initial).astype(np.float64)


def move(x: Ball, how: Callable[[Array], Array]) -> Ball:
    """Rearrange elements with any numpy function that only copies them, or pads with zeros."""

    def back(g: Ball) -> Ball:
        sources = how(np.arange(1, x.mid.size + 1).reshape(x.shape))
        return reshape(move(scattered(g, sources, x.mid.size + 1), lambda a: a[1:]), x.shape)

    return _moved(x, how, back)


def _moved(x: Ball, how: Callable[[Array], Array], back: Pullback) -> Ball:
    rad = ZERO if x.rad is ZERO else np.asarray(how(broadcast_to(x.rad, x.shape)))
    mid, parents = np.asarray(how(x.mid), x.mid.dtype), None if x.parents is None else ((x, back),)
    return Ball(mid, rad, x.math, x.unrounded, x.signed, None, parents, x.untouched)


def reshape(x: Ball, shape: Shape) -> Ball:
    return _moved(x, lambda a: a.reshape(shape), lambda g: reshape(g, x.shape))


def broadcast_axes(shape: Shape, full: Shape) -> tuple[int, ...]:
    """Return the axes of `full` whose length changes when `shape` is broadcast to it. That length may be 0."""
    padded = (1,) * (len(full) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(full) if size != padded[axis])


def with_rank(x: Ball, rank: int) -> Ball:
    """Put in the axes of length 1 that broadcasting to this rank would, but after the rows of a case."""
    return x if x.ndim == rank else reshape(x, (*x.rows, *(1,) * (rank - x.ndim), *x.row_shape))


def swap_axes(x: Ball, first: int, second: int) -> Ball:
    """Swap two axes. As with `reshape`, and unlike `move`, the gradient comes back with no sum to round."""
    return _moved(x, lambda a: a.swapaxes(first, second), lambda g: swap_axes(g, first, second))


def flip(x: Ball, axis: Axes) -> Ball:
    return move(x, lambda a: np.flip(a, axis))


def take(x: Ball, positions: Array, axis: int | None = 0) -> Ball:
    return move(x, lambda a: a.take(positions, axis))


def broadcast(x: Ball, shape: Shape) -> Ball:
    return _moved(x, lambda a: broadcast_to(a, shape), lambda g: g)


def concatenate(parts: Sequence[Ball], axis: int) -> Ball:
    mid = np.concatenate([part.mid for part in parts], axis)
    rad = ZERO if all(part.exact for part in parts) else np.concatenate([part.radii for part in parts], axis)
    ends = itertools.accumulate(part.shape[axis] for part in parts)

    def piece(part: Ball, end: int) -> Callable[[Ball], Ball]:
        return lambda g: take(g, np.arange(end - part.shape[axis], end), axis)

    edges = [(part, piece(part, end)) for part, end in zip(parts, ends)]
    return Ball(mid, rad, parts[0].math, signed=all(part.signed for part in parts), parents=link(*edges))


def where(condition: Array, a: Ball, b: Ball) -> Ball:
    """Take `a` where a plain boolean array is true, and `b` elsewhere."""
    zero = a.math.exactly(0)
    rad = ZERO if a.exact and b.exact else np.where(condition, a.spread, b.spread)
    edges = link((a, lambda g: where(condition, g, zero)), (b, lambda g: where(condition, zero, g)))
    return Ball(np.where(condition, a.mid, b.mid), rad, a.math, signed=a.signed and b.signed, parents=edges)


def between(low: Array, high: Array, arithmetic: Arithmetic) -> Ball:
    """Return the ball that covers every answer from `low` to `high`."""
    low, high = np.asarray(low, arithmetic.carrier), np.asarray(high, arithmetic.carrier)
    single = (low == high) | np.isnan(low)
    half_low, half_high = low / 2, high / 2
    radius = np.where(single, 0, np.abs(half_high - half_low))
    mid = np.where(single | np.isinf(radius), low, half_low + half_high)
    # An end that is tiny beside the other is lost in their mean.
    short = (mid - radius > np.minimum(low, high)) | (mid + radius < np.maximum(low, high))
    if np.count_nonzero(short):
        radius = np.where(short, radius + np.spacing(np.abs(mid) + radius), radius)
    return Ball(mid, radius, arithmetic, signed=False)


def zero_to_one(least: Array, most: Array, arithmetic: Arithmetic) -> Ball:
    """Return what `between` does for two masks, of which the second covers the first: 0, 1, or anything between."""
    radius = np.where(most & ~least, 0.5, 0)
    return Ball(np.asarray(least + radius, arithmetic.carrier), radius, arithmetic, signed=False)


def _summed(add: Callable[[Array], Array], x: Ball, terms: Array, error: Callable[[], Array] | None = None) -> Ball:
    """Apply `add`, which sums `terms` elements at a time in any order. `error` gives what a real order loses."""
    mid = np.asarray(add(x.mid), x.mid.dtype)
    if not x.math.floating:
        return Ball(mid, ZERO if x.exact else add(np.broadcast_to(integer_radius(x), x.shape)), x.math)
    if x.math.precise:
        mid = precise.whole(add, mid, x.mid.size, x.mid)
    inherited = ZERO if x.exact else add(x.radii)
    whole = _whole_in_each(x, lambda fractional: add(fractional) > 0)
    return _accumulated(mid, inherited, add(_sizes(x)), np.maximum(terms - 1, 0), whole, error, x.math)


def _whole_in_each(x: Ball, any_in_each: Callable[[Array], Array]) -> Array:
    """Mark the sums whose terms from `x` are all exact integers. `any_in_each` reduces a mask as they do."""
    if not x.exact:
        return np.False_
    fractional = x.mid != np.rint(x.mid)
    return ~any_in_each(fractional) if np.count_nonzero(fractional) else np.True_


def _sizes(x: Ball) -> Array:
    """Return the largest magnitude in each ball, or 0 where it is not finite."""
    finite = np.isfinite(x.mid)
    return x.outer_size() if everywhere(finite) else np.where(finite, x.outer_size(), 0)


def _accumulated(
    mid: Array, inherited: Array, sizes: Array, roundings: Array, whole: Array, error: Callable[[], Array] | None,
    arithmetic: Arithmetic,
) -> Ball:  # fmt: skip
    """Bound a sum. Each rounding in the accumulator may lose a part of Σ|terms|, but small `whole` ones are exact."""
    form = arithmetic.accumulator
    growth = np.expm1(roundings * (form.unit + arithmetic.own_error))
    if error and arithmetic.follows_order:  # One rounding of each term is left, for the orders that are not tried.
        mid, growth = mid + np.reshape(error(), mid.shape), np.minimum(growth, form.unit + arithmetic.own_error)
    growth = np.minimum(growth, 1)  # A sum that stalls loses its later terms, and no more.
    lost = growth * sizes + roundings * (form.normal if arithmetic.flush else form.tiny) * (sizes > 0)
    if np.count_nonzero(whole):
        lost = np.where(whole & (sizes <= 2.0**form.digits), 0, lost)
    finite, fits, radius = np.isfinite(mid), sizes + lost <= form.largest, inherited + lost
    if not everywhere(finite):
        fits, radius = fits & _followed(mid), np.where(finite, radius, np.where(np.isinf(inherited), np.inf, 0))
    return Ball(mid, np.where(fits & ~np.isnan(radius), radius, np.inf), arithmetic, unrounded=True, signed=False)


def _followed(mid: Array) -> Array:
    """Return where the radius covers the value. A disk says nothing of a finite part beside an infinite one."""
    return np.isfinite(mid) if mid.dtype.kind == "c" else np.True_


def total(x: Ball, axis: Axes = None, keepdims: bool = False) -> Ball:
    """Sum over some axes, in any order."""
    axes = axes_of(axis, x.ndim)
    error = functools.partial(summation_orders.of_sum, x.mid, axes, x.math)
    result = _summed(lambda a: a.sum(axes, keepdims=keepdims), x, count(x, axes), error)
    return replace(result, parents=link((x, lambda g: broadcast(reshape(g, kept_shape(x, axes)), x.shape))))


def kept_shape(x: Ball, axes: tuple[int, ...]) -> Shape:
    """Return the shape of a reduction that keeps its axes."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))


def running_total(x: Ball, axis: int) -> Ball:
    """Return the cumulative sum along an axis."""

    def back(g: Ball) -> Ball:
        return flip(running_total(flip(g, axis), axis), axis)

    terms = np.indices(x.shape, sparse=True)[axis] + 1
    error = functools.partial(summation_orders.of_running_sum, x.mid, axis, x.math)
    return replace(_summed(lambda a: np.cumsum(a, axis), x, terms, error), parents=link((x, back)))


def scattered(x: Ball, targets: Array, size: int) -> Ball:
    """Add each element to its target in a flat array."""

    def add(values: Array) -> Array:
        sums = np.zeros(size, values.dtype)
        np.add.at(sums, np.ravel(targets), np.ravel(values))
        return sums

    result = _summed(add, x, add(np.ones(x.shape)))
    return replace(result, parents=link((x, lambda g: move(g, lambda a: a[targets]))))


def multiplied(multiply: Callable[[Array], Array], x: Ball) -> Ball:
    """Apply `multiply`, which multiplies elements in any order. The caller supplies the gradient."""
    if not x.math.floating:
        mid = _bounded_product(multiply, x.mid) if x.mid.dtype == object else multiply(x.mid)
        return Ball(np.asarray(mid, x.mid.dtype), ZERO if x.exact else np.float64(np.inf), x.math)
    mid = np.asarray(multiply(x.mid), x.mid.dtype)
    if x.math.precise:
        mid = precise.whole(multiply, mid, x.mid.size, x.mid)
    form = x.math.accumulator
    size = np.where(np.isfinite(x.mid) & (x.mid != 0), np.abs(x.mid), 1)
    unit, least = form.unit + x.math.own_error, form.normal * 2
    if x.math.dtype in COMPLEX:  # Each product is several roundings, and the smaller part underflows first.
        unit, least = 4 * unit, least / form.unit
    in_range = (multiply(np.fmax(size, 1)) < form.largest / 2) & (multiply(np.fmin(size, 1)) > least) & _followed(mid)
    growth = multiply(np.where(x.sign_unknown, np.inf, 1 + 2 * unit + x.spread / size)) - 1
    radius = np.where(np.isfinite(mid), np.abs(mid) * growth, 0)
    return Ball(mid, np.where(in_range & np.isfinite(growth), radius, np.inf), x.math, unrounded=True, signed=False)


class _Bounded(int):
    """An integer that is exact while that is cheap, and then as surely out of range, with the same low 64 bits."""

    def __mul__(self, other: int) -> int:
        product = int(self) * int(other)
        return _Bounded(product if abs(product) < 2**65 else product % 2**64 + (2**65 if product > 0 else -(2**66)))


def _bounded_product(multiply: Callable[[Array], Array], factors: Array) -> Array:
    return np.frompyfunc(int, 1, 1)(multiply(np.asarray(np.frompyfunc(_Bounded, 1, 1)(factors), object)))


def matmul(a: Ball, b: Ball) -> Ball:
    """Multiply two stacks of matrices."""
    size = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) * a.shape[-2] * b.shape[-1]
    if size > MOST_ELEMENTS or size * a.shape[-1] > 64 * MOST_ELEMENTS:
        raise ValueError(f"a product may have {MOST_ELEMENTS} elements, and 64 times as many terms")
    mid = np.matmul(a.mid, b.mid)
    if not a.math.floating:
        return Ball(mid, ZERO if a.exact and b.exact else np.float64(np.inf), a.math)
    length = a.shape[-1]
    if a.math.precise:
        mid = precise.whole(np.matmul, mid, mid.size * length, a.mid, b.mid)
    left, right = _sizes(a), _sizes(b)
    inherited = ZERO
    if not (a.exact and b.exact):
        inherited = np.matmul(a.radii, right) + np.matmul(left, b.radii)
        unsure = np.any(a.sign_unknown, -1, keepdims=True) | np.any(b.sign_unknown, -2, keepdims=True)
        inherited = np.where(np.isnan(inherited) | (unsure & ~np.isfinite(mid)), np.inf, inherited)
    roundings = length * (4 if a.math.dtype in COMPLEX else 1)
    error = functools.partial(summation_orders.of_product, a.mid, b.mid, a.math)
    result = _accumulated(mid, inherited, np.matmul(left, right), roundings, whole_products(a, b), error, a.math)
    edges = link((a, lambda g: _folded(g, transposed(b), a)), (b, lambda g: _folded(transposed(a), g, b)))
    return replace(result, parents=edges)


def whole_products(a: Ball, b: Ball) -> Array:
    """Mark the elements of `a @ b` whose factors are all exact integers."""
    if not (a.exact and b.exact):
        return np.False_
    rows = _whole_in_each(a, lambda fractional: fractional.any(-1, keepdims=True))
    return rows & _whole_in_each(b, lambda fractional: fractional.any(-2, keepdims=True))


def _folded(a: Ball, b: Ball, shared: Ball) -> Ball:
    """Return `a @ b` as the gradient of a matrix that a stack shares."""
    # That may be one long sum, though half types lose more part by part.
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    axes = broadcast_axes(shared.shape[:-2], stack)
    if not axes or a.math.dtype in NARROW:
        return matmul(a, b)
    length = a.shape[-1] * math.prod(stack[axis] for axis in axes)

    def in_a_row(x: Array) -> Array:
        moved = np.moveaxis(np.broadcast_to(x, (*stack, *x.shape[-2:])), axes, range(-1 - len(axes), -1))
        return moved.reshape(*shared.shape[:-2], x.shape[-2], length)

    return matmul(move(a, in_a_row), transposed(move(transposed(b), in_a_row)))


def transposed(x: Ball) -> Ball:
    return move(x, lambda a: a.swapaxes(-1, -2))


def largest(x: Ball, axis: Axes = None, keepdims: bool = False, sign: int = 1) -> Ball:
    """Return the maximum, or with a sign of -1 the minimum. Tied elements may share the gradient in any way."""
    axes = axes_of(axis, x.ndim)
    mid = np.asarray((np.max if sign > 0 else np.min)(x.mid, axes, keepdims=keepdims), x.mid.dtype)

    def back(g: Ball) -> Ball:
        values = sign * x.mid
        in_reach = values + x.spread >= np.max(values - x.spread, axes, keepdims=True)
        alone = np.sum(in_reach, axes, keepdims=True) == 1
        share = zero_to_one(in_reach & alone, in_reach, x.math).undecided(np.isnan(values).any(axes, keepdims=True))
        return reshape(g, kept_shape(x, axes)) * share

    rad = ZERO if x.exact else np.max(x.radii, axes, keepdims=keepdims)
    return Ball(mid, rad, x.math, signed=False, parents=link((x, back)))


def stored(x: Ball, arithmetic: Arithmetic | None = None) -> Ball:
    """Return a result as the next step finds it in memory, where a float must be within the range of its dtype."""
    arithmetic = arithmetic or x.math
    if not arithmetic.floating or (x.exact and x.signed):
        return replace(x, math=arithmetic)
    overflows = np.isfinite(x.mid) & (x.outer_size() > FORMATS[arithmetic.dtype].largest)
    radius = np.where(overflows, np.inf, x.spread)
    if not x.signed:  # A zero of either sign.
        np.add(radius, x.math.tiny, out=radius, where=x.mid == 0)
    return Ball(x.mid, radius, arithmetic, signed=x.signed, parents=x.parents)
