"""Functions of complex balls, which are disks. Cuts and special values are those of C99's Annex G.

The sign of a zero part chooses the side of a cut. Errors are measured against the modulus, not part by part.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import COMPLEX, PARTS, Array, ulp
from difffuzz.case.quick import replace
from difffuzz.exact.ball import ZERO, Ball, integer_radius
from difffuzz.exact.functions import ULPS, Function


def joined(real_part: Array, imaginary_part: Array) -> Array:
    """Make complex numbers from their parts. `a + 1j * b` would turn an infinity into NaN and lose a zero's sign."""
    a, b = np.broadcast_arrays(real_part, imaginary_part)
    z = np.empty(a.shape, np.result_type(a, b, np.complex64))
    z.real, z.imag = a, b
    return z


def _part(z: Ball, values: Array) -> Ball:
    return Ball(np.asarray(values), z.rad, replace(z.math, dtype=PARTS[z.math.dtype]), z.unrounded, z.signed)


def real(z: Ball) -> Ball:
    return _part(_settled(z), z.mid.real)


def imag(z: Ball) -> Ball:
    return _part(_settled(z), z.mid.imag)


def _settled(z: Ball) -> Ball:
    """Move the last step's rounding into the radius."""
    return replace(z, rad=z.spread, unrounded=False)


def conj(z: Ball) -> Ball:
    """Return the conjugate, which for a real ball is itself."""
    return replace(z, mid=np.asarray(np.conj(z.mid))) if z.math.dtype in COMPLEX else z


def from_parts(a: Ball, b: Ball, like: Ball) -> Ball:
    """Join two real balls into a complex one, in the arithmetic of `like`."""
    rad = ZERO if a.rad is ZERO and b.rad is ZERO else np.maximum(a.rad, b.rad) * 1.5
    return Ball(joined(a.mid, b.mid), rad, like.math, a.unrounded or b.unrounded, a.signed and b.signed)


def absolute(z: Ball) -> Ball:
    return Function(np.hypot, mp.hypot)(real(z), imag(z))


def sign(z: Ball) -> Ball:
    """Return z / |z|. The standard leaves infinities to the rules of division, which are open."""
    unit = Analytic(lambda a: np.where(a == 0, 0, a / np.abs(a)), lambda a: a / abs(a), _off(0))
    return unit(z).undefined_at(np.isinf(z.mid))


@dataclass(frozen=True)
class Analytic:
    """A complex function of one operand, in numpy and in mpmath."""

    fast: Callable[[Array], Array]
    precise: Callable[[Any], Any]
    reach: Callable[[Array], Array]  # How far the operand may move before a singularity can intervene.
    disputed: Callable[[Array], Array] | None = None  # Special values on which editions of the standard differ.

    def __call__(self, z: Ball) -> Ball:
        result = Function(self.fast, self.precise, reach=self.reach)(z).either_zero()
        special = ~np.isfinite(result.mid)
        if special.any():  # The other part may be finite, as in log(-inf) = inf + πj.
            finite_part = sum(np.where(np.isfinite(part), part, 0) for part in (result.mid.real, result.mid.imag))
            radius = integer_radius(z) + ULPS * ulp(finite_part, z.math.dtype)
            result = replace(result, rad=np.where(special, radius, result.rad))
        return result.undefined_at(self.disputed(z.mid)) if self.disputed else result


def _off(*points: complex) -> Callable[[Array], Array]:
    """Return the `reach` of a function with singularities at these points."""
    return lambda z: np.minimum.reduce([np.abs(z - point) for point in points]) / 4


def _short(z: Array) -> Array:
    """Return the `reach` of a periodic function, which is well within a period."""
    return 0.25


def _expm1(z: Array) -> Array:
    """Return exp(z) - 1. numpy's own loses small values, and Annex G's infinities."""
    x, y = z.real, z.imag
    near = joined(np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y))
    return np.where((np.abs(x) < 1) & np.isfinite(y), near, np.exp(z) - 1)


def _log1p(z: Array) -> Array:
    """Return log(1 + z). numpy's own rounds 1 + z first."""
    x, y = z.real, z.imag
    near = joined(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
    return np.where(np.abs(z) < 0.5, near, np.log(joined(1 + x, y)))


def _logarithm(base: int) -> Analytic:
    def fast(z: Array) -> Array:
        natural, scale = np.log(z), np.log(z.real.dtype.type(base))
        return joined(natural.real / scale, natural.imag / scale)

    return Analytic(fast, lambda z: mp.log(z, base), _off(0))


exp = Analytic(np.exp, mp.exp, _short)
log = Analytic(np.log, mp.log, _off(0))
FUNCTIONS = {
    "exp": exp,
    "log": log,
    "sqrt": Analytic(np.sqrt, mp.sqrt, _off(0)),
    "expm1": Analytic(_expm1, mp.expm1, _short),
    "log1p": Analytic(_log1p, mp.log1p, _off(-1)),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "sin": Analytic(np.sin, mp.sin, _short),
    "cos": Analytic(np.cos, mp.cos, _short),
    "tan": Analytic(
        np.tan, mp.tan, lambda z: np.fmin(abs(np.cos(z)), 1) / 4, lambda z: (z.imag == 0) & ~np.isfinite(z)
    ),
    "sinh": Analytic(np.sinh, mp.sinh, _short),
    "cosh": Analytic(np.cosh, mp.cosh, _short),
    "tanh": Analytic(
        np.tanh, mp.tanh, lambda z: np.fmin(abs(np.cosh(z)), 1) / 4, lambda z: (z.real == 0) & ~np.isfinite(z)
    ),
    "asin": Analytic(np.arcsin, mp.asin, _off(1, -1)),
    "acos": Analytic(np.arccos, mp.acos, _off(1, -1)),
    "atan": Analytic(np.arctan, mp.atan, _off(1j, -1j)),
    "asinh": Analytic(np.arcsinh, mp.asinh, _off(1j, -1j)),
    "acosh": Analytic(np.arccosh, mp.acosh, _off(1, -1), lambda z: (z.real == 0) & np.isnan(z.imag)),
    "atanh": Analytic(np.arctanh, mp.atanh, _off(1, -1)),
}


def power(x: Ball, y: Ball) -> Ball:
    """Return exp(y log x). A kernel may also multiply x by itself, which loses a rounding for each unit of y."""
    result = exp(y * log(x).widened(np.float64(4 * x.math.unit)))
    result = result.undecided(~(np.abs(result.mid) + result.rad <= x.math.accumulator.largest))
    vanishes = (x.mid == 0) & (y.mid.real > 0)
    radius = np.where(vanishes, integer_radius(x, y), result.rad)
    result = replace(result, mid=np.where(vanishes, 0, result.mid), rad=radius)
    unbounded = ~(np.abs(y.mid) * np.pi <= x.math.accumulator.largest)  # y log x overflows, even where x is 0.
    return result.undefined_at(~np.isfinite(x.mid) | unbounded | ((x.mid == 0) & ~vanishes))
