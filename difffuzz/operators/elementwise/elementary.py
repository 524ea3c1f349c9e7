"""Elementwise functions that the frameworks share beyond the array API standard."""

import math
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FORMATS, INTEGERS, Array, limits
from difffuzz.case.operator import Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import complexes as c
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Arithmetic, Ball, integer_radius
from difffuzz.operators.elementwise.integers import Reference
from difffuzz.operators.elementwise.parts import MOST_EXPONENT, PI, elementwise, instead, number, scaled
from difffuzz.operators.elementwise.standard import maximum, minimum, or_complex
from difffuzz.operators.validate import require

LN2 = np.log(np.longdouble(2))
EXP2_EDGES = (0, 16, -14, -24, 128, -126, -149, 1024, -1022, -1074)


def _magnitude(x: Ball) -> Array:
    """Return |x| in Python integers, as the smallest of a signed dtype has no magnitude in it."""
    require(not x.math.floating, "it takes integers")
    return np.abs(x.mid.astype(object))


def _divisibility(function: Callable[[int, int], int]) -> Reference:
    """Make the reference of `gcd` or `lcm`."""

    def reference(x: Ball, y: Ball) -> Ball:
        mid = np.asarray(np.frompyfunc(function, 2, 1)(_magnitude(x), _magnitude(y)), object)
        # Kernels take the magnitude before or after they wrap. C++ too leaves a result that does not fit undefined.
        too_large = np.asarray(mid > limits(x.math.dtype)[1], bool)
        fitting = np.where(too_large, 0, mid).astype(x.math.carrier)
        return Ball(fitting, integer_radius(x, y), x.math).undefined_at(too_large)

    return reference


def ldexp(x: Ball, exponent: Ball) -> Ball:
    power = np.clip(exponent.mid.astype(np.float64), -MOST_EXPONENT, MOST_EXPONENT)
    result = scaled(x, power.astype(np.int32)).undefined_at(power != np.rint(power))
    return result if exponent.exact else result.undecided(exponent.spread > 0)


def frexp(x: Ball) -> tuple[Ball, Ball]:
    mantissa, exponent = np.frexp(x.mid)
    power = Ball(np.asarray(exponent, np.int64), integer_radius(x), Arithmetic("int64"))
    power = power.undefined_at(~np.isfinite(x.mid))  # C leaves the exponent of an infinity or a NaN unspecified.
    return Ball(np.asarray(mantissa), integer_radius(x), x.math, signed=x.signed), power


def _sinc(x: Array) -> Array:
    whole = np.rint(x)
    sine = np.sin(PI * (x - whole)) * (1 - 2 * np.abs(np.fmod(whole, 2)))
    return np.where(x == 0, 1, sine / x / PI).astype(x.dtype)


def _sinc_slope(x: Ball) -> Ball:
    zero, pi = x.mid == 0, number(x, PI)
    safe = instead(zero, 1, x)
    return arrays.where(zero, x * pi * pi / -3, (f.cos(pi * safe) - sinc(safe)) / safe)


def _precise_sinc_slope(x: Any) -> Any:
    return (mp.cospi(x) - mp.sincpi(x)) / x


def _precise_sinc_curvature(x: Any) -> Any:
    return -(mp.pi**2) * mp.sincpi(x) - 2 * _precise_sinc_slope(x) / x


def sinc(x: Ball) -> Ball:
    result = _sinc_function(x).either_zero()
    # Rounding π and πx moves sin(πx) / πx by that much in absolute terms, which shows only near its zeros.
    return result.widened(2 * x.math.unit).undefined_at(np.isinf(x.mid))


def heaviside(x: Ball, at_zero: Ball) -> Ball:
    side = x.lift(np.where(np.isnan(x.mid), np.nan, x.mid > 0) if x.math.floating else x.mid > 0)
    result = arrays.where(x.mid == 0, at_zero, side)
    return result if x.exact else result.undecided(x.sign_unknown)


def angle(x: Ball) -> Ball:
    return f.atan2(c.imag(x), c.real(x)) if x.math.dtype in COMPLEX else f.atan2(x.math.exactly(0), x)


def _complex_exp2(z: Ball) -> Ball:
    """Return 2 to the power z. No standard has it, so its special values are open."""
    return c.exp(z * number(z, LN2)).undefined_at(~np.isfinite(z.mid))


def _complex_sinc(z: Ball) -> Ball:
    turned = z * number(z, PI)
    return instead(z.mid == 0, 1, c.FUNCTIONS["sin"](turned) / turned).either_zero()


def _ignoring_nan(extreme: Reference) -> Reference:
    def reference(x: Ball, y: Ball) -> Ball:
        if not x.math.floating:
            return extreme(x, y)
        result = arrays.where(np.isnan(x.mid), y, arrays.where(np.isnan(y.mid), x, extreme(x, y)))
        return result if x.exact and y.exact else result.undecided(np.isinf(x.spread + y.spread))

    return reference


def _logaddexp2_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    result = logaddexp2(x, y)
    return exp2(x - result), exp2(y - result)


def _stable_logaddexp2_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    ahead = (x - y) * number(x, LN2)
    return f.logistic(ahead), f.logistic(-ahead)


def logaddexp2(x: Ball, y: Ball) -> Ball:
    """Return max + log2(1 + 2^-distance). The two terms can cancel, so the budget is on each."""
    distance = np.abs(x.mid - y.mid)
    allowance = 2 * x.math.unit * np.log1p(np.exp2(-distance)) / math.log(2) * (f.ULPS + distance)
    return _logaddexp2(x, y).widened(np.where(np.isfinite(allowance), allowance, 0)).either_zero()


def _conversion(factor: Array, precise: Callable[[mp.mpf], mp.mpf]) -> f.Function:
    return f.Function(lambda a: (a * factor).astype(a.dtype), precise, lambda x: number(x, factor))


def nan_to_num(x: Ball, nan: float, posinf: float | None, neginf: float | None) -> Ball:
    if not x.math.floating:
        return x
    if x.math.dtype in COMPLEX:
        real, imag = (nan_to_num(part(x), nan, posinf, neginf) for part in (c.real, c.imag))
        return c.from_parts(real, imag, x)
    largest, result = FORMATS[x.math.dtype].largest, x
    for where, value in (
        (np.isnan(x.mid), nan),
        (x.mid == np.inf, largest if posinf is None else posinf),
        (x.mid == -np.inf, -largest if neginf is None else neginf),
    ):
        require(abs(value) <= largest, f"{x.math.dtype} cannot hold {value}")
        result = arrays.where(where, x.lift(value), result)
    return result if x.exact else replace(result, rad=np.where(np.isinf(x.spread), np.inf, result.rad))


exp2: f.Function = f.Function(np.exp2, lambda x: mp.exp(x * mp.ln2), lambda x: exp2(x) * number(x, LN2))
cbrt: f.Function = f.Function(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), lambda x: 1 / cbrt(x) / cbrt(x) / 3)
rsqrt: f.Function = f.Function(
    lambda a: 1 / np.sqrt(a), lambda x: 1 / mp.sqrt(x), lambda x: rsqrt(x) * rsqrt(x) * -0.5 * rsqrt(x), reach=np.abs
)
_sinc_function = f.Function(
    _sinc, mp.sincpi, _sinc_slope, reach=lambda a: 0.1,
    stable_slopes=f.in_mpmath(_precise_sinc_slope, f.in_mpmath(_precise_sinc_curvature)),
)  # fmt: skip
_logaddexp2 = f.Function(
    np.logaddexp2,
    lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y) * mp.ln2)) / mp.ln2,
    _logaddexp2_slopes,
    stable_slopes=_stable_logaddexp2_slopes,
)

WHOLE = {"draw": "binary", "dtypes": INTEGERS, "result": "same", "derivatives": 0}
REPLACING = {"draw": "nan_to_num", "arity": 1, "params": {"nan": 0.0, "posinf": None, "neginf": None}}

OPERATORS = [
    elementwise("gcd", "arithmetic", _divisibility(math.gcd), **WHOLE),
    elementwise("lcm", "arithmetic", _divisibility(math.lcm), **WHOLE, built_on=(Part("gcd", (0, 1)),)),
    elementwise("ldexp", "arithmetic", ldexp, draw="ldexp", arity=2, unpromoted=(1,)),
    elementwise("frexp", "arithmetic", frexp, derivatives=0, results=("mantissa", "exponent")),
    # Of integers, torch gives an integer and the others a float.
    elementwise("heaviside", "arithmetic", heaviside, draw="binary", result="open", derivatives=0),
    elementwise("fmax", "arithmetic", _ignoring_nan(maximum), draw="binary", result="same"),
    elementwise("fmin", "arithmetic", _ignoring_nan(minimum), draw="binary", result="same"),
    elementwise("nan_to_num", "arithmetic", nan_to_num, dtypes=ALL, result="same", **REPLACING, aliases_input="maybe"),
    elementwise("exp2", "function", or_complex(exp2, _complex_exp2), *EXP2_EDGES, dtypes=ALL, derivatives=2),
    elementwise("cbrt", "function", cbrt, 0, 1, -8),
    elementwise("rsqrt", "function", or_complex(rsqrt, lambda z: 1 / c.FUNCTIONS["sqrt"](z)), 0, 1, dtypes=ALL),
    elementwise("sinc", "function", or_complex(sinc, _complex_sinc), 0, 1, -1, 2, 0.5, 100, dtypes=ALL, derivatives=2),
    elementwise("angle", "function", angle, 0, dtypes=ALL, result="real", derivatives=0),
    elementwise("logaddexp2", "function", logaddexp2, -1, *EXP2_EDGES, draw="binary", derivatives=2),
    elementwise("deg2rad", "function", _conversion(PI / 180, mp.radians), aliases=("radians",)),
    elementwise("rad2deg", "function", _conversion(180 / PI, mp.degrees), aliases=("degrees",)),
]
