"""How torch spells Fourier transforms."""

from difffuzz.backends.adapters import shared

CALLS = {name: f"torch.fft.{name}({{0}}, n={{n}}, dim={{axis}}, norm={{norm}})" for name in shared.FFTS}
