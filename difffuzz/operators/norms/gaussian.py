"""The error function and its complement, on balls."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball

DOUBLE = FORMATS["float64"]
FLAT = 100  # Past it both functions are constant in every format, and mpmath is slow.


@dataclass(frozen=True)
class _ScreenedInDouble(f.Function):
    """scipy works in float64 only, so its own error counts where the kernel does too."""

    own_roundings: Callable[[Array], Array] = np.ones_like

    def __call__(self, *operands: Ball) -> Ball:
        (x,), result = operands, super().__call__(*operands)
        if x.math.dtype != "float64" or x.math.precise:
            return result
        size = np.abs(result.mid)
        flushed = np.where((size < DOUBLE.normal) & (np.abs(x.mid) > 1), DOUBLE.normal, 0)
        return result.widened(self.own_roundings(x.mid) * DOUBLE.unit * size + flushed)


def _scipy(name: str) -> Callable[[Array], Array]:
    def fast(x: Array) -> Array:
        import scipy.special  # Slow to import.

        return getattr(scipy.special, name)(x.astype(np.float64)).astype(x.dtype)

    return fast


def irrational(like: Ball, value: float) -> Ball:
    """A constant that even float64 holds only to within a rounding or two."""
    return replace(like.math.exactly(value).widened(2 * DOUBLE.unit * value), owed=True)


def _slope(x: Ball) -> Ball:
    return f.exp(-(x * x)) * irrational(x, 2 / math.sqrt(math.pi))


erf: f.Function = _ScreenedInDouble(_scipy("erf"), mp.erf, _slope, own_roundings=lambda x: 6)
# The tail is about exp(-x²), which magnifies each rounding of x or its square by x².
erfc: f.Function = _ScreenedInDouble(
    _scipy("erfc"),
    lambda x: mp.erfc(max(-FLAT, min(x, FLAT))),
    lambda x: -_slope(x),
    own_roundings=lambda x: 24 + 3 * np.clip(x, 0, FLAT) ** 2,
)
