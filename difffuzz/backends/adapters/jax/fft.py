"""How JAX spells Fourier transforms."""

from difffuzz.backends.adapters import shared

CALLS = {name: f"jnp.fft.{name}" for name in shared.FFTS}
