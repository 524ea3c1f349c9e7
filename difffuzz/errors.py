"""The one error that users are meant to see, name lookup that suggests the nearest spelling, and parts of messages."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable

# How a framework says that it does not offer something, as opposed to failing at it.
REFUSAL = re.compile(
    r"^\w*(Type|NotImplemented|Attribute|Memory)Error|not implemented|not support|n't support|unsupported|only support"
    r"|not acceptable|unsafe to autocast|not have full rank|DataDependent|out of memory|can't allocate",
    re.IGNORECASE,
)
MOST_NAMED = 5


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause."""


class Mistake(Exception):
    """A mistake in a user's file, found in a worker. It reaches the user as an `InputError` with this message."""


def choose(typed: str, names: Collection[str], what: str) -> str:
    """Return the name that was meant, whatever its letter case and spaces, or raise with the nearest one."""
    name = typed.strip().lower()
    if name in names:
        return name
    nearest = difflib.get_close_matches(name[:100], names, n=1, cutoff=0.3)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"unknown {what} {typed[:100]!r}{hint}")


def described(error: BaseException) -> str:
    """Return an exception's type and message in one short line. Dynamo's own first line says nothing."""
    text, cause = str(error).strip(), error
    while "when making fake tensor call" in str(cause)[:60] and (inner := cause.__cause__ or cause.__context__):
        text, cause = f"{type(inner).__name__}: {str(inner).strip()}", inner
    text = re.sub(r"^kernel\d*, \S+\.cpp:\d+, ", "", text)  # A place in Inductor's cache, which is never the same.
    line = f"{type(error).__name__}: {text}".replace(":\n", ": ").splitlines()[0][:300]
    return line.encode(errors="backslashreplace").decode()  # A report must be able to hold it.


def sentence(text: str) -> str:
    """End a text with a full stop, unless the message that it ends in has a mark of its own."""
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: Iterable[str]) -> str:
    """Join the first few different names, and count the others."""
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
