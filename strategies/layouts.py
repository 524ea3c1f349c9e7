"""How an operand lies in its buffer."""

from difffuzz.case.model import Shape, View, packed_strides
from difffuzz.strategies.template import Pick, shuffled

WRITABLE = (
    "packed", "packed", "packed", "offset", "transposed", "transposed", "permuted", "channels-last", "padded", "padded",
    "stepped", "stepped", "mixed", "mixed", "reversed",
)  # fmt: skip
LAYOUTS = (*WRITABLE, "expanded")
STEPS = {f"step {step}": step for step in range(2, 9)}  # Along the fastest axis.
MOST_BUFFER = 400_000


def lay_out(pick: Pick, layout: str, shape: Shape) -> View:
    rank = len(shape)
    if layout == "packed":
        return View(0, shape, packed_strides(shape))
    if layout in STEPS:
        return View(0, shape, tuple(STEPS[layout] * stride for stride in packed_strides(shape)))
    order = _axis_order(pick, pick(("packed", "transposed", "permuted")) if layout == "mixed" else layout, rank)
    stepped = pick((order[-1], order[-1], *order)) if rank and layout in ("stepped", "mixed", "reversed") else None
    strides, extent = [0] * rank, 1
    for axis in reversed(order):
        steps = (1, 1, 2, 3) if layout != "stepped" else (2, 2, 3, 4, 5, 8)
        roomy = extent * max(shape[axis], 1) < MOST_BUFFER // 16
        strides[axis] = extent * (pick(steps if roomy else steps[:2]) if axis == stepped else 1)
        extent = strides[axis] * max(shape[axis], 1)
        if layout in ("padded", "mixed") and axis != order[0] and extent < MOST_BUFFER // 16:
            extent += pick((1, 2, 3, -extent % 8)) if axis == order[-1] else pick((0, 0, 1))
    offset = pick({"offset": (1, 3, 5, 7), "mixed": (1, 2, 3, 5, 8)}.get(layout, (0, 0, 0, 1, 2)))  # Odd ones misalign.
    if layout == "reversed" and stepped is not None:
        offset += max(shape[stepped] - 1, 0) * strides[stepped]
        strides[stepped] *= -1
    if layout == "expanded" and rank:
        strides[pick([axis for axis in order if shape[axis] > 1] or order)] = 0
    return View(0, shape, tuple(strides), offset)


def _axis_order(pick: Pick, layout: str, rank: int) -> list[int]:
    """From the slowest axis in memory to the fastest."""
    order = list(range(rank))
    if layout == "transposed":
        return [*order[:-2], *order[-2:][::-1]]
    if layout == "channels-last" and rank > 2:
        return [0, *order[2:], 1]
    if layout in ("permuted", "channels-last"):
        return list(shuffled(pick, order))
    return order


COTANGENT_LAYOUTS = ("packed", "transposed", "stepped", "expanded")  # For a seed that is repeated to fill a result.
