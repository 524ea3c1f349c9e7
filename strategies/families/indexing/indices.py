"""Draws index operands, masks and the small numbers that go with them, for the indexing family.

An index is a `Slot` whose `domain` maps whatever integers it gets later into the right range. A `mode` says what the
operator does with an index outside the axis: "raise", "clip", "wrap", "fill" or "drop".
"""

import math
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.picks import Pick
from difffuzz.operators.indexing.places import SUBSCRIPTS
from difffuzz.strategies import shapes
from difffuzz.strategies.template import Slot, one_in

DTYPES = (*("int64",) * 6, *("int32",) * 3, "int8", "int8", "uint8", "uint8", "int16", "uint16", "uint32")
STRIDE = 40503  # Odd and far from a power of two, so that its multiples fall all over any axis.
MOST_WRAPS = 1000  # numpy wraps an index by one subtraction for each turn.
# A subscript, one letter for each item: "i" is an index array, and `SUBSCRIPTS` gives the others.
PATTERNS = ("i", "i", "ai", "ei", "ii", "ii", "iai", "aii", "aai", "eii", "eia", "iii", "aiai", "iaii")
STEPPED_PATTERNS = ("is", "si", "ri", "ir", "isi", "ini", "nia", "rii")


def inside(
    pick: Pick, shape: Shape, length: int, negative: bool = False, unique: bool = False, dtype: str = ""
) -> Slot:
    """Draw valid indices into an axis of this `length`. `negative` allows them to count from the end.

    The styles: "crowded" keeps valid values as they are, so most lie near the ends. "spread" scatters them over the
    axis. "distinct" repeats none if it can. "runs" sorts them, so that equal indices are neighbours.
    """
    dtype = dtype or pick(DTYPES)
    if unique and limits(dtype)[1] < length:
        dtype = "int64"
    low, high = limits(dtype)
    low, high = max(low, -length if negative else 0), min(high, length - 1)
    style = "distinct" if unique else pick(("crowded", "spread", "spread", "spread", "distinct", "runs"))

    def domain(values: Array) -> Array:
        if not values.size:
            return values
        flat = values.reshape(len(values), -1).astype(np.int64)
        position = np.arange(flat.shape[1])
        if style == "distinct":  # A step coprime to the range visits every index before it repeats one.
            step = next(each for each in range(STRIDE, 2 * STRIDE) if math.gcd(each, high + 1) == 1)
            index = (np.argsort(flat, kind="stable") * step + flat[:, :1] % (high + 1)) % (high + 1)
            return np.where((flat < 0) & (index - length >= low), index - length, index).reshape(values.shape)
        spread = position * STRIDE // 7 if style == "spread" else 0
        index = (flat % 2**40 + spread - low) % (high + 1 - low) + low
        index = np.where((low <= flat) & (flat <= high) & (style == "crowded"), flat, index)
        return (np.sort(index) if style == "runs" else index).reshape(values.shape)

    return Slot(shape, dtype, domain=domain, ordered=unique)


def anywhere(pick: Pick, shape: Shape, length: int, wraps: bool = False, ordered: bool = False) -> Slot:
    """Draw indices in range, just outside it, and as far outside as their dtype goes."""
    dtype = pick(DTYPES)
    low, high = limits(dtype)
    near_low, near_high = max(low, -length - 2), min(high, length + 1)

    def domain(values: Array) -> Array:
        flat = values.reshape(len(values), math.prod(values.shape[1:])).astype(np.int64)
        position = np.arange(flat.shape[1])
        near = (flat % 2**40 + position * STRIDE // 7) % (near_high + 1 - near_low) + near_low
        far = np.fmod(flat, MOST_WRAPS * max(length, 1)) if wraps else flat
        index = np.where((position % 4 == 3) | (flat == low) | (flat == high), far, near)
        return (np.sort(index) if ordered else index).reshape(values.shape)

    return Slot(shape, dtype, domain=domain, ordered=ordered)


def count(pick: Pick, length: int, per_index: int) -> int:
    """Draw how many indices go into an axis of this length, where each selects `per_index` elements."""
    if not length:
        return 0
    most = min(shapes.MOST_ELEMENTS // max(per_index, 1), 4099 if one_in(pick, 8) else max(2 * length, 9))
    return pick((length, pick([each for each in shapes.LENGTHS if each <= max(most, 1)]), pick((1, 2, 3, 5))))


def shape_of_size(pick: Pick, size: int) -> Shape:
    """Draw a shape of one or two axes with so many elements."""
    factor = pick([each for each in (1, 2, 3, 4, 5, 8) if size % each == 0])
    return pick(((size,), (size,), (size,), (factor, size // factor), (size // factor, factor)))


def slice_size(shape: Shape, axis: int) -> int:
    """Return how many elements one index along this axis selects."""
    return math.prod(shapes.resized(shape, axis, 1))


def number(pick: Pick, dtype: str) -> float:
    """Draw a number that the dtype holds, or rounds."""
    if dtype in FORMATS:
        return pick((0, 1, -1, 7, 2.5, 0.1, -1e4))
    low, high = limits(dtype)
    return pick([each for each in (0, 1, -1, 7, 100, 2**24 + 1, 2**53 + 1) if low <= each <= high])


def plane(pick: Pick, rank: int) -> tuple[int, int]:
    """Draw two different axes, in either order and of either sign."""
    first = pick(range(rank))
    second = (first + pick(range(1, rank))) % rank
    return first - pick((0, rank)), second - pick((0, rank))


def offset(pick: Pick, rows: int, columns: int) -> int:
    """Draw the offset of a diagonal: in the matrix, at its corners or past them."""
    inner = (0, min(1, columns - 1), max(-1, 1 - rows), columns // 2, -(rows // 2), columns - 1, 1 - rows)
    return pick((*inner * 4, columns, -rows, columns + 3, -rows - 3))


def shape_and_axis(pick: Pick) -> tuple[Shape, int]:
    """Draw a shape that has axes, and one of them."""
    shape = shapes.shape(pick, shapes.RANKS)
    return shape, shapes.axis(pick, len(shape))


def count_along(pick: Pick, shape: Shape, axis: int) -> int:
    """Draw how many indices go into this axis of the shape."""
    return count(pick, shape[axis], slice_size(shape, axis))


def for_mode(pick: Pick, shape: Shape, length: int, mode: str, unique: bool = False) -> Slot:
    """Draw indices that are valid in this mode."""
    if mode == "raise":
        return inside(pick, shape, length, negative=not one_in(pick, 3), unique=unique)
    return anywhere(pick, shape, length, wraps=mode == "wrap")


def corner(pick: Pick) -> tuple[Shape, int, Slot]:
    """Draw an array's shape, an axis, and an index that may be shorter than the array on the other axes."""
    shape, axis = shape_and_axis(pick)
    index_shape = tuple(pick((n, n - (n > 1), -(-n // 2))) for n in shape) if one_in(pick, 3) else shape
    return shape, axis, inside(pick, shapes.resized(index_shape, axis, count_along(pick, shape, axis)), shape[axis])


def with_ones(pick: Pick, shape: Shape, axis: int, size: int) -> Shape:
    """Resize one axis, and now and then cut others to 1."""
    return shapes.resized(tuple(pick((n, 1)) for n in shape) if one_in(pick, 5) else shape, axis, size)


def subscript(pick: Pick, dtype: str, outside: str) -> tuple[Slot, list[Slot], Shape, dict[str, Any]]:
    """Draw `x[...]`. Return the array, its indices, the shape of what they select, and the parameters.

    `outside` is the operator's mode, beside "clip", for an index outside the axis: "fill" or "drop".
    """
    shape = shapes.shape(pick, (1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6))
    options = STEPPED_PATTERNS if len(shape) > 1 and one_in(pick, 16) else PATTERNS
    pattern = pick([each for each in options if len(each.strip("e").replace("n", "")) <= len(shape)])
    letters = pattern.strip("e").replace("n", "")  # One for each axis used. "e" is `...` and "n" is `None`.
    first = len(shape) - len(letters) if pattern.startswith("e") else 0
    lengths = [shape[first + i] for i, letter in enumerate(letters) if letter == "i"]
    total = count(pick, math.prod(lengths), math.prod(shape) // max(math.prod(lengths), 1))
    mode = pick((*("raise",) * 26, "clip", outside))
    unique = mode == "raise" and total <= max(lengths) and one_in(pick, 3)
    full = () if len(lengths) == total == 1 and one_in(pick, 2) else shape_of_size(pick, total)
    longest = lengths.index(max(lengths))
    slots = []
    for i, length in enumerate(lengths):
        index_shape = full if i == longest or not (length and one_in(pick, 3)) else shapes.broadcastable(pick, full)
        slots.append(for_mode(pick, index_shape, length, mode, unique and i == longest))
    zeros = (np.zeros(slot.shape, int) for slot in slots)
    key = tuple([next(zeros) if letter == "i" else SUBSCRIPTS[letter] for letter in pattern])
    selected = np.broadcast_to(False, shape)[key].shape
    return Slot(shape, dtype), slots, selected, {"pattern": pattern, "mode": mode, "unique": unique}


def mask(pick: Pick, shape: Shape) -> Slot:
    """Draw a boolean mask that broadcasts to the shape."""
    return Slot(shapes.broadcastable(pick, shape) if one_in(pick, 3) else shape, "bool")


def window(pick: Pick) -> tuple[Shape, Shape, Slot]:
    """Draw an array's shape, the sides of a window in it, and the window's start, which may lie outside."""
    shape = shapes.shape(pick, shapes.RANKS)
    sizes = tuple(pick((n, n, min(n, 1), min(n, 2), -(-n // 2), n - (n > 1))) for n in shape)
    sizes = shapes.resized(sizes, shapes.axis(pick, len(shape)), 0) if one_in(pick, 30) else sizes
    return shape, sizes, anywhere(pick, (len(shape),), pick(shape))
