"""Draw functions for resizing, sampling, patches and windows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.operators.nn.windows import reach
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import settings
from difffuzz.strategies.families.nn.windows import EDGES
from difffuzz.strategies.template import Slot, Step, maybe_reversed, one_in

BATCHES = (*(1, 2) * 12, *(3,) * 5, 17, 0)
CHANNELS = (1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 8, 9, 16, 17, 33, 64, 70)
# The lengths of a spatial axis, by the number of such axes.
SIDES = {
    1: (2, 3, 4, 5, 7, 8, 9, 10, 16, 17, 33, 70, 257, 1025, 1),
    2: (2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 10, 16, 17, 33, 70, 1),
    3: (2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 1),
    4: (2, 2, 3, 4, 5, 1),
}
FACTORS = (2.0, 2.0, 0.5, 0.5, 1.0, 1.0, 3.0, 1.5, 0.75, 0.25, 1.1, 1.3, 1.7, 2.1, 2.5, 0.3, 0.6, 0.9, 1 / 3, 4.0)
MOST_RESULTS = 6000  # Elements in one resized image.
MOST_ENLARGED = 3  # Along an axis, where a size is asked for.
SAMPLE_WORK = 10  # Of one interpolated element, in the units of `shapes.MOST_WORK`.
SETTINGS: dict[str, tuple[Any, ...]] = {
    "align_corners": (False, False, True),
    "antialias": (False, True),
    "ceil_mode": (False, False, True),
    "method": ("linear", "linear", "cubic", "cubic", "lanczos3", "lanczos5"),
    "padding_mode": ("zeros", "border", "reflection"),
    "order": (1, 1, 0),
    "cval": (0.0, 0.0, 1.0, -2.5, 0.1),
    "norm_type": (2.0, 2.0, 2.0, 1.0, 3.0, 4.0, 1.5, 0.5, "inf"),
    "alpha": (1e-4, 1.0, 1.0, 0.1, 0.5, 0.0),
    "beta": (0.75, 0.75, 0.5, 1.0, 2.0, 0.0, -0.5),
    "k": (1.0, 1.0, 2.0, 0.1, 0.0),
}


def _per_axis(pick: Pick, rank: int, options: Sequence[Any]) -> tuple[Any, ...]:
    """Draw an option for each spatial axis, often the same for all."""
    return (pick(options),) * rank if rank > 1 and one_in(pick, 3) else tuple(pick(options) for _ in range(rank))


def _compact(values: tuple[Any, ...]) -> Any:
    """Return one number if it is the same for all axes."""
    return values[0] if len(set(values)) == 1 else values


def _planes(pick: Pick, cost: int, unbatched: bool = False) -> Shape:
    """Draw the batch and channel axes, within a random budget of elements. Each channel takes `cost` of them."""
    budget = pick((*(4000,) * 10, 20_000, 80_000)) // max(cost, 1)
    channels = pick([n for n in CHANNELS if n <= max(budget, 1)])
    batch = pick([n for n in BATCHES if n <= max(budget // channels, 1)])
    return (channels,) if unbatched and one_in(pick, 8) else (batch, channels)


def _images(
    pick: Pick, *groups: Shape, pixels: shapes.Measure, taps: shapes.Measure, unbatched: bool = False, growing: int = 1
) -> tuple[Shape, ...]:
    """Draw batch and channel axes, and return them and the groups of lengths as they meet a request.

    From the groups, `pixels` counts the elements of one channel, and `taps` its work. The first `growing` may grow.
    """
    planes = _planes(pick, taps(*groups), unbatched)
    return shapes.fitted(
        pick, planes, *groups,
        size=lambda planes, *each: math.prod(planes) * pixels(*each),
        work=lambda planes, *each: math.prod(planes) * taps(*each),
        growing=1 + growing, may_be_empty=range(len(planes) - 1),
    )  # fmt: skip


def _resized_length(pick: Pick, size: int, options: Sequence[int]) -> int:
    return pick((pick(options), pick(options), pick(options), size, size, 2 * size, -(-size // 2), size + 1, 1))


def _resizing(pick: Pick, sizes: Shape, lengths: Shape) -> tuple[Shape, Shape, Shape]:
    """Draw the batch and channel axes of a resize. Return them and the sides before and after, as requested."""
    planes = _planes(pick, math.prod(map(max, sizes, lengths)))
    if not (shapes.wants_few(pick) or shapes.wants_many(pick)):
        return planes, sizes, lengths
    ratios = [min(length / size, MOST_ENLARGED) for size, length in zip(sizes, lengths)]

    def after(sides: Shape) -> Shape:
        return tuple([max(round(side * ratio), 1) for side, ratio in zip(sides, ratios)])

    def work(planes: Shape, sides: Shape) -> int:
        return SAMPLE_WORK * math.prod(planes) * math.prod(map(max, sides, after(sides)))

    planes, sizes = shapes.fitted(pick, planes, sizes, work=work, may_be_empty=(0,))
    return planes, sizes, after(sizes)


def interpolate(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = op.rank or pick((2, 2, 2, 1, 3))
    sizes, params = _per_axis(pick, rank, SIDES[rank]), settings(pick, op, SETTINGS)
    if one_in(pick, 2):
        lengths = sizes if one_in(pick, 12) else tuple(_resized_length(pick, size, SIDES[rank]) for size in sizes)
        planes, sizes, lengths = _resizing(pick, sizes, lengths)
        params["size"] = _compact(lengths)
    else:
        factors = _per_axis(pick, rank, FACTORS)
        factors = factors if math.prod((*sizes, *factors)) <= MOST_RESULTS else tuple(min(by, 1.5) for by in factors)
        planes, sizes, _ = _resizing(pick, sizes, tuple(math.ceil(n * by) for n, by in zip(sizes, factors)))
        factors = tuple(by if n * by >= 1 else 1.0 for n, by in zip(sizes, factors))
        params |= {"scale_factor": _compact(factors), "recompute_scale_factor": one_in(pick, 4)}
    return Step(op, (Slot((*planes, *sizes), dtype),), params)


def resized_image(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a resize in which any axes may change, and the others may stand before or after them."""
    rank = pick((2, 2, 2, 1, 1, 3))
    sizes = _per_axis(pick, rank, SIDES[rank])
    planes, sizes, lengths = _resizing(pick, sizes, tuple(_resized_length(pick, size, SIDES[rank]) for size in sizes))
    # JAX makes a dense matrix for each axis that changes.
    lengths = tuple(max(min(length, shapes.MOST_WORK // size), 1) for size, length in zip(sizes, lengths))
    batch, channels = (size or 1 for size in planes)
    arrangements: list[tuple[Shape, Shape]] = [((batch, channels), ()), ((batch,), (channels,))]
    if not shapes.wants_many(pick):
        arrangements += [((), (channels,)), ((), ())]
    before, after = pick(arrangements)
    params = {"shape": (*before, *lengths, *after), **settings(pick, op, SETTINGS)}
    return Step(op, (Slot((*before, *sizes, *after), dtype),), params)


def _wrapped(values: Array, limit: Any) -> Array:
    """Wrap finite values into the range from -limit to limit."""
    return np.where(np.isfinite(values), np.fmod(values, limit), values)


def grid_sample(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = op.rank
    sizes, points = _per_axis(pick, rank, SIDES[rank]), _per_axis(pick, rank, [n for n in SIDES[rank] if n <= 17])
    planes = _planes(pick, max(math.prod(sizes), math.prod(points) * rank))

    def size(planes: Shape, sizes: Shape, points: Shape) -> int:
        return max(shapes.volume(planes, sizes), shapes.volume(planes[:1], points) * rank)

    def work(planes: Shape, sizes: Shape, points: Shape) -> int:
        return math.prod(planes) * (math.prod(sizes) + math.prod(points) * SAMPLE_WORK * rank**2)

    (batch, channels), sizes, points = shapes.fitted(
        pick, planes, sizes, points, size=size, work=work, may_be_empty=[0]
    )
    limit, align = pick((1.0625, 1.0625, 1.0625, 1.625, 4.5, None, 0)), pick((False, True))

    def positions(values: Array) -> Array:
        if limit:
            return _wrapped(values, limit)
        lengths = np.array(sizes[::-1])  # On the samples and halfway between them, and a little way outside.
        return np.rint(_wrapped(values, lengths + 3)) / np.maximum(lengths - align, 1)

    grid = Slot((batch, *points, rank), dtype, domain=None if limit is None else positions)
    cubic = ("bicubic", "bicubic") if rank == 2 else ()
    mode = pick(("bilinear", "bilinear", "nearest", *cubic))
    params = {**settings(pick, op, SETTINGS), "mode": mode, "align_corners": align}
    return Step(op, (Slot((batch, channels, *sizes), dtype), grid), params)


def map_coordinates(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = pick((2, 2, 1, 1, 3))
    sizes, points = shapes.fitted(
        pick, _per_axis(pick, rank, SIDES[rank]), shapes.shape(shapes.secondary(pick), (1, 1, 2, 3, 0), 5000),
        size=lambda sizes, points: max(math.prod(sizes), rank * math.prod(points)),
        growing=1,
    )  # fmt: skip
    lengths = np.reshape(sizes, (rank, *[1] * len(points)))
    domain = pick((lambda v: np.abs(_wrapped(v, lengths)), lambda v: _wrapped(v, 2 * lengths + 1), None))
    params = {**settings(pick, op, SETTINGS), "mode": pick(("constant", "nearest", "wrap", "mirror", "reflect"))}
    return Step(op, (Slot(sizes, dtype), Slot((rank, *points), dtype, domain=domain)), params)


def affine_grid(pick: Pick, op: Operator, dtype: str) -> Step:
    rank = pick((2, 2, 3))
    batch, size = shapes.fitted(
        pick, (pick(BATCHES) or 1,), _per_axis(pick, rank, SIDES[rank]),
        size=lambda batch, _: batch[0] * rank * (rank + 1),
        work=lambda batch, size: shapes.volume(batch, size) * rank * (rank + 1),
        growing=1,
    )  # fmt: skip
    return Step(op, (Slot((*batch, rank, rank + 1), dtype),), {**settings(pick, op, SETTINGS), "size": size})


def _fitting(pick: Pick, stride: Shape | None, padding: Shape, dilation: Shape) -> Callable[[Shape, Shape], Shape]:
    """Return a function that gives the lengths which fit so many windows of a kernel, perhaps with elements to spare.

    `padding` is both ends' total. Without a `stride`, the windows lie side by side.
    """
    spare = [pick(range(6)) for _ in padding]

    def sides(counts: Shape, kernel: Shape) -> Shape:
        axes = zip(counts, kernel, stride or kernel, spare, padding, dilation)
        return tuple([max((n - 1) * s + left % s + reach(k, gap) - pad, 1) for n, k, s, left, pad, gap in axes])

    return sides


def _windows(pick: Pick, rank: int) -> tuple[Shape, Shape, Shape]:
    """Draw how many windows there are along each axis, their sides and their strides."""
    kernels = (2, 2, 3, 3, 1, 4, 5, 7, 16, 70)[: {1: 10, 2: 8}.get(rank, 5)]
    counts = [n for n in SIDES[rank] if n**rank <= 300]
    return _per_axis(pick, rank, counts), _per_axis(pick, rank, kernels), _per_axis(pick, rank, (1, 1, 2, 2, 3))


DILATIONS = (1, 1, 1, 2, 3)


def patches(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an image that is cut into patches (`unfold`), or patches that are summed into one (`fold`)."""
    counts, kernel, stride = _windows(pick, 2)
    padding, dilation = _per_axis(pick, 2, (0, 0, 1, 2, 3)), _per_axis(pick, 2, DILATIONS)
    sides, folds = _fitting(pick, stride, tuple(2 * pad for pad in padding), dilation), "output_size" in op.params

    def taps(counts: Shape, kernel: Shape) -> int:
        """Count the elements of one channel's patches. Wide padding makes more of them than `counts` asks for."""
        axes = zip(sides(counts, kernel), kernel, stride, padding, dilation)
        return math.prod([k * ((n + 2 * pad - reach(k, gap)) // s + 1) for n, k, s, pad, gap in axes])

    pixels = taps if folds else lambda *groups: math.prod(sides(*groups))
    (*batch, channels), counts, kernel = _images(pick, counts, kernel, pixels=pixels, taps=taps, unbatched=True)
    sizes, count = sides(counts, kernel), taps(counts, kernel) // math.prod(kernel)
    params = {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation, "output_size": sizes}
    shape = (channels * math.prod(kernel), count) if folds else (channels, *sizes)
    return Step(op, (Slot((*batch, *shape), dtype),), {name: _compact(params[name]) for name in op.params})


def shuffled_pixels(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an image whose channels become pixels, or whose pixels become channels."""
    factor, sizes = pick((2, 2, 3, 3, 4, 1, 5)), _per_axis(pick, 2, SIDES[2][:-3] + SIDES[2][-1:])
    planes = (*pick(((), (), (), (), (2,), (1, 3))), *_planes(pick, math.prod(sizes) * factor**2, unbatched=True))
    (*batch, channels), (height, width) = shapes.fitted(
        pick,
        planes,
        sizes,
        size=lambda *groups: shapes.volume(*groups) * factor**2,
        may_be_empty=range(len(planes) - 1),
    )
    deep, wide = (channels * factor**2, height, width), (channels, height * factor, width * factor)
    shape = (*batch, *(deep if op.name == "pixel_shuffle" else wide))
    return Step(op, (Slot(shape, dtype),), {"factor": factor})


def _with_channels(pick: Pick, dtype: str, times: int, cost: int) -> Slot:
    """Draw images whose channels are a multiple of `times`. Each pixel counts `cost` times in `_planes`'s budget."""
    rank = pick((2, 2, 2, 1, 3, 4))
    sizes = _per_axis(pick, rank, [n for n in SIDES[rank] if n**rank <= 300])
    (batch, channels), sizes = _images(
        pick, sizes, pixels=lambda sizes: math.prod(sizes) * times, taps=lambda sizes: math.prod(sizes) * cost
    )
    return Slot((batch, channels * times, *sizes), dtype)


def shuffled_channels(pick: Pick, op: Operator, dtype: str) -> Step:
    groups = pick((2, 2, 3, 3, 4, 1, 8, 17))
    return Step(op, (_with_channels(pick, dtype, times=groups, cost=groups),), {"groups": groups})


def local_response(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a normalisation over a window of neighbouring channels."""
    x = _with_channels(pick, dtype, times=1, cost=2)
    return Step(op, (x,), {"size": pick((2, 3, 5, 1, 4, 9)), **settings(pick, op, SETTINGS)})


def window(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a `reduce_window`, with any strides, dilations and padding."""
    rank = pick((1, 1, 2, 2, 2, 3, 4))
    (counts, kernel, stride), dilation = _windows(pick, rank), _per_axis(pick, rank, DILATIONS)
    if rank == 1 and one_in(pick, 6):
        counts, kernel = (pick((1, 2, 5)),), (pick((300, 2100, 4099)),)
    spacing = _per_axis(pick, rank, DILATIONS) if one_in(pick, 3) else (1,) * rank
    edges = tuple((pick(EDGES), pick(EDGES)) for _ in range(rank))
    padding = pick(("valid", "same", edges, edges))
    extra = tuple(map(sum, edges)) if padding == edges else (0,) * rank
    spread = _fitting(pick, stride, extra, dilation)

    def sides(counts: Shape, kernel: Shape) -> Shape:
        return tuple([-(-(n - 1) // gap) + 1 for n, gap in zip(spread(counts, kernel), spacing)])

    def work(counts: Shape, kernel: Shape) -> int:
        padded = [reach(n, gap) + max(pad, 0) for n, gap, pad in zip(sides(counts, kernel), spacing, extra)]
        return math.prod([k * -(-n // s) for n, k, s in zip(padded, kernel, stride)])

    counts, kernel = shapes.fitted(
        pick, counts, kernel, size=lambda *each: math.prod(sides(*each)), work=work, growing=1
    )
    params = {"window_dimensions": _compact(kernel), "window_strides": _compact(stride)}
    params |= {"base_dilation": _compact(spacing), "window_dilation": _compact(dilation), "padding": padding}
    return Step(op, (Slot(sides(counts, kernel), dtype),), params)


def _pool(pick: Pick, rank: int) -> tuple[Shape, Shape, Shape | None]:
    """Draw as `_windows` does, but half the time with no stride, so that the windows lie side by side."""
    counts, kernel, stride = _windows(pick, rank)
    return counts, kernel, None if one_in(pick, 2) else stride


def _pool_params(kernel: Shape, stride: Shape | None) -> dict[str, Any]:
    return {"kernel_size": _compact(kernel), "stride": _compact(stride) if stride and stride != kernel else None}


def lp_pool(pick: Pick, op: Operator, dtype: str) -> Step:
    counts, kernel, stride = _pool(pick, op.rank)
    sides = _fitting(pick, stride, padding=(0,) * op.rank, dilation=(1,) * op.rank)
    planes, counts, kernel = _images(
        pick, counts, kernel, pixels=lambda *each: math.prod(sides(*each)), taps=shapes.volume, unbatched=True
    )
    sizes, params = sides(counts, kernel), _pool_params(kernel, stride) | settings(pick, op, SETTINGS)
    signed = params["norm_type"] in (1, 2, 4, "inf") or one_in(pick, 5)
    return Step(op, (Slot((*planes, *sizes), dtype, domain=None if signed else np.abs),), params)


def max_unpool(pick: Pick, op: Operator, dtype: str) -> Step:
    counts, kernel, given_stride = _pool(pick, op.rank)

    def unpadded(counts: Shape, kernel: Shape) -> int:
        return math.prod([(n - 1) * s + k for n, k, s in zip(counts, kernel, given_stride or kernel)])

    planes, counts, kernel = _images(
        pick, counts, kernel, pixels=lambda counts, _: math.prod(counts), taps=unpadded, unbatched=True
    )
    stride, params = given_stride or kernel, _pool_params(kernel, given_stride)
    padding = tuple(pick((0, 0, (side - 1) // 2)) for side in kernel)
    sizes = tuple((n - 1) * s + k - 2 * pad for n, k, s, pad in zip(counts, kernel, stride, padding))
    if one_in(pick, 2):
        params["output_size"] = sizes = tuple(max(n + pick(range(1 - s, s)), 1) for n, s in zip(sizes, stride))
    count, outputs, repeats = math.prod(counts), math.prod(sizes), one_in(pick, 6)

    def places(values: Array) -> Array:
        """Map integers to distinct positions: each value's rank picks a stretch of the output that is its own."""
        if repeats or outputs < count:
            return values % outputs
        ranks = values.reshape(-1, count).argsort(-1, kind="stable").reshape(values.shape)
        return ranks * (outputs // count) + values % (outputs // count) + outputs % count * (ranks >= count // 2)

    shape = (*planes, *counts)
    return Step(op, (Slot(shape, dtype), Slot(shape, "int64", domain=places)), {**params, "padding": _compact(padding)})


def signals(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two vectors to convolve. Short kernels have loops of their own, so every small length is drawn."""
    long = max(shapes.shape(pick, (1,), shapes.MOST_ELEMENTS if shapes.wants_many(pick) else 10_000)[0], 1)
    most = max(long, 13) if shapes.wants_few(pick) else max(100_000 // long, 13)
    short = pick([n for n in (*range(1, 14), *range(2, 6), *shapes.VECTOR[:9], 257, long) if n <= most])
    operands = maybe_reversed(pick, (Slot((long,), dtype), Slot((short,), dtype)), 3)
    return Step(op, operands, {"mode": pick(("full", "same", "valid"))})
