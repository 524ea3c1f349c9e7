"""Index operands, and the small numbers that go with them."""

import math

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, limits
from difffuzz.case.model import Shape
from difffuzz.strategies import shapes
from difffuzz.strategies.sketch import Pick, Slot, one_in

DTYPES = (*("int64",) * 6, *("int32",) * 3, "int8", "int8", "uint8", "uint8", "int16", "uint16", "uint32")
STRIDE = 40503  # Odd and far from a power of two, so that its multiples fall all over any axis.
TURNS = 1000  # numpy wraps an index by one subtraction for each turn.


def inside(
    pick: Pick, shape: Shape, length: int, negative: bool = False, unique: bool = False, dtype: str = ""
) -> Slot:
    """Indices into an axis: as they come, which crowds them near its ends; spread over it; or in runs."""
    dtype = dtype or pick(DTYPES)
    if unique and limits(dtype)[1] < length:
        dtype = "int64"
    low, high = limits(dtype)
    low, high = max(low, -length * negative), min(high, length - 1)
    style = "distinct" if unique else pick(("crowded", "spread", "spread", "spread", "distinct", "runs"))

    def domain(values: Array) -> Array:
        if not values.size:
            return values
        flat = values.reshape(len(values), -1).astype(np.int64)
        order = np.arange(flat.shape[1])
        if style == "distinct":  # As far as the axis allows.
            step = next(each for each in range(STRIDE, 2 * STRIDE) if math.gcd(each, high + 1) == 1)
            found = (np.argsort(flat, kind="stable") * step + flat[:, :1] % (high + 1)) % (high + 1)
            return np.where((flat < 0) & (found - length >= low), found - length, found).reshape(values.shape)
        found = (flat % 2**40 + order * STRIDE // 7 * (style == "spread") - low) % (high + 1 - low) + low
        found = np.where((low <= flat) & (flat <= high) & (style == "crowded"), flat, found)
        return (np.sort(found) if style == "runs" else found).reshape(values.shape)

    return Slot(shape, dtype, domain=domain, ordered=unique)


def anywhere(pick: Pick, shape: Shape, length: int, wraps: bool = False, ordered: bool = False) -> Slot:
    """Indices in range, just outside it, and as far outside as their dtype goes."""
    dtype = pick(DTYPES)
    low, high = limits(dtype)
    near_low, near_high = max(low, -length - 2), min(high, length + 1)

    def domain(values: Array) -> Array:
        flat = values.reshape(len(values), math.prod(values.shape[1:])).astype(np.int64)
        order = np.arange(flat.shape[1])
        near = (flat % 2**40 + order * STRIDE // 7) % (near_high + 1 - near_low) + near_low
        far = np.fmod(flat, TURNS * max(length, 1)) if wraps else flat
        found = np.where((order % 4 == 3) | (flat == low) | (flat == high), far, near)
        return (np.sort(found) if ordered else found).reshape(values.shape)

    return Slot(shape, dtype, domain=domain, ordered=ordered)


def count(pick: Pick, length: int, beside: int) -> int:
    """How many indices go into an axis, where each stands for so many elements."""
    if not length:
        return 0
    most = min(shapes.MOST_ELEMENTS // max(beside, 1), 4099 if one_in(pick, 8) else max(2 * length, 9))
    return pick((length, pick([each for each in shapes.LENGTHS if each <= max(most, 1)]), pick((1, 2, 3, 5))))


def folded(pick: Pick, size: int) -> Shape:
    """A shape of so many elements."""
    factor = pick([each for each in (1, 2, 3, 4, 5, 8) if size % each == 0])
    return pick(((size,), (size,), (size,), (factor, size // factor), (size // factor, factor)))


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return tuple(size if each == axis % len(shape) else old for each, old in enumerate(shape))


def beside(shape: Shape, axis: int) -> int:
    return math.prod(resized(shape, axis, 1))


def number(pick: Pick, dtype: str) -> float:
    """One that the dtype holds, or rounds."""
    if dtype in FORMATS:
        return pick((0, 1, -1, 7, 2.5, 0.1, -1e4))
    return pick(
        [each for each in (0, 1, -1, 7, 100, 2**24 + 1, 2**53 + 1) if limits(dtype)[0] <= each <= limits(dtype)[1]]
    )


def plane(pick: Pick, rank: int) -> tuple[int, int]:
    """Two different axes, in either order and of either sign."""
    first = pick(range(rank))
    second = (first + pick(range(1, rank))) % rank
    return first - pick((0, rank)), second - pick((0, rank))


def offset(pick: Pick, rows: int, columns: int) -> int:
    """Of a diagonal: in the matrix, at its corners and past them."""
    inner = (0, min(1, columns - 1), max(-1, 1 - rows), columns // 2, -(rows // 2), columns - 1, 1 - rows)
    return pick((*inner * 4, columns, -rows, columns + 3, -rows - 3))
