"""Draw functions for reductions and scans, sorting and order statistics, samples of a function, sets and histograms."""

import math
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.operators.reductions.quantiles import METHODS
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import accumulator, extreme, pair, reduction, scalar_for
from difffuzz.strategies.template import Domain, Draw, Slot, Step, one_in

SHARES = (0.5, 0.25, 0.75, 0.0, 1.0, 0.1, 0.3, 0.9, 0.99, 0.999, 0.001, 1 / 3, 0.625)
COMMON_METHODS = ("linear", "linear", "lower", "higher", "nearest", "midpoint")
BINS = (10, 1, 2, 3, 4, 7, 8, 16, 64, 100, 256, 1000)
RANGES = (None, None, None, (0, 1), (-1, 1), (-4, 4), (0, 10), (-3, 3), (0.1, 0.7), (-128, 128), (0, 255), (99, 101))
MOST_IN_A_SLICE = 40  # The longest axis of a slice that `grouped` draws.


def scan(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a cumulative sum or product."""
    shape = shapes.shape(pick, shapes.RANKS)
    params = {"axis": shapes.axis(pick, len(shape)), **accumulator(pick, op, dtype)}
    return Step(op, (Slot(shape, dtype),), {**params, "include_initial": one_in(pick, 6)})


def sort(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    params = {"axis": shapes.axis(pick, len(shape)), "descending": one_in(pick, 3), "stable": not one_in(pick, 2)}
    return Step(op, (Slot(shape, dtype),), params)


def _with_nans(draw: Draw) -> Draw:
    """Wrap a draw function so that its operands get many NaNs, up to whole slices. Few recipes give more than one."""

    def draw_with_nans(pick: Pick, op: Operator, dtype: str) -> Step:
        step, share, seed = draw(pick, op, dtype), pick((0, 0.02, 0.3, 0.3, 0.9)), pick(range(64))

        def domain(values: Array) -> Array:
            return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)

        args = tuple(
            replace(arg, domain=domain if dtype in FORMATS else None) for arg in step.args if isinstance(arg, Slot)
        )
        return Step(op, args, {name: step.params[name] for name in op.params})

    return draw_with_nans


def diff(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    return Step(op, (Slot(shape, dtype),), {"n": pick((1, 1, 1, 2, 3, 0, 5)), "axis": shapes.axis(pick, len(shape))})


def searchsorted(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, (1,))
    haystack = Slot(shape, dtype, domain=lambda values: np.sort(np.where(values == values, values, 0)))
    needles = (
        scalar_for(pick, op, dtype) if one_in(pick, 5) else Slot(shapes.shape(shapes.secondary(pick), most=1000), dtype)
    )
    return Step(op, (haystack, needles), {"side": pick(("left", "right"))})


nan_reduction, nan_extreme, nan_scan = map(_with_nans, (reduction, extreme, scan))


def repeats(pick: Pick) -> Domain | None:
    """Draw None, or a domain that repeats a row's last few values, scattered or in runs. Special values lie there."""
    distinct, run_length, seed = pick((0, 0, 0, 2, 5, 40)), pick((1, 1, 3, 20)), pick(range(64))

    def domain(values: Array) -> Array:
        size = math.prod(values.shape[1:])
        sources = np.random.default_rng(seed).integers(min(distinct, size) or 1, size=size).repeat(run_length)[:size]
        return values.reshape(len(values), size)[:, size - 1 - sources].reshape(values.shape)

    return domain if distinct else None


def without_nan(values: Array) -> Array:
    """Replace each NaN by 0."""
    return np.where(values == values, values, values.dtype.type(0))


def ascending(values: Array) -> Array:
    """Sort each row, with 0 in place of NaN."""
    return np.sort(without_nan(values))


def _shape_and_axis(pick: Pick, least: int = 1, most: int = shapes.MOST_ELEMENTS) -> tuple[Shape, int]:
    """Draw a shape, and an axis of at least `least` elements. The last axis often has a kernel of its own."""
    shape = shapes.shape(pick, shapes.RANKS, most)
    axis = shapes.axis(pick, len(shape)) if one_in(pick, 2) else -1
    return shapes.resized(shape, axis, max(shape[axis], least)), axis


def _position(pick: Pick, length: int) -> int:
    """Draw a number from 1 to the length. Kernels choose their method by the ratio of the two."""
    return min(max(pick((1, 2, 3, 5, 50, length // 64, length // 64 + 1, length // 2, length - 1, length)), 1), length)


def topk(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick, least=0)
    k = 0 if one_in(pick, 12) else _position(pick, shape[axis])
    params = {"k": k, "axis": axis, "largest": not one_in(pick, 3), "sorted": not one_in(pick, 4)}
    return Step(op, (Slot(shape, dtype, domain=repeats(pick)),), params)


def mode(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick)
    return Step(op, (Slot(shape, dtype, domain=repeats(pick)),), {"axis": axis, "keepdims": one_in(pick, 3)})


def kthvalue(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick)
    params = {"k": _position(pick, shape[axis]), "axis": axis, "keepdims": one_in(pick, 3)}
    return Step(op, (Slot(shape, dtype, domain=repeats(pick)),), params)


def partition(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick)
    length, count = shape[axis], pick((1,) * 6 + (2, 3))
    positions = tuple(_position(pick, length) - 1 - pick((0, 0, length)) for _ in range(count))  # Some are negative.
    kth = positions if count > 1 else positions[0]
    return Step(op, (Slot(shape, dtype, domain=repeats(pick)),), {"kth": kth, "axis": axis})


def lexsort(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick, least=0, most=70_001)
    return Step(op, (Slot((pick((2, 2, 3, 1)), *shape), dtype, domain=repeats(pick)),), {"axis": axis})


def running(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a running maximum or the like. With sorted values, the result changes at every step, or never."""
    shape, axis = _shape_and_axis(pick, least=0)
    domain = (lambda values: np.sort(values, axis % len(shape) + 1)) if one_in(pick, 4) else None
    return Step(op, (Slot(shape, dtype, domain=domain),), {"axis": axis, "reverse": one_in(pick, 5)})


def aminmax(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw it as `argmax` is drawn, since it too takes one axis at most."""
    return replace(extreme(pick, replace(op, result="index"), dtype), operator=op)


def quantile(pick: Pick, op: Operator, dtype: str) -> Step:
    draw = nan_extreme if op.name.startswith("nan") else extreme
    step = draw(pick, replace(op, params={"axis": None, "keepdims": False}), dtype)
    # Twice the default `q` is its full scale: 1 for a quantile, and 100 for a percentile.
    shares = tuple(round(pick(SHARES) * 2 * op.params["q"], 15) for _ in range(pick((1, 1, 2, 3))))
    q = shares if len(shares) > 1 or one_in(pick, 6) else shares[0]
    method = pick(tuple(METHODS) if one_in(pick, 3) else COMMON_METHODS)
    return Step(op, step.args, {**step.params, "q": q, "method": method})


def _spread_out(values: Array) -> Array:
    """Make the knots of an interpolation finite and sorted, and not all alike, as equal knots say little."""
    values = np.sort(np.where(np.isfinite(values), values, values.dtype.type(0)))
    alike = values[:, :1] == values[:, -1:]
    return np.sort(np.where(alike, (np.arange(values.shape[-1]) - 2).astype(values.dtype), values))


def _how_many(pick: Pick, counts: tuple[int, ...]) -> int:
    """Draw the length of a further operand. A small request gets a short one."""
    return pick([each for each in counts if each <= shapes.FEW] if shapes.wants_few(pick) else counts)


def interp(pick: Pick, op: Operator, dtype: str) -> Step:
    count, period = _how_many(pick, (2, 3, 3, 5, 8, 17, 100, 1025, 1)), pick((*(None,) * 8, 360.0, 2.5, 8, -4.0))
    knots = Slot((count,), dtype, domain=None if period and one_in(pick, 2) else _spread_out)
    params = {"left": pick((None, None, 0.0, -7.5)), "right": pick((None, None, 0.0, 0.1)), "period": period}
    return Step(op, (Slot(shapes.shape(pick, most=70_001), dtype), knots, Slot((count,), dtype)), params)


def trapezoid(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick)
    if one_in(pick, 2) or dtype in COMPLEX:
        return Step(op, (Slot(shape, dtype), None), {"dx": pick((1.0, 1.0, 0.5, 0.1, 2, -3.0)), "axis": axis})
    points = Slot(pick((shape, (shape[axis],))), dtype, domain=pick((np.sort, np.sort, None)))
    return Step(op, (Slot(shape, dtype), points), {"axis": axis})


def gradient(pick: Pick, op: Operator, dtype: str) -> Step:
    order = pick((1, 1, 2))
    shape, axis = _shape_and_axis(pick, least=order + 1, most=70_001)
    params = {"spacing": pick((1.0, 1.0, 0.5, 0.1, 2, -3.0)), "axis": axis, "edge_order": order}
    return Step(op, (Slot(shape, dtype),), params)


def average(pick: Pick, op: Operator, dtype: str) -> Step:
    step = extreme(pick, op, dtype)
    x, axis = step.args[0], step.params["axis"]
    assert isinstance(x, Slot)
    shape = (x.shape[axis],) if isinstance(axis, int) and one_in(pick, 2) else x.shape
    weights = Slot(shape, dtype, domain=np.abs if dtype in FORMATS and not one_in(pick, 4) else None)
    return replace(step, args=(x, None if one_in(pick, 8) else weights))


def _then_without_nan(domain: Domain | None) -> Domain:
    return lambda values: without_nan(domain(values) if domain else values)


def repeating(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw one array, often with repeated values, as for `unique`."""
    return Step(op, (Slot(shapes.shape(pick), dtype, domain=repeats(pick)),))


def _most_in_a_set(pick: Pick) -> int:
    """Return the limit on the elements of a set. Its reference sorts, so only a request gets a large one."""
    return shapes.MOST_ELEMENTS if shapes.wants_many(pick) else 5000


def grouped(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an array whose equal elements, or equal slices along an axis, are to be grouped."""
    if not one_in(pick, 3):
        return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype, domain=repeats(pick)),), {"axis": None})
    shape = tuple(size or 1 for size in shapes.shape(pick, (1, 2, 2, 2, 3), _most_in_a_set(pick)))
    axis = shapes.axis(pick, len(shape))
    if shapes.wants_many(pick):  # Many short slices.
        axis = shape.index(max(shape)) - pick((0, len(shape)))
    shape = tuple(size if i == axis % len(shape) else min(size, MOST_IN_A_SLICE) for i, size in enumerate(shape))
    return Step(op, (Slot(shape, dtype, domain=_then_without_nan(repeats(pick))),), {"axis": axis})


def _few_or_many(pick: Pick, dtype: str, domain: Domain | None = None) -> Slot:
    """Draw a set to look values up in. A kernel compares with each of a few, and sorts or hashes many."""
    count = _how_many(pick, (3, 1, 0, 9, 17, 10, 70, 300, 1025))
    return Slot((2, 5) if count == 10 else (count,), dtype, domain=domain)


def isin(pick: Pick, op: Operator, dtype: str) -> Step:
    x = Slot(shapes.shape(pick, most=max(_most_in_a_set(pick), 20_000)), dtype, domain=repeats(pick))
    others = _few_or_many(pick, pick(op.dtypes) if one_in(pick, 6) else dtype)
    return Step(op, (x, x if x.shape[1:] == () and one_in(pick, 12) else others), {"invert": one_in(pick, 3)})


def two_sets(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the operands of a union, an intersection or a difference."""
    x = Slot(shapes.shape(pick, (1, 1, 1, 2), _most_in_a_set(pick)), dtype, domain=_then_without_nan(repeats(pick)))
    y = _few_or_many(pick, dtype, without_nan)
    return Step(op, pick(((x, y), (x, y), (y, x))))


def isclose(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two operands. Random ones are seldom close, so some are brought to within a few tolerances of one number."""
    rtol, atol = pick((1e-5, 1e-5, 0.0, 1e-3, 0.1, 0.5, 2.0)), pick((1e-8, 1e-8, 0.0, 1e-3, 0.5, 1, 100))
    slots, centre = pair(pick, op, dtype, shapes.shape(pick)), pick((None, None, 0, 1, -100))
    if centre is not None and dtype in FORMATS:
        near = {s: replace(s, domain=lambda v: centre + v * (atol + rtol * abs(centre))) for s in slots}
        slots = near[slots[0]], near[slots[1]]
    return Step(op, slots, {"rtol": rtol, "atol": atol, "equal_nan": one_in(pick, 3)})


def binned(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an array, a number of equal bins, and their range."""
    return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype),), {"bins": pick(BINS), "range": pick(RANGES)})


def histogram(pick: Pick, op: Operator, dtype: str) -> Step:
    x, density = Slot(shapes.shape(pick, shapes.RANKS), dtype), one_in(pick, 4)
    weights = Slot(x.shape, dtype) if dtype in FORMATS and one_in(pick, 3) else None
    if one_in(pick, 3):
        return Step(op, (x, Slot((_how_many(pick, BINS) + 1,), dtype, domain=ascending), weights), {"density": density})
    return Step(op, (x, None, weights), {"bins": pick(BINS), "range": pick(RANGES), "density": density})


def bincount(pick: Pick, op: Operator, dtype: str) -> Step:
    count = min(pick((2, 5, 10, 128, 256, 1000, 2**15, 2**16)), limits(dtype)[1] + 1)

    def domain(values: Array) -> Array:
        return values.astype(np.int64) % count

    x = Slot(shapes.shape(pick, (1,)), dtype, domain=domain)
    weights = Slot(x.shape, pick(FLOATS)) if one_in(pick, 2) else None
    return Step(op, (x, weights), {"minlength": pick((0, 0, 0, 1, 7, count, count + 1, 300))})


def buckets(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw values, and the sorted edges of the buckets that they fall into."""
    falling = op.name == "digitize" and one_in(pick, 3)
    count = _how_many(pick, (3, 1, 0, 2, 8, 17, 100, 1025))
    edges = Slot((count,), dtype, domain=(lambda values: ascending(values)[:, ::-1]) if falling else ascending)
    return Step(op, (Slot(shapes.shape(pick), dtype), edges), {"right": one_in(pick, 2)})
