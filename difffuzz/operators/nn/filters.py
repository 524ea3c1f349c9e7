"""The weights of interpolation, as functions of the distance from a sample, and the choice of a nearest sample."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.ball import Ball, link
from difffuzz.operators.elementwise.parts import PI, instead

MOST_SLACK = 0.25  # Of a position, in samples. Past it, a filter may turn between the ends of a ball.


class Filter(NamedTuple):
    """The weight that interpolation gives a sample, as a function of its distance."""

    support: int  # It is zero from this distance on.
    curve: Callable[[Array, int], Array]  # Its derivative of some order, at distances that are not negative.
    roundings: int  # What working out a weight may lose, in roundings of 1. A cubic's terms reach 6, and cancel.

    def __call__(self, offset: Ball, order: int = 0) -> Ball:
        """Return the weights, each as uncertain as its offset makes it."""
        # At a knot, either side's derivative is right.
        math = offset.math
        slack = offset.spread + math.accumulator.unit * self.support

        def at(x: Array) -> Array:
            return np.where(np.abs(x) < self.support, self.curve(np.abs(x), order), 0) * np.where(x < 0, -1, 1) ** order

        mid = np.asarray(at(offset.mid), math.carrier)
        radius = np.maximum(np.abs(at(offset.mid - slack) - mid), np.abs(at(offset.mid + slack) - mid))
        lost = self.roundings * math.unit * (np.abs(offset.mid) - slack < self.support)
        radius = np.where(slack < MOST_SLACK, radius + lost, np.inf)
        return Ball(mid, radius, math, True, False, parents=link((offset, lambda g: g * self(offset, order + 1))))


def _pieces(*coefficients: tuple[float, ...]) -> Callable[[Array, int], Array]:
    """Make a curve from a polynomial for each unit of distance, with the lowest power first."""

    def curve(x: Array, order: int) -> Array:
        values = [polynomial.polyval(x, polynomial.polyder(each, order)) for each in coefficients]
        return np.where(x < 1, values[0], values[-1])

    return curve


def _cubic(a: float) -> Filter:
    """Make a cubic filter of Keys' family."""
    return Filter(2, _pieces((1, 0, -a - 3, a + 2), (-4 * a, 8 * a, -5 * a, a)), 32)


def _lanczos(lobes: int) -> Filter:
    """Make a Lanczos filter. Only its value is known here, which serves where positions are not differentiated."""

    def curve(x: Array, order: int) -> Array:
        angle = PI * np.where(x == 0, 1, x)
        return np.where(x == 0, 1, lobes * np.sin(angle) * np.sin(angle / lobes) / (angle * angle))

    return Filter(lobes, curve, 40)  # Two sines within their budgets, and the steps between.


LINEAR, CUBIC, SHARP_CUBIC = Filter(1, _pieces((1, -1)), 1), _cubic(-0.5), _cubic(-0.75)
LANCZOS3, LANCZOS5 = _lanczos(3), _lanczos(5)


def any_of(choices: Sequence[Ball], sure: Array) -> Ball:
    """Return the first choice where it is `sure`. Elsewhere the result, and its gradient, may go with any of them."""
    first = choices[0]
    if np.all(sure):
        return first
    if first.parents is not None:  # Every element's gradient gets more shares to add up.
        first.math.require_one_row()
    differs = ~sure & functools.reduce(operator.or_, (each.mid != first.mid for each in choices))
    if not first.math.floating:
        return first.undecided(differs | (functools.reduce(np.maximum, (each.radii for each in choices)) > 0))
    low = functools.reduce(np.minimum, (each.mid - each.spread for each in choices))
    high = functools.reduce(np.maximum, (each.mid + each.spread for each in choices))
    hull = arrays.between(low, high, first.math).undecided(~np.isfinite(low) | ~np.isfinite(high))
    hull = hull.widened(first.math.unit * hull.rad)  # Its middle is rounded.
    share = first.math.exactly(1 / len(choices)).widened(np.float64(1))
    edges = link(*((each, lambda g: instead(sure, 0, g * share)) for each in choices))
    return arrays.where(sure, first, replace(hull, parents=edges))


def blended(samples: Ball, weights: Ball) -> Ball:
    """Sum weighted samples along the last axis."""
    # A tap of no weight may be read or not, and two samples may be combined first.
    ambiguous = np.isnan(samples.mid) & ((weights.mid == 0) | weights.sign_unknown)
    ambiguous |= np.abs(samples.mid) > FORMATS[samples.math.dtype].largest / 2
    return arrays.total(samples * weights, -1).undecided(ambiguous.any(-1))
