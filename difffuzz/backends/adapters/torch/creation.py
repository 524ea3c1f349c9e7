"""How torch spells the operators that create arrays."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters.shared import only_with

WINDOWS = {"hanning": "hann", "hamming": "hamming", "blackman": "blackman", "bartlett": "bartlett", "kaiser": "kaiser"}


def _spaced(template: str) -> Spelling:
    return only_with(template, "it always has the endpoint", endpoint=True)


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(("geomspace", "tri")),
    "linspace": _spaced("torch.linspace({0}, {1}, {num}, dtype={dtype})"),
    "logspace": _spaced("torch.logspace({0}, {1}, {num}, base={base}, dtype={dtype})"),
    "full": "torch.full({shape}, {0}, dtype={dtype})",
    "eye": only_with("torch.eye({0}, {1}, dtype={dtype})", "only the main diagonal", k=0),
    **{name: f"torch.{name}({{0}}, {{1}}, {{k}}, dtype={{dtype}})" for name in ("tril_indices", "triu_indices")},
    **{name: f"torch.{theirs}_window" for name, theirs in WINDOWS.items()},
    **{name: f"torch.fft.{name}" for name in ("fftfreq", "rfftfreq")},
}
