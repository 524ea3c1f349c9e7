"""Draw functions for convolution and pooling."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.operators.nn.windows import reach
from difffuzz.strategies.template import MODEL, Pick, Slot, Step, at_model_size, one_in

BATCHES = (*(1, 2) * 12, *(3,) * 6, 4, 16, 17, 0)
CHANNELS = (1, 1, 1, 2, 2, 3, 3, 4, 8, 16, 17, 33)
# By the number of spatial axes: kernel sides, how many windows fit along an axis, and sides of very large windows.
KERNELS = {1: (1, 2, 3, 3, 4, 5, 7, 9, 16), 2: (1, 2, 3, 3, 3, 4, 5, 7), 3: (1, 2, 2, 3, 3, 3, 4, 5)}
COUNTS = {1: (1, 2, 3, 4, 5, 8, 15, 17, 33, 70, 257), 2: (1, 2, 2, 3, 3, 4, 5, 8, 17), 3: (1, 1, 2, 2, 3, 3, 4)}
WIDE = {1: (300, 2100, 4099), 2: (33, 64, 70), 3: (13, 16, 17)}
FEW_TAPS = 100  # Multiplications for one channel, up to which a convolution may get a model's many channels.


def _draw_budget(pick: Pick) -> int:
    """Draw how many elements all the windows of a case may hold together."""
    return pick((*(10_000,) * 14, 60_000, 250_000))


def _pick_up_to(pick: Pick, options: Sequence[int], most: int) -> int:
    return pick([each for each in options if each <= max(most, 1)])


def _per_axis(pick: Pick, rank: int, options: Sequence[int]) -> Shape:
    """Draw a number for each spatial axis, often the same for all, which is what most kernels are tuned for."""
    return tuple(pick(options) for _ in range(rank)) if rank > 1 and one_in(pick, 2) else (pick(options),) * rank


def _compact(**params: Shape) -> dict[str, Any]:
    """Return the parameters, each as one number if it is the same for all axes."""
    return {name: per_axis[0] if len(set(per_axis)) == 1 else per_axis for name, per_axis in params.items()}


def _leading(pick: Pick, budget: int) -> Shape:
    """Draw the batch axis, which may be left off."""
    return () if one_in(pick, 12) else (_pick_up_to(pick, BATCHES, budget),)


def _geometry(pick: Pick, rank: int) -> tuple[Shape, Shape, Shape, Shape]:
    """Draw a convolution's kernel, stride, padding and dilation."""
    options = KERNELS[rank], (1, 1, 1, 2, 2, 3), (0, 0, 0, 1, 1, 2, 3), (1, 1, 1, 1, 2, 3)
    kernel, stride, padding, dilation = (_per_axis(pick, rank, each) for each in options)
    return kernel, stride, padding, dilation


def _convolution(pick: Pick, op: Operator, dtype: str, sizes: Shape, kernel: Shape, taps: int, **params: Any) -> Step:
    """Add channels, groups and a batch, within a random budget. `taps` counts one channel's multiplications."""
    budget = _draw_budget(pick) // taps
    groups = _pick_up_to(pick, (1, 1, 1, 1, 1, 1, 2, 2, 3, 4, 8, 17), budget)
    inputs = _pick_up_to(pick, (1, 1, 1, 2, 3, 8) if groups > 1 else CHANNELS, budget // groups)
    outputs = _pick_up_to(pick, (1, 1, 1, 2, 3, 8) if groups > 1 else CHANNELS, 4 * budget // (groups * inputs))
    if at_model_size(pick) and taps <= FEW_TAPS:  # Many channels make the long sums.
        groups, inputs, outputs = 1, -(-math.prod(MODEL) // (16 * math.prod(kernel))), 16
    x = Slot((*_leading(pick, 2 * budget // (groups * max(inputs, outputs))), groups * inputs, *sizes), dtype)
    channels = (groups * inputs, outputs) if "output_padding" in params else (groups * outputs, inputs)
    bias = Slot((groups * outputs,), dtype) if one_in(pick, 2) else None
    return Step(op, (x, Slot((*channels, *kernel), dtype), bias), {**params, "groups": groups})


def conv(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = op.rank
    kernel, stride, padding, dilation = _geometry(pick, rank)
    counts = _per_axis(pick, rank, COUNTS[rank])
    params = _compact(stride=stride, padding=padding, dilation=dilation)
    if params["stride"] == 1 and one_in(pick, 4):
        sizes, params["padding"] = counts, "same"
    else:
        sizes = tuple(
            max((count - 1) * step + pick(range(step)) + reach(side, gap) - 2 * pad, min(side, 2))
            for count, side, step, pad, gap in zip(counts, kernel, stride, padding, dilation)
        )
    # The gradient has a window for each element of the input.
    taps = max(math.prod(counts), math.prod(sizes) // 8) * math.prod(kernel)
    return _convolution(pick, op, dtype, sizes, kernel, taps, **params)


def conv_transpose(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = op.rank
    kernel, stride, padding, dilation = _geometry(pick, rank)
    sizes = _per_axis(pick, rank, COUNTS[rank])
    extra = tuple(pick((0, *range(max(step, gap)))) for step, gap in zip(stride, dilation))
    full = [(size - 1) * step + reach(side, gap) for size, side, step, gap in zip(sizes, kernel, stride, dilation)]
    padding = tuple(min(pad, (length - 1) // 2) for pad, length in zip(padding, full))
    params = _compact(stride=stride, padding=padding, output_padding=extra, dilation=dilation)
    return _convolution(pick, op, dtype, sizes, kernel, math.prod(full) * math.prod(kernel) // 2 + 1, **params)


def _pooled(pick: Pick, dtype: str, sizes: Shape, taps: int) -> tuple[Slot]:
    """Add channels and a batch, within a random budget. `taps` counts the elements in one channel's windows."""
    budget = _draw_budget(pick) // taps
    channels = _pick_up_to(pick, CHANNELS, budget)
    return (Slot((*_leading(pick, budget // channels), channels, *sizes), dtype),)


def max_pool(pick: Pick, op: Operator, dtype: str, averages: bool = False) -> Step:
    """Draw a max pooling, or with `averages` an average pooling."""
    rank, wide, ceil_mode = op.rank, one_in(pick, 10), one_in(pick, 2)
    overhang = ceil_mode and not one_in(pick, 6)  # `ceil_mode` matters only if elements are left over.
    kernel = _per_axis(pick, rank, (WIDE if wide else KERNELS)[rank])
    counts = _per_axis(pick, rank, (1, 1, 2) if wide else COUNTS[rank])
    stride = kernel if one_in(pick, 3) else _per_axis(pick, rank, (2, 2, 3) if overhang else (1, 1, 2, 2, 3))
    spare = [pick(range(1 if overhang and step > 1 else 0, min(step, 4))) for step in stride]
    padding = tuple(min(pad, side // 2) for pad, side in zip(_per_axis(pick, rank, (0, 0, 1, 1, 2, 3)), kernel))
    dilated = "dilation" in op.params and not wide
    dilation = _per_axis(pick, rank, (1, 1, 1, 1, 2, 3)) if dilated else (1,) * rank
    # An input shorter than the dilation could miss a window's elements, and torch's avg_pool3d wants a whole window.
    least = kernel if averages and rank == 3 else dilation
    sizes = tuple(
        max((count - 1) * step + left + reach(side, gap) - 2 * pad, floor)
        for count, side, step, left, pad, gap, floor in zip(counts, kernel, stride, spare, padding, dilation, least)
    )
    params = _compact(kernel_size=kernel, stride=stride, padding=padding, dilation=dilation)
    params |= {"ceil_mode": ceil_mode, "count_include_pad": not one_in(pick, 2)}
    params["stride"] = None if stride == kernel else params["stride"]
    operands = _pooled(pick, dtype, sizes, math.prod(counts) * math.prod(kernel))
    return Step(op, operands, {name: params[name] for name in op.params})


def adaptive_pool(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a pooling whose output may divide the input evenly or not, and may be the larger of the two."""
    rank = op.rank
    if one_in(pick, 6):
        counts = tuple(pick((1, 2)) for _ in range(rank))
        sizes = tuple(count * side + pick((0, 0, 1)) for count, side in zip(counts, _per_axis(pick, rank, WIDE[rank])))
    else:
        counts = _per_axis(pick, rank, COUNTS[rank])
        sizes = tuple(count * pick((2, 1, 1, 3, 0)) + pick((0, 0, 1, 2, 3)) or 1 for count in counts)
    taps = math.prod(size + count for size, count in zip(sizes, counts))
    return Step(op, _pooled(pick, dtype, sizes, taps), _compact(output_size=counts))


avg_pool = functools.partial(max_pool, averages=True)
