"""How torch spells convolution, pooling, linear layers and data movement."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
COMPOSED: set[str] = set()
