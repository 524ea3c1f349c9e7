"""Norms of vectors and matrices, and condition numbers."""

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX
from difffuzz.case.operator import Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays, complexes, matrices
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import Axes, axes_of
from difffuzz.exact.ball import Ball, with_pullback
from difffuzz.operators.elementwise.parts import scaled
from difffuzz.operators.linalg.factors import converting_operator
from difffuzz.operators.rows import along_axis
from difffuzz.operators.validate import require

INFINITE_ORDERS = {"inf": 1, "neg_inf": -1}
MATRIX_ORDERS = ("fro", 2, 1, "inf", "nuc", -1, -2, "neg_inf")


def vector_norm(x: Ball, axis: Axes, keepdims: bool, ord: float | str) -> Ball:
    size = complexes.absolute(x) if x.math.dtype in COMPLEX else f.absolute(x)
    if isinstance(ord, str):
        require(ord in INFINITE_ORDERS, f"ord is a number, or one of {', '.join(INFINITE_ORDERS)}")
        return arrays.largest(size, axis, keepdims, INFINITE_ORDERS[ord])
    if ord in (0, 1):
        terms = size if ord else size.lift(np.asarray(x.mid != 0)).undecided(x.sign_unknown)
        return arrays.total(terms, axis, keepdims)
    norm = _power_norm(size.constant(), axis, ord)

    def back(g: Ball, norm: Ball) -> Ball:
        share = x / norm if ord == 2 else x / size * f.power(size / norm, x.lift(ord - 1))
        return g * share

    shape = norm.shape if keepdims else np.squeeze(norm.mid, axes_of(axis, x.ndim)).shape
    return arrays.reshape(with_pullback(norm, x, back), shape)


def _power_norm(size: Ball, axis: Axes, order: float) -> Ball:
    """Take a norm scaled by the heaviest element, so that only a negligible power leaves the dtype's range."""
    axes = axes_of(axis, size.ndim)
    heaviest = np.max(size.mid, axes, keepdims=True, initial=0) if order > 0 else np.min(size.mid, axes, keepdims=True)
    exponent = np.frexp(np.where(np.isfinite(heaviest), heaviest, 1))[1]
    unit = replace(scaled(size, -exponent), unrounded=False)
    if order == 2:
        return scaled(f.sqrt(arrays.total(unit * unit, axes, keepdims=True)), exponent)
    powers = arrays.total(f.power(unit, size.lift(order)), axes, keepdims=True)
    norm = scaled(f.power(powers, size.math.exactly(1 / np.longdouble(order))), exponent)
    # The root's exponent is rounded, and the logarithm of the result amplifies that.
    return norm.widened(np.where(norm.mid > 0, 2 * size.math.unit * norm.mid * np.abs(np.log(norm.mid)), 0))


def matrix_norm(x: Ball, ord: float | str, keepdims: bool) -> Ball:
    require(ord in MATRIX_ORDERS and x.ndim >= 2, f"it takes matrices, and an ord among {MATRIX_ORDERS}")
    sign = -1 if ord in (-1, -2, "neg_inf") else 1
    size = complexes.absolute(x) if x.math.dtype in COMPLEX else f.absolute(x)
    if ord == "fro":  # It is `vector_norm` that is asked to keep its squares in range.
        norm = f.sqrt(arrays.total(size * size, (-2, -1)))
    elif ord == "nuc":
        norm = arrays.total(matrices.spectral_values(x), -1)
    elif ord in (2, -2):
        norm = arrays.largest(matrices.spectral_values(x), -1, sign=sign)
    else:
        norm = arrays.largest(arrays.total(size, -1 if isinstance(ord, str) else -2), -1, sign=sign)
    return arrays.reshape(norm, (*norm.shape, 1, 1)) if keepdims else norm


def cond(x: Ball, ord: float | str) -> Ball:
    require(x.mid.size, "an empty matrix has no condition number")
    if ord in (2, -2):
        result = matrix_norm(x, ord, False) / matrix_norm(x, -int(ord), False)
    else:
        result = matrix_norm(x, ord, False) * matrix_norm(matrices.inverse(x), ord, False)
    return result.undecided(~np.isfinite(result.mid))


PARAMS = {"axis": None, "keepdims": False, "ord": 2}
OPERATORS = [
    Operator(
        "vector_norm", "linalg", "vector_norm", vector_norm, ALL, "real", PARAMS, derivatives=2, weight=3,
        row_rule=along_axis,
    ),
    converting_operator(
        matrix_norm, "normed_matrix", result="real", params={"ord": "fro", "keepdims": False}, weight=3
    ),
    converting_operator(cond, "normed_matrix", result="real", params={"ord": 2}, built_on=(Part("svd"),)),
]  # fmt: skip
