"""Single steps of a reference redone in mpmath, so that no verdict rests on numpy's own kernels."""

from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from difffuzz.case.dtypes import Array

BITS = 256
MOST_TERMS = 200_000  # Longer sums and products would take mpmath many seconds, and stay with the screen.


def to_mpmath(value: Any) -> Any:
    if isinstance(value, np.complexfloating):
        return mpmath.mpc(to_mpmath(value.real), to_mpmath(value.imag))
    if not np.isfinite(value):
        return mpmath.mpf(float(value))
    numerator, denominator = value.as_integer_ratio()
    return mpmath.mpf(numerator) / denominator


def from_mpmath(value: Any) -> Any:
    if isinstance(value, mpmath.mpc):
        parts = np.array([from_mpmath(value.real), from_mpmath(value.imag)], np.longdouble)
        return parts.view(np.clongdouble)[0]
    if not mpmath.isfinite(value):
        return np.longdouble(float(value))
    fraction, exponent = mpmath.frexp(value)
    head = float(fraction)
    return np.ldexp(np.longdouble(head) + np.longdouble(float(fraction - head)), max(-20000, min(exponent, 20000)))


def each(function: Callable[..., Any], screened: Array, *operands: Array) -> Array:
    """`function` of each element. Zeros, infinities and NaN follow IEEE 754's tables, which mpmath does not."""
    result = np.array(screened)
    columns = [np.broadcast_to(operand, result.shape).ravel() for operand in operands]
    regular = np.logical_and.reduce([np.isfinite(column) & (column != 0) for column in columns])
    seen: dict[tuple[Any, ...], Any] = {}
    with mpmath.workprec(BITS):
        for position in np.flatnonzero(regular):
            values = tuple(column[position] for column in columns)
            if values not in seen:
                seen[values] = _evaluate(function, values, real=result.dtype.kind != "c")
            if seen[values] is not None and (seen[values] != 0 or result.flat[position] != 0):
                result.flat[position] = seen[values]
    return result


def _evaluate(function: Callable[..., Any], values: tuple[Any, ...], real: bool) -> Any:
    try:
        value = mpmath.mpmathify(function(*map(to_mpmath, values)))
    except (ArithmeticError, ValueError):  # A pole, where the tables apply.
        return None
    return np.nan if real and value.imag != 0 else from_mpmath(value.real if real else value)


def whole(function: Callable[..., Array], screened: Array, terms: int, *operands: Array) -> Array:
    """A numpy function that also works on arrays of objects, such as a sum, run on mpmath numbers."""
    if not 0 < terms <= MOST_TERMS:
        return screened
    with mpmath.workprec(BITS):
        arrays = [np.array([to_mpmath(v) for v in np.ravel(each)], object).reshape(np.shape(each)) for each in operands]
        values = [from_mpmath(value) for value in np.ravel(np.asarray(function(*arrays), object))]
    return np.array(values, screened.dtype).reshape(screened.shape)
