"""How numpy spells sets, counts and histograms."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
