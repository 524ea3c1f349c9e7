"""Elementwise functions of balls: for each a fast form, an mpmath form, an error budget and its derivatives."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import COMPLEX, NARROW, Array, ulp
from difffuzz.case.quick import replace
from difffuzz.exact import precise
from difffuzz.exact.arrays import where, zero_to_one
from difffuzz.exact.ball import ZERO, Arithmetic, Ball, Pullback, integer_radius, link
from difffuzz.exact.pullback import stabilised

# One budget for all backends. It covers nearly all that numpy, torch and JAX do.
ULPS = 8
HALF_ULPS = 4


@dataclass(frozen=True)
class Function:
    """An elementwise function of balls, in numpy (`fast`) and in mpmath (`precise`)."""

    fast: Callable[..., Array]
    precise: Callable[..., Any]
    slopes: Callable[..., Ball | tuple[Ball, ...]] | None = None  # From the operands, a derivative for each.
    ulps: float | None = ULPS  # 0 if correctly rounded; None if the result needs no rounding.
    reach: Callable[..., Array] | None = None  # How far operands may move before a pole, jump or turn can intervene.
    # Where `slopes` or their derivatives cancel, as the frameworks' do, the same in a form that does not.
    stable_slopes: Callable[..., Ball | tuple[Ball, ...]] | None = None

    def __call__(self, *operands: Ball) -> Ball:
        math = operands[0].math
        mids = [x.mid for x in operands]
        mid = np.asarray(self.fast(*mids))
        if math.precise:
            mid = precise.each(self.precise, mid, *mids)
        exact = all(x.exact for x in operands)
        rad = ZERO if exact else self._inherited(mid, operands)
        signed = exact and all(x.signed for x in operands)
        edges = link(*((x, self._pullback(i, operands)) for i, x in enumerate(operands)))
        result = Ball(mid, rad, math, unrounded=self.ulps is not None, signed=signed, parents=edges)
        return within(result, self.ulps) if self.ulps else result

    def _inherited(self, mid: Array, operands: tuple[Ball, ...]) -> Array:
        """Return how far the function moves as its operands go to the ends of their balls."""
        steps = (1.5, -1.5, 1.5j, -1.5j) if operands[0].math.dtype in COMPLEX else (1, -1)
        ends = [
            [x.mid] if x.exact else [np.where(x.spread > 0, x.mid + step * x.spread, x.mid) for step in steps]
            for x in operands
        ]
        radius = np.zeros(mid.shape)
        for corner in itertools.product(*ends):
            value = self.fast(*corner)
            same = (value == mid) | (np.isnan(value) & np.isnan(mid))
            radius = np.maximum(radius, np.where(same, 0, abs(value - mid)))
        moved = sum(x.spread for x in operands)
        unbounded = np.isnan(radius) | np.isinf(moved)
        if self.reach:
            unbounded |= (moved > 0) & ~(moved < self.reach(*(x.mid for x in operands)))
        return np.where(unbounded, np.inf, radius)

    def _pullback(self, position: int, operands: tuple[Ball, ...]) -> Pullback:
        def one_of(slopes: Callable[..., Ball | tuple[Ball, ...]]) -> Callable[..., Ball]:
            return lambda *args: found[position] if isinstance(found := slopes(*args), tuple) else found

        def back(g: Ball) -> Ball:
            if not self.slopes:
                return g * g.math.exactly(0)
            if not self.stable_slopes:
                return g * one_of(self.slopes)(*operands)
            return g * stabilised(one_of(self.slopes), one_of(self.stable_slopes))(*operands)

        return back


def in_mpmath(formula: Callable[[Any], Any], slope: Function | None = None) -> Function:
    """Make a stable form from a formula in which a few powers of x cancel, by giving mpmath the bits that are lost.

    It is NaN wherever mpmath is not used, so that the usual form stands there.
    """

    def with_more_bits(x: Any) -> Any:
        with mp.extraprec(3 * abs(mp.mag(x))):
            return formula(x)

    return Function(lambda x: x * np.nan, with_more_bits, slope)


def within(x: Ball, ulps: float) -> Ball:
    """Allow an error of so many ULP more."""
    math, spacing = x.math, ulp(x.mid, x.math.dtype)
    if math.flush:
        spacing = np.maximum(spacing, math.tiny)
    allowed = (min(ulps, HALF_ULPS) if math.dtype in NARROW else ulps) * spacing
    return x.widened(allowed + math.own_error * abs(x.mid) if math.own_error else allowed)


def compare(test: Callable[[Any, Any], Array], a: Ball, b: Ball) -> Ball:
    """Apply a comparison, which is undecided where the two balls overlap."""
    truth = Arithmetic("bool", a.math.precise).exactly(np.asarray(test(a.mid, b.mid), bool))
    if a.exact and b.exact:
        return truth
    if not a.math.floating:
        return replace(truth, rad=integer_radius(a, b))
    slack = a.spread + b.spread
    return truth.undecided(np.isinf(slack) | ((slack > 0) & (abs(a.mid - b.mid) <= slack)))


def step(x: Ball, edge: Ball | float = 0.0) -> Ball:
    """Return 0 below the edge and 1 above it. At the edge it is anything between, like the slope at a kink."""
    at = x.lift(edge)
    slack = x.spread + at.spread
    return zero_to_one(x.mid - slack > at.mid, x.mid + slack >= at.mid, x.math).undecided(np.isnan(x.mid - at.mid))


def _one(x: Ball) -> Ball:
    return x.math.exactly(1)


def _either_one_less_square(x: Ball) -> Ball:
    """Return 1 - x², which may also be taken as (1 - x)(1 + x)."""
    # The first cancels near 1, and the derivative of the second near 0.
    return replace(1 - x * x, parents=((1 - x) * (1 + x)).parents)


def sech_squared(x: Ball) -> Ball:
    """Return 1 / cosh², which is the slope of `tanh` in a stable form."""
    sech = 1 / cosh(x)
    return sech * sech


def _ln(x: Ball, base: int) -> Ball:
    return log(x.math.exactly(base))


def _off_zero(x: Array, y: Array) -> Array:
    """Return the `reach` of a function whose first operand must not cross zero."""
    return np.abs(x)


def _precise_fmod(x: Any, y: Any) -> Any:
    return mp.sign(x) * (abs(x) % abs(y))


def _pow(x: Array, y: Array) -> Array:
    """Return x to the power y. np.power takes a square root for an exponent of 0.5, which is wrong for -inf and -0.

    glibc's long double pow(-inf, -2**63) is infinite. So large a float is even, and the base's sign can go.
    """
    return np.float_power(np.where(np.abs(y) >= 2.0**63, np.abs(x), x), y)


def _precise_pow(x: Any, y: Any) -> Any:
    if abs(y) < 2**20 or isinstance(x, mp.mpc):
        return x**y
    if x < 0 and y % 1:
        return mp.nan
    return mp.exp(y * mp.log(abs(x))) * (-1 if x < 0 and y % 2 else 1)  # mpmath would square its way up to y.


def _precise_logaddexp(x: Any, y: Any) -> Any:
    return max(x, y) + mp.log1p(mp.exp(-abs(x - y)))


def _pow_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    lowered = y - 1
    # Only a whole exponent has a power of a negative base, and a small one is lowered exactly.
    whole = (y.mid == np.rint(y.mid)) & (abs(y.mid) * y.math.unit < 0.5) & (y.spread == 0)
    lowered = replace(lowered, rad=np.where(whole, 0, lowered.spread), unrounded=False)
    return y * power(x, lowered), power(x, y) * log(x)


def _atan2_slopes(y: Ball, x: Ball) -> tuple[Ball, Ball]:
    length = hypot(x, y)
    return x / length / length, -y / length / length


def _logaddexp_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    result = logaddexp(x, y)
    return exp(x - result), exp(y - result)


def _stable_logaddexp_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    return logistic(x - y), logistic(y - x)


def _hypot_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    return x / hypot(x, y), y / hypot(x, y)


def _cosine_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    length = hypot(x, y)
    cosine, sine = x / length, y / length
    return sine * sine / length, -cosine * sine / length


def side(x: Ball) -> Ball:
    """Return the slope of `abs`."""
    return 2 * step(x) - 1


def _copysign_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    return where(x.mid == 0, side(x), copysign(x, y) / x), x.math.exactly(0)


def _stable_copysign_slopes(x: Ball, y: Ball) -> tuple[Ball, Ball]:
    return _copysign_slopes(x.constant(), y.constant())


_one_less_square = stabilised(
    _either_one_less_square, Function(lambda x: (1 - x) * (1 + x), lambda x: 1 - x * x, lambda x: -2 * x)
)
_cosine = Function(lambda x, y: x / np.hypot(x, y), lambda x, y: x / mp.hypot(x, y), _cosine_slopes)

absolute: Function = Function(np.abs, abs, side, ulps=None)
sqrt: Function = Function(np.sqrt, mp.sqrt, lambda x: 0.5 / sqrt(x), ulps=1)
exp: Function = Function(np.exp, mp.exp, lambda x: exp(x))
expm1: Function = Function(np.expm1, mp.expm1, lambda x: expm1(x) + 1, stable_slopes=exp)
log: Function = Function(np.log, mp.log, lambda x: 1 / x)
log1p: Function = Function(np.log1p, mp.log1p, lambda x: 1 / (1 + x))
log2: Function = Function(np.log2, lambda x: mp.log(x, 2), lambda x: 1 / x / _ln(x, 2))
log10: Function = Function(np.log10, mp.log10, lambda x: 1 / x / _ln(x, 10))
sin: Function = Function(np.sin, mp.sin, lambda x: cos(x), reach=lambda x: 0.5)
cos: Function = Function(np.cos, mp.cos, lambda x: -sin(x), reach=lambda x: 0.5)
tan: Function = Function(np.tan, mp.tan, lambda x: 1 + tan(x) * tan(x), reach=lambda x: abs(np.cos(x)) / 2)
asin: Function = Function(np.arcsin, mp.asin, lambda x: 1 / sqrt(_one_less_square(x)))
acos: Function = Function(np.arccos, mp.acos, lambda x: -1 / sqrt(_one_less_square(x)))
atan: Function = Function(np.arctan, mp.atan, lambda x: 1 / (1 + x * x))
sinh: Function = Function(np.sinh, mp.sinh, lambda x: cosh(x))
cosh: Function = Function(np.cosh, mp.cosh, lambda x: sinh(x))
tanh: Function = Function(np.tanh, mp.tanh, lambda x: _one_less_square(tanh(x)), stable_slopes=sech_squared)
logistic: Function = Function(
    lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    lambda x: 1 / (1 + mp.exp(-x)),
    lambda x: sech_squared(x / 2) / 4,
)
asinh: Function = Function(np.arcsinh, mp.asinh, lambda x: 1 / hypot(x, _one(x)))
acosh: Function = Function(
    np.arccosh, mp.acosh, lambda x: 1 / (x * sqrt(1 - 1 / x / x)), stable_slopes=lambda x: 1 / sqrt(x - 1) / sqrt(x + 1)
)
atanh: Function = Function(np.arctanh, mp.atanh, lambda x: 1 / _one_less_square(x))
floor: Function = Function(np.floor, mp.floor, ulps=None)
ceil: Function = Function(np.ceil, mp.ceil, ulps=None)
trunc: Function = Function(np.trunc, lambda x: mp.sign(x) * mp.floor(abs(x)), ulps=None)
rint: Function = Function(np.rint, mp.nint, ulps=None)
sign: Function = Function(np.sign, mp.sign, ulps=None)
hypot: Function = Function(np.hypot, mp.hypot, _hypot_slopes, stable_slopes=lambda x, y: (_cosine(x, y), _cosine(y, x)))
atan2: Function = Function(np.arctan2, mp.atan2, _atan2_slopes, reach=_off_zero)
power: Function = Function(_pow, _precise_pow, _pow_slopes, reach=_off_zero)
logaddexp: Function = Function(
    np.logaddexp, _precise_logaddexp, _logaddexp_slopes, stable_slopes=_stable_logaddexp_slopes
)
maximum: Function = Function(np.maximum, max, lambda x, y: (step(x, y), step(y, x)), ulps=None)
minimum: Function = Function(np.minimum, min, lambda x, y: (step(y, x), step(x, y)), ulps=None)
copysign: Function = Function(
    np.copysign, lambda x, y: abs(x) * mp.sign(y), _copysign_slopes, ulps=None, stable_slopes=_stable_copysign_slopes
)
fmod: Function = Function(
    np.fmod, _precise_fmod, lambda x, y: (_one(x), -trunc(x / y)), ulps=None, reach=lambda x, y: 0
)
remainder: Function = Function(
    np.remainder, lambda x, y: x % y, lambda x, y: (_one(x), -floor(x / y)), ulps=0, reach=lambda x, y: 0
)
