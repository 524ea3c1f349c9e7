"""How JAX spells normalisation, softmax, attention and activations."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported


def _softplus(x: Arg, beta: float) -> str:
    if beta != 1:
        raise Unsupported("softplus has no beta")
    return f"jax.nn.softplus({x})"


def _hardtanh(x: Arg, min_val: float, max_val: float) -> str:
    return f"jax.nn.hard_tanh({x})" if (min_val, max_val) == (-1, 1) else f"jnp.clip({x}, {min_val}, {max_val})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"jax.nn.{name}" for name in ("relu", "sigmoid", "silu", "elu", "leaky_relu")},
    **{name: f"jax.nn.{name}" for name in ("softmax", "log_softmax", "logsumexp")},
    "gelu": lambda x, approximate: f"jax.nn.gelu({x}, approximate={approximate == 'tanh'})",
    "softplus": _softplus,
    "hardtanh": _hardtanh,
    "hardswish": "jax.nn.hard_swish",
}
COMPOSED: set[str] = set()
