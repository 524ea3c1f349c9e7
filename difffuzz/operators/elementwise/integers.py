"""Integer arithmetic, written to work alike on 64-bit arrays and on arrays of Python integers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import STORAGE, Array
from difffuzz.exact.ball import Ball, integer_radius

Reference = Callable[..., Ball]


def exact(function: Callable[..., Array]) -> Reference:
    """Make a reference from a function of integer arrays that needs no rounding."""

    def reference(*operands: Ball) -> Ball:
        math = operands[0].math
        mid = function(*(x.mid for x in operands))
        return Ball(np.asarray(mid, operands[0].mid.dtype), integer_radius(*operands), math)

    return reference


def _division(function: Callable[[Array, Array], Array]) -> Reference:
    return lambda x, y: exact(lambda a, b: function(a, np.where(b == 0, 1, b)))(x, y).undefined_at(y.mid == 0)


def _toward_zero(a: Array, b: Array) -> Array:
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


floor_divide = _division(lambda a, b: a // b)
remainder = _division(lambda a, b: a % b)
trunc_divide = _division(_toward_zero)
fmod = _division(lambda a, b: a - _toward_zero(a, b) * b)


def power(x: Ball, y: Ball) -> Ball:
    raise_to = np.frompyfunc(_python_power, 2, 1) if x.mid.dtype == object else np.power
    return exact(lambda a, b: raise_to(a, np.where(b < 0, 0, b)))(x, y).undefined_at(y.mid < 0)


def _python_power(base: int, exponent: int) -> Any:
    """Return a power exactly while that is cheap, and then one as surely out of range, with the same low 64 bits."""
    if exponent <= 64 or abs(base) <= 1:
        return base**exponent
    return pow(base, exponent, 2**64) + (-(2**65) if base < 0 and exponent % 2 else 2**65)


def _width(x: Ball) -> int:
    return 8 * STORAGE[x.math.dtype].itemsize


def left_shift(x: Ball, y: Ball) -> Ball:
    shifted = exact(lambda a, n: np.where(n >= _width(x), 0, a << np.clip(n, 0, 63)))
    return shifted(x, y).undefined_at(y.mid < 0)


def right_shift(x: Ball, y: Ball) -> Ball:
    shifted = exact(lambda a, n: np.where(n >= 64, a >> 63 >> 1, a >> np.clip(n, 0, 63)))
    return shifted(x, y).undefined_at(y.mid < 0)


def invert(x: Ball) -> Ball:
    return exact(lambda a: 1 - a if x.math.dtype == "bool" else ~a)(x)
