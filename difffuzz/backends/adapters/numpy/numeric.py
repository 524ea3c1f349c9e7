"""How numpy spells numerical and special functions beyond the standard, and FFTs."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import numeric

CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(numeric.SPECIAL),
    **numeric.like_numpy("np"),
    "i0": "np.i0",
    "rsqrt": None,
}
COMPOSED: set[str] = set()
