"""The one error that users are meant to see, and name lookup that suggests the nearest spelling."""

from __future__ import annotations

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause."""


def choose(typed: str, names: Collection[str], what: str) -> str:
    """The name that was meant, whatever its letter case and surrounding spaces."""
    name = typed.strip().lower()
    if name in names:
        return name
    nearest = difflib.get_close_matches(name[:100], names, n=1, cutoff=0.3)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"unknown {what} {typed[:100]!r}{hint}")
