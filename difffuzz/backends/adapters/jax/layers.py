"""How JAX spells convolution, pooling, linear layers and data movement."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters.numpy.layers import WINDOWED, affine_calls, joining, subscript


def for_each_axis(rank: int, *values: Any) -> list[Any]:
    return [np.broadcast_to(value, rank) for value in values]


def at_least_float32(x: Any) -> Any:
    """JAX would add up a half type in that type, in a window or in the gradient of a broadcast."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def lax_conv(rank: int, x: Any, w: Any, bias: Any, stride: Any, padding: Any, groups: int, **dilations: Any) -> Any:
    batched = x if x.ndim == w.ndim else x[None]
    dilations = {side: gaps.tolist() for side, gaps in dilations.items()}
    y = jax.lax.conv_general_dilated(batched, w, stride.tolist(), padding, feature_group_count=groups, **dilations)
    y = y if bias is None else (y + at_least_float32(bias).reshape(-1, *[1] * rank)).astype(y.dtype)
    return y if x.ndim == w.ndim else y[0]


def conv(rank: int, x: Any, w: Any, bias: Any = None, *, stride: Any, padding: Any, dilation: Any, groups: int) -> Any:
    stride, dilation = for_each_axis(rank, stride, dilation)
    edges = padding.upper() if isinstance(padding, str) else [(p, p) for p in np.broadcast_to(padding, rank).tolist()]
    return lax_conv(rank, x, w, bias, stride, edges, groups, rhs_dilation=dilation)


def conv_transpose(
    rank: int, x: Any, w: Any, bias: Any = None, *, stride: Any, padding: Any, output_padding: Any, dilation: Any,
    groups: int,
) -> Any:  # fmt: skip
    """As `lax.conv_transpose` does it, which has no groups: a flipped kernel slides over the spread-out input."""
    stride, padding, extra, dilation, ones = for_each_axis(rank, stride, padding, output_padding, dilation, 1)
    kernel = w.shape[2:]
    w = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2).reshape(groups * w.shape[1], -1, *kernel)
    before = dilation * (np.array(kernel) - 1) - padding
    edges = list(zip(before.tolist(), (before + extra).tolist()))
    flipped = jnp.flip(w, range(2, w.ndim))
    return lax_conv(rank, x, flipped, bias, ones, edges, groups, lhs_dilation=stride, rhs_dilation=dilation)


def pool_windows(rank: int, x: Any, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, dilation: Any) -> Any:
    """The arguments of `lax.reduce_window`. Ceil mode becomes more padding at the end."""
    kernel, stride, padding, dilation = for_each_axis(rank, kernel_size, stride or kernel_size, padding, dilation)
    sizes, span = np.array(x.shape[-rank:]), dilation * (kernel - 1) + 1
    last = (sizes + 2 * padding - span + (stride - 1) * ceil_mode) // stride * stride
    last = np.where(last >= sizes + padding, last - stride, last)
    edges = zip(padding.tolist(), np.maximum(last + span - sizes - padding, padding).tolist())
    ones = [1] * (x.ndim - rank)
    return {
        "window_dimensions": ones + kernel.tolist(),
        "window_strides": ones + stride.tolist(),
        "padding": [(0, 0)] * len(ones) + list(edges),
        "window_dilation": ones + dilation.tolist(),
    }


def max_pool(rank: int, x: Any, **window: Any) -> Any:
    lowest = np.array(-np.inf if jnp.issubdtype(x.dtype, jnp.floating) else np.iinfo(x.dtype).min, x.dtype)
    return jax.lax.reduce_window(x, lowest, jax.lax.max, **pool_windows(rank, x, **window))


def avg_pool(rank: int, x: Any, count_include_pad: bool, **window: Any) -> Any:
    windows = pool_windows(rank, x, dilation=1, **window)
    sums = jax.lax.reduce_window(at_least_float32(x), 0.0, jax.lax.add, **windows)
    counts = np.ones((), sums.dtype)
    for axis in range(-rank, 0):
        pad = windows["padding"][axis][0]
        starts = np.arange(sums.shape[axis]) * windows["window_strides"][axis] - pad
        counted = (-pad, x.shape[axis] + pad) if count_include_pad else (0, x.shape[axis])
        lengths = np.clip(starts + windows["window_dimensions"][axis], *counted) - np.clip(starts, *counted)
        counts = np.multiply.outer(counts, lengths.astype(sums.dtype))
    return (sums / counts).astype(x.dtype)


def adaptive_pool(reduce: Any, rank: int, x: Any, output_size: Any) -> Any:
    """The windows differ in length, so they are gathered, and reduced under a mask."""
    patches, inside = at_least_float32(x), np.ones((), bool)
    for size, count in zip(x.shape[-rank:], np.broadcast_to(output_size, rank)):
        count = count or size
        starts, stops = np.arange(count) * size // count, -(np.arange(1, count + 1) * -size // count)
        taps = starts[:, None] + np.arange(max(stops - starts))
        patches = jnp.take(patches, taps, x.ndim - rank + inside.ndim, mode="clip")
        inside = np.logical_and.outer(inside, taps < stops[:, None])
    return reduce(patches, axis=tuple(range(-1, -2 * rank, -2)), where=inside).astype(x.dtype)


adaptive_max_pool = functools.partial(adaptive_pool, functools.partial(jnp.max, initial=-np.inf))
adaptive_avg_pool = functools.partial(adaptive_pool, jnp.mean)


@functools.lru_cache(256)
def compiled_layer(layer: Any, rank: int, **params: Any) -> Any:
    """One compile for the whole layer, as for the functions of `jnp`, and not one for each of its steps."""
    return jax.jit(functools.partial(layer, rank, **params))


def _layer(helper: str, rank: int) -> Spelling:
    def spelling(*operands: Arg | None, **params: object) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in params.items())
        return f"compiled_layer({helper}, {rank}, {keywords})({', '.join(map(str, operands))})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    "slice": subscript,
    "concat": joining("jnp.concatenate"),
    "stack": joining("jnp.stack"),
    "reshape": "jnp.reshape({0}, {shape})",
    "permute_dims": "jnp.transpose",
    **affine_calls("jnp"),
    **{name: _layer(*WINDOWED[name]) for name in WINDOWED},
}
COMPOSED: set[str] = {*affine_calls("jnp"), *WINDOWED}
