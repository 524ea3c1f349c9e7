"""Single rows of a case's arrays, loaded into a framework in any layout, to be used for call after call."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, Union

import numpy as np

from difffuzz.backends.recorder import feed, with_room_after
from difffuzz.backends.runner import Runner
from difffuzz.case.dtypes import STORAGE, Array, cast
from difffuzz.case.edit import CANARY, guard_for
from difffuzz.case.model import View

Raw = Union[bytearray, memoryview]  # noqa: UP007


class Operand:
    """An array as the framework holds it, with the bytes of its whole buffer."""

    __slots__ = "array", "base", "before", "copy", "dtype", "is_shared", "raw", "view"

    def __init__(self, array: Any, view: View, dtype: str, raw: Raw, base: Any = None, copy: Any = None) -> None:
        self.array, self.view, self.dtype, self.raw, self.before = array, view, dtype, raw, bytes(raw)
        self.base = base  # The framework's array of the whole buffer.
        self.copy = copy  # The same, if that does not work on `raw`.
        self.is_shared: bool | None = None  # Whether `array` works on `raw`, once that has been asked.

    @property
    def memory(self) -> Array:
        return np.frombuffer(self.raw, STORAGE[self.dtype])

    @property
    def has_changed(self) -> bool:
        return (self.raw if isinstance(self.raw, bytearray) else bytes(self.raw)) != self.before

    def refill(self, values: Array) -> None:
        """Give the array other values, through the memory that it shares with the framework."""
        _elements(self.view, self.dtype, self.raw)[...] = values
        self.before = bytes(self.raw)

    def undo_writes(self) -> None:
        """Put back the elements that a call was meant to write. Any change that is left is a stray write."""
        if self.view.packed:
            size = self.view.size * STORAGE[self.dtype].itemsize
            self.raw[:size] = self.before[:size]
        else:
            _elements(self.view, self.dtype, self.raw)[...] = _elements(self.view, self.dtype, self.before)


class OperandLoader:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._of_dtype = runner, functools.cache(self._loader)
        view = str(runner.adapter.view).format(base="base", shape="shape", strides="strides", offset="offset")
        self._view = runner.function(f"f = lambda base, shape, strides, offset: {view}")

    def _loader(self, dtype: str) -> tuple[Callable[[Array], Any], bool]:
        """Return the function that loads an array, and whether the framework then works on that very memory."""
        load, data = self._runner.loader(dtype), np.ones(2, STORAGE[dtype])
        return load, np.may_share_memory(self._runner.unload(load(data))[1], data)

    def laid_out(self, view: View, dtype: str, values: Array, is_out: bool = False) -> Operand:
        """Load values in a view's layout, with canaries in its gaps and after its end."""
        raw = bytearray(_canary(dtype)) * (view.span()[1] + guard_for(view))
        _elements(view, dtype, raw)[...] = values
        if is_out and not view.packed:
            return self.load(view, dtype, with_room_after(np.frombuffer(raw, STORAGE[dtype]), view).view(np.uint8).data)
        return self.load(view, dtype, raw)

    def load(self, view: View, dtype: str, raw: Raw) -> Operand:
        """Load a view of a buffer with these bytes."""
        item = STORAGE[dtype]
        if view.scalar:
            return Operand(feed(np.frombuffer(raw, item)[None], view)[0], view, dtype, raw)
        load, shares_memory = self._of_dtype(dtype)
        if view.packed and view.size * item.itemsize == len(raw):
            array = base = load(np.ndarray(view.shape, item, raw))
        else:
            array = self._view(base := load(np.frombuffer(raw, item)), view.shape, view.strides, view.offset)
        return Operand(array, view, dtype, raw, base, None if shares_memory else base)

    def works_on_our_memory(self, operand: Operand) -> bool:
        """Say whether an operand's array would see new values. An adapter's `view` may copy, as to reverse an axis."""
        if operand.is_shared is None and operand.copy is None:
            operand.is_shared = False
            with contextlib.suppress(Exception):
                operand.is_shared = np.may_share_memory(self._runner.unload(operand.array)[1], operand.memory)
        return bool(operand.is_shared)

    def like(self, operand: Operand, base: Any) -> Any:
        """Return the same view of another array of the whole buffer."""
        view = operand.view
        return base if operand.array is operand.base else self._view(base, view.shape, view.strides, view.offset)

    def read_back(self, operand: Operand) -> None:
        """Fetch the buffer of an operand that the framework has copied."""
        operand.memory[:] = self._runner.unload(operand.copy)[1].ravel()


def _elements(view: View, dtype: str, raw: bytes | Raw) -> Array:
    item = STORAGE[dtype]
    return np.ndarray(view.shape, item, raw, view.offset * item.itemsize, _in_bytes(view.strides, item.itemsize))


@functools.lru_cache(2**12)
def _in_bytes(strides: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(each * itemsize for each in strides)


@functools.cache
def _canary(dtype: str) -> bytes:
    return bytes(cast(np.array([CANARY]), dtype).tobytes())
