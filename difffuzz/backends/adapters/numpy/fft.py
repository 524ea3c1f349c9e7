"""How numpy spells Fourier transforms."""

from difffuzz.backends.adapters import shared

CALLS = {name: f"np.fft.{name}" for name in shared.FFTS}
