"""How JAX spells sets, counts and histograms."""

from __future__ import annotations

import jax

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import shared_order

CALLS: dict[str, Spelling | None] = {
    **shared_order.counting("jnp"),
    # Until it followed numpy 2.0.1 the inverse had other shapes.
    "unique": shared_order.unique("jnp") if jax.__version_info__ >= (0, 5) else None,
}
