"""How numpy spells gathers and scatters."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
