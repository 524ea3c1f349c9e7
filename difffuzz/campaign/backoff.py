"""Counts things that are alike, so that only ever fewer of them get a closer look."""

import functools
from collections import Counter

from difffuzz.triage.suspect import Likeness


class Backoff:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def is_due(self, likeness: Likeness) -> bool:
        """Count one more, and say whether its count is a power of the likeness's backoff, rounded down."""
        key = hash(likeness.key)  # A long run meets very many, so the keys themselves are not kept.
        self._counts[key] += 1
        return self._counts[key] in _powers(likeness.backoff)


@functools.cache
def _powers(base: float) -> frozenset[int]:
    return frozenset(int(base**exponent) for exponent in range(70))
