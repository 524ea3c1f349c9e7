"""How JAX spells convolution, pooling, linear layers and data movement."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters.numpy.layers import joining, subscript

CALLS: dict[str, Spelling | None] = {
    "slice": subscript,
    "concat": joining("jnp.concatenate"),
    "stack": joining("jnp.stack"),
    "reshape": "jnp.reshape({0}, {shape})",
    "permute_dims": "jnp.transpose",
}
COMPOSED: set[str] = set()
