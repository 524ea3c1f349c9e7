"""Formulas for many values. Shrinking tries them, and a script prints the formula in place of the values."""

from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import Array, cast

PATTERNS: dict[str, Callable[[int], Array]] = {
    "np.arange({}) % 5 + 1": lambda size: np.arange(size) % 5 + 1,
    "np.arange({})": np.arange,
    "np.random.RandomState(0).randn({})": lambda size: np.random.RandomState(0).randn(size),
    "1 + np.random.RandomState(0).randn({}) / 32": lambda size: 1 + np.random.RandomState(0).randn(size) / 32,
}


def pattern_of(values: Array, dtype: str) -> str:
    """Return the formula that gives these very values, if one does."""
    with np.errstate(all="ignore"):
        made = {cast(make(values.size), dtype).tobytes(): text for text, make in PATTERNS.items()}
    return made.get(values.tobytes(), "")
