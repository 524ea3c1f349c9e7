"""How JAX spells the operators that create arrays."""

from __future__ import annotations

from difffuzz.backends.adapters.shared import creation as shared

CALLS = shared.calls("jnp") | {name: f"jnp.fft.{name}" for name in ("fftfreq", "rfftfreq")}
