"""The one error that users are meant to see, name lookup that suggests the nearest spelling, and errors in a line."""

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


def described(error: BaseException) -> str:
    line = f"{type(error).__name__}: {str(error).strip()}".replace(":\n", ": ").splitlines()[0][:300]
    return line.encode(errors="backslashreplace").decode()  # A report must be able to hold it.
