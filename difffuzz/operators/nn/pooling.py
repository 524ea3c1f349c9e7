"""Pooling over fixed and adaptive windows, with torch's parameters and order of axes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FLOATS, NUMBERS, Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball
from difffuzz.operators.nn import windows
from difffuzz.operators.nn.windows import Sizes, per_axis, reach
from difffuzz.operators.rows import unchanged
from difffuzz.operators.validate import require


def spatial(x: Ball, rank: int) -> Shape:
    """Return the lengths of the spatial axes."""
    if len(x.row_shape) not in (rank + 1, rank + 2) or 0 in x.shape[-rank - 1 :]:
        raise ValueError(f"the input must have channels and {rank} spatial axes, none of them empty")
    return x.shape[-rank:]


def sliding(size: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> Array:
    """Return the windows along one axis. In ceil mode the last may overhang, unless it would start in the padding."""
    require(2 * padding <= kernel, "the padding must be at most half of the kernel size")
    overhang = stride - 1 if ceil_mode else 0
    count = (size + 2 * padding - reach(kernel, dilation) + overhang) // stride + 1
    if (count - 1) * stride >= size + padding:
        count -= 1
    return windows.positions(count, kernel, stride, padding, dilation)


def fixed(
    sizes: Shape, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> list[Array]:
    """Return the windows along each axis, for a kernel of fixed size."""
    rank = len(sizes)
    kernels, strides = per_axis(kernel_size, rank), per_axis(kernel_size if stride in (None, ()) else stride, rank)
    axes = zip(sizes, kernels, strides, per_axis(padding, rank, 0), per_axis(dilation, rank))
    return [sliding(*axis, ceil_mode) for axis in axes]


def _adaptive(sizes: Shape, output_size: int | tuple[int | None, ...]) -> list[Array]:
    """Return the windows along each axis. Window i of n goes from floor(i * size / n) to ceil((i + 1) * size / n)."""
    if isinstance(output_size, tuple) and len(output_size) == len(sizes):
        output_size = tuple(size if count is None else count for size, count in zip(sizes, output_size))
    axes = []
    for size, count in zip(sizes, per_axis(output_size, len(sizes))):
        windows.require_room(count)
        edges = np.arange(count + 1)[:, None] * size
        starts, stops = edges[:-1] // count, -(-edges[1:] // count)
        taps = starts + np.arange(np.max(stops - starts))
        axes.append(np.where(taps < stops, taps, -1))
    return axes


def _arranged(pooled: Ball, axes: list[Array]) -> Ball:
    return arrays.reshape(pooled, (*pooled.shape[:-1], *map(len, axes)))


def _largest(x: Ball, axes: list[Array]) -> Ball:
    taps = windows.flat_taps(axes, x.shape[-len(axes) :])
    require(not np.any(taps.max(1) < 0), "a window holds nothing but padding")
    lowest = x.math.exactly(-np.inf if x.math.floating else limits(x.math.dtype)[0])
    return _arranged(arrays.largest(arrays.where(taps >= 0, windows.gather(x, taps, len(axes)), lowest), -1), axes)


def _average(x: Ball, axes: list[Array], counted_padding: Shape) -> Ball:
    sizes = x.shape[-len(axes) :]
    sums = arrays.total(windows.gather(x, windows.flat_taps(axes, sizes), len(axes)), -1)
    counts = [((taps >= -pad) & (taps < size + pad)).sum(1) for taps, size, pad in zip(axes, sizes, counted_padding)]
    # A kernel may multiply by the reciprocal, or divide by each side of the window in turn, going back as well.
    share = f.within(1 / x.math.exactly(functools.reduce(np.multiply.outer, counts).ravel()), 1)
    return _arranged(sums * share, axes)


def max_pool(rank: int, x: Ball, **window: Any) -> Ball:
    return _largest(x, fixed(spatial(x, rank), **window))


def avg_pool(rank: int, x: Ball, count_include_pad: bool, **window: Any) -> Ball:
    """Average each window. What one overhangs in ceil mode is never counted."""
    axes = fixed(spatial(x, rank), dilation=1, **window)
    return _average(x, axes, per_axis(window["padding"] if count_include_pad else 0, rank, 0))


def adaptive_max_pool(rank: int, x: Ball, output_size: Sizes) -> Ball:
    return _largest(x, _adaptive(spatial(x, rank), output_size))


def adaptive_avg_pool(rank: int, x: Ball, output_size: Sizes) -> Ball:
    return _average(x, _adaptive(spatial(x, rank), output_size), (0,) * rank)


def _pools(reference: Callable[..., Ball], dtypes: tuple[str, ...], weight: float, **params: Any) -> list[Operator]:
    name, draw = reference.__name__, "adaptive_pool" if "output_size" in params else reference.__name__
    return [
        Operator(
            f"{name}{rank}d", "pooling", draw, functools.partial(reference, rank), dtypes,
            params=params, rank=rank, derivatives=2, weight=weight * (0.6 if rank == 1 else 1), row_rule=unchanged,
        )
        for rank in (1, 2, 3)
    ]  # fmt: skip


WINDOW = {"kernel_size": 2, "stride": None, "padding": 0, "ceil_mode": False}

OPERATORS = [
    *_pools(max_pool, NUMBERS, 3, **WINDOW, dilation=1),
    *_pools(avg_pool, FLOATS, 3, **WINDOW, count_include_pad=True),
    *_pools(adaptive_max_pool, FLOATS, 1.5, output_size=1),
    *_pools(adaptive_avg_pool, FLOATS, 2.5, output_size=1),
]
