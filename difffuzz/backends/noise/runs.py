"""The spread of a reference's noisy runs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from difffuzz.backends.noise.model import AMPLIFIED, loudness
from difffuzz.case.dtypes import Array


class Spread:
    """How far the noisy runs of one output lie from its true values."""

    def __init__(self, truth: Array) -> None:
        self._truth = self._low = self._high = truth
        self._squares, self._count = np.zeros(()), np.zeros((), int)

    def add(self, values: Array, scale: float) -> None:
        if values.shape == self._truth.shape:
            self._low, self._high = np.fmin(self._low, values), np.fmax(self._high, values)
            if values.dtype.kind in "fc":
                finite = np.isfinite(squares := (np.abs(values - self._truth) / scale) ** 2)
                self._squares, self._count = self._squares + np.where(finite, squares, 0), self._count + finite

    def summary(self, samples: int, least: float) -> tuple[Array, Array, Array, Array]:
        """Return the fields `truth`, `spread`, `low` and `high` of a `Measured`. The spread is at least `least`."""
        spread = np.hypot(np.sqrt(self._squares / np.maximum(self._count, 1)) / AMPLIFIED, least)
        return self._truth, np.where(3 * self._count >= samples, spread, np.inf), self._low, self._high


class Runs:
    """The float64 runs of one case so far. `widened` makes the run with a given number."""

    def __init__(self, widened: Callable[[int], list[Array]]) -> None:
        self._widened, self.spreads = widened, [Spread(each) for each in widened(0)]
        self.samples = self._failed = 0

    def up_to(self, samples: int) -> Runs:
        """Run until there are so many. Noise may push an index out of its axis, so some runs may raise, but not all."""
        while self.samples < samples:
            self.samples += 1
            try:
                for spread, values in zip(self.spreads, self._widened(self.samples)):
                    spread.add(values, loudness(self.samples))
            except Exception:
                self._failed += 1
                if self._failed == samples:
                    raise
        return self
