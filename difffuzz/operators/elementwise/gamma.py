"""The gamma function's family, under scipy.special's names."""

import math
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.exact.ball import Ball
from difffuzz.operators.elementwise.fast_forms import Special, scipy
from difffuzz.operators.elementwise.parts import PI, cancelling, elementwise

MOST_ORDER = 30  # Of polygamma.
MOST_SHAPE = 2**14  # Past this, the series that confirms an incomplete gamma function takes too long.
ZETA_TERMS = 40


def _to_a_pole(x: Array) -> Array:
    return np.where(x > 0, x, np.abs(x - np.rint(x)))


def _off_poles(result: Ball, x: Ball) -> Ball:
    """Mark the poles as undefined. The sign of the infinity depends on the side, and no standard picks one."""
    return result.undefined_at((x.mid <= 0) & (x.mid == np.rint(x.mid)))


def _fast_gammaln(x: Array) -> Array:
    """Follow C's lgamma, which is +inf at either infinity. scipy's overflows early at both ends of the range."""
    size = np.abs(x)
    ends = [size < 1e-300, np.isinf(x), x > 1e300]
    return np.select(ends, [-np.log(size), size, size * (np.log(size) - 1)], scipy("gammaln")(x))


def _fast_digamma(x: Array) -> Array:
    """Use the reflection formula, with the argument of the tangent reduced exactly."""
    reflected = scipy("psi")(1 + np.abs(x)) - PI / np.tan(PI * (x - np.rint(x)))
    return np.where(x < 0, reflected, scipy("psi")(np.abs(x))).astype(x.dtype)


def _precise_digamma(x: Any) -> Any:
    return mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def _with_zeros(
    fast: Callable[[Array], Array],
    precise: Callable[[Any], Any],
    slope: Callable[[Ball], Ball],
    terms: Callable[[Array], Array],
) -> Callable[[Ball], Ball]:
    """Make a function that loses accuracy at its zeros. `terms` gives the size of what cancels there."""
    function = Special(fast, precise, slope, reach=_to_a_pole, scale=lambda value, x: np.abs(value) + terms(x))
    return lambda x: cancelling(function(x), terms(x.mid))


def _reflection(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Make the `terms` of a function."""
    # Terms near 1 cancel at its positive zeros, and its value at 1 - x as well at the negative ones.
    return lambda x: 1 + np.where(x < 0, np.abs(function(1 + np.abs(x))), 0)


def digamma(x: Ball) -> Ball:
    return _off_poles(_digamma(x), x)


def _precise_zeta(s: Any, q: Any) -> Any:
    """Sum by the Euler-Maclaurin formula, as mpmath's own has only an absolute accuracy."""
    if s <= 1 or q <= 0:
        return mp.nan
    end = q + ZETA_TERMS
    tail, term = end / (s - 1) + 0.5, s / end / 2
    for k in range(2, ZETA_TERMS, 2):
        tail += mp.bernoulli(k) * term
        term *= (s + k - 1) * (s + k) / ((k + 1) * (k + 2) * end * end)
    return sum(mp.exp(-s * mp.log(q + k)) * (tail if k == ZETA_TERMS else 1) for k in range(ZETA_TERMS + 1))


def _fast_zeta(s: Array, q: Array) -> Array:
    """Call scipy's zeta, and give NaN once the terms underflow, as it does."""
    return np.where(q ** (1 - s) < 1e-300, np.nan, scipy("zeta")(s, np.abs(q)))


def zeta(s: Ball, q: Ball) -> Ball:
    result = _zeta(s, q)
    # Frameworks continue the series in different ways, or not at all, where it does not converge.
    outside = (s.mid <= 1) | (q.mid <= 0) | np.isinf(s.mid) | np.isinf(q.mid)
    return result.undecided(np.isnan(result.mid) & ~np.isnan(s.mid + q.mid)).undefined_at(outside)


def polygamma(x: Ball, n: int) -> Ball:
    """Return ±n! Σ 1 / (x + k)^(n + 1). Left of zero, the terms from the two nearest poles may cancel."""
    if not (isinstance(n, int) and 0 <= n <= MOST_ORDER):
        raise ValueError(f"n must be a whole number from 0 to {MOST_ORDER}")
    if n == 0:
        return digamma(x)
    sign = (-1) ** (n + 1)
    factor = sign * math.factorial(n)

    def series(zeta: Callable[[Any], Any], a: Any, below: Any, above: Any) -> Any:
        return zeta(a - below) + sign * (zeta(above - a) - zeta(1 - a))

    def fast_zeta(q: Array) -> Array:
        q = np.abs(q)  # Its first term is taken in the carrier, which has the range for it.
        return np.where(q > 2**60, q**-n / n, q ** -(n + 1) + scipy("zeta")(q.dtype.type(n + 1), q + 1))

    def fast(a: Array) -> Array:
        return float(factor) * np.where(a < 0, series(fast_zeta, a, np.floor(a), np.ceil(a)), fast_zeta(a))

    def precise(a: Any) -> Any:
        def zeta(q: Any) -> Any:
            return _precise_zeta(mp.mpf(n + 1), q)

        return factor * (zeta(a) if a > 0 else series(zeta, a, mp.floor(a), mp.ceil(a)))

    terms = np.where(x.mid < 0, abs(factor) * 2.0 ** (n + 1), 0)
    function = Special(
        fast, precise, lambda a: polygamma(a, n + 1), reach=_to_a_pole, scale=lambda value, a: n * (abs(value) + terms)
    )
    return _off_poles(cancelling(function(x), terms), x)


def _precise_incomplete(a: Any, x: Any, upper: bool) -> Any:
    """Use the lower function's series left of the peak, and the upper one's continued fraction right of it."""
    if not (0 < a <= MOST_SHAPE and x > 0):
        return mp.nan
    with mp.extraprec(max(0, -mp.mag(a))):  # For a tiny `a` the lower function is 1 to that many bits.
        front = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
        if x < a + 30:
            lower = front / a * mp.hyp1f1(1, a + 1, x)
            return 1 - lower if upper else lower
        fraction = 0
        for k in range(60 + 4 * int(mp.sqrt(a)), 0, -1):
            fraction = k * (a - k) / (x - a + 2 * k + 1 + fraction)
        rest = front / (x - a + 1 + fraction)
        return rest if upper else 1 - rest


def _incomplete(name: str) -> Callable[[Ball, Ball], Ball]:
    """Make the reference of the incomplete gamma function that scipy calls by this name."""

    def scale(value: Array, a: Array, x: Array) -> Array:
        # scipy takes the exponential of a sum of these terms, and gives zero for what is not a normal number.
        exponent = 24 + np.abs(a * np.log(x)) + x + np.abs(_fast_gammaln(a))
        return np.where(value > 0, value * np.minimum(exponent, 1e6), 0) + 1e-290

    function = Special(scipy(name), lambda a, x: _precise_incomplete(a, x, name == "gammaincc"), scale=scale)

    def reference(a: Ball, x: Ball) -> Ball:
        # At a = 0 the function is a limit, which depends on the direction when x is 0 too.
        result = function(a, x).undecided((a.mid > MOST_SHAPE) | ((a.mid > 0) & (a.mid < 1e-300)))
        return result.undefined_at((a.mid == 0) | np.isinf(a.mid))

    return reference


gammaln = _with_zeros(_fast_gammaln, lambda x: mp.loggamma(x).real, digamma, _reflection(_fast_gammaln))
_digamma = _with_zeros(_fast_digamma, _precise_digamma, lambda x: polygamma(x, 1), _reflection(_fast_digamma))
_zeta = Special(_fast_zeta, _precise_zeta, scale=lambda value, s, q: np.abs(value) * np.minimum(s, 1e6))

# Zeros, poles, the usual switches of branch, and where gammaln overflows.
POINTS = (0, 1, 2, 0.5, 1.4616321449683623, 8, 10, -1, -2, -0.504083, -2.4570247, -3, -10, -1000, 4.085e36, 2.56e305)
PAIRS = {"draw": "mostly_positive", "arity": 2, "derivatives": 0}

OPERATORS = [
    elementwise("gammaln", "special", gammaln, *POINTS, aliases=("lgamma",)),
    elementwise("digamma", "special", digamma, *POINTS, aliases=("psi",)),
    elementwise("polygamma", "special", polygamma, *POINTS, draw="polygamma", arity=1, params={"n": 1}, derivatives=0),
    elementwise("zeta", "special", zeta, 1, 2, 9, **PAIRS),
    elementwise("gammainc", "special", _incomplete("gammainc"), 0, 1, 1.1, 20, 200, aliases=("igamma",), **PAIRS),
    elementwise("gammaincc", "special", _incomplete("gammaincc"), 0, 1, 1.1, 20, 200, aliases=("igammac",), **PAIRS),
]
