"""A pair's side in numpy. Its functions are those that the other two files have too."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import View


def load(flat: Array, dtype: str, view: View, device: str) -> tuple[Any, Any]:
    """A copy of the buffer, if a call could change it, and the view of that."""
    holder = flat.astype(dtype)
    return holder, view.over(holder[None])[0, ...]


def share(one: Any, other: Any) -> bool:
    return isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and np.may_share_memory(one, other)


@contextlib.contextmanager
def watching(holders: Sequence[Any], empty: str) -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether the call wrote past the end of an array."""
    yield lambda: False


def has_compiled() -> bool:
    return False


def plain(program: Any, arrays: Sequence[Any], structure: object = None) -> Any:
    return program(arrays)


dry_run = plain


def doubles(wanted: bool) -> Any:
    """A context in which float64 arrays stay so."""
    return contextlib.nullcontext()


def widened(*_: Any) -> list[Array]:
    raise NotImplementedError("numpy does not show its steps")
