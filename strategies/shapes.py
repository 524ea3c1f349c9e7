"""Draws shapes and axes. Lengths lie on either side of the sizes at which kernels change their path."""

import functools
import math

from difffuzz.case.model import Shape
from difffuzz.strategies.template import Pick, PickWithShape, one_in

TINY = (1, 2, 3, 4, 5, 7, 8, 9)
VECTOR = (15, 16, 17, 31, 32, 33, 63, 64, 65, 70, 97, 127, 128, 129)
BLOCK = (255, 256, 257, 300, 511, 513, 700, 1023, 1025)
LONG = (2049, 3000, 4099, 8193)
HUGE = (16385, 32769, 40001, 65537, 70001)
LENGTHS = (*TINY * 4, *(0,) * 6, *VECTOR * 3, *BLOCK * 3, *LONG * 3, *HUGE)
RANKS = (1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8)  # Without 0, for operators that need an axis.
SIDES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17)  # The lengths of all axes but the one that comes from `LENGTHS`.
MOST_ELEMENTS = 150_000


def shape(pick: Pick, ranks: tuple[int, ...] = (*RANKS, 0), most: int = MOST_ELEMENTS) -> Shape:
    """Draw a shape of at most `most` elements: one axis from `LENGTHS`, often the last, among short ones."""
    wanted = pick.shape if isinstance(pick, PickWithShape) else None
    if wanted is not None and min(ranks) <= len(wanted) <= max(ranks) and math.prod(wanted) <= most:
        return wanted
    rank = pick(ranks)
    if not rank:
        return ()
    length = pick(_up_to(LENGTHS, most))
    budget = min(most, max(4 * length, 2500)) // max(length, 1)  # For the product of the other axes.
    lengths: list[int] = []
    for _ in range(rank - 1):
        lengths.append(pick(_up_to(SIDES, budget // math.prod(lengths))))
    lengths.insert(pick((*(rank - 1,) * rank, *range(rank))) if lengths else 0, length)
    return tuple(lengths)


@functools.cache
def _up_to(lengths: Shape, most: int) -> Shape:
    return tuple(each for each in lengths if each <= most)


def broadcastable(pick: Pick, full: Shape) -> Shape:
    """Draw a shape that broadcasts to `full`, with leading axes dropped and others set to 1."""
    # One pick gives two numbers: how many axes to drop, and a bit for each axis that says whether it becomes 1.
    dropped, ones = divmod(pick(range((len(full) + 1) << len(full))), 1 << len(full))
    lengths = tuple(1 if ones >> axis & 1 else size for axis, size in enumerate(full))
    return lengths[dropped:] if dropped < len(full) else lengths  # At least one axis stays.


def resized(full: Shape, axis: int, size: int) -> Shape:
    """Return the shape with this length along one axis."""
    return tuple(size if each == axis % len(full) else old for each, old in enumerate(full))


def axis(pick: Pick, rank: int) -> int:
    """Draw an axis, counted from either end."""
    return pick(range(2 * rank)) - rank


def axes(pick: Pick, rank: int) -> int | tuple[int, ...] | None:
    """Draw the `axis` parameter of a reduction: None, one axis, or a tuple of them."""
    if not rank or one_in(pick, 4):
        return None
    if not one_in(pick, 3):
        return axis(pick, rank)
    chosen = pick(range(1, 1 << rank))  # A bit for each axis.
    return tuple(each for each in range(rank) if chosen >> each & 1)
