"""How JAX spells normalisation, softmax, attention and activations."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling

CALLS: dict[str, Spelling | None] = {}
COMPOSED: set[str] = set()
