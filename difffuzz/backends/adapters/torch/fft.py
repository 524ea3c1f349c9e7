"""How torch spells Fourier transforms."""

from __future__ import annotations

from difffuzz.backends.adapters.shared import fft as shared

CALLS = {name: f"torch.fft.{name}({{0}}, n={{n}}, dim={{axis}}, norm={{norm}})" for name in shared.FFTS}
