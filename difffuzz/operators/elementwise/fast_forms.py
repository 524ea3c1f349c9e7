"""Fast forms of the special functions. scipy works in float64, so its own error is part of the radius."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, ulp
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball

DOUBLE = FORMATS["float64"]
SQRT2 = np.sqrt(np.longdouble(2))
SCIPY_ULPS = 12  # The worst that the tests see is 9, in i1 just below 8.


def scipy(name: str) -> Callable[..., Array]:
    """Return a function of scipy.special, from and to the carrier."""

    def function(*operands: Array) -> Array:
        from scipy import special  # Slow to import, and most runs never need it.

        doubles = [np.asarray(each, np.float64) for each in operands]
        return np.asarray(getattr(special, name)(*doubles), np.result_type(*operands))

    return function


def _relative(value: Array, *operands: Array) -> Array:
    return np.abs(value)


@dataclass(frozen=True)
class Special(f.Function):
    """A function whose fast form is good to a few float64 ULP of `scale(value, *operands)`."""

    scale: Callable[..., Array] = _relative
    signed: bool = False  # A standard prescribes the sign of its zeros.

    def __call__(self, *operands: Ball) -> Ball:
        # scipy rounds an operand that has come from the wider carrier.
        operands = tuple(x if x.exact else x.widened(ulp(x.mid, "float64")) for x in operands)
        result = super().__call__(*operands)
        result = result if self.signed else result.either_zero()
        if result.math.precise:
            return result
        scale = self.scale(result.mid, *(x.mid for x in operands))
        return result.widened(SCIPY_ULPS * (2 * DOUBLE.unit * np.fmax(scale, 0) + DOUBLE.tiny))


def erfc(x: Array) -> Array:
    """Return erfcx(x) exp(-x²). In the carrier, squaring x loses less and the tail does not underflow."""
    tail = scipy("erfcx")(np.abs(x)) * np.exp(-x * x)
    return np.where(x < 0, 2 - tail, tail)


def erfcx(x: Array) -> Array:
    right = scipy("erfcx")(np.abs(x))
    return np.where(x < 0, 2 * np.exp(x * x) - right, right)


def ndtr(x: Array) -> Array:
    return (erfc(-x / SQRT2) / 2).astype(x.dtype)


def log_ndtr(x: Array) -> Array:
    left = np.log(scipy("erfcx")(-x / SQRT2) / 2) - x / 2 * x
    return np.where(x < 0, left, np.log1p(-ndtr(-x))).astype(x.dtype)


def unscaled(scaled: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Make a Bessel function from its scaled form, in two halves, as exp overflows before the function does."""

    def function(x: Array) -> Array:
        half = np.exp(np.abs(x) / 2)
        factor = scaled(np.clip(x, -DOUBLE.largest, DOUBLE.largest))
        return factor * half * half

    return function


def logit(x: Array) -> Array:
    return np.where(np.abs(x - 0.5) < 0.25, 2 * np.arctanh(2 * x - 1), np.log(x / (1 - x)))
