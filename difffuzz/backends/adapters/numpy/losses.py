"""numpy has no losses or distances of its own."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import layers

CALLS: dict[str, Spelling | None] = dict.fromkeys(layers.LOSSES)
