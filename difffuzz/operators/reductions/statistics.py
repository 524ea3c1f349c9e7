"""Medians, reductions that ignore NaN, differences and searches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, REAL, Array
from difffuzz.case.operator import Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.arrays import Axes, axes_of, move, stored
from difffuzz.exact.ball import Ball
from difffuzz.operators.elementwise.parts import instead
from difffuzz.operators.elementwise.standard import nonzero
from difffuzz.operators.reductions import standard
from difffuzz.operators.rows import along_axis
from difffuzz.operators.validate import require

CORE = {op.name: op for op in standard.OPERATORS}


def _without_nan(x: Ball, neutral: float) -> Ball:
    """Replace NaN by a neutral value. A NaN that is itself uncertain leaves what it goes into uncertain."""
    if not x.math.floating:
        return x
    return instead(np.isnan(x.mid) & np.isfinite(x.spread), neutral, x)


def _present(x: Ball, axis: Axes, keepdims: bool) -> Array:
    """Count the elements that are not NaN."""
    return np.sum(x.mid == x.mid, axes_of(axis, x.ndim), keepdims=keepdims)


def nanmean(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    return standard.share(arrays.total(_without_nan(x, 0), axis, keepdims), _present(x, axis, keepdims))


def nanvar(x: Ball, axis: Axes, keepdims: bool, correction: float) -> Ball:
    deviation = instead(np.isnan(x.mid), 0, x - nanmean(x, axis, keepdims=True))
    freedom = _present(x, axis, keepdims) - correction
    return standard.share(arrays.total(deviation * deviation, axis, keepdims), freedom).undefined_at(freedom <= 0)


def _nan_extreme(sign: int) -> Callable[..., Ball]:
    def reference(x: Ball, axis: Axes, keepdims: bool) -> Ball:
        result = arrays.largest(_without_nan(x, -sign * np.inf), axis, keepdims, sign)
        return instead(_present(x, axis, keepdims) == 0, np.nan, result) if x.math.floating else result

    return reference


def _nan_position(sign: int) -> Callable[..., Ball]:
    def reference(x: Ball, axis: int | None, keepdims: bool) -> Ball:
        extreme = _nan_extreme(sign)(x, axis, keepdims=True).mid
        first = standard.indices(np.argmax(x.mid == extreme, axis, keepdims=keepdims), x)
        if not x.math.floating:
            return first
        # numpy documents that the answer cannot be trusted where there is nothing but NaN and the worst infinity.
        return first.undefined_at(~(sign * extreme > -np.inf).reshape(first.shape))

    return reference


def nanmedian(x: Ball, axis: Axes, keepdims: bool, lower: bool = False) -> Ball:
    """Return the median of what is not NaN. `lower` takes the lower of two middle elements in place of their mean."""
    axes, count = axes_of(axis, x.ndim), arrays.count(x, axis)
    require(count, "no elements have no median")
    present = np.asarray(_present(x, axes, keepdims))
    rows = np.sort(np.moveaxis(x.mid, axes, range(-len(axes), 0)).reshape(*present.shape, count))
    low, high = (
        x.lift(np.take_along_axis(rows, np.maximum(position, 0)[..., None], -1)[..., 0])
        for position in ((present - 1) // 2, present // 2)
    )
    # Interpolating from one of the two is as good as halving their sum, so the roundings are on their own size.
    mean = (low * 0.5 + high * 0.5).undecided(np.abs(low.mid) + np.abs(high.mid) > x.math.accumulator.largest)
    mean = replace(mean, rad=np.where(np.isfinite(mean.mid), mean.rad, 0))
    result = arrays.where((present % 2 == 1) | lower, low, mean).either_zero()
    return result if x.exact else replace(result, rad=result.rad + np.max(x.radii, axes, keepdims=keepdims))


def median(x: Ball, axis: Axes, keepdims: bool, lower: bool = False) -> Ball:
    result = nanmedian(x, axis, keepdims, lower)
    return replace(result, mid=np.where(_present(x, axis, keepdims) < arrays.count(x, axis), np.nan, result.mid))


def count_nonzero(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    return arrays.total(nonzero(x), axis, keepdims)


def diff(x: Ball, n: int, axis: int) -> Ball:
    (along,) = axes_of(axis, x.ndim)
    require(n >= 0, "n is negative")
    before = (slice(None),) * along
    for done in range(min(n, x.shape[along])):
        x = stored(x) if done else x  # Higher orders are defined as repeated calls.
        x = move(x, lambda a: a[*before, 1:]) - move(x, lambda a: a[*before, :-1])
        x = replace(x, mid=np.abs(x.mid)) if x.math.dtype == "bool" else x
    return x


def searchsorted(x: Ball, values: Ball, side: str) -> Ball:
    require(x.ndim == 1 and side in ("left", "right"), "it searches a vector, from the side 'left' or 'right'")
    positions = standard.indices(np.searchsorted(x.mid, values.mid, "left" if side == "left" else "right"), x, values)
    # The standard leaves the place of NaN open.
    in_order = np.all(x.mid[:-1] <= x.mid[1:]) and np.all(x.mid == x.mid)
    return positions.undefined_at(np.asarray((values.mid != values.mid) | (not in_order)))


def _reduction(name: str, reference: Callable[..., Ball], draw: str, **fields: Any) -> Operator:
    params = {"axis": None, "keepdims": False, **fields.pop("params", {})}
    defaults: dict[str, Any] = {"arity": 1, "derivatives": 2, "weight": 1.5, "row_rule": along_axis}
    return Operator(name, "reduction", draw, reference, params=params, **defaults | fields)


def _ignoring_nan(name: str, core: str, neutral: int, built_on: tuple[Part, ...] = (), **fixed: Any) -> Operator:
    """Make a variant of a core operator that takes each NaN for its neutral element."""
    op = CORE[core]
    params = {key: value for key, value in op.params.items() if key in ("axis", "keepdims")}
    return replace(
        op, name=name, family="reduction", draw="nan_scan" if fixed else "nan_reduction", params=params,
        reference=lambda x, **params: op.reference(_without_nan(x, neutral), dtype=None, **fixed, **params),
        weight=1, aliases=(), float8=False, built_on=built_on,
    )  # fmt: skip


OPERATORS = [
    _ignoring_nan("nansum", "sum", 0, built_on=(Part("sum"),)),
    _ignoring_nan("nanprod", "prod", 1),
    _ignoring_nan("nancumsum", "cumulative_sum", 0, include_initial=False),
    _ignoring_nan("nancumprod", "cumulative_prod", 1, include_initial=False),
    _reduction("nanmean", nanmean, "nan_reduction", dtypes=ALL, result="float"),
    _reduction("nanvar", nanvar, "nan_reduction", result="float", params={"correction": 0}),
    _reduction("nanmax", _nan_extreme(1), "nan_extreme", weight=1, built_on=(Part("max"),)),
    _reduction("nanmin", _nan_extreme(-1), "nan_extreme", weight=1),
    _reduction("nanargmax", _nan_position(1), "nan_extreme", result="index", derivatives=0, weight=1),
    _reduction("nanargmin", _nan_position(-1), "nan_extreme", result="index", derivatives=0, weight=1),
    _reduction("nanmedian", nanmedian, "nan_extreme", result="float", derivatives=0),
    _reduction(
        "median", median, "extreme", result="float", derivatives=0, built_on=(Part("quantile"),),
    ),
    _reduction("count_nonzero", count_nonzero, "reduction", dtypes=ALL, result="index", derivatives=0),
    Operator(
        "diff", "reduction", "diff", diff, ALL, params={"n": 1, "axis": -1}, derivatives=2, weight=1.5,
        aliases_input="maybe", row_rule=along_axis,
    ),
    Operator("searchsorted", "reduction", "searchsorted", searchsorted, REAL, "index", {"side": "left"}, weight=2),
]  # fmt: skip
