"""How JAX spells reductions, scans, sorting and searching."""

from difffuzz.backends.adapters import shared

CALLS = shared.reductions("jnp")
