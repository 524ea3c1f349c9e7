"""Draw functions for the operators that only move elements."""

import math

from difffuzz.case.dtypes import STORAGE
from difffuzz.case.operator import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.families.indexing import indices
from difffuzz.strategies.template import Pick, Slot, Step, one_in, shuffled

MOST_IN_A_PART = 40_001


def sliced(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    size, step = shape[axis], pick((None, 1, 1, 2, 2, 3, 4, 7, -1, -2))
    low = pick((None, 0, min(1, size // 2), size // 3, size // 2, -(size // 2 + 1), -size - 2))
    high = pick((None, size, size + 2, size - size // 4, -(size // 4) or None, size // 2 + 1))
    start, stop = (high, low) if step and step < 0 else (low, high)
    return Step(op, (Slot(shape, dtype),), {"axis": axis, "start": start, "stop": stop, "step": step})


def concat(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS, MOST_IN_A_PART)
    axis = shapes.axis(pick, len(shape))
    parts = [Slot(shape, dtype)]
    for _ in range(pick((1, 1, 1, 2, 2, 4, 0))):
        size = pick((shape[axis], shape[axis], 1, 2, shape[axis] // 2, shape[axis] + 1, 0))
        parts.append(parts[0] if one_in(pick, 8) else Slot(shapes.resized(shape, axis, size), dtype))
    return Step(op, tuple(parts), {"axis": axis})


def stack(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, most=MOST_IN_A_PART)
    parts = tuple(Slot(shape, dtype) for _ in range(pick((2, 2, 3, 3, 4, 5, 1))))
    return Step(op, parts, {"axis": shapes.axis(pick, len(shape) + 1)})


def reshape(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a reshape that reorders, merges or splits axes, so that some layouts allow a view and some do not."""
    shape = shapes.shape(pick)
    sides = list(shuffled(pick, shape) if one_in(pick, 3) else shape) or [1]
    at = pick(range(len(sides)))
    merged = math.prod(sides[at : at + 2])
    factor = pick([each for each in (1, 2, 3, 4, 5, 7, 8, 16) if merged % each == 0])
    sides[at : at + 2] = pick(([merged], [factor, merged // factor], [merged // factor, factor]))
    if all(sides) and one_in(pick, 3):
        sides[pick(range(len(sides)))] = -1
    return Step(op, (Slot(shape, dtype),), {"shape": tuple(sides)})


def permute_dims(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, (2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 1))
    return Step(op, (Slot(shape, dtype),), {"axes": shuffled(pick, range(len(shape)))})


def flip(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    return Step(op, (Slot(shape, dtype),), {"axis": shapes.axes(pick, len(shape))})


def take(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw indices that repeat, and are never negative, which torch's `index_select` forbids."""
    shape = tuple(size or 1 for size in shapes.shape(pick, shapes.RANKS))
    axis = None if one_in(pick, 6) else shapes.axis(pick, len(shape))
    length = math.prod(shape) if axis is None else shape[axis]
    room = shapes.MOST_ELEMENTS * length // math.prod(shape)
    count = pick([each for each in shapes.LENGTHS if each <= min(room, max(2 * length, 70))])
    index_dtype = "int64" if axis is None else pick(("int64", "int64", "int32"))
    indices = Slot((count,), index_dtype, domain=lambda values: values % length)
    return Step(op, (Slot(shape, dtype), indices), {"axis": axis})


def setitem(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    return Step(op, (Slot(shape, dtype), Slot(pick((shape, shapes.broadcastable(pick, shape))), dtype)))


def view(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a view in a dtype of the same width. Any other is refused in most layouts, so only programs ask for one."""
    alike = [each for each in op.dtypes if STORAGE[each].itemsize == STORAGE[dtype].itemsize and each != dtype]
    return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype),), {"dtype": pick(alike)})


def foreach(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw one or two pairs of arrays, for torch's `_foreach` operators."""
    pairs = [shapes.shape(pick, most=MOST_IN_A_PART) for _ in range(pick((1, 2)))]
    return Step(op, tuple(Slot(shape, dtype) for shape in pairs for _ in range(2)))
