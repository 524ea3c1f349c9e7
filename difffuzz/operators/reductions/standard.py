"""Reductions, scans and sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FORMATS, Array
from difffuzz.case.operator import Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays, complexes
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import Axes, flip, move
from difffuzz.exact.ball import ZERO, Arithmetic, Ball, depending, link
from difffuzz.operators.elementwise.standard import nonzero
from difffuzz.operators.rows import along_axis


def total(x: Ball, axis: Axes, keepdims: bool, dtype: str | None) -> Ball:
    return arrays.total(x, axis, keepdims)


def mean(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    return share(arrays.total(x, axis, keepdims), arrays.count(x, axis))


def share(x: Ball, count: float | Array) -> Ball:
    """Divide by a count. A kernel may round the count and multiply by its reciprocal, going back as well."""
    return replace(f.within(x / x.math.exactly(count), 2), parents=link((x, lambda g: share(g, count))))


def _squared_size(x: Ball) -> Ball:
    if x.math.dtype not in COMPLEX:
        return x * x
    size = complexes.absolute(x)
    return size * size


def var(x: Ball, axis: Axes, keepdims: bool, correction: float) -> Ball:
    centre = mean(x, axis, keepdims=True)
    deviation = x - centre
    freedom = arrays.count(x, axis) - correction
    # The deviations add up to nothing but their rounding. Forward mode may leave that in, times the mean tangent.
    residue = Ball(np.zeros(x.shape, x.mid.dtype), 2 * deviation.radii, x.math)
    squares = depending(_squared_size(deviation), centre, lambda g: g * residue)
    result = share(arrays.total(squares, axis, keepdims), freedom)
    # With no degree of freedom left, the standard says NaN and the frameworks' own formulas say infinity.
    return result.undefined_at(np.asarray(freedom <= 0))


def std(x: Ball, axis: Axes, keepdims: bool, correction: float) -> Ball:
    variance = var(x, axis, keepdims, correction)
    # A variance is never negative, though its ball may reach below zero.
    root = replace(f.sqrt, fast=lambda a: np.sqrt(np.maximum(a, 0)))
    return replace(root(variance), undefined=variance.undefined)


def _stepwise(x: Ball, g: Ball) -> Ball:
    """Drop the wider accumulator: a product's gradient is several kernels, and each stores its partial products."""
    return replace(x, math=replace(g.math, narrow=True), parents=link((x, lambda h: replace(h, math=x.math))))


def _past_zeros(gradient: Ball, x: Ball) -> Ball:
    """Leave a product's second derivative undecided beside a zero, as the gradient steps round such factors."""
    unknown = x.lift(np.zeros(x.shape)).undecided(np.ones(x.shape, bool))
    # The link is on a factor, where forward mode keeps it.
    return gradient * depending(x.lift(1), x, lambda g: g * unknown) if x.math.branches_on(x.mid == 0) else gradient


def prod(x: Ball, axis: Axes, keepdims: bool, dtype: str | None) -> Ball:
    axes = arrays.axes_of(axis, x.ndim)

    def back(g: Ball) -> Ball:
        zeros = x.mid == 0
        rest = _stepwise(arrays.where(zeros, x.lift(1), x), g)
        others = prod(rest, axes, True, None) * arrays.reshape(g, arrays.kept_shape(x, axes)) / rest
        other_zeros = np.sum(zeros, axes, keepdims=True) - zeros
        return _past_zeros(replace(others * x.lift(np.asarray(other_zeros == 0)), math=x.math), x)

    result = arrays.multiplied(lambda a: np.prod(a, axes, keepdims=keepdims), x)
    return replace(result, parents=link((x, back)))


def _running_product(x: Ball, axis: int) -> Ball:
    def back(g: Ball) -> Ball:
        # Before the first zero, divide each product by the factor. At it, take it for 1. After it, nothing flows.
        zeros = np.cumsum(x.mid == 0, axis)
        first_zero = (zeros == 1) & (x.mid == 0)
        before, at = (
            flip(arrays.running_total(flip(_running_product(_stepwise(factors, g), axis) * g, axis), axis), axis)
            for factors in (x, arrays.where(first_zero, x.lift(1), x))
        )
        # The product past the zero may meet the cotangent before it meets the small factors.
        most = np.cumprod(np.fmax(np.abs(x.mid), 1), axis) * np.abs(g.mid)
        at = at.undecided(np.any((zeros > 0) & (most > FORMATS[g.math.dtype].largest), axis, keepdims=True))
        # That nothing is a zero times the other factors, which may overflow first.
        unsure = np.any(~np.isfinite(at.mid + at.radii), axis, keepdims=True)
        after = x.lift(np.zeros(x.shape)).undecided(np.broadcast_to(unsure, x.shape))
        gradient = arrays.where(zeros == 0, before / x, arrays.where(first_zero, at, after))
        return _past_zeros(replace(gradient, math=x.math), x)

    return replace(arrays.multiplied(lambda a: np.cumprod(a, axis), x), parents=link((x, back)))


def _scan(running: Callable[[Ball, int], Ball], initial: int) -> Callable[..., Ball]:
    def reference(x: Ball, axis: int, dtype: str | None, include_initial: bool) -> Ball:
        result = running(x, axis)
        if not include_initial:
            return result
        start = np.full(arrays.kept_shape(x, arrays.axes_of(axis, x.ndim)), initial)
        return arrays.concatenate([x.lift(start), result], axis)

    return reference


def _extreme(sign: int) -> Callable[..., Ball]:
    return lambda x, axis, keepdims: arrays.largest(x, axis, keepdims, sign)


def indices(positions: Array, *operands: Ball) -> Ball:
    """Make a ball of positions, which are undecided if the operands' values are uncertain."""
    unsure = any(np.any(x.spread) for x in operands)
    return Ball(np.asarray(positions), np.float64(np.inf) if unsure else ZERO, Arithmetic("int64"))


def _position(name: str, find: Callable[..., Array], sign: int, **fields: Any) -> Operator:
    """Make the record of `argmax` or `argmin`."""

    def candidates(x: Ball, axis: int | None, keepdims: bool) -> Ball:
        """Mark the elements whose balls reach the leader's. Where all that do are exact, mark only the first."""
        shape = np.shape(find(x.mid, axis, keepdims=keepdims))
        mid, radii = (each.ravel() if axis is None else np.moveaxis(each, axis, -1) for each in (x.mid, x.radii))
        values = sign * mid.astype(np.longdouble)
        in_reach = ~(values + radii < np.fmax.reduce(values - radii, -1, keepdims=True))
        has_a_sure_nan = np.any((mid != mid) & ~np.isinf(radii), -1, keepdims=True)
        in_reach = np.where(has_a_sure_nan, (mid != mid) | np.isinf(radii), in_reach)
        exact = ~np.any(in_reach & (radii > 0), -1, keepdims=True)
        first = np.arange(mid.shape[-1]) == find(mid, -1, keepdims=True)
        return Arithmetic("int64").exactly(np.where(exact, first, in_reach).reshape(*shape, mid.shape[-1]))

    def reference(x: Ball, axis: int | None, keepdims: bool, choices: bool = False) -> Ball:
        if choices:
            return candidates(x, axis, keepdims)
        found = indices(find(x.mid, axis, keepdims=keepdims))
        return found if x.exact else found.undecided(candidates(x, axis, keepdims).mid.sum(-1) > 1)

    return _reduction(name, reference, {}, draw="extreme", result="index", chooses=True, **fields)


def _quantifier(sign: int) -> Callable[..., Ball]:
    """Make the reference of `any`, or with a sign of -1 that of `all`."""

    def reference(x: Ball, axis: Axes, keepdims: bool) -> Ball:
        trues = arrays.total(nonzero(x), axis, keepdims)
        holds = trues.mid > 0 if sign > 0 else trues.mid == arrays.count(x, axis)
        return replace(trues, mid=np.asarray(holds, bool).astype(np.int64))

    return reference


def _order(values: Array, axis: int, descending: bool) -> Array:
    """Return the stable order, with NaN as the largest value."""
    if not descending:
        return np.argsort(values, axis, kind="stable")
    return values.shape[axis] - 1 - np.flip(np.argsort(np.flip(values, axis), axis, kind="stable"), axis)


def sort(x: Ball, axis: int, descending: bool, stable: bool) -> Ball:
    order = _order(x.mid, axis, descending)
    result = move(x, lambda a: np.take_along_axis(a, order, axis)).either_zero()
    if x.parents is not None:  # Elements that tie may take each other's gradients.
        in_order = np.moveaxis(result.mid, axis, -1)
        ties = np.pad(in_order[..., 1:] == in_order[..., :-1], [(0, 0)] * (x.ndim - 1) + [(1, 1)])
        tied = np.moveaxis((ties[..., 1:] | ties[..., :-1])[..., : x.shape[axis]], -1, axis) | (not x.exact)
        result = replace(result, parents=(result * x.lift(np.ones(x.shape)).undecided(tied)).parents)
    if not x.exact:  # Any element may take a neighbour's place.
        return replace(result, rad=np.max(x.radii, axis, keepdims=True, initial=0), unrounded=False)
    return result


def argsort(x: Ball, axis: int, descending: bool, stable: bool) -> Ball:
    return indices(_order(x.mid, axis, descending), x)


def _untie(got: Array, x: Array, axis: int, descending: bool, stable: bool) -> Array:
    """Map an unstable sort's indices to the stable ones, as it may order ties in any way."""
    order = _order(x, axis, descending)
    if stable or not np.array_equal(np.sort(got, axis), np.sort(order, axis)):
        return got
    theirs, ours = np.take_along_axis(x, got, axis), np.take_along_axis(x, order, axis)
    return np.where((theirs == ours) | ((theirs != theirs) & (ours != ours)), order, got)


def _reduction(name: str, reference: Callable[..., Ball], params: dict[str, Any], **fields: Any) -> Operator:
    params = {"axis": None, "keepdims": False, **params}
    fields = {"draw": "reduction", "weight": 3, "row_rule": along_axis, **fields}
    return Operator(name, "reduction", reference=reference, params=params, arity=1, **fields)


ALONG = {"axis": -1, "dtype": None, "include_initial": False}
SCAN: dict[str, Any] = {"dtypes": ALL, "result": "sum", "params": ALONG, "arity": 1, "derivatives": 2, "weight": 3}
SCAN |= {"row_rule": along_axis}
SPREAD = {"result": "real", "dtypes": ALL, "derivatives": 2}
PRODUCT: dict[str, Any] = {"multiplies": True, "points": (1, -1)}
SORT: dict[str, Any] = {"params": {"axis": -1, "descending": False, "stable": True}, "row_rule": along_axis}

OPERATORS = [
    _reduction("sum", total, {"dtype": None}, result="sum", dtypes=ALL, derivatives=2, weight=6, float8=True),
    _reduction("prod", prod, {"dtype": None}, result="sum", dtypes=ALL, derivatives=2, **PRODUCT),
    _reduction("mean", mean, {}, result="float", dtypes=ALL, derivatives=2, weight=4, built_on=(Part("sum"),)),
    _reduction("var", var, {"correction": 0}, built_on=(Part("mean"),), **SPREAD),
    _reduction("std", std, {"correction": 0}, built_on=(Part("var"),), **SPREAD),
    _reduction("max", _extreme(1), {}, draw="extreme", derivatives=2, aliases=("amax",), float8=True),
    _reduction("min", _extreme(-1), {}, draw="extreme", derivatives=2, aliases=("amin",), float8=True),
    _position("argmax", np.argmax, 1, float8=True),
    _position("argmin", np.argmin, -1),
    _reduction("any", _quantifier(1), {}, result="bool", dtypes=ALL, weight=2),
    _reduction("all", _quantifier(-1), {}, result="bool", dtypes=ALL, weight=2),
    Operator("cumulative_sum", "scan", "scan", _scan(arrays.running_total, 0), aliases=("cumsum",), **SCAN),
    Operator("cumulative_prod", "scan", "scan", _scan(_running_product, 1), aliases=("cumprod",), **SCAN, **PRODUCT),
    Operator("sort", "sorting", "sort", sort, derivatives=2, weight=2, float8=True, **SORT),
    Operator("argsort", "sorting", "sort", argsort, result="index", weight=2, untie=_untie, **SORT),
]  # fmt: skip
