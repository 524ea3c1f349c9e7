"""Turns the name of a layout into the strides and offset with which an array lies in its buffer.

"packed" is contiguous. "offset" starts inside the buffer, "padded" has gaps after its rows, "stepped" skips elements
along one axis, and "mixed" does all three, perhaps with its axes reordered. "transposed", "permuted" and
"channels-last" reorder the axes in memory. "reversed" has a negative stride. "expanded" repeats elements with a stride
of 0, so it cannot be written. In the tuples below, a name that is repeated is drawn more often.
"""

from __future__ import annotations

from difffuzz.case.model import Shape, View, packed_strides
from difffuzz.case.picks import Pick, shuffled

FORWARD = (
    "packed", "packed", "packed", "offset", "transposed", "transposed", "permuted", "channels-last", "padded", "padded",
    "stepped", "stepped", "mixed", "mixed",
)  # fmt: skip
WRITABLE = (*FORWARD, "reversed")
LAYOUTS = (*WRITABLE, "expanded")
IMAGE_LAYOUTS = ("channels-last",) * 4  # Added for a batch of images, which has kernels of its own in this layout.
COTANGENT_LAYOUTS = ("packed", "transposed", "stepped", "expanded")  # For a seed that is repeated to fill a result.
STEPS = {f"step {step}": step for step in range(2, 9)}  # Along the fastest axis.
LONG_BUFFER = 25_000  # Elements. Once a buffer is this long, it gets only small steps and no more gaps.


def lay_out(pick: Pick, layout: str, shape: Shape) -> View:
    """Return a view of this shape in the named layout. Its steps, gaps and offset are random."""
    rank = len(shape)
    if layout == "packed":
        return View(0, shape, packed_strides(shape))
    if layout in STEPS:
        return View(0, shape, tuple(STEPS[layout] * stride for stride in packed_strides(shape)))
    order = _axis_order(pick, pick(("packed", "transposed", "permuted")) if layout == "mixed" else layout, rank)
    has_step = rank > 0 and layout in ("stepped", "mixed", "reversed")
    step_axis = pick((order[-1], order[-1], *order)) if has_step else None  # Mostly the fastest.
    steps = (2, 2, 3, 4, 5, 8) if layout == "stepped" else (1, 1, 2, 3)
    strides, extent = [0] * rank, 1  # `extent` is how many elements of the buffer the faster axes span.
    for axis in reversed(order):
        strides[axis] = extent
        if axis == step_axis:
            strides[axis] *= pick(steps if extent * max(shape[axis], 1) < LONG_BUFFER else steps[:2])
        extent = strides[axis] * max(shape[axis], 1)
        if layout in ("padded", "mixed") and axis != order[0] and extent < LONG_BUFFER:
            # `-extent % 8` pads a row up to a multiple of 8 elements.
            extent += pick((1, 2, 3, -extent % 8)) if axis == order[-1] else pick((0, 0, 1))
    offset = pick({"offset": (1, 3, 5, 7), "mixed": (1, 2, 3, 5, 8)}.get(layout, (0, 0, 0, 1, 2)))  # Odd ones misalign.
    if layout == "reversed" and step_axis is not None:
        offset += max(shape[step_axis] - 1, 0) * strides[step_axis]
        strides[step_axis] *= -1
    if layout == "expanded" and rank:
        strides[pick([axis for axis in order if shape[axis] > 1] or order)] = 0
    return View(0, shape, tuple(strides), offset)


def _axis_order(pick: Pick, layout: str, rank: int) -> list[int]:
    """Return the axes from the slowest in memory to the fastest."""
    order = list(range(rank))
    if layout == "transposed":
        return [*order[:-2], *order[-2:][::-1]]
    if layout == "channels-last" and rank > 2:
        return [0, *order[2:], 1]
    if layout in ("permuted", "channels-last"):
        return list(shuffled(pick, order))
    return order
