"""Finds smaller sizes for an example that is too large to search with. Unequal sizes stay unequal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

SHORTEST = 8  # A smaller size is more likely a kernel's width or a count of channels.

Sizes = dict[int, int]  # What each of the user's own sizes becomes.


class Scale:
    """Maps sizes to smaller ones, and learns which there are as it is asked."""

    def __init__(self, sizes: Sizes | None = None) -> None:
        self.sizes = dict(sizes or {})

    def __call__(self, value: Any) -> Any:
        return self.sizes.setdefault(value, value) if type(value) is int and value > 1 else value

    @property
    def changes(self) -> tuple[tuple[int, int], ...]:
        return tuple(sorted(((old, new) for old, new in self.sizes.items() if old != new), reverse=True))

    @property
    def keeps_them_apart(self) -> bool:
        return len(set(self.sizes.values())) == len(self.sizes)


def smaller(scale: Scale, of_the_module: Collection[int], is_valid: Callable[[Scale], bool]) -> Scale | None:
    """Return the next smaller scale that the reference takes. A module's sizes keep dividing each other."""

    def keeps_divisors(sizes: Sizes) -> bool:
        pairs = itertools.permutations(set(of_the_module) & sizes.keys(), 2)
        return all(sizes[a] % sizes[b] == 0 for a, b in pairs if a % b == 0)

    candidates = (Scale(each) for each in _steps(scale.sizes) if keeps_divisors(each))
    return next((each for each in candidates if each.keeps_them_apart and is_valid(each)), None)


def _steps(sizes: Sizes) -> Iterator[Sizes]:
    """Yield the ways to cut one size, the largest first: alone, and then with others that may depend on it."""
    for old in sorted((each for each in sizes if sizes[each] >= SHORTEST), key=sizes.__getitem__, reverse=True):
        half = sizes[old] // 2 | sizes[old] % 2
        yield from ({**sizes, old: new} for new in (half, half // 2, half // 4 * 3) if new >= SHORTEST // 2)
        multiples = [each for each in sizes if each % old == 0]
        if len(multiples) > 1 and all(sizes[each] % 2 == 0 for each in multiples):
            yield {**sizes, **{each: sizes[each] // 2 for each in multiples}}
