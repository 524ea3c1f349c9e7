"""Every random choice of structure goes through a `Pick`, so the same code runs under Hypothesis or with a seed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Pick(Protocol):
    """Chooses one option. List the simplest first, as Hypothesis shrinks toward it, and repeat the likelier ones."""

    def __call__(self, options: Sequence[T], /) -> T: ...


def shuffled(pick: Pick, items: Sequence[int]) -> tuple[int, ...]:
    """Return the items in a random order."""
    remaining = list(items)
    return tuple(remaining.pop(pick(range(len(remaining)))) for _ in items)
