"""How torch spells numerical and special functions beyond the standard, and FFTs."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
COMPOSED: set[str] = set()
