"""Operators on samples of a function: interpolation, integrals, slopes and weighted means.

They are formulas on whole arrays, so each step is `stored` in the dtype, and may overflow it.
"""

from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FLOATS, FORMATS, NUMBERS, Array
from difffuzz.case.operator import Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import Axes, axes_of, flip, stored, take
from difffuzz.exact.ball import Ball, link, with_pullback
from difffuzz.operators.reductions import standard
from difffuzz.operators.reductions.ranking import discrete, kinked, stable_order, tied
from difffuzz.operators.rows import along_axis
from difffuzz.operators.validate import require

LOGADDEXP_ROUNDINGS = 4  # A difference, an exponential, a logarithm and a sum.


def _cut(x: Ball, axis: int, start: int | None, stop: int | None) -> Ball:
    return take(x, np.arange(x.shape[axis])[start:stop], axis)


def _wrapped(x: Ball, period: float) -> Ball:
    """Reduce by a period. A remainder is exact, but the period that is added to a negative one is not."""
    wrapped = replace(x, mid=np.asarray(x.mid % period), parents=link((x, lambda g: g)))
    return wrapped.widened(np.where(x.mid < 0, x.math.unit * period, 0))


def _unrolled(knots: Ball, heights: Ball, period: float) -> tuple[Ball, Ball]:
    """Return one period's knots and heights in order, with a knot of the next period at each end."""
    knots = _wrapped(knots, period)
    order = stable_order(knots.mid)
    before, after = take(knots, order[-1:]) - period, take(knots, order[:1]) + period
    heights = take(heights, np.concatenate([order[-1:], order, order[:1]]))
    return arrays.concatenate([before, take(knots, order), after], 0), heights


def interp(x: Ball, knots: Ball, heights: Ball, left: float | None, right: float | None, period: float | None) -> Ball:
    require(knots.ndim == 1 and knots.shape == heights.shape and knots.mid.size, "it needs a height for each knot")
    require(period != 0, "the period is 0")
    invalid = ~np.isfinite(knots.mid).all() | (period is None and np.any(knots.mid[1:] < knots.mid[:-1]))
    if period:
        x, (knots, heights) = _wrapped(x, abs(period)), _unrolled(knots, heights, abs(period))
    last = len(knots.mid) - 1
    upper = np.clip(np.searchsorted(knots.mid, x.mid, "right"), min(1, last), last)
    lower = np.maximum(upper - 1, 0)
    on_a_knot = (x.mid == knots.mid[lower]) | (x.mid == knots.mid[upper])
    at, x0, x1 = (kinked(each, on_a_knot) for each in (x, take(knots, lower), take(knots, upper)))
    y0, y1 = take(heights, lower), take(heights, upper)
    # The slope may be taken first, or the share of the way.
    rise, run = stored(y1 - y0), stored(x1 - x0)
    slope, line = rise / run, y0 + (at - x0) / run * rise
    line = line.widened(x.math.tiny * np.abs(x.mid - x0.mid)).undecided(np.isinf(slope.spread))
    # Where two knots are one, the function jumps. With a period, not even their order is known.
    doubled = tied(knots.mid, 0)
    unsure = on_a_knot & (doubled[lower] | doubled[upper])
    if period:
        close = np.diff(knots.mid) <= knots.radii[1:] + knots.radii[:-1]
        close = np.append(close, close[1]) | np.append(close[-2], close)
        near = [(np.abs(x.mid - end.mid) <= x.spread + end.spread) & (x.spread + end.spread > 0) for end in (x0, x1)]
        unsure = close[lower] | close[upper] | near[0] | near[1]
    result = line.undecided(unsure | ~np.isfinite(line.mid)) if last else y0.undecided(np.isnan(x.mid))
    result = replace(result, rad=np.where(np.isnan(x.mid) & (run.mid > run.spread), 0, result.rad))
    if not period:
        for outside, given, end in (x.mid < knots.mid[0], left, 0), (x.mid > knots.mid[-1], right, last):
            beyond = take(heights, np.asarray(end)) if given is None else x.lift(given)
            result = arrays.where(outside, beyond, result)
    return result.either_zero().undefined_at(np.broadcast_to(invalid, x.shape))


def _doubled_areas(y: Ball, x: Ball | None, dx: float, axis: int) -> tuple[Ball, Ball]:
    """Return twice the area of each trapezoid, and the sum of its two sides."""
    (along,) = axes_of(axis, y.ndim)
    require(y.shape[along], "no samples have no integral")
    sides = stored(_cut(y, along, 1, None) + _cut(y, along, None, -1))
    if x is None:
        return stored(sides * dx), sides
    require(x.shape in (y.shape, (y.shape[along],)), "it needs a point for each sample")
    x = x if x.ndim > 1 else arrays.reshape(x, (-1, *[1] * (y.ndim - 1 - along)))
    return stored(sides * stored(_cut(x, along - y.ndim, 1, None) - _cut(x, along - y.ndim, None, -1))), sides


def trapezoid(y: Ball, x: Ball | None = None, *, dx: float, axis: int) -> Ball:
    """Integrate samples."""
    # With an even spacing they may be summed as they are, less half of each end, and scaled last.
    areas, sides = (arrays.total(each, axis) for each in _doubled_areas(y, x, dx, axis))
    if x is None:
        ends = np.abs(np.take(y.mid, [0, -1], axis)).sum(axis)
        areas = areas.widened(2 * abs(dx) * (stored(arrays.total(y, axis)).spread + y.math.unit * ends))
        areas = areas.undecided(~(ends <= FORMATS[y.math.dtype].largest))
    return _halved(areas, sides, y.shape[axis])


def cumulative_trapezoid(y: Ball, x: Ball | None = None, *, dx: float, axis: int) -> Ball:
    areas, sides = (arrays.running_total(each, axis) for each in _doubled_areas(y, x, dx, axis))
    return _halved(areas, sides, y.shape[axis])


def _halved(areas: Ball, sides: Ball, terms: int) -> Ball:
    """Halve the doubled areas. Each term may be halved by itself, and so underflow."""
    return (stored(areas) * 0.5).widened(np.float64(terms * areas.math.tiny)).undecided(np.isinf(stored(sides).rad))


def gradient(y: Ball, spacing: float, axis: int, edge_order: int) -> Ball:
    (along,) = axes_of(axis, y.ndim)
    require(edge_order in (1, 2) and y.shape[along] > edge_order, "it needs more samples than its order, 1 or 2")
    require(spacing, "the spacing is 0")
    largest = FORMATS[y.math.dtype].largest

    def end(inward: int) -> Ball:
        edge = 0 if inward > 0 else -1
        a, b, c = (take(y, np.array([edge + inward * min(i, edge_order)]), along) for i in range(3))
        if edge_order == 1:
            return stored(b - a) * inward
        terms = [a * -3, b * 4, -c]  # Each may be scaled before they are added.
        sizes = sum(np.where(np.isfinite(each.mid), np.abs(each.mid), 0) for each in terms)
        lost = 4 * (y.math.unit * sizes + y.math.tiny * max(abs(spacing), 1))
        summed = (terms[0] + terms[1] + terms[2]).widened(lost)
        return summed.undecided(sizes > largest * min(abs(spacing), 1)) * (inward / 2)

    inner = stored(_cut(y, along, 2, None) - _cut(y, along, None, -2)) * 0.5
    rises = arrays.concatenate([end(1), inner, end(-1)], along)
    slopes = standard.share(rises, spacing).either_zero()
    return slopes.undecided(np.isfinite(slopes.mid) & (2 * np.abs(slopes.mid) > largest))


def average(x: Ball, weights: Ball | None = None, *, axis: Axes, keepdims: bool) -> Ball:
    if weights is None:
        return standard.mean(x, axis, keepdims)
    if weights.shape != x.shape:
        require(isinstance(axis, int) and weights.shape == (x.shape[axis],), "it needs a weight for each element")
        (along,) = axes_of(axis, x.ndim)
        weights = arrays.reshape(weights, tuple(size if each == along else 1 for each, size in enumerate(x.shape)))
    mass = stored(arrays.total(weights, axis, keepdims))
    result = f.within(stored(arrays.total(stored(x * weights), axis, keepdims)) / mass, 2)
    return result.undefined_at(np.broadcast_to(mass.mid == 0, result.shape))


def logcumsumexp(x: Ball, axis: int, reverse: bool) -> Ball:
    """Scan with `logaddexp`."""
    # No step magnifies an earlier error, and a partial result counts for less the further it is below the last.
    (along,) = axes_of(axis, x.ndim)

    if reverse:
        return flip(logcumsumexp(flip(x, along), axis, False), along)
    math, steps = x.math, np.indices(x.shape, sparse=True)[along]
    mid = np.logaddexp.accumulate(x.mid, along)

    def lost(steps: Array, size: Array) -> Array:
        """Bound the error of so many steps."""
        # A scan in a tree has few to each result, and may store each in the dtype.
        in_a_tree = np.minimum(steps, 2 * np.log2(steps + 1)) * math.unit
        return LOGADDEXP_ROUNDINGS * (steps * (math.accumulator.unit + math.own_error) + in_a_tree) * (size + 1)

    def back(g: Ball, y: Ball) -> Ball:
        peak = x.lift(mid.max(along, keepdims=True, initial=-np.inf))
        scaled, scale = g * f.exp(peak - y), f.exp(x - peak)
        # The sums may be taken as logarithms too, with a scan of their own.
        logs = np.abs(np.log(np.where(g.mid == 0, 1, np.abs(g.mid)))) + np.abs(mid) + np.abs(x.mid)
        slack = np.expm1(lost(np.asarray(x.shape[along]), logs.max(along, keepdims=True, initial=0)))
        scaled = scaled * math.exactly(np.ones(x.shape)).widened(slack)
        sums = flip(arrays.running_total(flip(scaled, along), along), along)
        return (sums * scale).widened(math.tiny * np.float64(x.shape[along]))

    inherited = np.maximum.accumulate(x.radii, along)
    return with_pullback(Ball(mid, inherited, math, signed=False).widened(lost(steps, np.abs(mid))), x, back)


def _formula(reference: Any, family: str, draw: str, params: dict[str, Any], **fields: Any) -> Operator:
    fields = {"dtypes": ALL, "result": "float", "derivatives": 2, "row_rule": along_axis, **fields}
    return Operator(reference.__name__, family, draw, reference, params=params, **fields)


SPACED = {"dx": 1.0, "axis": -1}
RUNNING = {"axis": -1, "reverse": False}

OPERATORS = [
    discrete(
        "interp", "samples", "interp", interp,
        result="float", params={"left": None, "right": None, "period": None}, derivatives=2, weight=2,
    ),
    _formula(trapezoid, "reduction", "trapezoid", SPACED, aliases=("trapz",)),
    _formula(cumulative_trapezoid, "scan", "trapezoid", SPACED, dtypes=NUMBERS + COMPLEX),
    _formula(gradient, "samples", "gradient", {"spacing": 1.0, "axis": -1, "edge_order": 1}),
    _formula(average, "reduction", "average", {"axis": None, "keepdims": False}, built_on=(Part("mean"),)),
    _formula(logcumsumexp, "scan", "running", RUNNING, dtypes=FLOATS, arity=1, aliases=("cumlogsumexp",)),
]  # fmt: skip
