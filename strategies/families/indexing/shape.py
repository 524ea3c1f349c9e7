"""Draw functions for rolling, repeating, diagonals and other changes of shape."""

import math

from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick, shuffled
from difffuzz.strategies import shapes
from difffuzz.strategies.families.indexing import indices
from difffuzz.strategies.template import Slot, Step, maybe_reversed, one_in

MATRIX_RANKS = (2, 2, 2, 3, 3, 4, 6)  # A matrix, or a batch of them.
MOST_IN_A_RESULT = 2 * shapes.MOST_ELEMENTS  # Elements.


def _times(pick: Pick, size: int) -> int:
    """Draw how often to repeat an array of `size` elements, so that the result is not too large."""
    return pick([each for each in (*(2, 1, 3, 2, 4, 7, 17, 130) * 2, 0) if each * size <= max(MOST_IN_A_RESULT, size)])


def roll(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    axis = shapes.axes(pick, len(shape))
    if isinstance(axis, tuple) and one_in(pick, 3):  # Shifts along one axis add up.
        axis = (*axis, axis[0] - pick((0, len(shape))))

    def shift(length: int) -> int:
        return pick((1, -1, 0, 2, length // 2, length - 1, length, -length, length + 1, -3 * length - 2, 2**31 + 1))

    if isinstance(axis, tuple):
        shifts = shift(shape[axis[0]]) if one_in(pick, 6) else tuple(shift(shape[each]) for each in axis)
    else:
        shifts = shift(math.prod(shape) if axis is None else shape[axis])
    return Step(op, (Slot(shape, dtype),), {"shift": shifts, "axis": axis})


def _axis_or_none(pick: Pick, shape: Shape) -> int | None:
    return None if not shape or one_in(pick, 4) else shapes.axis(pick, len(shape))


def repeat(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    params = {"repeats": _times(pick, math.prod(shape)), "axis": _axis_or_none(pick, shape)}
    return Step(op, (Slot(shape, dtype),), params)


def repeat_each(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a count for each element. Counts of a narrow dtype may add up to more than it holds."""
    shape = shapes.shape(pick)
    axis, most = _axis_or_none(pick, shape), min(max(_times(pick, math.prod(shape)), 1), 100)
    length = math.prod(shape) if axis is None else shape[axis]
    counts = Slot(pick((*((length,),) * 8, (1,), ())), pick(indices.DTYPES), domain=lambda values: values % (most + 1))
    return Step(op, (Slot(shape, dtype), counts), {"axis": axis})


def tile(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    repetitions: list[int] = []
    for _ in range(pick((len(shape), len(shape), 1, len(shape) + 1, len(shape) // 2))):
        so_far = math.prod(each or 1 for each in (*shape, *repetitions))
        repetitions.append(1 if one_in(pick, 2) else _times(pick, 8 * so_far if repetitions else so_far))
    return Step(op, (Slot(shape, dtype),), {"repetitions": shuffled(pick, repetitions)})


def resize(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = tuple(size or 1 for size in shapes.shape(pick))
    size = math.prod(shape)
    wanted = indices.shape_of_size(pick, pick((size + 1, size, size - 1, size // 2 + 1, 2 * size, 2 * size + 3, 1)))
    return Step(op, (Slot(shape, dtype),), {"shape": wanted})


def broadcast_to(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    if one_in(pick, 2) and not shapes.wants_many(pick):
        return Step(op, (Slot(shapes.broadcastable(pick, shape), dtype),), {"shape": shape})
    return Step(op, (Slot(shape, dtype),), {"shape": (_times(pick, math.prod(shape)), *shape)})


def triangle(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw matrices, and the diagonal at which `tril` or `triu` cuts them."""
    shape = shapes.shape(pick, MATRIX_RANKS)
    if one_in(pick, 6):  # Square, as a causal mask is.
        shape = (*pick(((), (2,))), *(pick((*shapes.TINY, *shapes.VECTOR, 257)),) * 2)
        side, batch = shapes.fitted(
            pick, shape[-1:], shape[:-2], size=lambda side, batch: shapes.volume(side, side, batch)
        )
        shape = (*batch, *side, *side)
    return Step(op, (Slot(shape, dtype),), {"k": indices.offset(pick, *shape[-2:])})


def diagonal(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, MATRIX_RANKS)
    first, second = indices.plane(pick, len(shape))
    params = {"offset": indices.offset(pick, shape[first], shape[second]), "axis1": first, "axis2": second}
    return Step(op, (Slot(shape, dtype),), params)


def _diagonal_offset(pick: Pick) -> int:
    return pick((0, 0, 1, -1, 2, -3, 17))


def diag_embed(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, offset = shapes.shape(pick, (1, 1, 2, 2, 3, 4, 6), most=513), _diagonal_offset(pick)
    if shapes.wants_many(pick):  # Many short diagonals.
        batch, last = shapes.fitted(
            pick,
            (1,),
            (pick(shapes.TINY),),
            work=lambda batch, last: batch[0] * (last[0] + abs(offset)) ** 2,
            growing=1,
        )
        shape = batch + last
    first, second = (-2, -1) if one_in(pick, 3) else indices.plane(pick, len(shape) + 1)
    return Step(op, (Slot(shape, dtype),), {"offset": offset, "axis1": first, "axis2": second})


def diagflat(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, (Slot(shapes.shape(pick, most=300), dtype),), {"k": _diagonal_offset(pick)})


def diag(pick: Pick, op: Operator, dtype: str) -> Step:
    if one_in(pick, 2) and not shapes.wants_many(pick):
        return Step(op, (Slot(shapes.shape(pick, (1,), 513), dtype),), {"k": _diagonal_offset(pick)})
    shape = shapes.shape(pick, (2,))
    return Step(op, (Slot(shape, dtype),), {"k": indices.offset(pick, *shape)})


def rot90(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, MATRIX_RANKS)
    params = {"k": pick((1, 2, 3, 0, 4, 5, -1, -2, -7)), "axes": indices.plane(pick, len(shape))}
    return Step(op, (Slot(shape, dtype),), params)


def moveaxis(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, (2, 3, 3, 4, 4, 5, 6, 8, 1))
    rank = len(shape)
    count = pick((1, pick(range(rank + 1))))
    ends = [tuple(axis - pick((0, rank)) for axis in shuffled(pick, range(rank))[:count]) for _ in range(2)]
    source, destination = (each[0] if count == 1 else each for each in ends)
    return Step(op, (Slot(shape, dtype),), {"source": source, "destination": destination})


def split(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    size = shape[axis]
    first = pick((size // 3, min(1, size), size // 2, 0))
    second = pick((max(first, size - 1), first + (size - first) // 2, first, size))
    # Past the end, counted from it, and out of order.
    cuts = pick(((first, size + 2), (first, -1), (second, first))) if one_in(pick, 7) else (first, second)
    return Step(op, (Slot(shape, dtype),), {"cuts": None if one_in(pick, 3) else cuts, "axis": axis})


def sliding_window_view(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, axis = indices.shape_and_axis(pick)
    length = shape[axis] or 1
    sizes = (1, 2, 2, 3, 5, 17, length)
    size = pick([n for n in sizes if n == length or (n < length and n * math.prod(shape) <= MOST_IN_A_RESULT)])
    params = {"size": size, "step": pick((1, 1, 2, 3, size, size + 1, length + 1)), "axis": axis}
    return Step(op, (Slot(shapes.resized(shape, axis, length), dtype),), params)


def kron(pick: Pick, op: Operator, dtype: str) -> Step:
    large = shapes.shape(pick, (2, 2, 2, 1, 3, 4, 6, 0), most=70_001)
    most = min(MOST_IN_A_RESULT // max(math.prod(large), 1), 33)
    small = shapes.shape(shapes.secondary(pick), (2, 2, 1, 3, 0), most)
    return Step(op, maybe_reversed(pick, (Slot(large, dtype), Slot(small, dtype)), 2))
