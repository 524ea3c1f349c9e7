"""How JAX spells products and norms."""

from difffuzz.backends.adapters import shared

CALLS = shared.linalg("jnp")
COMPOSED = set(shared.affine_calls("jnp"))
