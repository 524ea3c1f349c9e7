"""How JAX spells normalisation, softmax, attention and activations."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from difffuzz.backends.adapter import Arg, Spelling, Unsupported


def _softplus(x: Arg, beta: float) -> str:
    if beta != 1:
        raise Unsupported("softplus has no beta")
    return f"jax.nn.softplus({x})"


def _hardtanh(x: Arg, min_val: float, max_val: float) -> str:
    return f"jax.nn.hard_tanh({x})" if (min_val, max_val) == (-1, 1) else f"jnp.clip({x}, {min_val}, {max_val})"


def at_least_single(x: Any) -> Any:
    return x.astype(jnp.promote_types(x.dtype, "float32"))


def two_pass_moments(x: Any, axes: Any) -> Any:
    """As flax takes them, with use_fast_variance=False."""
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
    axes, wide = last_axes(normalized_shape, weight, bias), at_least_single(x)
    y = two_pass_standardize(wide, axes, eps)
    return scale_and_shift(y, weight, bias, x.shape[axes[0] :]).astype(x.dtype)


@functools.partial(jax.jit, static_argnames=("normalized_shape", "eps"))
def rms_norm(x: Any, weight: Any = None, *, normalized_shape: Any, eps: float) -> Any:
    axes, wide = last_axes(normalized_shape, weight), at_least_single(x)
    y = wide * jax.lax.rsqrt(jnp.mean(jnp.square(wide), axes, keepdims=True) + eps)
    return scale_and_shift(y, weight, None, x.shape[axes[0] :]).astype(x.dtype)


@functools.partial(jax.jit, static_argnames=("num_groups", "eps"))
def group_norm(x: Any, weight: Any = None, bias: Any = None, *, num_groups: int, eps: float) -> Any:
    channels = (num_groups, x.shape[1] // num_groups)
    grouped = at_least_single(x).reshape(len(x), *channels, math.prod(x.shape[2:]))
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
    kept, wide = [1 if axis in axes else size for axis, size in enumerate(x.shape)], at_least_single(x)
    statistics = [] if mean is None else [mean, var]
    centre, spread = (
        two_pass_moments(wide, axes) if training else (at_least_single(s).reshape(kept) for s in statistics)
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


COMPOSED = {"layer_norm", "rms_norm", "group_norm", "batch_norm"}
CALLS: dict[str, Spelling | None] = {
    **{name: f"jax.nn.{name}" for name in ("relu", "sigmoid", "silu", "elu", "leaky_relu")},
    **{name: f"jax.nn.{name}" for name in ("softmax", "log_softmax", "logsumexp")},
    "gelu": lambda x, approximate: f"jax.nn.gelu({x}, approximate={approximate == 'tanh'})",
    "softplus": _softplus,
    "hardtanh": _hardtanh,
    "hardswish": "jax.nn.hard_swish",
    "scaled_dot_product_attention": _attention if hasattr(jax.nn, "dot_product_attention") else None,
    **{name: name for name in COMPOSED},
}
