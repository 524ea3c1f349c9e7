"""The spread of a reference's noisy runs, and the least that it is taken to be.

A result may be tiny though its inputs are not, as log(1 + exp(-20)) is. An honest formula then errs by a rounding of
the result's usual size, even if the reference's own formula does not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.adapters.pairs.noise import AMPLIFIED, SINGLE, loudness
from difffuzz.case.dtypes import FLOATS, FORMATS, Array, cast
from difffuzz.case.model import Case, Data


class Spread:
    """Of noisy runs around the truth."""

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
        spread = np.hypot(np.sqrt(self._squares / np.maximum(self._count, 1)) / AMPLIFIED, least)
        return self._truth, np.where(3 * self._count >= samples, spread, np.inf), self._low, self._high


class Runs:
    """The widened runs of one case so far."""

    def __init__(self, widened: Callable[[int], list[Array]]) -> None:
        self._widened, self.spreads = widened, [Spread(each) for each in widened(0)]
        self.samples = self._failed = 0

    def up_to(self, samples: int) -> Runs:
        """Noise may push an index out of its axis, so some runs may raise, but not all."""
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


def size_of(values: Array) -> float:
    finite = np.abs(values[np.isfinite(values)]).astype(float)
    return float(finite.mean()) if finite.size else 0.0


def ordinary(case: Case, sizes: Sequence[float]) -> Case:
    """With floats of the example's sizes and their own signs. If all of the case's are small, so are these."""
    floats = [(v, size) for v, size in zip(case.inputs, sizes) if size and not v.scalar and case.dtype_of(v) in FLOATS]
    share = min(max((size_of(case.read(view)) / size for view, size in floats), default=0), 1)
    buffers, rng = list(case.buffers), np.random.default_rng(0)
    for view, size in floats:
        dtype, values = buffers[view.buffer]
        usual = np.sign(values) * rng.uniform(0, 2 * share * size, values.shape)
        buffers[view.buffer] = Data(dtype, cast(np.where(np.isfinite(values), usual, values), dtype))
    return replace(case, buffers=tuple(buffers))


def floor(usual: Array, result: Data) -> float:
    """From the output for ordinary inputs. A kernel for half types computes in float32."""
    return min(FORMATS[result.dtype].unit, SINGLE) * min(size_of(usual), 1) / 2 if result.dtype in FORMATS else 0.0
