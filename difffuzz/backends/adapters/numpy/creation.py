"""How numpy spells the operators that create arrays."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters.shared import creation as shared


def _frequencies(name: str) -> Spelling:
    def spelling(length: Arg, d: float, dtype: str) -> str:
        shared.require_dtype(dtype, "float64")
        return f"np.fft.{name}({length}, {d})"

    return spelling


CALLS = shared.calls("np") | {name: _frequencies(name) for name in ("fftfreq", "rfftfreq")}
