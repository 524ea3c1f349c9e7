"""A ball is an exact value with the radius within which a correct kernel's result must lie.

Write a textbook formula on balls and its tolerance follows, element by element. An infinite radius means undecided.
A step leaves its result `unrounded`: that rounding widens the radius once another step uses the value, and for the
last step the oracle rounds the ends of the ball. That is what makes a lone `a + b` demand correct rounding.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, UNFLUSHED, Array, Format, cast
from difffuzz.case.model import Shape
from difffuzz.case.quick import broadcast_to, cached_property, everywhere, replace
from difffuzz.exact import precise

ZERO: Array = np.float64(0)  # The radius of an exact array, recognised by identity to skip work.
LONG_UNIT = float(np.finfo(np.longdouble).eps) / 2  # As coarse as float64's on some machines.

Pullback = Callable[["Ball"], "Ball"]


@dataclass(frozen=True)
class Arithmetic:
    """How a correct kernel computes, and how the reference follows it."""

    dtype: str
    precise: bool = False  # Take each step in mpmath or Python integers.
    flush: bool = False  # Subnormal results may become zero.
    narrow: bool = False  # The half types have no float32 accumulator.
    reciprocal: bool = False  # A division may multiply by the reciprocal.
    no_overflow: bool = False  # The accumulator never overflows.
    approximate: bool = False  # Any division may be 2 ULP off.
    # Unless 0, a sum has a real order's error in its value, and not the worst case in its radius. The number seeds
    # the choice of that error.
    summation_order: int = 0
    row_axes: int = 0  # 1 if the first axis counts the rows of a case. Each must get the ball that it would get alone.

    @cached_property
    def floating(self) -> bool:
        return self.dtype in FORMATS

    @cached_property
    def accumulator(self) -> Format:
        form = FORMATS["float32" if self.dtype in NARROW and not self.narrow else self.dtype]
        return form._replace(largest=np.inf) if self.no_overflow else form

    @cached_property
    def follows_order(self) -> bool:
        """Say whether sums follow a real order."""
        # numpy cannot add in every half type, so a narrow accumulator does not.
        return bool(self.summation_order) and self.floating and self.accumulator.digits >= 24

    @cached_property
    def carrier(self) -> Any:
        """Return the numpy type in which the reference holds its values."""
        if not self.floating:
            machine = np.uint64 if self.dtype == "uint64" else np.int64
            return object if self.precise else machine
        wide = {"float64": np.longdouble, "complex64": np.complex128, "complex128": np.clongdouble}
        return wide.get(self.dtype, np.float64)

    @cached_property
    def own_error(self) -> float:
        """Return the reference's own rounding, where it is too near the dtype's to ignore."""
        return 2 * LONG_UNIT if FORMATS[self.dtype].digits == 53 else 0.0

    @cached_property
    def unit(self) -> float:
        """Return the largest relative error of one rounding."""
        return FORMATS[self.dtype].unit + self.own_error

    @cached_property
    def tiny(self) -> float:
        """Return the most that underflow can lose in one step. float16 is widened before anything is flushed."""
        form = FORMATS[self.dtype]
        return form.normal if self.flush and self.dtype not in UNFLUSHED else form.tiny

    def branches_on(self, mask: Array) -> bool:
        """Say whether any of the mask is set, for a branch that changes the other elements' bounds too."""
        is_taken = bool(np.count_nonzero(mask))
        if is_taken:
            self.require_one_row()
        return is_taken

    def require_one_row(self) -> None:
        """Refuse several rows at once, before a step in which one row would affect another."""
        if self.row_axes:
            raise ValueError("the rows must be evaluated one at a time")

    def exactly(self, values: Any) -> Ball:
        """Return these values with no error."""
        return Ball(np.asarray(values, self.carrier), ZERO, self)

    def constant(self, value: float) -> Ball:
        """Return a number in a formula, which a kernel may hold rounded."""
        return Ball(np.asarray(value, self.carrier), ZERO, self, self.floating and not _is_held(value, self.dtype))


@functools.lru_cache(1024, typed=True)
def _is_held(value: float, dtype: str) -> bool:
    return bool(cast(value, dtype).item() == value)


@dataclass(eq=False)  # Not frozen, which would make each step slower.
class Ball:
    """An array of exact values `mid`, each with the radius `rad` within which a right result lies. It never changes."""

    mid: Array
    rad: Array
    math: Arithmetic
    unrounded: bool = False  # The last step's rounding is not in the radius yet.
    signed: bool = True  # The sign of a zero is prescribed.
    undefined: Array | None = None  # Where no standard defines an answer.
    parents: tuple[tuple[Ball, Pullback], ...] | None = None  # How gradients flow back; None where none does.
    untouched: bool = False  # An operand that no arithmetic or conversion has touched.

    __array_ufunc__ = None  # Makes `array * ball` come here.

    @property
    def shape(self) -> Shape:
        shape: Shape = self.mid.shape
        return shape

    @property
    def ndim(self) -> int:
        return len(self.mid.shape)

    @property
    def rows(self) -> Shape:
        """Return the part of the shape that counts the rows of a case: one length, or none."""
        return self.shape[: self.math.row_axes]

    @property
    def row_shape(self) -> Shape:
        """Return the shape that one row of the case has."""
        return self.shape[self.math.row_axes :]

    @cached_property
    def spread(self) -> Array:
        """Return the radius that the next step sees, which includes this step's rounding."""
        if not self.unrounded or not self.math.floating:
            return self.rad
        math, size = self.math, plus(np.abs(self.mid), self.rad)
        grown = np.asarray(plus(math.unit * size, self.rad))
        np.add(grown, math.tiny, out=grown, where=size > 0)
        if everywhere(size < math.accumulator.largest):
            return grown
        grown = np.where(size > math.accumulator.largest, np.inf, grown)
        # Beside a complex infinity or NaN there may be a finite part, whose rounding is not followed.
        return np.where(np.isfinite(self.mid), grown, np.inf if math.dtype in COMPLEX else self.rad)

    def outer_size(self) -> Array:
        """Return the largest magnitude in each ball."""
        return plus(np.abs(self.mid), self.spread)

    @property
    def exact(self) -> bool:
        return self.rad is ZERO and not (self.unrounded and self.math.floating)

    @cached_property
    def radii(self) -> Array:
        """Return `spread` for each element."""
        return broadcast_to(self.spread, self.shape)

    @cached_property
    def sign_unknown(self) -> Array:
        """Return where not even the sign is certain."""
        if self.exact:
            return np.zeros(self.shape, bool)
        return (self.spread > 0) & ~(self.spread < np.abs(self.mid)) & ((self.mid == self.mid) | np.isinf(self.spread))

    def widened(self, extra: Array) -> Ball:
        """Add to the radius of each finite element."""
        return replace(self, rad=plus(np.where(np.isfinite(self.mid), extra, 0.0), self.rad))

    def undecided(self, where: Array) -> Ball:
        """Give these elements an infinite radius, so that no result is wrong there."""
        return replace(self, rad=np.where(where, np.inf, self.rad))

    def undefined_at(self, where: Array) -> Ball:
        """Mark elements for which no standard defines an answer."""
        return replace(self.undecided(where), undefined=where) if np.count_nonzero(where) else self

    def either_zero(self) -> Ball:
        """Let a result of zero have either sign."""
        return replace(self, signed=False)

    def constant(self) -> Ball:
        """Return the same value, through which no gradient flows."""
        return replace(self, parents=None)

    def lift(self, other: Ball | float | Array) -> Ball:
        """Return a number or an array as a ball in the same arithmetic."""
        if isinstance(other, Ball):
            return other
        return self.math.exactly(other) if isinstance(other, np.ndarray) else self.math.constant(other)

    def __neg__(self) -> Ball:
        return replace(self, mid=-self.mid, parents=link((self, operator.neg)))

    def __add__(self, other: Ball | float | Array) -> Ball:
        b = self.lift(other)
        return _step(operator.add, self, b, _sum_radius, lambda g: g, lambda g: g)

    def __sub__(self, other: Ball | float | Array) -> Ball:
        b = self.lift(other)
        return _step(operator.sub, self, b, _sum_radius, lambda g: g, operator.neg)

    def __mul__(self, other: Ball | float | Array) -> Ball:
        b = self.lift(other)
        return _step(operator.mul, self, b, _product_radius, lambda g: g * b, lambda g: g * self)

    def __truediv__(self, other: Ball | float | Array) -> Ball:
        b = self.lift(other)
        return _step(operator.truediv, self, b, _quotient_radius, lambda g: g / b, lambda g: -g * (self / b / b))

    def __rsub__(self, other: float | Array) -> Ball:
        return self.lift(other) - self

    def __rtruediv__(self, other: float | Array) -> Ball:
        return self.lift(other) / self

    __radd__ = __add__
    __rmul__ = __mul__


def plus(values: Array, radius: Array) -> Array:
    """Add a radius, at no cost if it is `ZERO`."""
    return values if radius is ZERO else values + radius


def link(*edges: tuple[Ball, Pullback]) -> tuple[tuple[Ball, Pullback], ...] | None:
    """Return the `parents` of a step's result. A pullback may leave broadcast axes in; they are summed away."""
    return tuple([edge for edge in edges if edge[0].parents is not None]) or None


def with_pullback(value: Ball, x: Ball, back: Callable[[Ball, Ball], Ball]) -> Ball:
    """Give `value` the gradient `back(cotangent, result)`."""
    # The result is linked to `x`, so that has a derivative too.
    result: Ball = replace(value, parents=link((x, lambda g: back(g, result))))
    return result


def depending(result: Ball, operand: Ball, back: Pullback) -> Ball:
    """Add one more operand to which the gradient of `result` flows."""
    return replace(result, parents=link(*result.parents or (), (operand, back)))


def integer_radius(*operands: Ball) -> Array:
    """Return the radius of an integer or boolean result: zero, or infinite where an operand is uncertain."""
    radii = [ball.spread for ball in operands if not ball.exact]
    return np.where(sum(radii) > 0, np.inf, 0.0) if radii else ZERO


def _step(
    function: Callable[[Any, Any], Any], a: Ball, b: Ball, radius: Callable[[Ball, Ball, Array], Array], *back: Pullback
) -> Ball:
    """Do one arithmetic operation, given the rule for its radius and a pullback for each operand."""
    math = a.math
    mid = np.asarray(function(a.mid, b.mid))
    if not math.floating:
        return Ball(mid, integer_radius(a, b), math)
    if math.precise:
        mid = precise.each(function, mid, a.mid, b.mid)
    exact = a.exact and b.exact
    rad, signed = ZERO if exact else radius(a, b, mid), exact and a.signed and b.signed
    result = Ball(mid, rad, math, unrounded=True, signed=signed, parents=link((a, back[0]), (b, back[1])))
    return _complex_step(result.either_zero(), function, a, b) if math.dtype in COMPLEX else result


def _complex_step(result: Ball, function: Callable[[Any, Any], Any], a: Ball, b: Ball) -> Ball:
    """Add a complex operation's rounding."""
    # Sums go part by part. A product or quotient is several real steps, and no standard fixes it for infinities.
    math, size = result.math, np.abs(result.mid)
    if function in (operator.add, operator.sub):
        return replace(result, rad=result.rad + np.full(result.shape, math.tiny)) if math.flush else result
    lost = 4 * (math.unit * size + math.tiny)
    if function is operator.truediv:  # What underflows in the dividend, or in the divisor's reciprocal, is scaled up.
        lost = 2 * (lost + math.tiny / np.abs(b.mid) + math.tiny * np.abs(a.mid))
    result = result.widened(lost).undecided(size + lost > math.accumulator.largest)
    return result.undefined_at(~(np.isfinite(a.mid) & np.isfinite(b.mid) & np.isfinite(result.mid)))


def _sum_radius(a: Ball, b: Ball, mid: Array) -> Array:
    return b.spread if a.exact else plus(a.spread, b.spread)


def _product_radius(a: Ball, b: Ball, mid: Array) -> Array:
    a, b = (b, a) if a.exact else (a, b)
    radius = np.abs(b.mid) * a.spread if b.exact else np.abs(a.mid) * b.spread + b.outer_size() * a.spread
    return _past_specials(radius, mid, a, b)


def _quotient_radius(a: Ball, b: Ball, mid: Array) -> Array:
    if b.exact:
        return _past_specials(a.spread / np.abs(b.mid), mid, a, b)
    radius = plus(np.abs(mid) * b.spread, a.spread) / (np.abs(b.mid) - b.spread)
    return _past_specials(np.where(b.sign_unknown, np.inf, radius), mid, a, b)


def _past_specials(radius: Array, mid: Array, a: Ball, b: Ball) -> Array:
    """Mend a radius at infinities and NaN, which are certain if the signs that led to them are."""
    finite, lost = np.isfinite(mid), np.isnan(radius)
    if np.count_nonzero(lost & finite):
        radius = np.where(lost, np.inf, radius)
    if everywhere(finite):
        return radius
    return np.where(finite, radius, np.where(a.sign_unknown | b.sign_unknown, np.inf, 0))
