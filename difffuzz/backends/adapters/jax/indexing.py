"""How JAX spells the operators that only move elements."""

from difffuzz.backends.adapters import shared

CALLS = shared.indexing("jnp")
