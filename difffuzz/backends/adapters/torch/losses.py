"""How torch spells losses and distances."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
