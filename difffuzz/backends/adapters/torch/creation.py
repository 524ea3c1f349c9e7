"""How torch spells the operators that create arrays."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

WINDOWS = {"hanning": "hann", "hamming": "hamming", "blackman": "blackman", "bartlett": "bartlett", "kaiser": "kaiser"}


def _spaced(name: str) -> Spelling:
    def spelling(start: Arg, stop: Arg, num: int, endpoint: bool, **rest: object) -> str:
        if not endpoint:
            raise Unsupported("it always has the endpoint")
        return f"torch.{name}({start}, {stop}, {num}{''.join(f', {key}={value}' for key, value in rest.items())})"

    return spelling


def _eye(rows: Arg, columns: Arg, k: int, dtype: str) -> str:
    if k:
        raise Unsupported("only the main diagonal")
    return f"torch.eye({rows}, {columns}, dtype={dtype})"


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(("geomspace", "tri")),
    **{name: _spaced(name) for name in ("linspace", "logspace")},
    "full": "torch.full({shape}, {0}, dtype={dtype})",
    "eye": _eye,
    **{name: f"torch.{name}({{0}}, {{1}}, {{k}}, dtype={{dtype}})" for name in ("tril_indices", "triu_indices")},
    **{name: f"torch.{theirs}_window" for name, theirs in WINDOWS.items()},
    **{name: f"torch.fft.{name}" for name in ("fftfreq", "rfftfreq")},
}
