"""How a pair's arrays and functions are handled in numpy. The files for torch and JAX have the same functions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import View


def load(flat: Array, dtype: str, view: View, device: str) -> tuple[Any, Any]:
    """Return a copy of the buffer, if a call could change it, and the view of that."""
    holder = flat.astype(dtype)
    return holder, view.over(holder[None])[0, ...]


def share(one: Any, other: Any) -> bool:
    return isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and np.may_share_memory(one, other)


@contextlib.contextmanager
def watching(holders: Sequence[Any], empty: str) -> Iterator[Callable[[], bool]]:
    """Guard the arrays, and give a function that says whether the call wrote past the end of one."""
    yield lambda: False


def has_compiled() -> bool:
    return False


def plain(program: Any, arrays: Sequence[Any], structure: object = None) -> Any:
    """Run a program without noise. `structure` is the key under which its compiled form may be kept."""
    return program(arrays)


dry_run = plain


def doubles(wanted: bool) -> Any:
    """Return a context in which float64 arrays stay so."""
    return contextlib.nullcontext()


def widened(*_: Any) -> list[Array]:
    raise NotImplementedError("numpy does not show its steps")
