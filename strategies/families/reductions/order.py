"""Draw functions for order statistics, and for the operators on samples of a function.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s. A slot's
`domain` maps whatever values it gets later to valid ones.
"""

import math
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.operators.reductions.quantiles import METHODS
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import extreme
from difffuzz.strategies.families.reductions.standard import nan_extreme
from difffuzz.strategies.template import Domain, Pick, Slot, Step, one_in

SHARES = (0.5, 0.25, 0.75, 0.0, 1.0, 0.1, 0.3, 0.9, 0.99, 0.999, 0.001, 1 / 3, 0.625)
COMMON_METHODS = ("linear", "linear", "lower", "higher", "nearest", "midpoint")


def repeats(pick: Pick) -> Domain | None:
    """Draw a domain that repeats a row's last few values, where the special ones are, scattered or in runs. Or None."""
    distinct, run, seed = pick((0, 0, 0, 2, 5, 40)), pick((1, 1, 3, 20)), pick(range(64))

    def domain(values: Array) -> Array:
        size = math.prod(values.shape[1:])
        sources = np.random.default_rng(seed).integers(min(distinct, size) or 1, size=size).repeat(run)[:size]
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
    """Draw a number from 1 to the length. Kernels choose their method by how small a share of it that is."""
    return min(max(pick((1, 2, 3, 5, 50, length // 64, length // 64 + 1, length // 2, length - 1, length)), 1), length)


def topk(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick, 0)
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
    places = tuple(_position(pick, length) - 1 - pick((0, 0, length)) for _ in range(count))  # Some are negative.
    kth = places if count > 1 else places[0]
    return Step(op, (Slot(shape, dtype, domain=repeats(pick)),), {"kth": kth, "axis": axis})


def lexsort(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _shape_and_axis(pick, 0, most=70_001)
    return Step(op, (Slot((pick((2, 2, 3, 1)), *shape), dtype, domain=repeats(pick)),), {"axis": axis})


def running(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a running maximum or the like. Some get sorted values, in which the lead changes at every step, or never."""
    shape, axis = _shape_and_axis(pick, 0)
    domain = (lambda values: np.sort(values, axis % len(shape) + 1)) if one_in(pick, 4) else None
    return Step(op, (Slot(shape, dtype, domain=domain),), {"axis": axis, "reverse": one_in(pick, 5)})


def aminmax(pick: Pick, op: Operator, dtype: str) -> Step:
    return replace(extreme(pick, replace(op, result="index"), dtype), operator=op)  # It takes one axis.


def quantile(pick: Pick, op: Operator, dtype: str) -> Step:
    draw = nan_extreme if op.name.startswith("nan") else extreme
    step = draw(pick, replace(op, params={"axis": None, "keepdims": False}), dtype)
    shares = tuple(round(pick(SHARES) * 2 * op.params["q"], 15) for _ in range(pick((1, 1, 2, 3))))
    q = shares if len(shares) > 1 or one_in(pick, 6) else shares[0]
    method = pick(tuple(METHODS) if one_in(pick, 3) else COMMON_METHODS)
    return Step(op, step.args, {**step.params, "q": q, "method": method})


def _spread_out(values: Array) -> Array:
    """Make the knots of an interpolation finite and sorted, and not all alike, as equal knots say little."""
    values = np.sort(np.where(np.isfinite(values), values, values.dtype.type(0)))
    alike = values[:, :1] == values[:, -1:]
    return np.sort(np.where(alike, (np.arange(values.shape[-1]) - 2).astype(values.dtype), values))


def interp(pick: Pick, op: Operator, dtype: str) -> Step:
    count, period = pick((2, 3, 3, 5, 8, 17, 100, 1025, 1)), pick((*(None,) * 8, 360.0, 2.5, 8, -4.0))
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
    shape, axis = _shape_and_axis(pick, order + 1, most=70_001)
    params = {"spacing": pick((1.0, 1.0, 0.5, 0.1, 2, -3.0)), "axis": axis, "edge_order": order}
    return Step(op, (Slot(shape, dtype),), params)


def average(pick: Pick, op: Operator, dtype: str) -> Step:
    step = extreme(pick, op, dtype)
    x, axis = step.args[0], step.params["axis"]
    assert isinstance(x, Slot)
    shape = (x.shape[axis],) if isinstance(axis, int) and one_in(pick, 2) else x.shape
    weights = Slot(shape, dtype, domain=np.abs if dtype in FORMATS and not one_in(pick, 4) else None)
    return replace(step, args=(x, None if one_in(pick, 8) else weights))
