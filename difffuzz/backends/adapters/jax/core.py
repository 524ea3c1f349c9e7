"""How JAX spells the core operators."""

from __future__ import annotations

import jax

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.numeric import scans


def _trunc_divide(x: Arg, y: Arg) -> str:
    if x.dtype != y.dtype or x.scalar or y.scalar or "int" not in (x.dtype or ""):
        raise Unsupported("only integer arrays of one dtype have a truncating division")
    return f"jax.lax.div(*jnp.broadcast_arrays({x}, {y}))"


def _sign(x: Arg) -> str:
    if "complex" in (x.dtype or "") and jax.__version_info__ < (0, 4, 24):
        raise Unsupported("the sign of a complex number was another function before 0.4.24")
    return f"jnp.sign({x})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"jnp.arc{name[1:]}" for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
    **{
        name: f"jnp.{name}({{0}}, axis={{axis}}, keepdims={{keepdims}}, ddof={{correction}})" for name in ("var", "std")
    },
    "pow": "jnp.power",
    "trunc_divide": _trunc_divide,
    "bitwise_invert": "jnp.invert",
    "bitwise_left_shift": "jnp.left_shift",
    "bitwise_right_shift": "jnp.right_shift",
    "round": lambda x, decimals: f"jnp.round({x}, decimals={decimals})" if decimals else f"jnp.round({x})",
    "sign": _sign,
    "astype": "{0}.astype({dtype})",
    **scans("jnp"),
}


COMPOSED: set[str] = set()
