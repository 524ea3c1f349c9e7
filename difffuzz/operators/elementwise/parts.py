"""What the elementwise operators share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, ulp
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.ball import ZERO, Ball, link

PI = 4 * np.arctan(np.longdouble(1))
MOST_EXPONENT = 20_000  # Takes any float out of the range of any carrier.


def number(x: Ball, value: Array) -> Ball:
    """Return an irrational constant, which a kernel may compute in a few rounded steps."""
    return f.within(x.math.exactly(value), 2)


def scaled(x: Ball, exponent: Array) -> Ball:
    """Multiply by a power of two, which is exact until the result is rounded into the dtype's range."""
    mid = np.ldexp(x.mid, exponent)
    rad = ZERO if x.exact else np.ldexp(x.spread, exponent)
    return Ball(np.asarray(mid), rad, x.math, True, x.signed, parents=link((x, lambda g: scaled(g, exponent))))


def instead(where: Array, value: float, x: Ball) -> Ball:
    """Return `x` with a fixed value in some places."""
    return arrays.where(where, x.math.exactly(value), x)


def cancelling(result: Ball, terms: Array) -> Ball:
    """Put the budget on terms of this size, which cancel near a function's zero, and not on what is left of them."""
    dtype = result.math.dtype
    budget = f.within(result.math.exactly(terms), f.ULPS).rad
    result = result.widened(budget * np.maximum(1 - ulp(result.mid, dtype) / ulp(terms, dtype), 0))
    return result.undecided(np.isfinite(terms) & (terms > FORMATS[dtype].largest))


def elementwise(name: str, family: str, reference: Callable[..., Any], *points: float, **fields: Any) -> Operator:
    """Make the record of an elementwise operator."""
    draw = fields.pop("draw", "unary")
    defaults: dict[str, Any] = {"result": "float", "derivatives": 1}
    defaults["arity"] = {"unary": 1, "binary": 2}.get(draw, 0)
    return Operator(name, family, draw, reference, elementwise=True, points=points, **defaults | fields)
