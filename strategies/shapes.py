"""Draws shapes and axes. Lengths lie on either side of the sizes at which kernels change their path.

A `PickWithShape` is a request for an operand of that shape. A draw function meets it through `shape`, or through
`fitted` where the lengths of its operands depend on each other and on the parameters.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Sequence

from difffuzz.case.model import Shape
from difffuzz.case.picks import Pick
from difffuzz.strategies.template import PickWithShape, one_in

TINY = (1, 2, 3, 4, 5, 7, 8, 9)
VECTOR = (15, 16, 17, 31, 32, 33, 63, 64, 65, 70, 97, 127, 128, 129)
BLOCK = (255, 256, 257, 300, 511, 513, 700, 1023, 1025)
LONG = (2049, 3000, 4099, 8193)
HUGE = (16385, 32769, 40001, 65537, 70001)
LENGTHS = (*TINY * 4, *(0,) * 6, *VECTOR * 3, *BLOCK * 3, *LONG * 3, *HUGE)
RANKS = (1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8)  # Without 0, for operators that need an axis.
SIDES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17)  # The lengths of all axes but the one that comes from `LENGTHS`.
MOST_ELEMENTS = 150_000
FEW, MANY = 48, 4096  # A request up to the first is small, and one past the second is large.
HIGH_RANK = 5
MOST_WORK = 2_000_000  # Products, or elements of windows, that a reference gets through in a fraction of a second.
Measure = Callable[..., int]  # Takes groups of lengths.


def requested(pick: Pick) -> int | None:
    """Return how many elements the caller asks for, if it asks."""
    return math.prod(pick.shape) if isinstance(pick, PickWithShape) else None


def wants_few(pick: Pick) -> bool:
    """Return whether the caller asks for a small call, or an empty one."""
    return isinstance(pick, PickWithShape) and math.prod(pick.shape) <= FEW


def wants_many(pick: Pick) -> bool:
    """Return whether the caller asks for a large operand."""
    return isinstance(pick, PickWithShape) and math.prod(pick.shape) > MANY


def secondary(pick: Pick) -> Pick:
    """Return the `Pick` for a further operand, which is small in a small call and otherwise of any size."""
    return pick.pick if isinstance(pick, PickWithShape) and not wants_few(pick) else pick


def shape(pick: Pick, ranks: tuple[int, ...] = (*RANKS, 0), most: int = MOST_ELEMENTS) -> Shape:
    """Draw a shape of at most `most` elements: one axis from `LENGTHS`, often the last, among short ones."""
    if isinstance(pick, PickWithShape):
        return _nearest(pick.shape, min(ranks), max(ranks), most)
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


@functools.lru_cache(1024)
def _nearest(wanted: Shape, lowest_rank: int, highest_rank: int, most: int) -> Shape:
    """Return the wanted shape, with its first axes merged or split and its longest one cut as far as need be."""
    while len(wanted) > highest_rank:
        wanted = (wanted[0] * wanted[1], *wanted[2:]) if highest_rank else ()
    while len(wanted) < lowest_rank:
        wanted = (2, -(-wanted[0] // 2), *wanted[1:]) if wanted else (1,)
    while math.prod(wanted) > most:
        wanted = resized(wanted, wanted.index(max(wanted)), max(max(wanted) * most // math.prod(wanted), 1))
    return wanted


@functools.cache
def _up_to(lengths: Shape, most: int) -> Shape:
    return tuple(each for each in lengths if each <= most)


def volume(*groups: Shape) -> int:
    """Return the product of all these lengths."""
    return math.prod(map(math.prod, groups))


def fitted(
    pick: Pick, *groups: Shape, size: Measure = volume, work: Measure | None = None, growing: int | None = None,
    may_be_empty: Sequence[int] = (),
) -> tuple[Shape, ...]:  # fmt: skip
    """Change freely drawn groups of lengths so that the call meets a small, empty or large request.

    `size` counts the elements of the largest operand, and `work` what the reference does, in the units of `MOST_WORK`.
    For a large request one of the first `growing` groups is lengthened, by default any: one of its axes, or all alike.
    `may_be_empty` has the positions, counted through all groups, of the lengths that may be 0.
    """
    wanted = requested(pick)
    if wanted is None or FEW < wanted <= MANY:
        return groups
    ends = [*itertools.accumulate(map(len, groups), initial=0)]
    spans = [*itertools.pairwise(ends)]

    def regrouped(lengths: Shape) -> tuple[Shape, ...]:
        return tuple([lengths[start:stop] for start, stop in spans])

    lengths = tuple(itertools.chain(*groups))
    for position in may_be_empty:
        lengths = resized(lengths, position, lengths[position] or 1)
    if wanted <= FEW:
        room = 2 * wanted + 8  # With less, the parameters would have little to act on.
        lengths = _halved(lengths, lambda each: size(*regrouped(each)) / room)
        return regrouped(resized(lengths, pick(may_be_empty), 0) if may_be_empty and not wanted else lengths)
    group = pick([range(start, stop) for start, stop in spans[:growing] if stop > start])
    axes = pick([*([each] for each in group), list(group)])
    return regrouped(
        _grown(
            lengths, axes, wanted, lambda each: size(*regrouped(each)), lambda each: (work or size)(*regrouped(each))
        )
    )


def _halved(lengths: Shape, excess: Callable[[Shape], float]) -> Shape:
    """Halve lengths, the longest that helps first, until `excess` is at most 1 or none helps."""
    current = excess(lengths)
    while current > 1:
        for length in sorted(set(lengths) - {0, 1}, reverse=True):
            halves = (resized(lengths, i, (length + 1) // 2) for i, each in enumerate(lengths) if each == length)
            if better := next(((each, less) for each in halves if (less := excess(each)) < current), None):
                lengths, current = better
                break
        else:
            break
    return lengths


def _grown(
    lengths: Shape, axes: Sequence[int], wanted: int, size: Callable[[Shape], int], work: Callable[[Shape], int]
) -> Shape:
    """Lengthen these axes alike up to the wanted size, and cut the others as far as the work requires."""

    def with_length(others: Shape, length: int) -> Shape:
        return tuple([length if axis in axes else each for axis, each in enumerate(others)])

    def excess(others: Shape) -> float:
        long = with_length(others, MANY)
        work_at_full_size = work(long) * wanted / max(size(long), 1)
        return max(work_at_full_size / MOST_WORK, 4 * size(with_length(others, 2)) / wanted)

    def is_enough(length: int) -> bool:
        tried = with_length(short, length)
        return size(tried) >= wanted or work(tried) > MOST_WORK

    short = _halved(with_length(lengths, 1), excess)
    return with_length(short, bisect.bisect_left(range(wanted), True, lo=1, key=is_enough))


def leading(pick: Pick, drawn: Shape, trailing: int) -> Shape:
    """Return the batch axes of an operand with `trailing` more: as drawn, or as a request of high rank has them."""
    if isinstance(pick, PickWithShape) and len(pick.shape) >= HIGH_RANK:
        return pick.shape[:-trailing]
    return drawn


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
