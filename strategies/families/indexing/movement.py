"""Draw functions for the operators that only move elements.

An option that `pick` is given twice comes twice as often, and Hypothesis shrinks toward the first.
"""

import math

from difffuzz.case.dtypes import STORAGE
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick, shuffled
from difffuzz.strategies import shapes
from difffuzz.strategies.families.indexing import indices
from difffuzz.strategies.template import Slot, Step, one_in

MOST_PER_OPERAND = 40_001  # Elements, where there are several operands. It is one of `shapes.LENGTHS`.
INDICES_ALWAYS_ALLOWED = 70  # So many, however short the axis is.


def sliced(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a slice whose bounds lie inside the axis, count from its end, or lie past either end."""
    shape, axis = indices.shape_and_axis(pick)
    size = shape[axis]
    step = pick((None, 1, 1, 2, 2, 3, 4, 7, -1, -2))
    low = pick((None, 0, min(1, size // 2), size // 3, size // 2, -(size // 2 + 1), -size - 2))
    high = pick((None, size, size + 2, size - size // 4, -(size // 4) or None, size // 2 + 1))  # -0 would be 0.
    start, stop = (high, low) if step and step < 0 else (low, high)
    return Step(op, (Slot(shape, dtype),), {"axis": axis, "start": start, "stop": stop, "step": step})


def concat(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS, most=MOST_PER_OPERAND)
    axis = shapes.axis(pick, len(shape))
    parts = [Slot(shape, dtype)]
    for _ in range(pick((1, 1, 1, 2, 2, 4, 0))):
        size = pick((shape[axis], shape[axis], 1, 2, shape[axis] // 2, shape[axis] + 1, 0))
        repeats_an_array = one_in(pick, 8)
        parts.append(parts[0] if repeats_an_array else Slot(shapes.resized(shape, axis, size), dtype))
    return Step(op, tuple(parts), {"axis": axis})


def stack(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, most=MOST_PER_OPERAND)
    parts = tuple(Slot(shape, dtype) for _ in range(pick((2, 2, 3, 3, 4, 5, 1))))
    return Step(op, parts, {"axis": shapes.axis(pick, len(shape) + 1)})


def reshape(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a reshape that reorders, merges or splits axes, so that some layouts allow a view and some do not."""
    shape = shapes.shape(pick)
    new_shape = list(shuffled(pick, shape) if one_in(pick, 3) else shape) or [1]
    # Merge two neighbouring axes, and perhaps split them again in another way.
    axis = pick(range(len(new_shape)))
    merged = math.prod(new_shape[axis : axis + 2])
    factor = pick([each for each in (1, 2, 3, 4, 5, 7, 8, 16) if merged % each == 0])
    new_shape[axis : axis + 2] = pick(([merged], [factor, merged // factor], [merged // factor, factor]))
    if 0 not in new_shape and one_in(pick, 3):  # -1 is ambiguous for an empty array.
        new_shape[pick(range(len(new_shape)))] = -1
    return Step(op, (Slot(shape, dtype),), {"shape": tuple(new_shape)})


def permute_dims(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, ranks=(2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 1))
    return Step(op, (Slot(shape, dtype),), {"axes": shuffled(pick, range(len(shape)))})


def flip(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    return Step(op, (Slot(shape, dtype),), {"axis": shapes.axes(pick, len(shape))})


def take(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw indices that may repeat. None is negative, because torch's `index_select` rejects those."""
    shape = tuple(size or 1 for size in shapes.shape(pick, shapes.RANKS))
    axis = None if one_in(pick, 6) else shapes.axis(pick, len(shape))
    length = math.prod(shape) if axis is None else shape[axis]
    fitting = shapes.MOST_ELEMENTS * length // math.prod(shape)  # More indices would make the result too large.
    most = min(fitting, max(2 * length, INDICES_ALWAYS_ALLOWED))
    count = pick([each for each in shapes.LENGTHS if each <= most])
    index_dtype = "int64" if axis is None else pick(("int64", "int64", "int32"))  # `torch.take` needs int64.
    index = Slot((count,), index_dtype, domain=lambda values: values % length)
    return Step(op, (Slot(shape, dtype), index), {"axis": axis})


def setitem(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the operands of `x[...] = value`."""
    shape = shapes.shape(pick, shapes.RANKS)
    value_shape = pick((shape, shapes.broadcastable(pick, shape)))
    return Step(op, (Slot(shape, dtype), Slot(value_shape, dtype)))


def view(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a view in another dtype of the same width. Libraries reject a change of width in most layouts."""
    alike = [each for each in op.dtypes if STORAGE[each].itemsize == STORAGE[dtype].itemsize and each != dtype]
    return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype),), {"dtype": pick(alike)})


def foreach(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the operands of torch's `_foreach` operators: one or two shapes, and two arrays of each."""
    pair_shapes = [shapes.shape(pick, most=MOST_PER_OPERAND) for _ in range(pick((1, 2)))]
    return Step(op, tuple(Slot(shape, dtype) for shape in pair_shapes for _ in range(2)))
