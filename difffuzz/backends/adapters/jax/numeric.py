"""How JAX spells numerical and special functions beyond the standard, and FFTs."""

from __future__ import annotations

from jax.scipy import special  # noqa: F401  The spellings use it.

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import numeric

CALLS: dict[str, Spelling | None] = {
    **{name: f"special.{name}" for name in numeric.SPECIAL},
    **numeric.like_numpy("jnp"),
    "polygamma": "special.polygamma({n}, {0})",
    "rsqrt": "jax.lax.rsqrt",
}
COMPOSED: set[str] = set()
