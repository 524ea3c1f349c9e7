"""Draw functions for convolution and pooling."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.operators.nn.windows import reach
from difffuzz.strategies import shapes
from difffuzz.strategies.template import MODEL, Slot, Step, at_model_size, one_in

BATCHES = (*(1, 2) * 12, *(3,) * 6, 4, 16, 17, 0)
CHANNELS = (1, 1, 1, 2, 2, 3, 3, 4, 8, 16, 17, 33)
# By the number of spatial axes: kernel sides, how many windows fit along an axis, and sides of very large windows.
KERNELS = {1: (1, 2, 3, 3, 4, 5, 7, 9, 16), 2: (1, 2, 3, 3, 3, 4, 5, 7), 3: (1, 2, 2, 3, 3, 3, 4, 5)}
COUNTS = {1: (1, 2, 3, 4, 5, 8, 15, 17, 33, 70, 257), 2: (1, 2, 2, 3, 3, 4, 5, 8, 17), 3: (1, 1, 2, 2, 3, 3, 4)}
WIDE = {1: (300, 2100, 4099), 2: (33, 64, 70), 3: (13, 16, 17)}
FEW_TAPS = 100  # Multiplications for one channel, up to which a convolution may get a model's many channels.
EDGES = (0, 1, 1, 2, 3, 5, -1, -1, -2, -3)  # The padding at one end of an axis. A negative one cuts.
Sides = Callable[[Shape, Shape], Shape]  # From some lengths and a kernel's sides, the spatial axes of an array.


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


def _convolution(
    pick: Pick, dtype: str, lengths: Shape, kernel: Shape, before: Sides, after: Sides, transposed: bool = False
) -> tuple[Slot, Slot, Slot | None, int]:
    """Draw a convolution's input, weight, bias and groups, with channels and a batch within a random budget.

    `before` and `after` give the input's and the result's spatial axes from `lengths` and `kernel`, both of which may
    change to meet a request.
    """

    def channel_work(lengths: Shape, kernel: Shape) -> int:
        """Count one channel's multiplications. The gradient has a window for each element of the input."""
        return max(math.prod(before(lengths, kernel)), math.prod(after(lengths, kernel))) * math.prod(kernel)

    def size(batch: Shape, inputs: Shape, lengths: Shape, outputs: Shape, groups: Shape, kernel: Shape) -> int:
        image, filters = shapes.volume(batch, before(lengths, kernel)), shapes.volume(outputs, kernel)
        return max(image, filters) * inputs[0] * groups[0]

    def work(batch: Shape, inputs: Shape, lengths: Shape, outputs: Shape, groups: Shape, kernel: Shape) -> int:
        return shapes.volume(batch, inputs, outputs, groups) * channel_work(lengths, kernel)

    results = math.prod(after(lengths, kernel))
    positions = -(-results // 2) if transposed else max(results, math.prod(before(lengths, kernel)) // 8)
    taps = positions * math.prod(kernel)
    budget = _draw_budget(pick) // taps
    groups = _pick_up_to(pick, (1, 1, 1, 1, 1, 1, 2, 2, 3, 4, 8, 17), budget)
    inputs = _pick_up_to(pick, (1, 1, 1, 2, 3, 8) if groups > 1 else CHANNELS, budget // groups)
    outputs = _pick_up_to(pick, (1, 1, 1, 2, 3, 8) if groups > 1 else CHANNELS, 4 * budget // (groups * inputs))
    if at_model_size(pick) and taps <= FEW_TAPS:  # Many channels make the long sums.
        groups, inputs, outputs = 1, -(-math.prod(MODEL) // (16 * math.prod(kernel))), 16
        batch = _leading(pick, 1)
    else:
        batch = _leading(pick, 2 * budget // (groups * max(inputs, outputs)))
        batch, (inputs,), lengths, (outputs,), (groups,), kernel = shapes.fitted(
            pick, batch, (inputs,), lengths, (outputs,), (groups,), kernel,
            size=size, work=work, growing=3, may_be_empty=range(len(batch)),
        )  # fmt: skip
    x = Slot((*batch, groups * inputs, *before(lengths, kernel)), dtype)
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    bias = Slot((groups * outputs,), dtype) if one_in(pick, 2) else None
    return x, Slot((*channels, *kernel), dtype), bias, groups


def _unchanged(lengths: Shape, kernel: Shape) -> Shape:
    return lengths


def _sliding(pick: Pick, stride: Shape, padding: Shape, dilation: Shape, spacing: Shape) -> tuple[Sides, Sides]:
    """Return `before` and `after` for `_convolution`, from the wanted numbers of windows. Elements may be left over.

    `padding` is both ends' total, and `spacing` spreads the input out.
    """
    spare = [pick(range(step)) for step in stride]

    def before(counts: Shape, kernel: Shape) -> Shape:
        axes = zip(counts, kernel, stride, spare, padding, dilation, spacing)
        return tuple([
            max(-(-((count - 1) * step + left + reach(side, gap) - pad - 1) // apart) + 1, min(side, 2))
            for count, side, step, left, pad, gap, apart in axes
        ])  # fmt: skip

    def after(counts: Shape, kernel: Shape) -> Shape:
        axes = zip(before(counts, kernel), kernel, stride, padding, dilation, spacing)
        return tuple(
            [(reach(n, apart) + pad - reach(side, gap)) // step + 1 for n, side, step, pad, gap, apart in axes]
        )

    return before, after


def conv(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = op.rank
    kernel, stride, padding, dilation = _geometry(pick, rank)
    params = _compact(stride=stride, padding=padding, dilation=dilation)
    before, after = _sliding(pick, stride, tuple(2 * pad for pad in padding), dilation, (1,) * rank)
    if params["stride"] == 1 and one_in(pick, 4):
        before, after, params["padding"] = _unchanged, _unchanged, "same"
    x, weight, bias, groups = _convolution(pick, dtype, _per_axis(pick, rank, COUNTS[rank]), kernel, before, after)
    return Step(op, (x, weight, bias), {**params, "groups": groups})


def padded_conv(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a convolution whose padding may differ at the two ends, or cut, and whose input may be spread out."""
    rank = op.rank
    kernel, stride, _, dilation = _geometry(pick, rank)
    spacing = _per_axis(pick, rank, (1, 2, 2, 3)) if one_in(pick, 3) else (1,) * rank
    edges = tuple((pick(EDGES), pick(EDGES)) for _ in range(rank))
    before, after = _sliding(pick, stride, tuple(map(sum, edges)), dilation, spacing)
    params = {**_compact(stride=stride, dilation=dilation, input_dilation=spacing), "padding": edges}
    if max(spacing) == 1 and one_in(pick, 4):
        before, after, params["padding"] = _unchanged, _unchanged, pick(("same", "same_lower"))
    x, weight, _, groups = _convolution(pick, dtype, _per_axis(pick, rank, COUNTS[rank]), kernel, before, after)
    return Step(op, (x, weight), {**params, "groups": groups})


def conv_transpose(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = op.rank
    kernel, stride, padding, dilation = _geometry(pick, rank)
    extra = tuple(pick((0, *range(max(step, gap)))) for step, gap in zip(stride, dilation))

    def full(sizes: Shape, kernel: Shape) -> Shape:
        axes = zip(sizes, kernel, stride, dilation)
        return tuple([(size - 1) * step + reach(side, gap) for size, side, step, gap in axes])

    sizes = _per_axis(pick, rank, COUNTS[rank])
    x, weight, bias, groups = _convolution(pick, dtype, sizes, kernel, _unchanged, full, transposed=True)
    padding = tuple(
        min(pad, (length - 1) // 2) for pad, length in zip(padding, full(x.shape[-rank:], weight.shape[2:]))
    )
    params = _compact(stride=stride, padding=padding, output_padding=extra, dilation=dilation)
    return Step(op, (x, weight, bias), {**params, "groups": groups})


def _pooled(
    pick: Pick, dtype: str, counts: Shape, window: Shape, sides: Sides, taps: shapes.Measure
) -> tuple[Slot, Shape, Shape]:
    """Draw a pooling's input, with channels and a batch within a random budget. Return it with `counts` and `window`.

    Those two may change to meet a request. From them, `sides` gives the spatial axes, and `taps` counts the elements
    in one channel's windows.
    """
    budget = _draw_budget(pick) // taps(counts, window)
    channels = _pick_up_to(pick, CHANNELS, budget)
    batch = _leading(pick, budget // channels)
    planes, counts, window = shapes.fitted(
        pick, (*batch, channels), counts, window,
        size=lambda planes, *each: shapes.volume(planes, sides(*each)),
        work=lambda planes, *each: math.prod(planes) * taps(*each),
        growing=2, may_be_empty=range(len(batch)),
    )  # fmt: skip
    return Slot((*planes, *sides(counts, window)), dtype), counts, window


def max_pool(pick: Pick, op: Operator, dtype: str, averages: bool = False) -> Step:
    """Draw a max pooling, or with `averages` an average pooling."""
    rank, wide, ceil_mode = op.rank, one_in(pick, 10), one_in(pick, 2)
    overhang = ceil_mode and not one_in(pick, 6)  # `ceil_mode` matters only if elements are left over.
    kernel = _per_axis(pick, rank, (WIDE if wide else KERNELS)[rank])
    counts = _per_axis(pick, rank, (1, 1, 2) if wide else COUNTS[rank])
    stride = None if one_in(pick, 3) else _per_axis(pick, rank, (2, 2, 3) if overhang else (1, 1, 2, 2, 3))
    spare = [pick(range(1 if overhang and step > 1 else 0, min(step, 4))) for step in stride or kernel]
    wanted_padding = _per_axis(pick, rank, (0, 0, 1, 1, 2, 3))
    dilated = "dilation" in op.params and not wide
    dilation = _per_axis(pick, rank, (1, 1, 1, 1, 2, 3)) if dilated else (1,) * rank

    def padding(kernel: Shape) -> Shape:
        return tuple([min(pad, side // 2) for pad, side in zip(wanted_padding, kernel)])

    def sides(counts: Shape, kernel: Shape) -> Shape:
        # An input shorter than the dilation could miss a window's elements, and torch's avg_pool3d wants a whole one.
        least = kernel if averages and rank == 3 else dilation
        axes = zip(counts, kernel, stride or kernel, spare, padding(kernel), dilation, least)
        return tuple([
            max((count - 1) * step + min(left, step - 1) + reach(side, gap) - 2 * pad, floor)
            for count, side, step, left, pad, gap, floor in axes
        ])  # fmt: skip

    x, _, kernel = _pooled(pick, dtype, counts, kernel, sides, shapes.volume)
    params = _compact(kernel_size=kernel, stride=stride or kernel, padding=padding(kernel), dilation=dilation)
    params |= {"ceil_mode": ceil_mode, "count_include_pad": not one_in(pick, 2)}
    params["stride"] = None if stride in (None, kernel) else params["stride"]
    return Step(op, (x,), {name: params[name] for name in op.params})


def adaptive_pool(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a pooling whose output may divide the input evenly or not, and may be the larger of the two."""
    rank = op.rank
    if one_in(pick, 6):
        counts, factors = tuple(pick((1, 2)) for _ in range(rank)), _per_axis(pick, rank, WIDE[rank])
    else:
        counts, factors = _per_axis(pick, rank, COUNTS[rank]), tuple(pick((2, 1, 1, 3, 0)) for _ in range(rank))
    spare = [pick((0, 0, 1, 2, 3)) for _ in range(rank)]

    def sides(counts: Shape, factors: Shape) -> Shape:
        """Multiply each count by its factor. A factor of 0 makes the input far shorter than the output."""
        return tuple(
            [(count * factor or count // 8) + left or 1 for count, factor, left in zip(counts, factors, spare)]
        )

    def taps(counts: Shape, factors: Shape) -> int:
        return math.prod([size + count for size, count in zip(sides(counts, factors), counts)])

    x, counts, _ = _pooled(pick, dtype, counts, factors, sides, taps)
    return Step(op, (x,), _compact(output_size=counts))


avg_pool = functools.partial(max_pool, averages=True)
