"""How JAX spells the elementwise operators."""

from __future__ import annotations

import jax
from jax.scipy import special  # noqa: F401  The spellings use it.

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import elementwise as shared


def _trunc_divide(x: Arg, y: Arg) -> str:
    if x.dtype != y.dtype or x.scalar or y.scalar or "int" not in (x.dtype or ""):
        raise Unsupported("only integer arrays of one dtype have a truncating division")
    return f"jax.lax.div(*jnp.broadcast_arrays({x}, {y}))"


CALLS: dict[str, Spelling | None] = {
    **shared.calls("jnp", complex_sign=jax.__version_info__ >= (0, 4, 24)),
    **{name: f"special.{name}" for name in shared.SPECIAL},
    "polygamma": "special.polygamma({n}, {0})",
    "rsqrt": "jax.lax.rsqrt",
    "trunc_divide": _trunc_divide,
}
