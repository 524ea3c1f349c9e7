"""How much noise each kind of step gets. Sizes are relative, and are standard deviations times AMPLIFIED."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, HALVES, Array

AMPLIFIED = 8  # So that a few runs reach both sides of every discontinuity that rounding could cross.
FUNCTION = 2  # An exponential or the like is so many times as noisy as one rounding.
JITTER = 1e-100  # Moves a zero off a kink or a tie.
LINE = 64  # Values that show whether an operand repeats itself.
SINGLE = FORMATS["float32"].unit
UNITS = {
    **{name: form.unit for name, form in FORMATS.items()},
    **{"tf32": 2.0**-11, "float8_e4m3fn": 2.0**-4, "float8_e5m2": 2.0**-3, "": 0.0},
}
INT8_STEP = 1 / 127
POOL = 2**18 + 3


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@functools.cache
def _pool(scale: float) -> Array:
    return np.tile(np.random.default_rng(0).normal(0, scale, POOL), 2)


def loudness(sample: Any) -> Any:
    """Return the scale of a run's noise. Every third is not amplified, as it might leap over all of a steep slope."""
    # Arithmetic stands for branches in this file, as JAX traces it.
    return 1 - (sample % 3 == 0) * (1 - 1 / AMPLIFIED)


class Noise:
    """The noise of one run of a reference. Run 0 gives the true values, and gets none."""

    def __init__(self, sample: int, dtypes: Sequence[str], precision: str) -> None:
        self.sample = sample
        self._random = random.Random(sample)
        self._steps = UNITS[precision] if precision in HALVES else 0.0
        coarsest = max(UNITS.get(each, 0.0) for each in (precision, *(each for each in dtypes if each in HALVES)))
        self.of_factor = AMPLIFIED * coarsest / 2  # A kernel for half types may round the factors of a product.
        # Tensor cores may cut TF32's factors off and not round them. That error has one sign, so no sum averages it.
        self.of_cutting = AMPLIFIED * UNITS["tf32"] if precision == "tf32" else 0.0
        # Or it may put each factor on a grid. This is a share of the factor's largest element.
        self.of_grid = AMPLIFIED * INT8_STEP / math.sqrt(12) if precision == "int8" else 0.0

    def draw(self, shape: Sequence[int]) -> Array:
        start, size = self._random.randrange(POOL), math.prod(shape)
        values = _pool(loudness(self.sample))[start : start + min(size, POOL)]
        return (values if size <= POOL else np.resize(values, size)).reshape(shape)

    def of_rounding(self, dtype: str) -> float:
        return AMPLIFIED * max(UNITS.get(dtype, SINGLE), self._steps) / 2

    def of_input(self, dtype: str) -> float:
        """Return the noise of an input. A kernel may scale it first, in float32 at least."""
        return AMPLIFIED * min(UNITS.get(dtype, SINGLE), SINGLE) / 2

    def of_sum(self, dtype: str, terms: int, drifts: Any) -> Any:
        """Return the noise of each term and of the total, as if added one by one in float32 at least.

        Errors mostly cancel, and grow with the root of the count. Those of nearly equal terms add up, and
        `drifts` is their share.
        """
        return self.of_input(dtype) * (1 + math.sqrt(terms) / 2 + drifts * terms / 8)

    def off_zero(self, xp: Any, values: Any, draws: Any, size: float = JITTER) -> Any:
        """Move zeros slightly. Half of the runs stay positive, in case the reference takes a root or a logarithm."""
        return values + size * (values == 0) * xp.where(draws * (self.sample % 2) < 0, -1.0, 1.0)


class Softmaxes:
    """Spots a softmax that is spelt out: a maximum, an exponential, and then a sum of the maximum's size."""

    def __init__(self) -> None:
        self._top: Any = None
        self._raised = False

    def logits_of(self, name: str, result: Any) -> Any:
        """Take note of a step. Return the maximum if the step is such a sum, and otherwise None."""
        if name in ("max", "amax", "reduce_max"):
            self._top, self._raised = result, False
        self._raised |= name == "exp" and self._top is not None
        if name in ("sum", "reduce_sum") and self._raised and math.prod(self._top.shape) == math.prod(result.shape):
            self._raised = False
            return self._top.reshape(result.shape)
        return None


def repeated(xp: Any, line: Any, terms: int) -> Any:
    """Return the share of these values that a long sum cannot tell from another, or 0 if that share is small."""
    ordered = xp.sort(xp.abs(line[:LINE]))
    share = (ordered[1:] - ordered[:-1] < terms * SINGLE * ordered[1:]).sum() / max(len(ordered), 1)
    return share * (share > 0.25)


def of_order(lines: Sequence[Any], terms: int) -> Any:
    """Return a factor for the noise of a sum's terms. Long runs of one sign build up before they cancel."""
    changes = sum((line[1:LINE] * line[:LINE][:-1] < 0).sum() for line in lines)
    return 1 + (terms > LINE) * (changes <= 2) * math.sqrt(terms) / 4
