"""How JAX spells numerical and special functions beyond the standard, and FFTs."""

from __future__ import annotations

import jax.scipy.special  # noqa: F401  The spellings use it.

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import numeric

CALLS: dict[str, Spelling | None] = {
    **{name: f"jax.scipy.special.{name}" for name in numeric.SPECIAL},
    **numeric.like_numpy("jnp"),
    "polygamma": "jax.scipy.special.polygamma({n}, {0})",
    "rsqrt": "jax.lax.rsqrt",
}
COMPOSED: set[str] = set()
