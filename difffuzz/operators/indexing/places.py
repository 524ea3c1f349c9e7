"""Where indices point. A *place* is a position in the flattened array, and -1 is none."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, FORMATS, INTEGERS, Array, cast, limits
from difffuzz.case.model import MOST_ELEMENTS, Shape
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact.ball import Ball
from difffuzz.operators.validate import require

NOWHERE = -1
# The letters of a subscript's pattern, but for `i`, which stands for the next index array.
SUBSCRIPTS = {"a": slice(None), "s": slice(1, None, 2), "r": slice(None, None, -1), "n": None, "e": ...}


def record(family: str, name: str, reference: Callable[..., Any], params: dict[str, Any], **fields: Any) -> Operator:
    """Make the record of an indexing operator."""
    fields = {"draw": name, "dtypes": ALL, "result": "kept", "derivatives": 2, "weight": 1.5, **fields}
    return Operator(name, family, reference=reference, params=params, **fields)


def require_room(shape: Sequence[int]) -> None:
    """Refuse a result that is too large. An empty axis does not count, as a kernel may still loop over the others."""
    require(min(shape, default=0) >= 0, "a length is negative")
    require(math.prod(size or 1 for size in shape) <= MOST_ELEMENTS, f"a result may have {MOST_ELEMENTS} elements")


def one_axis(axis: int, ndim: int) -> int:
    return int(np.lib.array_utils.normalize_axis_index(axis, ndim))


def numbered(shape: Shape) -> Array:
    """Return the place of each element."""
    return np.arange(math.prod(shape)).reshape(shape)


def integers(index: Ball) -> Array:
    """Return an index operand as a plain array."""
    require(index.math.dtype in INTEGERS, "an index must be an integer")
    return np.asarray(index.mid).astype(np.int64)


def truths(mask: Ball) -> Array:
    """Return a mask operand as a plain array."""
    require(mask.math.dtype == "bool", "a mask must be boolean")
    return np.asarray(mask.mid).astype(bool)


def number(x: Ball, value: float) -> Ball:
    """Return a parameter in the array's dtype. The frameworks differ on one that does not fit."""
    dtype = x.math.dtype
    if dtype in FORMATS:
        require(abs(value) <= FORMATS[dtype].largest, f"{value} overflows {dtype}")
        return x.math.exactly(cast(np.asarray(value), dtype))
    require(value % 1 == 0 and limits(dtype)[0] <= value <= limits(dtype)[1], f"{dtype} does not hold {value}")
    return x.math.exactly(int(value))


def resolved(index: Array, length: int, mode: str = "raise", from_the_end: bool = True) -> Array:
    """Turn indices into positions along an axis. The modes `fill` and `drop` send what is out of range to `length`."""
    require(mode in ("raise", "clip", "wrap", "fill", "drop"), f"there is no mode {mode}")
    index = np.where(index < 0, index + length, index) if from_the_end else index
    outside = (index < 0) | (index >= length)
    if mode in ("fill", "drop"):
        return np.where(outside, length, index)
    require(not outside.any() or (mode != "raise" and length > 0), "an index is out of range")
    return index % max(length, 1) if mode == "wrap" else np.clip(index, 0, length - 1)


def with_spare(places: Array, axis: int) -> Array:
    """Add one more position along the axis, which is `NOWHERE`."""
    return np.pad(places, [(0, int(each == axis)) for each in range(places.ndim)], constant_values=NOWHERE)


def taken(shape: Shape, index: Ball, axis: int | None, mode: str, from_the_end: bool) -> Array:
    """Return the places that `take` reads: the same indices for each position on the other axes."""
    shape, axis = ((math.prod(shape),), 0) if axis is None else (shape, one_axis(axis, len(shape)))
    require_room((*shape[:axis], *index.shape, *shape[axis + 1 :]))
    positions = resolved(integers(index), shape[axis], mode, from_the_end)
    return np.asarray(np.take(with_spare(numbered(shape), axis), positions, axis))


def along(shape: Shape, index: Ball, axis: int | None, mode: str, from_the_end: bool = True) -> Array:
    """Return the places that `take_along_axis` reads: an index for each position on the other axes, broadcast."""
    shape, axis = ((math.prod(shape),), 0) if axis is None else (shape, one_axis(axis, len(shape)))
    positions = resolved(integers(index), shape[axis], mode, from_the_end)
    return np.take_along_axis(with_spare(numbered(shape), axis), positions, axis)


def along_a_corner(shape: Shape, index: Ball, axis: int) -> Array:
    """Return the places that torch's `gather` reads."""
    # Nothing broadcasts or counts from the end, and the index may be shorter on the other axes.
    axis = one_axis(axis, len(shape))
    corner = tuple(shape[axis] if each == axis else size for each, size in enumerate(index.shape))
    return np.take_along_axis(leading(shape, corner), resolved(integers(index), shape[axis], from_the_end=False), axis)


def leading(shape: Shape, corner: Shape) -> Array:
    """Return the places of the block of shape `corner` that starts an array."""
    require(len(corner) == len(shape) and all(np.less_equal(corner, shape)), f"{corner} does not fit in {shape}")
    return numbered(shape)[tuple(map(slice, corner))]


def subscripted(shape: Shape, indices: Sequence[Ball], pattern: str, mode: str, unique: bool) -> Array:
    """Return the places that advanced indexing reads. With `unique`, the caller promises that none comes twice."""
    require(set(pattern) <= {"i", *SUBSCRIPTS} and "e" not in pattern[1:], f"cannot read the pattern {pattern}")
    require(0 < len(indices) == pattern.count("i"), "the pattern needs an `i` for each index")
    require(mode != "wrap", "there is no mode wrap")
    # torch takes such an index for an integer, and then puts the other indices' axes elsewhere than numpy does.
    require(len(indices) == 1 or all(index.ndim for index in indices), "one of several indices has no axes")
    letters = [letter for letter in pattern if letter not in "ne"]
    require(len(letters) <= len(shape), "the pattern has more axes than the array")
    first = len(shape) - len(letters) if pattern.startswith("e") else 0
    axes = [first + at for at, letter in enumerate(letters) if letter == "i"]
    others = [size for axis, size in enumerate(shape) if axis not in axes]
    require_room((*np.broadcast_shapes(*(index.shape for index in indices)), *others))
    places = numbered(shape)
    if mode in ("fill", "drop"):
        for axis in axes:
            places = with_spare(places, axis)
    positions = (resolved(integers(index), shape[axis], mode) for index, axis in zip(indices, axes))
    places = np.asarray(places[tuple([next(positions) if letter == "i" else SUBSCRIPTS[letter] for letter in pattern])])
    require(not unique or len(np.unique(places)) == places.size, "the indices are not unique")
    return places


def window(shape: Shape, starts: Ball, sizes: Shape) -> Array:
    """Return the places of a dynamic slice. A start may count from the end, and is moved until the window fits."""
    require(starts.shape == (len(shape),) == (len(sizes),), "each axis needs a start and a size")
    require(all(0 <= size <= length for size, length in zip(sizes, shape)), "the window does not fit")
    wanted = [at + length if at < 0 else at for at, length in zip(integers(starts).tolist(), shape)]
    firsts = [min(max(at, 0), length - size) for at, length, size in zip(wanted, shape, sizes)]
    return np.asarray(numbered(shape)[tuple(slice(first, first + size) for first, size in zip(firsts, sizes))])


def picked(x: Ball, places: Array) -> Ball:
    """Return the elements at these places, and zero for nowhere."""
    return arrays.move(x, lambda a: np.concatenate([np.ravel(a), np.zeros(1, a.dtype)])[places])


def picked_or(x: Ball, places: Array, fill: Ball) -> Ball:
    """Return the elements at these places, and `fill` for nowhere."""
    return arrays.where(places == NOWHERE, fill, picked(x, places))


def unsure_at(x: Ball, where: Array) -> Ball:
    """Leave these elements undecided, and what flows back from them."""
    return x * x.lift(np.ones(x.shape)).undecided(where) if x.math.branches_on(where) else x
