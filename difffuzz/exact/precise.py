"""Single steps of a reference redone in mpmath, so that no verdict rests on numpy's own kernels."""

import functools
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from difffuzz.case.dtypes import Array

BITS = 256
MOST_TERMS = 200_000  # Longer sums and products would take mpmath many seconds, and keep the fast result.
MOST_DISTINCT = 5_000  # So does a step on more different values than this.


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


def each(function: Callable[..., Any], fast: Array, *operands: Array) -> Array:
    """Redo `function` for each element."""
    # Zeros, infinities and NaN keep IEEE 754's answers, which mpmath does not give.
    result = np.array(fast)
    columns = [np.broadcast_to(operand, result.shape).ravel() for operand in operands]
    regular = np.logical_and.reduce([np.isfinite(column) & (column != 0) for column in columns])
    if _are_too_many(*operands):
        return result
    if result.dtype.kind == "c":
        return _each_complex(function, result, columns, regular & np.isfinite(result).ravel())
    positions = np.flatnonzero(regular)
    kinds = np.zeros(len(positions), np.int64)  # A shrunk case may be long, but has few distinct values.
    for column in columns:
        codes = np.unique(column[positions], return_inverse=True)[1]
        _, first, kinds = np.unique(kinds * len(positions) + codes, return_index=True, return_inverse=True)
    with mpmath.workprec(BITS):
        found = [_evaluate(function, tuple(column[at] for column in columns), real=True) for at in positions[first]]
    known = np.array([value is not None for value in found], bool)[kinds]
    exact = np.array([0 if value is None else value for value in found], np.longdouble)[kinds]
    replaced = known & ((exact != 0) | (result.flat[positions] != 0))
    result.flat[positions[replaced]] = exact[replaced]
    return result


def _are_too_many(*operands: Array) -> bool:
    return any(np.size(each) > MOST_DISTINCT and len(np.unique(each)) > MOST_DISTINCT for each in operands)


def _each_complex(function: Callable[..., Any], result: Array, columns: list[Array], regular: Array) -> Array:
    """Redo a complex function."""
    # mpmath has one zero, so on an axis the fast result says which side of a cut is meant. The sides differ by a sign.
    for position in np.flatnonzero(regular):
        values, fast = tuple(column[position] for column in columns), result.flat[position]
        parts = np.array([part for value in values for part in (value.real, value.imag)])
        # Its formulas take logarithms of sums, which lose as many bits as a part is far from 1.
        with mpmath.workprec(BITS + 2 * min(int(np.abs(np.frexp(parts)[1]).max()), 1100)):
            value = _evaluate(function, values, real=False)
        if value is not None:
            exact = np.array([value.real, value.imag])
            exact = exact if parts.all() else np.copysign(exact, [fast.real, fast.imag])
            result.flat[position] = exact.view(np.clongdouble)[0]
    return result


def _evaluate(function: Callable[..., Any], values: tuple[Any, ...], real: bool) -> Any:
    try:
        value = mpmath.mpmathify(function(*map(to_mpmath, values)))
    except (ArithmeticError, ValueError):  # A pole, where IEEE 754 gives the answer.
        return None
    return np.nan if real and value.imag != 0 else from_mpmath(value.real if real else value)


def whole(function: Callable[..., Array], fast: Array, terms: int, *operands: Array) -> Array:
    """Redo on mpmath numbers a numpy function that also works on arrays of objects, such as a sum."""
    if not 0 < terms <= MOST_TERMS or _are_too_many(*operands):
        return fast
    with mpmath.workprec(BITS):
        results = np.ravel(np.asarray(function(*map(_all_to_mpmath, operands)), object))
        values = [*map(functools.cache(from_mpmath), results)]
    return np.array(values, fast.dtype).reshape(fast.shape)


def _all_to_mpmath(values: Array) -> Array:
    distinct, places = np.unique(np.ravel(values), return_inverse=True, equal_nan=False)
    return np.fromiter(map(to_mpmath, distinct), object)[places].reshape(np.shape(values))
