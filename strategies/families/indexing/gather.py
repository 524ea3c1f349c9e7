"""Draw functions for the operators that read elements by index or by mask."""

import math
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.families.indexing import indices
from difffuzz.strategies.template import Slot, Step, at_model_size, one_in


def _fill(pick: Pick, dtype: str, mode: str) -> float | None:
    return indices.number(pick, dtype) if mode == "fill" and not one_in(pick, 3) else None


def gather(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis, index = indices.corner(pick)
    return Step(op, (Slot(shape, dtype), index), {"axis": axis})


def take_along_axis(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    mode = pick((*("raise",) * 22, "clip", "fill"))
    params = {"axis": axis, "mode": mode, "fill": _fill(pick, dtype, mode)}
    if one_in(pick, 16):
        index = indices.for_mode(pick, (indices.count(pick, math.prod(shape), 1),), math.prod(shape), mode)
        return Step(op, (Slot(shape, dtype), index), {**params, "axis": None})
    index_shape = indices.with_ones(pick, shape, axis, indices.count_along(pick, shape, axis))
    index = indices.for_mode(pick, index_shape, shape[axis], mode)
    return Step(op, (Slot(indices.with_ones(pick, shape, axis, shape[axis]), dtype), index), params)


def take_outside(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a `take` whose indices may lie outside the axis."""
    shape, axis = indices.shape_and_axis(pick)
    mode, flat = op.name.removeprefix("take_"), one_in(pick, 6)
    length = math.prod(shape) if flat else shape[axis]
    count = indices.count(pick, length, 1) if flat else indices.count_along(pick, shape, axis)
    index_shape = () if length and one_in(pick, 12) else indices.shape_of_size(pick, count)
    index = indices.for_mode(pick, index_shape, length, mode)
    fill = {"fill": _fill(pick, dtype, mode)} if mode == "fill" else {}
    return Step(op, (Slot(shape, dtype), index), {"axis": None if flat else axis, **fill})


def getitem(pick: Pick, op: Operator, dtype: str) -> Step:
    x, index, _, params = indices.subscript(pick, dtype, outside="fill")
    return Step(op, (x, *index), {**params, "fill": _fill(pick, dtype, params["mode"])})


def masked_select(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    x_shape = shapes.broadcastable(pick, shape) if one_in(pick, 6) else shape
    mask = indices.mask(pick, shape) if one_in(pick, 2) else Slot(shape, "bool")  # A small one often selects nothing.
    return Step(op, (Slot(x_shape, dtype), mask))


def getitem_mask(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    return Step(op, (Slot(shape, dtype), Slot(shape[: pick((len(shape), pick(range(len(shape))) + 1))], "bool")))


def dynamic_slice(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, sizes, starts = indices.window(pick)
    return Step(op, (Slot(shape, dtype), starts), {"sizes": sizes})


def _embedding_weight(pick: Pick) -> tuple[Shape, int, dict[str, Any]]:
    """Draw a weight's shape, how many of its rows are looked up, and the parameters."""
    rows, features = shapes.shape(pick, (2,))[-2:]
    rows = rows or 1
    padding = pick((None, None, None, 0, rows // 2, rows - 1, -1, -rows))
    count = pick((16, 32)) if at_model_size(pick) else indices.count(pick, rows, features)
    return (rows, features), count, {"padding_idx": padding, "scale_grad_by_freq": one_in(pick, 4)}


def embedding(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, count, params = _embedding_weight(pick)
    index = indices.inside(pick, () if one_in(pick, 16) else indices.shape_of_size(pick, count), shape[0])
    return Step(op, (Slot(shape, dtype), index), params)


def embedding_bag(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, count, params = _embedding_weight(pick)
    mode, index_dtype = pick(("mean", "sum", "sum", "max")), pick(("int64", "int32"))
    index = indices.inside(pick, indices.shape_of_size(pick, count) if count else (0,), shape[0], dtype=index_dtype)
    has_last = len(index.shape) == 1 and one_in(pick, 3)

    def in_order(values: Array) -> Array:
        """Map integers to the bags' offsets into the index: sorted, and starting at 0."""
        starts = np.sort((values % 2**20 + np.arange(values.shape[-1]) * indices.STRIDE) % (count + 1))
        starts[..., -1] = count if has_last else starts[..., -1]
        starts[..., 0] = 0
        return starts

    bags = pick((1, 2, 3, 5, 17, count // 2 + 1)) + has_last
    offsets = Slot((bags,), index_dtype, domain=in_order, ordered=True) if len(index.shape) == 1 else None
    scales = Slot(index.shape, dtype) if mode == "sum" and one_in(pick, 2) else None
    params |= {"mode": mode, "include_last_offset": has_last} | ({"scale_grad_by_freq": False} if mode == "max" else {})
    return Step(op, (Slot(shape, dtype), index, offsets, scales), params)


def one_hot(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw labels. There may be more classes than the dtype can name."""
    shape, mode = shapes.shape(pick, most=40_001), pick((*("raise",) * 13, "fill"))
    classes = pick([n for n in shapes.LENGTHS if 0 < n * max(math.prod(shape), 1) <= 2 * shapes.MOST_ELEMENTS] or [2])
    most = min(classes, limits(dtype)[1])
    x = indices.inside(pick, shape, most, dtype=dtype) if mode == "raise" else Slot(shape, dtype)
    axis = shapes.axis(pick, len(shape) + 1) if one_in(pick, 12) else -1
    return Step(op, (x,), {"classes": classes, "axis": axis, "mode": mode})


def sparse(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an array with many zeros, of which most recipes for values make few."""
    period = pick((1, 2, 3, 50))

    def thinned(values: Array) -> Array:
        kept = (np.arange(values.size).reshape(values.shape) * indices.STRIDE // 7) % period == 0
        return np.where(kept, values, np.zeros_like(values))

    return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype, domain=thinned),))


def nonzero_static(pick: Pick, op: Operator, dtype: str) -> Step:
    (x,) = sparse(pick, op, dtype).args
    assert isinstance(x, Slot)
    size = math.prod(x.shape)
    wanted = pick((*(1, 3, size // 3 + 1, size // 2 + 1, size, size + 2) * 2, 0))
    return Step(op, (x,), {"size": wanted, "fill": pick((-1, 0, 7))})
