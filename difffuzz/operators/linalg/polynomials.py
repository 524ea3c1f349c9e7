"""Powers, long products and the exponential of matrices."""

import functools

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FLOATS, FORMATS, Array
from difffuzz.exact import arrays, matrices
from difffuzz.exact.ball import Ball, depending
from difffuzz.exact.elimination import adjoint, identity
from difffuzz.exact.functions import ULPS, within
from difffuzz.exact.matrices import MATRIX, product, size, stack
from difffuzz.operators.linalg.factors import matrix_operator

MOST_FACTORS = 64
TAYLOR_TERMS = 14  # Enough for a long double, at a norm of 1/4.
SERIES_REACH = 3  # Kernels sum a series for norms up to about this, and square their way to larger ones.


def multi_dot(*factors: Ball) -> Ball:
    """Multiply matrices. The first may be a row and the last a column, each given as a vector."""
    first, *middle, last = factors
    if any(x.ndim != 2 for x in middle) or not {first.ndim, last.ndim} <= {1, 2}:
        raise ValueError("it takes matrices, of which the first and the last may be vectors")
    left = arrays.reshape(first, (1, *first.shape)) if first.ndim == 1 else first
    right = arrays.reshape(last, (*last.shape, 1)) if last.ndim == 1 else last
    return arrays.reshape(product(left, *middle, right), (*first.shape[:-1], *last.shape[1:]))


def matrix_power(a: Ball, n: int) -> Ball:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("it takes square matrices")
    if n == 0 or abs(n) > MOST_FACTORS or (n < 0 and not a.math.floating):
        return matrices.eye(a).undecided(n != 0).either_zero()
    return product(*[a if n > 0 else matrices.inverse(a)] * abs(n))


def _exponential(a: Array) -> Array:
    """Return the exponential of plain matrices, by a Taylor series and squaring."""
    squarings = np.maximum(np.frexp(size(a))[1] + 2, 0)
    small, result = a * 0.5**squarings, identity(a)
    for k in range(TAYLOR_TERMS, 0, -1):
        result = identity(a) + small @ result / k
    for done in range(squarings.max(initial=0)):
        result = np.where(done < squarings, result @ result, result)
    return result


def _exponential_bounds(a: Ball, beside: Array = 0) -> tuple[matrices.Stack, Array, Array]:
    """Return the matrices, a bound on their exponentials' norms, and the share of that which a kernel may lose.

    No exp(tA) is larger than exp(tμ), where μ is the top eigenvalue of A's Hermitian part. So exp(A + E) is within
    ‖E‖exp(μ + ‖E‖) of exp(A). Each squaring doubles the series' error, whose terms may be far larger than their sum.
    """
    given = stack(a, square=True)
    given = stack(a.undecided(~(given.rounding() * given.norm < 0.5)))
    _, values, _, distance = matrices.spectrum(given._replace(mid=(given.mid + adjoint(given.mid)) / 2), signed=True)
    top = values.max(MATRIX, keepdims=True, initial=-np.inf) + distance
    cancellation = np.exp(np.minimum(given.norm - top, 2 * SERIES_REACH))
    rounding = given.rounding() + a.shape[-1] * a.math.unit * cancellation
    return given, np.exp(top), np.expm1(rounding * (1 + given.norm + beside) + given.blur)


def _exponential_ball(given: matrices.Stack, mid: Array, reach: Array, share: Array) -> Ball:
    form = FORMATS[given.math.dtype]
    return given.ball(mid, reach * share + matrices.LINEAR * form.normal, ~(reach < form.largest * form.unit))


def matrix_exp(a: Ball) -> Ball:
    given, reach, share = _exponential_bounds(a)
    value = _exponential_ball(given, _exponential(given.mid), reach, share)
    return depending(value, a, functools.partial(_exponential_along, arrays.transposed(a)))


def _exponential_along(a: Ball, e: Ball) -> Ball:
    """Differentiate exp(A) along E."""
    # That is a corner of exp([[A, E], [0, A]]), and a kernel may square as often as that matrix needs.
    along, n = stack(e), a.shape[-1]
    given, reach, share = _exponential_bounds(a, along.norm)
    scale = np.where(along.norm > 0, along.norm, 1)
    corner = _exponential(np.block([[given.mid, along.mid / scale], [0 * given.mid, given.mid]]))[..., :n, n:] * scale
    value = _exponential_ball(given, corner, reach * (along.norm + along.blur), 2 * share + along.blur / scale)
    return depending(value.undecided(along.unjudged), e, functools.partial(_exponential_along, arrays.transposed(a)))


def vander(x: Ball, columns: int | None, increasing: bool) -> Ball:
    count = x.mid.size if columns is None else columns
    if x.ndim != 1 or not 0 <= count <= 4 * MOST_FACTORS:
        raise ValueError(f"it takes a vector, and gives up to {4 * MOST_FACTORS} columns")
    column, form = arrays.reshape(x, (*x.shape, 1)), FORMATS.get(x.math.dtype)
    powers = _powers(column, np.arange(count) if increasing else np.arange(count)[::-1])
    if form and matrices.is_differentiated(x):  # A slope may be a power over x, and that power must not underflow.
        return powers.undecided((column.mid != 0) & (np.abs(powers.mid) < form.normal / form.unit))
    return powers


def _powers(x: Ball, k: Array) -> Ball:
    """Raise x to each k, by k factors or by `pow`, which for a complex number is exp(k log x)."""
    steps = np.where(np.arange(k.max(initial=0) + 1) > 0, x.mid, 1)
    mid, math = np.cumprod(steps, -1, x.mid.dtype)[..., k], x.math
    if not math.floating:
        return math.exactly(mid)
    sizes = np.abs(x.mid)
    roundings = 2 * ULPS * (np.abs(np.log(np.where(sizes > 0, sizes, 1))) + np.pi) if math.dtype in COMPLEX else 1
    rad = np.abs(mid) * np.expm1(k * roundings * math.unit) + k * math.tiny
    value = within(Ball(mid, rad, math, signed=False), ULPS)
    value = value.undecided(~(np.abs(mid) + rad < FORMATS[math.dtype].largest) | ~np.isfinite(x.mid) | (x.spread > 0))
    return depending(value, x, lambda g: g * (_powers(x, np.maximum(k - 1, 0)) * k))


_product = functools.partial(matrix_operator, dtypes=ALL, result="same", weight=1, aliases_input="maybe")
NODES = (*FLOATS, "int64", *COMPLEX, "bool")
VANDER = {"columns": None, "increasing": False}
OPERATORS = [
    _product(multi_dot, "matrix_chain", row_rule=None),
    _product(matrix_power, "powered_matrix", params={"n": 2}, weight=2),
    matrix_operator(matrix_exp, "exponent_matrix", derivatives=1, aliases=("expm",)),
    _product(vander, "vander_nodes", dtypes=NODES, params=VANDER, derivatives=1, row_rule=None),
]
