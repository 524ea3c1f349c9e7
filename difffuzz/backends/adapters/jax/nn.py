"""How JAX spells the layers and losses of neural networks."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.ndimage
import numpy as np

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import nn as shared
from difffuzz.backends.adapters.shared import only_with


def for_each_axis(rank: int, *values: Any) -> list[Any]:
    return [np.broadcast_to(value, rank) for value in values]


def at_least_float32(x: Any) -> Any:
    """JAX would add up a half type in that type, in a window or in the gradient of a broadcast."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def lax_conv(rank: int, x: Any, w: Any, bias: Any, stride: Any, padding: Any, groups: int, **dilations: Any) -> Any:
    batched = x if x.ndim == w.ndim else x[None]
    dilations = {side: gaps.tolist() for side, gaps in dilations.items()}
    y = jax.lax.conv_general_dilated(batched, w, stride.tolist(), padding, feature_group_count=groups, **dilations)
    if bias is not None:
        wide = at_least_float32(bias) if jnp.issubdtype(bias.dtype, jnp.floating) else bias
        y = (y + wide.reshape(-1, *[1] * rank)).astype(y.dtype)
    return y if x.ndim == w.ndim else y[0]


def with_a_batch(layer: Any, x: Any, rank: int) -> Any:
    """Call a layer that needs a batch axis on an input that may lack one."""
    return layer(x) if x.ndim == rank + 2 else layer(x[None])[0]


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


def _padded_conv(rank: int) -> Spelling:
    def spelling(x: Arg, weight: Arg, padding: Any, groups: int, **sizes: Any) -> str:
        stride, spacing, dilation = (
            tuple(np.broadcast_to(sizes[name], rank).tolist()) for name in ("stride", "input_dilation", "dilation")
        )
        if isinstance(padding, str) and max(spacing) > 1:
            raise Unsupported("a spread-out input needs its padding as numbers")
        edges = repr(padding.upper()) if isinstance(padding, str) else padding
        rest = f"{weight}, {stride}, {edges}, {spacing}, {dilation}, feature_group_count={groups}"
        if x.shape is not None and len(x.shape) == rank + 2:
            return f"jax.lax.conv_general_dilated({x}, {rest})"
        return f"with_a_batch(lambda batch: jax.lax.conv_general_dilated(batch, {rest}), {x}, {rank})"

    return spelling


def _hardtanh(x: Arg, min_val: float, max_val: float) -> str:
    return f"jax.nn.hard_tanh({x})" if (min_val, max_val) == (-1, 1) else f"jnp.clip({x}, {min_val}, {max_val})"


def two_pass_moments(x: Any, axes: Any) -> Any:
    """Return the mean and the variance as flax takes them, with use_fast_variance=False."""
    mean = jnp.mean(x, axes, keepdims=True)
    return mean, jnp.mean(jnp.square(x - mean), axes, keepdims=True)


def two_pass_standardize(x: Any, axes: Any, eps: float) -> Any:
    mean, variance = two_pass_moments(x, axes)
    return jax.nn.standardize(x, axes, mean, variance, eps)


def scale_and_shift(y: Any, weight: Any, bias: Any, shape: Any) -> Any:
    y = y if weight is None else y * weight.reshape(shape)
    return y if bias is None else y + bias.reshape(shape)


def last_axes(given: Any, *parameters: Any) -> tuple[int, ...]:
    rank = np.size(given) if given else next((each.ndim for each in parameters if each is not None), 1)
    return tuple(range(-rank, 0))


@functools.partial(jax.jit, static_argnames=("normalized_shape", "eps"))
def layer_norm(x: Any, weight: Any = None, bias: Any = None, *, normalized_shape: Any, eps: float) -> Any:
    axes, wide = last_axes(normalized_shape, weight, bias), at_least_float32(x)
    y = two_pass_standardize(wide, axes, eps)
    return scale_and_shift(y, weight, bias, x.shape[axes[0] :]).astype(x.dtype)


@functools.partial(jax.jit, static_argnames=("normalized_shape", "eps"))
def rms_norm(x: Any, weight: Any = None, *, normalized_shape: Any, eps: float) -> Any:
    axes, wide = last_axes(normalized_shape, weight), at_least_float32(x)
    y = wide * jax.lax.rsqrt(jnp.mean(jnp.square(wide), axes, keepdims=True) + eps)
    return scale_and_shift(y, weight, None, x.shape[axes[0] :]).astype(x.dtype)


@functools.partial(jax.jit, static_argnames=("num_groups", "eps"))
def group_norm(x: Any, weight: Any = None, bias: Any = None, *, num_groups: int, eps: float) -> Any:
    channels = (num_groups, x.shape[1] // num_groups)
    grouped = at_least_float32(x).reshape(len(x), *channels, math.prod(x.shape[2:]))
    y = two_pass_standardize(grouped, (2, 3), eps)
    return scale_and_shift(y, weight, bias, (*channels, 1)).reshape(x.shape).astype(x.dtype)


@functools.partial(
    jax.jit, static_argnames=("training", "momentum", "eps", "spatial", "inverse_variance", "activation")
)
def batch_norm(
    x: Any, mean: Any = None, var: Any = None, weight: Any = None, bias: Any = None,
    *, training: bool, momentum: float, eps: float, spatial: bool, inverse_variance: bool, activation: str | None,
) -> Any:  # fmt: skip
    axes, shape = ((0, *range(2, x.ndim)), x.shape[1:2]) if spatial else ((0,), x.shape[1:])
    kept, wide = [1 if axis in axes else size for axis, size in enumerate(x.shape)], at_least_float32(x)
    statistics = [] if mean is None else [mean, var]
    centre, spread = (
        two_pass_moments(wide, axes) if training else (at_least_float32(s).reshape(kept) for s in statistics)
    )
    inverse = spread if inverse_variance else jax.lax.rsqrt(spread + eps)
    y = scale_and_shift((wide - centre) * inverse, weight, bias, kept).astype(x.dtype)
    if training:
        count = math.prod(x.shape[axis] for axis in axes)
        fresh = (centre.reshape(shape), spread.reshape(shape) * (count / (count - 1)))
        statistics = [(old * (1 - momentum) + new * momentum).astype(old.dtype) for old, new in zip(statistics, fresh)]
        statistics += [centre.reshape(shape), inverse.reshape(shape)]
    return (getattr(jax.nn, activation)(y) if activation else y, *statistics)


def heads_first_attention(q: Any, k: Any, v: Any, mask: Any = None, bias: Any = None, **settings: Any) -> Any:
    """JAX has the positions before the heads."""
    query, key, value = [each.swapaxes(-2, -3) if each.ndim > 2 else each[:, None] for each in (q, k, v)]
    y = jax.nn.dot_product_attention(query, key, value, bias=bias, mask=mask, **settings)
    return y.swapaxes(-2, -3) if q.ndim > 2 else y[:, 0]


compiled_attention = jax.jit(heads_first_attention, static_argnames=("is_causal", "scale"))


def _attention(q: Arg, k: Arg, v: Arg, *masks: Arg | None, is_causal: bool, scale: float | None) -> str:
    if k.shape and v.shape and k.shape != v.shape:
        raise Unsupported("keys and values must have one shape")
    # One compile is far quicker than one for each step, but on the CPU float16 runs only step by step.
    name = "heads_first_attention" if q.dtype == "float16" else "compiled_attention"
    return f"{name}({', '.join(map(str, (q, k, v, *masks)))}, is_causal={is_causal}, scale={scale})"


NORMS = ("layer_norm", "rms_norm", "group_norm", "batch_norm")


def identity_of(operation: Any, x: Any) -> Any:
    """JAX knows a sum, a maximum or a minimum by it, and can differentiate only those."""
    low, high = (-np.inf, np.inf) if x.dtype.kind != "b" else (False, True)
    if x.dtype.kind in "iu":
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return np.array({jax.lax.add: 0, jax.lax.max: low, jax.lax.min: high}[operation], x.dtype)


def _reduce_window(operation: str) -> Spelling:
    def spelling(x: Arg, padding: Any, **sizes: Any) -> str:
        words = [f"{key}={n if isinstance(n, tuple) else f'({n},) * {x}.ndim'}" for key, n in sizes.items()]
        words.append(f"padding={padding.upper() if isinstance(padding, str) else padding!r}")
        return f"jax.lax.reduce_window({x}, identity_of({operation}, {x}), {operation}, {', '.join(words)})"

    return spelling


def _resize(x: Arg, shape: tuple[int, ...] | None, method: str = "nearest", antialias: bool = True) -> str:
    return f"jax.image.resize({x}, {f'{x}.shape' if shape is None else shape}, {method!r}, antialias={antialias})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"jax.nn.{name}" for name in ("relu", "sigmoid", "silu", "elu", "leaky_relu")},
    **{name: f"jax.nn.{name}" for name in ("softmax", "log_softmax", "logsumexp")},
    "gelu": lambda x, approximate: f"jax.nn.gelu({x}, approximate={approximate == 'tanh'})",
    "softplus": only_with("jax.nn.softplus({0})", "softplus has no beta", beta=1),
    "hardtanh": _hardtanh,
    "hardswish": "jax.nn.hard_swish",
    "scaled_dot_product_attention": _attention if hasattr(jax.nn, "dot_product_attention") else None,
    **{name: name for name in NORMS},
    **{name: _layer(*window) for name, window in shared.WINDOWED.items()},
    **{name: _padded_conv(rank) for name, rank in shared.PADDED_CONVOLUTIONS.items()},
    **dict.fromkeys(shared.LOSSES),
    **dict.fromkeys(shared.SPATIAL),
    "resize_image": _resize,
    "resize_image_nearest": _resize,
    "map_coordinates": "jax.scipy.ndimage.map_coordinates({0}, list({1}), {order}, {mode}, {cval})",
    "reduce_window_sum": _reduce_window("jax.lax.add"),
    "reduce_window_max": _reduce_window("jax.lax.max"),
    "reduce_window_min": _reduce_window("jax.lax.min"),
    "convolve": "jnp.convolve",
    "correlate": "jnp.correlate",
}
COMPOSED = {*NORMS, *shared.WINDOWED}
