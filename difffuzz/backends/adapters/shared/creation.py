"""Shared spellings of the operators that create arrays."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

WINDOWS = ("hanning", "hamming", "blackman", "bartlett", "kaiser")


def require_dtype(dtype: str, wanted: str) -> None:
    """Skip a call that asks for another dtype than the one that a function always gives."""
    if wanted not in dtype.replace("'", ".").split("."):
        raise Unsupported(f"it always gives {wanted}")


def calls(xp: str) -> dict[str, Spelling | None]:
    """Return the spellings that numpy and JAX share."""

    def window(name: str) -> Spelling:
        def spelling(length: Arg, periodic: bool, dtype: str, **beta: float) -> str:
            require_dtype(dtype, "float64")
            if periodic:
                raise Unsupported("no periodic windows")
            return f"{xp}.{name}({', '.join(map(str, (length, *beta.values())))})"

        return spelling

    def indices(name: str) -> Spelling:
        def spelling(rows: Arg, columns: Arg, k: int, dtype: str) -> str:
            require_dtype(dtype, "int64")
            return f"{xp}.stack({xp}.{name}({rows}, {k}, {columns}))"

        return spelling

    return {
        **{name: window(name) for name in WINDOWS},
        **{name: indices(name) for name in ("tril_indices", "triu_indices")},
        "full": xp + ".full({shape}, {0}, {dtype})",
    }
