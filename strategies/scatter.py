"""Operands and parameters for gathers and scatters."""

import math
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.operators.indexing.places import SUBSCRIPTS
from difffuzz.strategies import indices, shapes
from difffuzz.strategies.sketch import Pick, Slot, Step, at_model_size, one_in

PATTERNS = ("i", "i", "ai", "ei", "ii", "ii", "iai", "aii", "aai", "eii", "eia", "iii", "aiai", "iaii")
STEPPED_PATTERNS = ("is", "si", "ri", "ir", "isi", "ini", "nia", "rii")


def _with_axis(pick: Pick) -> tuple[Shape, int]:
    shape = shapes.shape(pick, shapes.RANKS)
    return shape, shapes.axis(pick, len(shape))


def _count(pick: Pick, shape: Shape, axis: int) -> int:
    return indices.count(pick, shape[axis], indices.beside(shape, axis))


def _fill(pick: Pick, dtype: str, mode: str) -> float | None:
    return indices.number(pick, dtype) if mode == "fill" and not one_in(pick, 3) else None


def _index(pick: Pick, shape: Shape, length: int, mode: str, unique: bool = False) -> Slot:
    if mode == "raise":
        return indices.inside(pick, shape, length, negative=not one_in(pick, 3), unique=unique)
    return indices.anywhere(pick, shape, length, wraps=mode == "wrap")


def _corner(pick: Pick) -> tuple[Shape, int, Slot]:
    """An array's shape, an axis, and an index that may be shorter than the array on the others."""
    shape, axis = _with_axis(pick)
    sides = tuple(pick((n, n - (n > 1), -(-n // 2))) for n in shape) if one_in(pick, 3) else shape
    return shape, axis, indices.inside(pick, indices.resized(sides, axis, _count(pick, shape, axis)), shape[axis])


def gather(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis, index = _corner(pick)
    return Step(op, (Slot(shape, dtype), index), {"axis": axis})


def scatter_value(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis, index = _corner(pick)
    return Step(op, (Slot(shape, dtype), index), {"axis": axis, "value": indices.number(pick, dtype)})


def scatter_along(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis, index = _corner(pick)
    longer = shapes.axis(pick, len(shape))
    source = indices.resized(index.shape, longer, index.shape[longer] + one_in(pick, 6))
    params = {"axis": axis} | ({"include_self": pick((True, False))} if "include_self" in op.params else {})
    return Step(op, (Slot(shape, dtype), index, Slot(source, dtype)), params)


def _with_ones(pick: Pick, shape: Shape, axis: int, size: int) -> Shape:
    """The axis resized, and now and then others cut to 1."""
    return indices.resized(tuple(pick((n, 1)) for n in shape) if one_in(pick, 5) else shape, axis, size)


def take_along_axis(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    mode = pick((*("raise",) * 22, "clip", "fill"))
    params = {"axis": axis, "mode": mode, "fill": _fill(pick, dtype, mode)}
    if one_in(pick, 16):
        index = _index(pick, (indices.count(pick, math.prod(shape), 1),), math.prod(shape), mode)
        return Step(op, (Slot(shape, dtype), index), {**params, "axis": None})
    index = _index(pick, _with_ones(pick, shape, axis, _count(pick, shape, axis)), shape[axis], mode)
    return Step(op, (Slot(_with_ones(pick, shape, axis, shape[axis]), dtype), index), params)


def put_along_axis(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    sides = indices.resized(shape, axis, _count(pick, shape, axis))
    source = pick((sides, sides, shapes.broadcastable(pick, sides)))
    index = _index(pick, sides if source else _with_ones(pick, sides, axis, sides[axis]), shape[axis], "raise")
    return Step(op, (Slot(shape, dtype), index, Slot(source, dtype)), {"axis": axis})


def take_outside(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    mode, whole = op.name.removeprefix("take_"), one_in(pick, 6)
    length = math.prod(shape) if whole else shape[axis]
    count = indices.count(pick, length, 1) if whole else _count(pick, shape, axis)
    index = _index(pick, () if length and one_in(pick, 12) else indices.folded(pick, count), length, mode)
    fill = {"fill": _fill(pick, dtype, mode)} if mode == "fill" else {}
    return Step(op, (Slot(shape, dtype), index), {"axis": None if whole else axis, **fill})


def put(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, mode = shapes.shape(pick), pick((*("raise",) * 22, "clip", "wrap"))
    count = indices.count(pick, math.prod(shape), 1)
    index = _index(pick, indices.folded(pick, count), math.prod(shape), mode)
    source = (pick((1, count // 2 + 1, count + 1)),) if one_in(pick, 16) else index.shape
    return Step(op, (Slot(shape, dtype), index, Slot(source, dtype)), {"mode": mode})


def _subscript(pick: Pick, dtype: str, outside: str) -> tuple[Slot, list[Slot], Shape, dict[str, Any]]:
    """An array, its indices, the shape of what they select, and the parameters."""
    shape = shapes.shape(pick, (1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6))
    options = STEPPED_PATTERNS if len(shape) > 1 and one_in(pick, 16) else PATTERNS
    pattern = pick([each for each in options if len(each.strip("e").replace("n", "")) <= len(shape)])
    letters = pattern.strip("e").replace("n", "")
    first = (len(shape) - len(letters)) * pattern.startswith("e")
    lengths = [shape[first + at] for at, letter in enumerate(letters) if letter == "i"]
    count = indices.count(pick, math.prod(lengths), math.prod(shape) // max(math.prod(lengths), 1))
    mode = pick((*("raise",) * 26, "clip", outside))
    unique = mode == "raise" and count <= max(lengths) and one_in(pick, 3)
    full = () if len(lengths) == count == 1 and one_in(pick, 2) else indices.folded(pick, count)
    longest = lengths.index(max(lengths))
    slots = []
    for at, length in enumerate(lengths):
        own = full if at == longest or not (length and one_in(pick, 3)) else shapes.broadcastable(pick, full)
        slots.append(_index(pick, own, length, mode, unique and at == longest))
    zeros = (np.zeros(slot.shape, int) for slot in slots)
    key = tuple([next(zeros) if letter == "i" else SUBSCRIPTS[letter] for letter in pattern])
    selected = np.broadcast_to(False, shape)[key].shape
    return Slot(shape, dtype), slots, selected, {"pattern": pattern, "mode": mode, "unique": unique}


def getitem(pick: Pick, op: Operator, dtype: str) -> Step:
    x, index, _, params = _subscript(pick, dtype, "fill")
    return Step(op, (x, *index), {**params, "fill": _fill(pick, dtype, params["mode"])})


def index_put(pick: Pick, op: Operator, dtype: str) -> Step:
    x, index, selected, params = _subscript(pick, dtype, "drop")
    source = pick((*(selected,) * 4, shapes.broadcastable(pick, selected), ()))
    return Step(op, (x, Slot(source, dtype), *index), params)


def index_slices(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    count = _count(pick, shape, axis)
    options = {
        "alpha": (1, 1, indices.number(pick, dtype)),
        "reduce": ("prod", "max", "min", *("mean",) * (dtype in FORMATS)),
        "include_self": (True, False),
    }
    params = {"axis": axis} | {name: pick(each) for name, each in options.items() if name in op.params}
    index = indices.inside(pick, (count,), shape[axis])
    return Step(op, (Slot(shape, dtype), index, Slot(indices.resized(shape, axis, count), dtype)), params)


def _filling(pick: Pick, op: Operator, x: Slot, where: Slot, **params: int) -> Step:
    if one_in(pick, 2):
        return Step(op, (x, where, Slot((), x.dtype)), params)
    return Step(op, (x, where), {**params, "value": indices.number(pick, x.dtype)})


def index_fill(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    index = _index(pick, (_count(pick, shape, axis),), shape[axis], "raise")
    return _filling(pick, op, Slot(shape, dtype), index, axis=axis)


def _mask(pick: Pick, shape: Shape) -> Slot:
    return Slot(shapes.broadcastable(pick, shape) if one_in(pick, 3) else shape, "bool")


def masked_fill(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    return _filling(pick, op, Slot(shape, dtype), _mask(pick, shape))


def masked_select(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    own = shapes.broadcastable(pick, shape) if one_in(pick, 6) else shape
    mask = _mask(pick, shape) if one_in(pick, 2) else Slot(shape, "bool")  # A small one often selects nothing.
    return Step(op, (Slot(own, dtype), mask))


def getitem_mask(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    return Step(op, (Slot(shape, dtype), Slot(shape[: pick((len(shape), pick(range(len(shape))) + 1))], "bool")))


def masked_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    """The source is long enough for any mask."""
    shape = shapes.shape(pick)
    source = pick((shape, shape, indices.folded(pick, math.prod(shape) + pick((0, 1, 4)))))
    return Step(op, (Slot(shape, dtype), _mask(pick, shape), Slot(source, dtype)))


def _window(pick: Pick) -> tuple[Shape, Shape, Slot]:
    shape = shapes.shape(pick, shapes.RANKS)
    sizes = tuple(pick((n, n, min(n, 1), min(n, 2), -(-n // 2), n - (n > 1))) for n in shape)
    sizes = indices.resized(sizes, shapes.axis(pick, len(shape)), 0) if one_in(pick, 30) else sizes
    return shape, sizes, indices.anywhere(pick, (len(shape),), pick(shape))


def dynamic_slice(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, sizes, starts = _window(pick)
    return Step(op, (Slot(shape, dtype), starts), {"sizes": sizes})


def dynamic_update_slice(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, sizes, starts = _window(pick)
    return Step(op, (Slot(shape, dtype), Slot(sizes, dtype), starts))


def slice_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    size, step = shape[axis], pick((*(1, 1, 2, 2, 3, 7) * 3, -1, -2))
    low = pick((None, 0, 1, size // 3, size // 2, -(size // 2 + 1), -size - 2, size + 1))
    high = pick((None, size, size + 2, size - size // 4, -1, size // 2 + 1))
    start, stop = (high, low) if step < 0 else (low, high)
    source = indices.resized(shape, axis, len(range(size)[start:stop:step]))
    return Step(
        op, (Slot(shape, dtype), Slot(source, dtype)), {"axis": axis, "start": start, "stop": stop, "step": step}
    )


def select_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = _with_axis(pick)
    size = shape[axis] or 1
    source = tuple(n for each, n in enumerate(shape) if each != axis % len(shape))
    params = {"axis": axis, "index": pick((0, size // 2, size - 1, -1, -size))}
    return Step(op, (Slot(indices.resized(shape, axis, size), dtype), Slot(source, dtype)), params)


def diagonal_scatter(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, (2, 2, 2, 3, 3, 4, 6))
    first, second = indices.plane(pick, len(shape))
    params = {"offset": indices.offset(pick, shape[first], shape[second]), "axis1": first, "axis2": second}
    source = np.broadcast_to(False, shape).diagonal(params["offset"], first, second).shape
    return Step(op, (Slot(shape, dtype), Slot(source, dtype)), params)


def segmented(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    segments, ordered = indices.count(pick, shape[0] or 1, indices.beside(shape, 0)), one_in(pick, 3)
    plain = segments and not (ordered or one_in(pick, 3))
    ids = (
        indices.inside(pick, shape[:1], segments)
        if plain
        else indices.anywhere(pick, shape[:1], segments, ordered=ordered)
    )
    bucket_size = pick((None, None, None, shape[0] // pick((1, 2, 5)) + 1))
    return Step(op, (Slot(shape, dtype), ids), {"segments": segments, "ordered": ordered, "bucket_size": bucket_size})


def _table(pick: Pick) -> tuple[Shape, int, dict[str, Any]]:
    """A weight's shape, how many rows are looked up, and the parameters."""
    rows, features = shapes.shape(pick, (2,))[-2:]
    rows = rows or 1
    padding = pick((None, None, None, 0, rows // 2, rows - 1, -1, -rows))
    count = pick((16, 32)) if at_model_size(pick) else indices.count(pick, rows, features)
    return (rows, features), count, {"padding_idx": padding, "scale_grad_by_freq": one_in(pick, 4)}


def embedding(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, count, params = _table(pick)
    index = indices.inside(pick, () if one_in(pick, 16) else indices.folded(pick, count), shape[0])
    return Step(op, (Slot(shape, dtype), index), params)


def embedding_bag(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, count, params = _table(pick)
    mode, index_dtype = pick(("mean", "sum", "sum", "max")), pick(("int64", "int32"))
    index = indices.inside(pick, indices.folded(pick, count) if count else (0,), shape[0], dtype=index_dtype)
    closed = len(index.shape) == 1 and one_in(pick, 3)

    def in_order(values: Array) -> Array:
        found = np.sort((values % 2**20 + np.arange(values.shape[-1]) * indices.STRIDE) % (count + 1))
        found[..., -1] = count if closed else found[..., -1]
        found[..., 0] = 0
        return found

    bags = pick((1, 2, 3, 5, 17, count // 2 + 1)) + closed
    offsets = Slot((bags,), index_dtype, domain=in_order, ordered=True) if len(index.shape) == 1 else None
    scales = Slot(index.shape, dtype) if mode == "sum" and one_in(pick, 2) else None
    params |= {"mode": mode, "include_last_offset": closed} | ({"scale_grad_by_freq": False} if mode == "max" else {})
    return Step(op, (Slot(shape, dtype), index, offsets, scales), params)


def one_hot(pick: Pick, op: Operator, dtype: str) -> Step:
    """There may be more classes than the dtype can name."""
    shape, mode = shapes.shape(pick, most=40_001), pick((*("raise",) * 13, "fill"))
    classes = pick([n for n in shapes.LENGTHS if 0 < n * max(math.prod(shape), 1) <= 2 * shapes.MOST_ELEMENTS] or [2])
    most = min(classes, limits(dtype)[1])
    x = indices.inside(pick, shape, most, dtype=dtype) if mode == "raise" else Slot(shape, dtype)
    axis = shapes.axis(pick, len(shape) + 1) if one_in(pick, 12) else -1
    return Step(op, (x,), {"classes": classes, "axis": axis, "mode": mode})


def sparse(pick: Pick, op: Operator, dtype: str) -> Step:
    """Most recipes for values make few zeros."""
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
