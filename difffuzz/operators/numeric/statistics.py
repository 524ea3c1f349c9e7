"""Medians, reductions that ignore NaN, norms, differences and searches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FLOATS, NUMBERS, Array
from difffuzz.exact import arrays, complexes
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import Axes, axes_of, move, stored
from difffuzz.exact.ball import ZERO, Arithmetic, Ball, link
from difffuzz.operators import reductions
from difffuzz.operators.elementwise import nonzero
from difffuzz.operators.numeric.parts import instead, scaled
from difffuzz.operators.record import Operator

CORE = {op.name: op for op in reductions.OPERATORS}
INEXACT = FLOATS + COMPLEX
INFINITE_ORDERS = {"inf": 1, "neg_inf": -1}


def _without_nan(x: Ball, neutral: float) -> Ball:
    """A NaN that is itself uncertain leaves what it goes into uncertain."""
    return instead(np.isnan(x.mid) & np.isfinite(x.spread), neutral, x)


def _present(x: Ball, axis: Axes, keepdims: bool) -> Array:
    return np.sum(x.mid == x.mid, axes_of(axis, x.ndim), keepdims=keepdims)


def nanmean(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    return reductions.share(arrays.total(_without_nan(x, 0), axis, keepdims), _present(x, axis, keepdims))


def nanvar(x: Ball, axis: Axes, keepdims: bool, correction: float) -> Ball:
    deviation = instead(np.isnan(x.mid), 0, x - nanmean(x, axis, keepdims=True))
    freedom = _present(x, axis, keepdims) - correction
    return reductions.share(arrays.total(deviation * deviation, axis, keepdims), freedom).undefined_at(freedom <= 0)


def _nan_extreme(sign: int) -> Callable[..., Ball]:
    def reference(x: Ball, axis: Axes, keepdims: bool) -> Ball:
        result = arrays.largest(_without_nan(x, -sign * np.inf), axis, keepdims, sign)
        return instead(_present(x, axis, keepdims) == 0, np.nan, result)

    return reference


def _nan_position(sign: int) -> Callable[..., Ball]:
    def reference(x: Ball, axis: int | None, keepdims: bool) -> Ball:
        extreme = _nan_extreme(sign)(x, axis, keepdims=True).mid
        first = _indices(np.argmax(x.mid == extreme, axis, keepdims=keepdims), x)
        # numpy documents that the answer cannot be trusted where there is nothing but NaN and the worst infinity.
        return first.undefined_at(~(sign * extreme > -np.inf).reshape(first.shape))

    return reference


def _indices(positions: Array, *operands: Ball) -> Ball:
    unsure = any(np.any(x.spread) for x in operands)
    return Ball(np.asarray(positions), np.float64(np.inf) if unsure else ZERO, Arithmetic("int64"))


def nanmedian(x: Ball, axis: Axes, keepdims: bool, lower: bool = False) -> Ball:
    """`lower` takes the lower of two middle elements in place of their mean."""
    axes, count = axes_of(axis, x.ndim), arrays.count(x, axis)
    if not count:
        raise ValueError("no elements have no median")
    present = np.asarray(_present(x, axes, keepdims))
    lanes = np.sort(np.moveaxis(x.mid, axes, range(-len(axes), 0)).reshape(*present.shape, count))
    low, high = (
        x.lift(np.take_along_axis(lanes, np.maximum(position, 0)[..., None], -1)[..., 0])
        for position in ((present - 1) // 2, present // 2)
    )
    # Interpolating from one of the two is as good as halving their sum, so the roundings are on their own size.
    mean = (low * 0.5 + high * 0.5).undecided(np.abs(low.mid) + np.abs(high.mid) > x.math.accumulator.largest)
    mean = replace(mean, rad=np.where(np.isfinite(mean.mid), mean.rad, 0))
    result = arrays.where((present % 2 == 1) | lower, low, mean).either_zero()
    return result if x.sharp else replace(result, rad=result.rad + np.max(x.radii, axes, keepdims=keepdims))


def median(x: Ball, axis: Axes, keepdims: bool, lower: bool = False) -> Ball:
    result = nanmedian(x, axis, keepdims, lower)
    return replace(result, mid=np.where(_present(x, axis, keepdims) < arrays.count(x, axis), np.nan, result.mid))


def count_nonzero(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    return arrays.total(nonzero(x), axis, keepdims)


def diff(x: Ball, n: int, axis: int) -> Ball:
    (along,) = axes_of(axis, x.ndim)
    if n < 0:
        raise ValueError("n is negative")
    before = (slice(None),) * along
    for done in range(min(n, x.shape[along])):
        x = stored(x, x.math) if done else x  # Higher orders are defined as repeated calls.
        x = move(x, lambda a: a[*before, 1:]) - move(x, lambda a: a[*before, :-1])
        x = replace(x, mid=np.abs(x.mid)) if x.math.dtype == "bool" else x
    return x


def searchsorted(x: Ball, values: Ball, side: str) -> Ball:
    if x.ndim != 1 or side not in ("left", "right"):
        raise ValueError("it searches a vector, from the side 'left' or 'right'")
    positions = _indices(np.searchsorted(x.mid, values.mid, "left" if side == "left" else "right"), x, values)
    # The standard leaves the place of NaN open.
    in_order = np.all(x.mid[:-1] <= x.mid[1:]) and np.all(x.mid == x.mid)
    return positions.undefined_at(np.asarray((values.mid != values.mid) | (not in_order)))


def vector_norm(x: Ball, axis: Axes, keepdims: bool, ord: float | str) -> Ball:
    size = complexes.absolute(x) if x.math.dtype in COMPLEX else f.absolute(x)
    if isinstance(ord, str):
        if ord not in INFINITE_ORDERS:
            raise ValueError(f"ord is a number, or one of {', '.join(INFINITE_ORDERS)}")
        return arrays.largest(size, axis, keepdims, INFINITE_ORDERS[ord])
    if ord in (0, 1):
        return arrays.total(size if ord else size.lift(np.asarray(x.mid != 0)).undecided(x.vague), axis, keepdims)
    norm = _power_norm(size.constant(), axis, ord)

    def back(g: Ball) -> Ball:
        share = x / norm if ord == 2 else x / size * f.power(size / norm, x.lift(ord - 1))
        return arrays.reshape(g, norm.shape) * share

    shape = norm.shape if keepdims else np.squeeze(norm.mid, axes_of(axis, x.ndim)).shape
    return replace(arrays.reshape(norm, shape), parents=link((x, back)))


def _power_norm(size: Ball, axis: Axes, order: float) -> Ball:
    """Scaled by the element that weighs most, so that no power leaves the dtype's range unless it is negligible."""
    axes = axes_of(axis, size.ndim)
    heaviest = np.max(size.mid, axes, keepdims=True, initial=0) if order > 0 else np.min(size.mid, axes, keepdims=True)
    exponent = np.frexp(np.where(np.isfinite(heaviest), heaviest, 1))[1]
    unit = replace(scaled(size, -exponent), owed=False)
    if order == 2:
        return scaled(f.sqrt(arrays.total(unit * unit, axes, keepdims=True)), exponent)
    powers = arrays.total(f.power(unit, size.lift(order)), axes, keepdims=True)
    norm = scaled(f.power(powers, size.math.exactly(1 / np.longdouble(order))), exponent)
    # The root's exponent is rounded, and the logarithm of the result amplifies that.
    return norm.widened(np.where(norm.mid > 0, 2 * size.math.unit * norm.mid * np.abs(np.log(norm.mid)), 0))


def _reduction(name: str, reference: Callable[..., Ball], signature: str, **fields: Any) -> Operator:
    params = {"axis": None, "keepdims": False, **fields.pop("params", {})}
    defaults: dict[str, Any] = {"dtypes": FLOATS, "derivatives": 1, "weight": 1.5}
    return Operator(name, "reduction", signature, reference, params=params, **defaults | fields)


def _ignoring_nan(name: str, core: str, neutral: int, **fixed: Any) -> Operator:
    """A core operator that takes each NaN for its neutral element."""
    op = CORE[core]
    return Operator(
        name,
        "reduction",
        "nan_scan" if "include_initial" in fixed else "nan_reduction",
        lambda x, **params: op.reference(_without_nan(x, neutral), dtype=None, **fixed, **params),
        INEXACT,
        params={key: value for key, value in op.params.items() if key in ("axis", "keepdims")},
        derivatives=1,
        multiplies=op.multiplies,
        points=op.points,
    )


OPERATORS = [
    _ignoring_nan("nansum", "sum", 0),
    _ignoring_nan("nanprod", "prod", 1),
    _ignoring_nan("nancumsum", "cumulative_sum", 0, include_initial=False),
    _ignoring_nan("nancumprod", "cumulative_prod", 1, include_initial=False),
    _reduction("nanmean", nanmean, "nan_reduction", dtypes=INEXACT),
    _reduction("nanvar", nanvar, "nan_reduction", params={"correction": 0}, derivatives=0),
    _reduction("nanmax", _nan_extreme(1), "nan_extreme", weight=1),
    _reduction("nanmin", _nan_extreme(-1), "nan_extreme", weight=1),
    _reduction("nanargmax", _nan_position(1), "nan_extreme", result="index", derivatives=0, weight=1),
    _reduction("nanargmin", _nan_position(-1), "nan_extreme", result="index", derivatives=0, weight=1),
    _reduction("nanmedian", nanmedian, "nan_extreme", derivatives=0),
    _reduction("median", median, "extreme", dtypes=NUMBERS, result="float", derivatives=0),
    _reduction("count_nonzero", count_nonzero, "reduction", dtypes=ALL, result="index", derivatives=0),
    Operator("diff", "reduction", "diff", diff, ALL, params={"n": 1, "axis": -1}, derivatives=1, weight=1.5),
    Operator("searchsorted", "reduction", "searchsorted", searchsorted, NUMBERS, "index", {"side": "left"}, weight=2),
    Operator(
        "vector_norm", "linalg", "vector_norm", vector_norm, INEXACT, "real",
        {"axis": None, "keepdims": False, "ord": 2}, derivatives=1, weight=3,
    ),
]  # fmt: skip
