"""Solutions, inverses and determinants. Their bounds grow with the condition number."""

import math
from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array
from difffuzz.case.operator import Law, Part
from difffuzz.exact import arrays, elimination, matrices
from difffuzz.exact.arrays import move, reshape, transposed
from difffuzz.exact.ball import Arithmetic, Ball, with_pullback
from difffuzz.exact.elimination import adjoint, diagonal
from difffuzz.exact.functions import ULPS
from difffuzz.exact.matrices import MATRIX, anywhere, inverse, product, solution, stack, starred, triangle
from difffuzz.operators.linalg.factors import LAPACK, converting_operator, matrix_operator
from difffuzz.operators.rows import stacked, unchanged
from difffuzz.operators.validate import require

DRIVERS = (None, "gels", "gelsy", "gelsd", "gelss")
DEFAULT_CUTOFF = 20  # In n·u. No framework's is higher, but for numpy's in a small matrix of doubles, which is 9u.


def _on_columns(solver: Callable[[Ball], Ball], b: Ball) -> Ball:
    """Apply a solver to the right-hand sides. A vector counts as one column."""
    return move(solver(reshape(b, (*b.shape, 1))), lambda x: x[..., 0]) if b.ndim == 1 else solver(b)


def _numbers(x: Ball) -> Ball:
    """Drop the two axes of length 1, to leave a number for each matrix."""
    return reshape(x, x.shape[:-2])


def solve(a: Ball, b: Ball) -> tuple[Ball, Ball]:
    """Return the solution, and the right-hand side for its law."""
    # The residual is small however large the condition number, which shows a kernel that does not pivot.
    x, given = _on_columns(lambda columns: solution(a, columns), b), stack(a)
    reach = np.abs(x.mid) + x.radii
    reach = (reach[..., None] if b.ndim == 1 else reach).max(-2, keepdims=True, initial=0)

    def right_side(columns: Ball) -> Ball:
        rad = given.eliminated()[1] * reach + given.underflow() + columns.radii
        return given.ball(np.broadcast_to(columns.mid, rad.shape), rad)

    return x, _on_columns(right_side, b)


def solve_triangular(a: Ball, b: Ball, upper: bool, left: bool, unit: bool, adjoint: bool) -> Ball:
    read = starred(triangle(a, upper, unit)) if adjoint else triangle(a, upper, unit)
    return solution(read, b) if left else transposed(solution(transposed(read), transposed(b)))


def cholesky_solve(factor: Ball, b: Ball, upper: bool, masked: bool) -> Ball:
    lower = _lower_factor(factor, upper, masked)
    return solution(starred(lower), solution(lower, b))


def _lower_factor(factor: Ball, upper: bool, masked: bool) -> Ball:
    """Read a Cholesky factor, whose diagonal is real."""
    # Its derivatives stay triangular only if the call masks it first.
    lower = starred(triangle(factor, upper)) if upper else triangle(factor, upper)
    leaves_triangle = matrices.is_differentiated(factor) and not masked
    return lower.undecided((diagonal(lower.mid).imag[..., None] != 0) | leaves_triangle)


def cholesky_inverse(factor: Ball, upper: bool, masked: bool) -> Ball:
    reciprocal = inverse(_lower_factor(factor, upper, masked))
    return product(starred(reciprocal), reciprocal)


def lu_solve(packed: Ball, pivots: Ball, b: Ball, adjoint: bool) -> Ball:
    """Solve with LU factors. The pivots count from 0, and none points to an earlier row."""
    lower, upper, n = triangle(packed, False, unit=True), triangle(packed, True), packed.shape[-1]
    if pivots.shape != packed.shape[:-1] or pivots.math.dtype != "int32" or b.ndim < 2 or b.shape[-2] != n:
        raise ValueError("it takes a pivot of int32 for each row, and right-hand sides with as many rows")
    swaps = pivots.mid.astype(np.int64)
    invalid = anywhere(((swaps < np.arange(n)) | (swaps >= n))[..., None])
    order = elimination.row_order(np.clip(swaps, 0, n - 1), n)
    if adjoint:
        x = solution(starred(lower), solution(starred(upper), b))
        return move(x, lambda each: elimination.rows_taken(each, np.argsort(order, -1))).undefined_at(invalid)
    return solution(upper, solution(lower, move(b, lambda x: elimination.rows_taken(x, order)))).undefined_at(invalid)


def tridiagonal_solve(below: Ball, on: Ball, above: Ball, b: Ball) -> Ball:
    """Solve with three diagonals, each with an element for each row. The two outside the matrix must be zero."""
    if not below.shape == on.shape == above.shape == b.shape[:-1] or not on.ndim:
        raise ValueError("the diagonals must have the shape of one column of the right-hand side")
    a = on.lift(0)
    for offset, band in enumerate((below, on, above), -1):
        a = arrays.where(np.eye(on.shape[-1], k=offset, dtype=bool), reshape(band, (*on.shape, 1)), a)
    return solution(a, b).undefined_at(anywhere((below.mid[..., :1, None] != 0) | (above.mid[..., -1:, None] != 0)))


def tensorinv(a: Ball, ind: int) -> Ball:
    require(0 < ind < a.ndim, "ind must leave axes on both sides")
    rows, columns = a.shape[:ind], a.shape[ind:]
    return reshape(inverse(reshape(a, (math.prod(rows), math.prod(columns)))), (*columns, *rows))


def tensorsolve(a: Ball, b: Ball, axes: tuple[int, ...] | None) -> Ball:
    if axes:
        a = move(a, lambda x: np.moveaxis(x, axes, range(-len(axes), 0)))
    require(a.shape[: b.ndim] == b.shape, f"the first axes of {a.shape} are not {b.shape}")
    rest = a.shape[b.ndim :]
    return reshape(solution(reshape(a, (b.mid.size, math.prod(rest))), reshape(b, (b.mid.size, 1))), rest)


def _over_pivots(combine: Callable[..., Array], values: Array) -> Array:
    return combine(values, MATRIX, keepdims=True)


def _logarithms_lose(pivots: Array, math: Arithmetic) -> Array:
    """Bound the error of taking each pivot's logarithm and adding them up."""
    logs = np.abs(np.log(np.where(pivots == 0, 1, np.abs(pivots))))
    return (2 * ULPS + pivots.shape[-1]) * math.unit * _over_pivots(np.sum, logs + 1)


def det(a: Ball) -> Ball:
    """Multiply the pivots."""
    # Each singular value may grow by the distance (Ipsen and Rehman, 2008). A kernel may go by way of logarithms.
    given, form = stack(a, square=True), FORMATS[a.math.dtype]
    (factors, distance), values = given.eliminated(), matrices.spectrum(given).values
    pivots = diagonal(factors.packed)[..., None, :]
    mid = factors.parity[..., None, None] * _over_pivots(np.prod, pivots)
    most = _over_pivots(np.prod, values + distance)
    gain = np.maximum(*(_over_pivots(np.prod, np.maximum(np.abs(each), 1)) for each in (values + distance, pivots)))
    rad = most - _over_pivots(np.prod, values) + most * _logarithms_lose(pivots, a.math)
    value = given.ball(mid, rad + a.shape[-1] * form.normal * gain, ~(gain * (a.shape[-1] + 1) < form.largest / 4))
    return _numbers(with_pullback(value, a, lambda g, result: g * result * transposed(inverse(a))))


def slogdet(a: Ball) -> tuple[Ball, Ball]:
    """Return the logarithm first, as it has the derivative, and then the sign."""
    # A row or column of zeros stays so in any elimination.
    given = stack(a, square=True)
    (factors, distance), values = given.eliminated(), matrices.spectrum(given).values
    pivots = diagonal(factors.packed)[..., None, :]
    shift = _over_pivots(np.sum, -np.log1p(-distance / values))
    singular = ~(shift < 0.5)
    log = given.ball(_over_pivots(np.sum, np.log(np.abs(pivots))), shift + _logarithms_lose(pivots, a.math), singular)
    turn = 2 * shift + given.rounding() if a.math.dtype in COMPLEX else 0
    sign = given.ball(factors.parity[..., None, None] * _over_pivots(np.prod, pivots / np.abs(pivots)), turn, singular)
    zero_line = anywhere(~a.mid.any(-1, keepdims=True)) | anywhere(~a.mid.any(-2, keepdims=True))
    zero_line = zero_line & ~given.unjudged & a.exact
    log, sign = (arrays.where(zero_line, x.lift(np.array(at)), x) for x, at in ((log, -np.inf), (sign, 0)))
    return _numbers(with_pullback(log, a, lambda g, _: g * transposed(inverse(a)))), _numbers(sign)


def logdet(a: Ball) -> Ball:
    log, sign = slogdet(a)
    return arrays.where(sign.mid < 0, log.lift(np.array(np.nan)), log)


def _truncated(a: Ball, rtol: float | None, hermitian: bool, margin: int = 1) -> tuple[matrices.Spectrum, Array, Array]:
    """Return the spectrum, the values above the cutoff, and the matrices with one that may fall on either side."""
    require(rtol is None or rtol >= 0, "the tolerance is negative")
    given = stack(a, square=hermitian)
    found = matrices.spectrum(given)
    values, distance, top = found.values, found.distance, found.values[..., :1]
    low, high = (0, DEFAULT_CUTOFF * max(a.shape[-2:]) * a.math.unit) if rtol is None else (rtol, rtol)
    kept = values - distance > high * (top + distance) * margin
    unsure = anywhere(~kept & (values + distance > low * (top - distance) / margin))
    if hermitian:  # Some read one triangle, and some both.
        unsure = unsure | anywhere(a.mid != adjoint(a.mid)) | matrices.is_differentiated(a)
    return found, kept, unsure | given.unjudged


def matrix_rank(a: Ball, rtol: float | None, hermitian: bool) -> Ball:
    _, kept, unsure = _truncated(a, rtol, hermitian)
    return Arithmetic("int64").exactly(kept.sum(MATRIX)).undecided(unsure[..., 0, 0])


def pinv(a: Ball, rtol: float | None, hermitian: bool) -> Ball:
    return _pseudoinverse(a, *_truncated(a, rtol, hermitian))


def _pseudoinverse(a: Ball, found: matrices.Spectrum, kept: Array, unsure: Array) -> Ball:
    """Invert the kept values."""
    # The bound is Wedin's three terms, with the gap to the values that are cut off. Only a full rank has a derivative.
    left, values, right, distance = found
    least = np.min(values, MATRIX, keepdims=True, where=kept, initial=np.inf) - distance
    gap = least - np.max(values, MATRIX, keepdims=True, where=~kept, initial=0) - distance
    unsure = unsure | ~(gap > 2 * distance) | (anywhere(~kept) & matrices.is_differentiated(a))
    mid = right * np.where(kept, 1 / values, 0) @ adjoint(left)
    value = stack(a).ball(mid, 3 * distance / least / gap, unsure)

    def back(g: Ball, p: Ball) -> Ball:
        pt, gt = transposed(p), transposed(g)
        tall, wide = product(gt, p, pt), product(pt, p, gt)
        return tall - product(a, p, tall) + (wide - product(wide, p, a)) - product(pt, g, pt)

    return with_pullback(value, a, back)


def lstsq(a: Ball, b: Ball, rtol: float | None, driver: str | None) -> Ball:
    """Return the solution of least norm. A driver may only estimate the singular values, and gels assumes full rank."""
    if driver not in DRIVERS or a.ndim < 2 or b.ndim not in (a.ndim, 1 if a.ndim == 2 else a.ndim):
        raise ValueError(f"it takes operands of one rank, or a matrix and a vector, and a driver among {DRIVERS}")
    found, kept, unsure = _truncated(a, rtol, False, margin=max(a.shape[-2:]) if driver in (None, "gelsy") else 1)
    cut_off = ~kept & ((found.values > found.distance) if driver in (None, "gelsy") else driver == "gels")
    reciprocal = _pseudoinverse(a, found, kept, unsure | anywhere(cut_off))

    def solver(columns: Ball) -> Ball:
        x = product(reciprocal, columns)
        return x.undecided(stack(columns).unjudged).widened(np.float64(FORMATS[a.math.dtype].normal))

    return _on_columns(solver, b)


RESIDUAL = Law("the solution gives the right-hand side", "(x @ sol[..., None])[..., 0] if y.ndim == 1 else x @ sol")
FACTOR = {"upper": False, "masked": False}
CUTOFF = {"params": {"rtol": None, "hermitian": False}, "built_on": (Part("svd"),)}
ON_DET = (Part("det"),)
OPERATORS = [
    converting_operator(solve, "linear_system", results=("sol",), laws=(RESIDUAL,), weight=3),
    matrix_operator(
        solve_triangular, "triangular_system", params={"upper": False, "left": True, "unit": False, "adjoint": False},
        aliases=("triangular_solve",), weight=3,
    ),
    matrix_operator(cholesky_solve, "cholesky_system", params=FACTOR, aliases=("cho_solve",)),
    matrix_operator(cholesky_inverse, "cholesky_triangle", params=FACTOR, weight=1),
    matrix_operator(lu_solve, "lu_system", params={"adjoint": False}, unpromoted=(1,), row_rule=stacked(2, 1, 2)),
    matrix_operator(tridiagonal_solve, "tridiagonal_system", weight=1, row_rule=unchanged),
    converting_operator(inverse, "regular_matrix", name="inv", aliases=("inverse",)),
    converting_operator(tensorinv, "tensor_system", params={"ind": 2}, weight=1, row_rule=None),
    converting_operator(tensorsolve, "tensor_system", params={"axes": None}, weight=1, row_rule=None),
    converting_operator(det, "determinant_matrix"),
    converting_operator(slogdet, "determinant_matrix", result="real", results=("logabsdet", "sign"), built_on=ON_DET),
    matrix_operator(logdet, "determinant_matrix", dtypes=LAPACK[:2], weight=1, built_on=ON_DET),
    matrix_operator(matrix_rank, "truncated_matrix", result="index", derivatives=0, weight=1, **CUTOFF),
    converting_operator(pinv, "truncated_matrix", aliases=("pinverse",), **CUTOFF),
    converting_operator(lstsq, "least_squares", params={"rtol": None, "driver": None}, weight=3),
]  # fmt: skip
