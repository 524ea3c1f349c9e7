"""Common helpers, for the hot paths. The usual ones take a lock, inspect the class, or build an iterator each time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from difffuzz.case.dtypes import Array

T = TypeVar("T")


class cached_property(Generic[T]):
    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


def replace(original: T, /, **changes: Any) -> T:
    """Copy a dataclass with some fields changed. It must do nothing but store its fields."""
    copy = object.__new__(type(original))
    fields: dict[str, Any] = copy.__dict__
    fields.update(original.__dict__)
    while len(fields) > len(original.__match_args__):  # type: ignore[attr-defined]
        fields.popitem()  # A cached property, as those come after the fields.
    fields.update(changes)
    return copy


def broadcast_to(values: Array, shape: tuple[int, ...]) -> Array:
    """Return the values in this shape, without a copy. The result must not be written."""
    values = np.asarray(values)
    if values.shape == shape:
        return values
    if values.ndim or values.dtype.hasobject:
        return np.broadcast_to(values, shape)
    return np.ndarray(shape, values.dtype, values, 0, (0,) * len(shape))


def everywhere(mask: Array) -> bool:
    """Say whether all of a mask is set."""
    return bool(np.count_nonzero(mask) == mask.size)
