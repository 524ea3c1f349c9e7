"""How JAX spells the operators that create arrays."""

from difffuzz.backends.adapters import shared_order

CALLS = shared_order.creation("jnp") | {name: f"jnp.fft.{name}" for name in ("fftfreq", "rfftfreq")}
