"""How JAX spells padding, repeating and other changes of shape."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
