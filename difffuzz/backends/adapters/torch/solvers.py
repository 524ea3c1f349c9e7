"""How torch spells solutions, inverses and functions of matrices."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
