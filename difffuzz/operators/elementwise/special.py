"""The error function's family, Bessel functions and entropies, under scipy.special's names."""

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import FORMATS
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball
from difffuzz.operators.elementwise import fast_forms
from difffuzz.operators.elementwise.fast_forms import Special, scipy
from difffuzz.operators.elementwise.parts import PI, cancelling, elementwise, instead, number

ROOT_PI, ROOT_2PI = np.sqrt(PI), np.sqrt(2 * PI)
ASYMPTOTIC = 2**40  # From here on, two terms of erfc's asymptotic series are exact to more bits than any carrier has.


def _precise_erfcx(x: Any) -> Any:
    return (1 - 0.5 / x**2) / x / mp.sqrt(mp.pi) if x > ASYMPTOTIC else mp.exp(x * x) * mp.erfc(x)


def _precise_erfc(x: Any) -> Any:
    return mp.exp(-x * x) * _precise_erfcx(x) if x > ASYMPTOTIC else mp.erfc(x)


def _precise_ndtr(x: Any) -> Any:
    return _precise_erfc(-x / mp.sqrt(2)) / 2


def _precise_log_ndtr(x: Any) -> Any:
    return mp.log(_precise_ndtr(x)) if x < 0 else mp.log1p(-_precise_ndtr(-x))


def _precise_ndtri(p: Any) -> Any:
    """Use Newton's method on the logarithm of the distribution function, which is concave, so any start converges."""
    if not 0 < p < 1:
        return (p - 0.5) * mp.inf if p in (0, 1) else mp.nan
    if p >= 0.5:
        return 0 if p == 0.5 else -_precise_ndtri(1 - p)
    x = -mp.sqrt(-2 * mp.log(2 * p))
    for _ in range(100):
        below = _precise_ndtr(x)
        change = mp.log(below / p) * below / mp.npdf(x)
        x -= change
        if abs(change) < abs(x) * 2.0**-60:
            break
    return x


def _precise_erfinv(x: Any) -> Any:
    return mp.sqrt(mp.pi) / 2 * x if abs(x) < 1 / ASYMPTOTIC else _precise_ndtri((1 + x) / 2) / mp.sqrt(2)


def _precise_bessel(order: int, scaled: bool = False) -> Callable[[Any], Any]:
    return lambda x: mp.besseli(order, abs(x)) * mp.sign(x) ** order * (mp.exp(-abs(x)) if scaled else 1)


def _gaussian(x: Ball) -> Ball:
    """Return the derivative of erf."""
    return f.exp(-(x * x)) * number(x, 2 / ROOT_PI)


def _density(x: Ball) -> Ball:
    """Return the normal density by the chain rule from erf, whose argument is rounded."""
    half_root = x.lift(0.5**0.5)
    return _gaussian(x * half_root) * half_root * 0.5


def _over(bessel: Ball, x: Ball) -> Ball:
    """Divide a Bessel function of order one by its argument. The quotient tends to 1/2."""
    return instead(x.mid == 0, 0.5, bessel / x)


def logit(x: Ball) -> Ball:
    """Return log(x) - log(1 - x), whose terms cancel at 1/2."""
    return cancelling(_logit(x), np.log(2.0)).either_zero()


def _times_log(log: f.Function, slope: Callable[[Ball, Ball], Ball]) -> Callable[[Ball, Ball], Ball]:
    product = f.Function(
        lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * log.fast(y)),
        lambda x, y: x * log.precise(y),
        lambda x, y: (log(y), slope(x, y)),
    )

    def reference(x: Ball, y: Ball) -> Ball:
        # A subnormal logarithm is good to some steps of a fixed size, which x then magnifies.
        subnormal = (y.mid != 0) & (np.abs(y.mid) < FORMATS[x.math.dtype].normal)
        return product(x, y).widened(np.where(subnormal, np.abs(x.mid) * f.ULPS * x.math.tiny, 0)).either_zero()

    return reference


def entr(x: Ball) -> Ball:
    return _entr(x).either_zero()


erf = Special(scipy("erf"), mp.erf, _gaussian, signed=True)
erfc = Special(fast_forms.erfc, _precise_erfc, lambda x: -_gaussian(x))
erfcx: Special = Special(
    fast_forms.erfcx,
    _precise_erfcx,
    lambda x: erfcx(x) * x * 2 - number(x, 2 / ROOT_PI),
    stable_slopes=f.in_mpmath(lambda x: 2 * x * _precise_erfcx(x) - 2 / mp.sqrt(mp.pi)),
)
erfinv: Special = Special(
    scipy("erfinv"), _precise_erfinv, lambda x: f.exp(erfinv(x) * erfinv(x)) * number(x, ROOT_PI / 2)
)
ndtr = Special(fast_forms.ndtr, _precise_ndtr, _density)
log_ndtr: Special = Special(
    fast_forms.log_ndtr,
    _precise_log_ndtr,
    lambda x: f.exp(x * x * -0.5 - log_ndtr(x) - number(x, np.log(ROOT_2PI))),
    stable_slopes=lambda x: number(x, 2 / ROOT_2PI) / erfcx(-x / number(x, fast_forms.SQRT2)),
)
ndtri: Special = Special(
    scipy("ndtri"), _precise_ndtri, lambda x: f.exp(ndtri(x) * ndtri(x) * 0.5) * number(x, ROOT_2PI)
)
i0: Special = Special(fast_forms.unscaled(scipy("i0e")), _precise_bessel(0), lambda x: i1(x))
i1: Special = Special(fast_forms.unscaled(scipy("i1e")), _precise_bessel(1), lambda x: i0(x) - _over(i1(x), x))
_precise_i0e, _precise_i1e = _precise_bessel(0, scaled=True), _precise_bessel(1, scaled=True)
i0e: Special = Special(
    scipy("i0e"),
    _precise_i0e,
    lambda x: i1e(x) - f.side(x) * i0e(x),
    stable_slopes=f.in_mpmath(lambda x: _precise_i1e(x) - mp.sign(x) * _precise_i0e(x)),
)
i1e: Special = Special(
    scipy("i1e"),
    _precise_i1e,
    lambda x: i0e(x) - f.side(x) * i1e(x) - _over(i1e(x), x),
    stable_slopes=f.in_mpmath(lambda x: _precise_i0e(x) - (mp.sign(x) + 1 / x) * _precise_i1e(x)),
)
_logit = f.Function(fast_forms.logit, lambda x: mp.log(x / (1 - x)), lambda x: 1 / (x * (1 - x)))
_entr = f.Function(
    lambda x: np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x))),
    lambda x: -x * mp.log(x) if x > 0 else -mp.inf,
    lambda x: -(f.log(x) + 1),
)

# Where the usual algorithms switch branch, and where a result or an intermediate leaves the range of each dtype.
ERF_POINTS = (0, 0.84375, 1, -1, 1.25, 2, 2.857, 3.9, -3.9, 6, 8)
TAIL_POINTS = (3.3, 9.2, 9.42, 10.05, 26.55, 26.64, 27.2)
NORMAL_POINTS = (0, 1, -1, 1.414, -1.414, 5, 8, -5.5, -10, -13, -14.2, -20, -37.5, -38.5, 13, 37.5)
BESSEL_POINTS = (0, 8, -8, 11.09, 13.3, 88.72, 91.9, -91.9, 709.78, 713.98, -713.98)


OPERATORS = [
    elementwise("erf", "special", erf, *ERF_POINTS, derivatives=2),
    elementwise("erfc", "special", erfc, *ERF_POINTS, *TAIL_POINTS, derivatives=2),
    elementwise("erfcx", "special", erfcx, 0, 1, -6.1, 50, 5e7, *TAIL_POINTS, *(-each for each in TAIL_POINTS)),
    elementwise("erfinv", "special", erfinv, 0, 1, -1, 0.7, -0.7, 0.9966),
    elementwise("ndtr", "special", ndtr, *NORMAL_POINTS),
    elementwise("log_ndtr", "special", log_ndtr, *NORMAL_POINTS),
    elementwise("ndtri", "special", ndtri, 0, 0.5, 1, 0.1353, 0.8647, 1.27e-14),
    elementwise("i0", "special", i0, *BESSEL_POINTS),
    elementwise("i0e", "special", i0e, *BESSEL_POINTS),
    elementwise("i1", "special", i1, *BESSEL_POINTS),
    elementwise("i1e", "special", i1e, *BESSEL_POINTS),
    elementwise("logit", "special", logit, 0, 0.5, 1, 0.3, 0.65),
    elementwise("xlogy", "special", _times_log(f.log, lambda x, y: x * (1 / y)), 0, 1, draw="binary"),
    elementwise("xlog1py", "special", _times_log(f.log1p, lambda x, y: x * (1 / (1 + y))), 0, -1, draw="binary"),
    elementwise("entr", "special", entr, 0, 1, 0.3679),
]
