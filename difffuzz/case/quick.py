"""Two of the standard library's helpers, for the hot paths. Its own take a lock, and inspect the class each time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


def replace(original: T, /, **changes: Any) -> T:
    """Copy a dataclass with some fields changed. It must do nothing but store its fields."""
    fields: dict[str, Any] = original.__dict__
    copy = object.__new__(type(original))
    copy.__dict__.update({name: fields[name] for name in original.__match_args__}, **changes)  # type: ignore[attr-defined]
    return copy
