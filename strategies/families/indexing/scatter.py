"""Draw functions for the operators that write elements by index, by mask or by slice."""

import math

import numpy as np

from difffuzz.case.dtypes import FORMATS
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.families.indexing import indices
from difffuzz.strategies.template import Slot, Step, one_in


def scatter_value(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis, index = indices.corner(pick)
    return Step(op, (Slot(shape, dtype), index), {"axis": axis, "value": indices.number(pick, dtype)})


def scatter_along(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis, index = indices.corner(pick)
    longer_axis = shapes.axis(pick, len(shape))
    source = shapes.resized(index.shape, longer_axis, index.shape[longer_axis] + int(one_in(pick, 6)))
    params = {"axis": axis} | ({"include_self": pick((True, False))} if "include_self" in op.params else {})
    return Step(op, (Slot(shape, dtype), index, Slot(source, dtype)), params)


def put_along_axis(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    selected = shapes.resized(shape, axis, indices.count_along(pick, shape, axis))
    source = pick((selected, selected, shapes.broadcastable(pick, selected)))
    index_shape = selected if source else indices.with_ones(pick, selected, axis, selected[axis])
    index = indices.for_mode(pick, index_shape, shape[axis], "raise")
    return Step(op, (Slot(shape, dtype), index, Slot(source, dtype)), {"axis": axis})


def put(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, mode = shapes.shape(pick), pick((*("raise",) * 22, "clip", "wrap"))
    count = indices.count(pick, math.prod(shape), 1)
    index = indices.for_mode(pick, indices.shape_of_size(pick, count), math.prod(shape), mode)
    source = (pick((1, count // 2 + 1, count + 1)),) if one_in(pick, 16) else index.shape
    return Step(op, (Slot(shape, dtype), index, Slot(source, dtype)), {"mode": mode})


def index_put(pick: Pick, op: Operator, dtype: str) -> Step:
    x, index, selected, params = indices.subscript(pick, dtype, outside="drop")
    source = pick((*(selected,) * 4, shapes.broadcastable(pick, selected), ()))
    return Step(op, (x, Slot(source, dtype), *index), params)


def index_slices(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a write of whole slices along an axis, as in `index_add`."""
    shape, axis = indices.shape_and_axis(pick)
    count = indices.count_along(pick, shape, axis)
    options = {
        "alpha": (1, 1, indices.number(pick, dtype)),
        "reduce": ("prod", "max", "min", "mean") if dtype in FORMATS else ("prod", "max", "min"),
        "include_self": (True, False),
    }
    params = {"axis": axis} | {name: pick(each) for name, each in options.items() if name in op.params}
    index = indices.inside(pick, (count,), shape[axis])
    return Step(op, (Slot(shape, dtype), index, Slot(shapes.resized(shape, axis, count), dtype)), params)


def _filling(pick: Pick, op: Operator, x: Slot, where: Slot, **params: int) -> Step:
    """Add the value to fill with, as a 0-d array or as a parameter."""
    if one_in(pick, 2):
        return Step(op, (x, where, Slot((), x.dtype)), params)
    return Step(op, (x, where), {**params, "value": indices.number(pick, x.dtype)})


def index_fill(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    index = indices.for_mode(pick, (indices.count_along(pick, shape, axis),), shape[axis], "raise")
    return _filling(pick, op, Slot(shape, dtype), index, axis=axis)


def masked_fill(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    return _filling(pick, op, Slot(shape, dtype), indices.mask(pick, shape))


def masked_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a mask, and a source that is long enough for any mask."""
    shape = shapes.shape(pick)
    source = pick((shape, shape, indices.shape_of_size(pick, math.prod(shape) + pick((0, 1, 4)))))
    return Step(op, (Slot(shape, dtype), indices.mask(pick, shape), Slot(source, dtype)))


def dynamic_update_slice(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, sizes, starts = indices.window(pick)
    return Step(op, (Slot(shape, dtype), Slot(sizes, dtype), starts))


def slice_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    size, step = shape[axis], pick((*(1, 1, 2, 2, 3, 7) * 3, -1, -2))
    low = pick((None, 0, 1, size // 3, size // 2, -(size // 2 + 1), -size - 2, size + 1))
    high = pick((None, size, size + 2, size - size // 4, -1, size // 2 + 1))
    start, stop = (high, low) if step < 0 else (low, high)
    source = shapes.resized(shape, axis, len(range(size)[start:stop:step]))
    params = {"axis": axis, "start": start, "stop": stop, "step": step}
    return Step(op, (Slot(shape, dtype), Slot(source, dtype)), params)


def select_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    size = shape[axis] or 1
    source = tuple(n for each, n in enumerate(shape) if each != axis % len(shape))
    params = {"axis": axis, "index": pick((0, size // 2, size - 1, -1, -size))}
    return Step(op, (Slot(shapes.resized(shape, axis, size), dtype), Slot(source, dtype)), params)


def diagonal_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, (2, 2, 2, 3, 3, 4, 6))
    first, second = indices.plane(pick, len(shape))
    params = {"offset": indices.offset(pick, shape[first], shape[second]), "axis1": first, "axis2": second}
    source = np.broadcast_to(False, shape).diagonal(params["offset"], first, second).shape
    return Step(op, (Slot(shape, dtype), Slot(source, dtype)), params)


def segmented(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an array, and for each of its rows the segment that it is reduced into."""
    shape = shapes.shape(pick, shapes.RANKS)
    segments, ordered = indices.count(pick, shape[0] or 1, indices.slice_size(shape, 0)), one_in(pick, 3)
    if not segments or ordered or one_in(pick, 3):
        ids = indices.anywhere(pick, shape[:1], segments, ordered=ordered)
    else:
        ids = indices.inside(pick, shape[:1], segments)
    bucket_size = pick((None, None, None, shape[0] // pick((1, 2, 5)) + 1))
    return Step(op, (Slot(shape, dtype), ids), {"segments": segments, "ordered": ordered, "bucket_size": bucket_size})
