"""The values and layouts that the generators try, and the plainer values that shrinking tries."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from difffuzz.case.dtypes import Array, cast
from difffuzz.case.model import Data

LAYOUTS = ("transposed", "padded", "stepped", "offset", "expanded", "channels-last")
FEW = 16  # Values that a script can list.
SEED_PATTERNS = ((1,), (1, 2), (1, -2, 3), (1, -2, 3, 0.5, -1, 2, -0.25))  # Plain values for tangents and cotangents.
Recipe = Callable[[np.random.Generator, Array, float], Array]  # From ordinary values, and their usual magnitude.


def _sprinkled(rng: np.random.Generator, values: Array, other: Array, share: float) -> Array:
    chosen = rng.random(values.shape) < share
    chosen.flat[rng.integers(values.size)] = True
    return np.where(chosen, other, values)


def _one_for_each_row(rng: np.random.Generator, values: Array, options: Sequence[float]) -> Array:
    return rng.choice(options, (*values.shape[:-1], 1)[: values.ndim])


FLOAT_VALUES: dict[str, Recipe] = {
    "both signs": lambda rng, x, size: rng.normal(0, size, x.shape),
    "small": lambda rng, x, size: x * rng.choice([1e-2, 1e-3, 1e-4]),
    "larger": lambda rng, x, size: rng.normal(0, size * rng.choice([4, 10, 30]), x.shape),
    "huge": lambda rng, x, size: rng.normal(0, size * rng.choice([100, 1000]), x.shape),
    "far from zero": lambda rng, x, size: x + size * rng.choice([10, 100, 1000, -100, -1000]),
    "positive": lambda rng, x, size: np.abs(x),
    "negative": lambda rng, x, size: -np.abs(x) * rng.choice([1, 1, 20]),
    "zeros": lambda rng, x, size: _sprinkled(rng, x, 0, rng.choice([0.05, 0.5, 1])),
    "ties": lambda rng, x, size: np.round(x / size * 2) / 2 * 2.0 ** round(math.log2(size)),
    "outliers": lambda rng, x, size: _sprinkled(rng, x, x * rng.choice([30, 300]), 0.005),
    "rows of other sizes": lambda rng, x, size: x * _one_for_each_row(rng, x, [0, 1e-3, 1, 1, 30]),
    "constant": lambda rng, x, size: np.full(x.shape, x.flat[0]),
    "ascending": lambda rng, x, size: np.sort(x.ravel()).reshape(x.shape) * rng.choice([1, 30]),
}
SPECIALS: dict[str, Recipe] = {
    "infinities": lambda rng, x, size: _sprinkled(rng, x, rng.choice([-np.inf, -np.inf, np.inf]), 0.05),
    "NaN": lambda rng, x, size: _sprinkled(rng, x, np.nan, 0.01),
}


def magnitude(values: Array) -> float:
    """Return the mean absolute value of the finite elements, or 0 if there are none."""
    finite = np.abs(values[np.isfinite(values)]).astype(float)
    return float(finite.mean()) if finite.size else 0.0


def counting(like: Array) -> Array:
    """Return an array of the same shape that counts from 1 to 5, over and over."""
    return (np.arange(like.size) % 5 + 1).reshape(like.shape)


def plainer_than(operand: Data, options: Iterable[Array]) -> Iterator[Array]:
    """Yield the options, which come plainest first, until one equals the operand's own values."""
    for each in options:
        new, old = cast(each, operand.dtype), operand.values
        if ((new == old) | ((new != new) & (old != old))).all():
            return
        yield each
