"""Draw functions for padding."""

import math
from typing import Any

import numpy as np

from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick, shuffled
from difffuzz.operators.indexing.padding import MOST_TURNS
from difffuzz.strategies import shapes
from difffuzz.strategies.families.indexing import indices
from difffuzz.strategies.families.indexing.shape import MOST_IN_A_RESULT
from difffuzz.strategies.template import Slot, Step, one_in

CUTTING = ("pad", "pad_edge", "pad_reflect", "pad_wrap")  # Some framework takes a negative width for these.


def _width(pick: Pick, length: int, longer: int) -> int:
    """Draw a width below the axis's length, as every framework allows, or up to `longer` times that length."""
    if longer:
        width = pick((length - 1, length, length + 1, 2 * length - 1, 2 * length, 3 * length + 2, 0))
        return min(width, longer * length)
    return min(pick((1, 0, 1, 2, 3, 8, 17, 33, length - 1)), length - 1)


def padded(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a padding. Mostly one or two axes come before the padded ones, as most of torch's modes require."""
    shape = shapes.shape(pick, (*(2, 3, 3, 4, 4, 5) * 6, 1, 6), most=70_001)
    usual = [padded_axes for padded_axes in (1, 2, 3) if len(shape) - padded_axes in (1, 2)]
    padded_axes = pick(usual) if usual and not one_in(pick, 24) else pick(range(min(len(shape), 4))) + 1
    least = {"pad_odd": 2, "pad": 0}.get(op.name, 1)
    shape = (*shape[:-padded_axes], *(max(size, least) for size in shape[-padded_axes:]))
    # A width as long as the axis is rarer for "reflect" and "wrap", where torch refuses it.
    longer = MOST_TURNS // 2 if one_in(pick, 9 if op.name in ("pad_reflect", "pad_wrap") else 3) else 0
    widths = [_width(pick, size or 3, longer) for size in shape[-padded_axes:] for _ in range(2)]
    while _padded_size(shape, widths) > MOST_IN_A_RESULT:
        widths[widths.index(max(widths))] //= 2
    if op.name in CUTTING and one_in(pick, 4):
        for cut in shuffled(pick, range(len(widths)))[: pick((1, 1, 2, len(widths)))]:
            left = shape[cut // 2 - padded_axes] + min(widths[cut ^ 1], 0)  # The other end may be cut already.
            widths[cut] = -min(pick((1, 2, left // 2, left)), left - least)
    options: dict[str, tuple[Any, ...]] = {
        "value": (0, indices.number(pick, dtype)),
        "end": (0, indices.number(pick, dtype)),
        "stat_length": (None, None, 1, 2, 3, shape[-1], shape[-1] + 1),
        "symmetric": (False, True),
    }
    params = {name: pick(each) for name, each in options.items() if name in op.params}
    return Step(op, (Slot(shape, dtype),), {"widths": tuple(widths), **params})


def _padded_size(shape: Shape, widths: list[int]) -> int:
    extra = np.pad(np.add(widths[::2], widths[1::2]), (len(shape) - len(widths) // 2, 0))
    return math.prod(max(size + more, 1) for size, more in zip(shape, extra.tolist()))


def pad_interior(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS, 40_001)
    gaps: list[int] = []
    widths: list[int] = []
    for size in shape[-pick((1, 2, 3)) :]:
        spread = math.prod(shape) * math.prod(gap + 1 for gap in gaps)
        gaps.append(pick([gap for gap in (0, 1, 1, 2, 3) if spread * (gap + 1) <= MOST_IN_A_RESULT]))
        length = size + gaps[-1] * max(size - 1, 0)
        before = max(pick((0, 1, 2, 5, -1, -2, -(length // 2))), -length)
        widths += [before, max(pick((0, 1, 3, -1, -2, -3)), min(1 - length - before, 0))]
    params = {"widths": tuple(widths), "gaps": tuple(gaps), "value": indices.number(pick, dtype)}
    return Step(op, (Slot(shape, dtype),), params)
