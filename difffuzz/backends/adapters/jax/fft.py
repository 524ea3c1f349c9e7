"""How JAX spells Fourier transforms."""

from __future__ import annotations

from difffuzz.backends.adapters.shared import fft as shared

CALLS = {name: f"jnp.fft.{name}" for name in shared.FFTS}
