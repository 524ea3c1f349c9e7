"""Factorisations. What is unique has a bound of its own, and the rest is judged by the laws that define it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import COMPLEX, Array
from difffuzz.case.operator import Law, Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays, elimination, matrices
from difffuzz.exact.ball import Arithmetic, Ball, depending, with_pullback
from difffuzz.exact.elimination import adjoint, diagonal, identity, substituted
from difffuzz.exact.matrices import SPECTRAL, Stack, anywhere, size, stack
from difffuzz.operators.rows import on_matrices, stacked

LAPACK = ("float32", "float64", *COMPLEX)
CONVERTED = (*LAPACK, "int32", "bool")  # numpy and JAX convert integers and bool to floats first.
POWERS = np.arange(1, 5)
BALANCING_STEPS = 16


def _free(given: Stack, rows: int, columns: int, rad: Array = np.inf) -> Ball:
    """Return a factor that only its laws pin down. `rad` bounds it where it must be near zero."""
    return given.ball(np.zeros((*given.mid.shape[:-2], rows, columns), given.mid.dtype), rad)


def _identity(given: Stack, n: int, rad: Array) -> Ball:
    return given.ball(identity(_free(given, n, n).mid), rad)


def _row(x: Ball) -> Ball:
    return arrays.move(x, lambda a: a[..., 0, :])


def cholesky(a: Ball, upper: bool, symmetrize: bool) -> tuple[Ball, ...]:
    """Return the factor, and the matrix for its law."""
    # The factor of A + E is L times that of I + L⁻¹EL⁻ᴴ, which is as near to I as that matrix is (Sun, 1991).
    whole = matrices.hermitian(a, upper, symmetrize)
    given = stack(whole)
    mid = elimination.cholesky_factor(given.mid)
    reciprocal = substituted(mid, identity(mid), lower=True)
    shift = size(adjoint(reciprocal) @ reciprocal) * given.distance()
    rad = np.sqrt(diagonal(given.mid).real)[..., None] * shift / (1 - shift) * np.tri(a.shape[-1])
    indefinite = ~(shift < 0.5)

    def back(g: Ball, lower: Ball) -> Ball:
        halved = matrices.product(arrays.transposed(lower), matrices.triangle(g, upper=False))
        halved = halved * (np.tri(a.shape[-1]) - np.eye(a.shape[-1]) / 2)
        reciprocal = matrices.inverse(lower)
        return matrices.product(arrays.transposed(reciprocal), halved, reciprocal)

    lower = with_pullback(given.ball(mid, rad, indefinite), whole, back)
    return matrices.starred(lower) if upper else lower, given.ball(given.mid, given.distance(), indefinite)


def qr(a: Ball, mode: str) -> tuple[Ball, ...]:
    """Return q and r, and then what their laws must give."""
    if mode not in ("reduced", "complete"):
        raise ValueError("the mode is reduced or complete")
    given, (m, n) = stack(a), a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    r = _free(given, k, n, np.where(np.tri(k, n, -1), 0, np.inf))
    return _free(given, m, k), r, given.ball(given.mid, given.distance()), _identity(given, k, given.rounding())


def svd(a: Ball, full_matrices: bool) -> tuple[Ball, ...]:
    """Return u, s and vh, and then what their laws must give."""
    given, (m, n), values = stack(a), a.shape[-2:], matrices.spectral_values(a)
    left, right = (m, n) if full_matrices else (min(m, n),) * 2
    return (
        _free(given, m, left),
        values,
        _free(given, right, n),
        given.ball(given.mid, given.distance(SPECTRAL)),
        *(_identity(given, each, given.rounding(SPECTRAL)) for each in (left, right)),
        _no_disorder(values),
    )


def _no_disorder(values: Ball) -> Ball:
    """Return what is expected of the law that values are in order: zeros."""
    return values.math.exactly(np.zeros(values.shape)).undecided(np.isinf(values.radii)).either_zero()


def svdvals(a: Ball) -> tuple[Ball, ...]:
    values = matrices.spectral_values(a)
    return values, _no_disorder(values)


def eigvalsh(a: Ball, upper: bool, symmetrize: bool) -> tuple[Ball, ...]:
    values = matrices.spectral_values(matrices.hermitian(a, upper, symmetrize), signed=True)
    return values, _no_disorder(values)


def eigh(a: Ball, upper: bool, symmetrize: bool) -> tuple[Ball, ...]:
    values, disorder = eigvalsh(a, upper, symmetrize)
    given, n = stack(matrices.hermitian(a, upper, symmetrize)), a.shape[-1]
    whole = given.ball(given.mid, given.distance(SPECTRAL))
    return values, _free(given, n, n), whole, _identity(given, n, given.rounding(SPECTRAL)), disorder


def eigvals(a: Ball) -> tuple[Ball, ...]:
    """Judge eigenvalues by the sums of their powers."""
    # They have no order and may be ill-conditioned. Those sums are traces, which have neither fault.
    given, n = stack(a, square=True), a.shape[-1]
    scale = np.abs(given.mid).max(matrices.MATRIX, keepdims=True, initial=0)
    scale = np.where(scale > 0, scale, 1)
    traces = [diagonal(np.linalg.matrix_power(given.mid / scale, k)).sum(-1) for k in POWERS]
    distance = given.distance(SPECTRAL) / scale
    rad = n * POWERS * distance * (given.norm / scale + distance) ** (POWERS - 1)
    return _row(_free(given, 1, n)), _row(given.ball(np.stack(traces, -1)[..., None, :], rad))


def eig(a: Ball) -> tuple[Ball, ...]:
    (values, traces), given, n = eigvals(a), stack(a), a.shape[-1]
    lengths = given.ball(np.ones((*a.shape[:-2], 1, n)), given.rounding(SPECTRAL))
    residual = _free(given, n, n, given.distance(SPECTRAL) * _imbalance(given.mid))
    return values, _free(given, n, n), residual, _row(lengths), traces


def _imbalance(a: Array) -> Array:
    """Return the condition of D, which magnifies a residual: LAPACK solves D⁻¹AD, with rows as large as its columns."""
    sizes, scales = np.abs(a) * (1 - np.eye(a.shape[-1])), np.ones((*a.shape[:-1], 1))
    for _ in range(BALANCING_STEPS):
        now = sizes / scales * adjoint(scales)
        rows, columns = now.sum(-1)[..., None], now.sum(-2)[..., None]
        scales = scales * np.sqrt(np.sqrt(np.where((rows > 0) & (columns > 0), rows / columns, 1)))
    return np.max(scales / adjoint(scales), matrices.MATRIX, keepdims=True, initial=1)


def _multipliers(given: Stack) -> Array:
    """Bound the elements of L. Partial pivoting keeps them within 1, by LAPACK's measure of a complex number."""
    return (2**0.5 if given.math.dtype in COMPLEX else 1) * (1 + given.rounding())


def lu(a: Ball) -> tuple[Ball, ...]:
    given, (m, n) = stack(a), a.shape[-2:]
    k = min(m, n)
    lower = given.ball(identity(given.mid[..., :k]), np.tri(m, k, -1) * _multipliers(given))
    upper = _free(given, k, n, np.where(np.tri(k, n, -1), 0, np.inf))
    whole = given.ball(given.mid, given.eliminated()[1])
    real = given.ball(np.zeros((*a.shape[:-1], m)), 0)
    return _free(given, m, m), lower, upper, whole, _identity(given, m, 0), real


def lu_factor(a: Ball) -> tuple[Ball, ...]:
    """Factorise, and judge where no rounding could change a pivot."""
    # An error E moves each Schur complement by at most L⁻¹EU⁻¹D.
    given, (m, n) = stack(a), a.shape[-2:]
    factors, distance = given.eliminated()
    k, pivots = min(m, n), diagonal(factors.packed)[..., None, :]
    lower, upper = (np.array(identity(np.empty((*a.shape[:-2], each, each), a.mid.dtype))) for each in (m, n))
    lower[..., :k], upper[..., :k, :] = factors.lower, factors.upper / np.swapaxes(pivots, -1, -2)
    gain = size(substituted(lower, identity(lower), True)) * size(substituted(upper, identity(upper), False))
    rivals = elimination.pivot_size(np.tril(factors.lower, -1) * pivots)
    close = anywhere(~(rivals + 4 * gain * distance < elimination.pivot_size(pivots)))
    chosen = Arithmetic("int64").exactly(factors.pivots).undecided((close | given.unjudged)[..., 0])
    swapped = given.ball(elimination.rows_taken(given.mid, factors.order), distance, close)
    return _free(given, m, n), chosen, swapped


def householder_product(a: Ball, tau: Ball) -> Ball:
    """Multiply reflectors. One that is not unitary magnifies the errors of the others by its norm."""
    given, (m, n) = stack(matrices.triangle(a, upper=False, unit=True)), a.shape[-2:]
    if not tau.ndim or tau.shape[:-1] != a.shape[:-2] or not m >= n >= tau.shape[-1]:
        raise ValueError("it takes tall matrices, and for each at most as many factors as it has columns")
    q, gain, largest = identity(given.mid), np.ones(given.norm.shape), np.ones(given.norm.shape)
    for k in reversed(range(tau.shape[-1])):
        v, factor = given.mid[..., k : k + 1], tau.mid[..., k, None, None]
        q, weight = q - factor * v * (adjoint(v) @ q), factor * (adjoint(v) @ v)
        gain, largest = gain * np.maximum(np.abs(1 - weight), 1), np.maximum(largest, np.abs(weight))
    unjudged = ~(gain * largest * given.norm < a.math.accumulator.largest * a.math.unit)
    value = given.ball(q, given.rounding() * gain * largest, unjudged | (not (a.exact and tau.exact)))
    return depending(value, _reflected(a, tau, given), lambda g: g) if matrices.is_differentiated(a, tau) else value


def _reflected(a: Ball, tau: Ball, given: Stack) -> Ball:
    """Multiply reflectors step by step, for derivatives. Those may undo one by its inverse, which magnifies errors."""
    vectors, share = matrices.triangle(a, upper=False, unit=True), np.full(given.norm.shape, given.rounding())
    q = a.math.exactly(np.eye(a.shape[-2]) + np.zeros(share.shape))
    for k in reversed(range(tau.shape[-1])):
        v = arrays.take(vectors, [k], -1)
        factor = arrays.reshape(arrays.take(tau, k, -1), given.norm.shape)
        stretch = np.abs(1 - factor.mid * (adjoint(v.mid) @ v.mid))
        share = share * np.maximum(stretch, 1 / stretch)
        # The inverse is not linear in the factor, so it leaves noise where the second derivative is 0.
        moved = factor - factor.constant()
        factor = factor + moved * moved * a.lift(np.zeros(share.shape)).widened(share / np.minimum(stretch, 1))
        q = q - matrices.product(factor * v, arrays.transposed(v), q)
    return arrays.move(matrices.mixed(q, np.where(share < 0.5, share, np.inf)), lambda whole: whole[..., : a.shape[-1]])


def _star(name: str) -> str:
    """Spell a conjugate transpose in a law."""
    return f"{name}.conj().swapaxes(-1, -2)"


def _orthonormal(name: str) -> Law:
    return Law(f"the columns of {name} are orthonormal", f"{_star(name)} @ {name}")


def matrix_operator(reference: Callable[..., Any], draw: str, **fields: Any) -> Operator:
    """Make the record of an operator on whole matrices, which is named after its reference."""
    record = Operator(reference.__name__, "solvers", draw, reference, LAPACK, "float", derivatives=2, weight=2)
    return replace(record, **{"row_rule": on_matrices, **fields})


converting_operator = functools.partial(matrix_operator, dtypes=CONVERTED)


def _operator(reference: Callable[..., Any], draw: str, results: str, *laws: Law, **fields: Any) -> Operator:
    fields = {"family": "factors", "derivatives": 0, **fields}
    if draw in ("any_matrix", "square_matrix", "pivoted_matrix"):  # The others need a structure that integers lack.
        fields["dtypes"] = CONVERTED
    return matrix_operator(reference, draw, results=tuple(results.split()), laws=laws, **fields)


TRIANGLE = {"upper": False, "symmetrize": False}
DESCENDING = Law("the singular values descend, and none is negative", "np.maximum(np.diff(s, append=0), 0)")
ASCENDING = Law("the eigenvalues ascend", "np.minimum(np.diff(w, prepend=w[..., :1]), 0)")
TRACES = Law(
    "the eigenvalues' first four powers add up to the traces of the matrix's, in units of its largest element",
    "((w[..., None] / np.abs(1.0 * x + ~x.any((-2, -1), keepdims=True)).max((-2, -1), keepdims=True, initial=0))"
    " ** np.arange(1, 5)).sum(-2)",
)
OPERATORS = [
    _operator(
        cholesky, "definite_matrix", "c",
        Law("the factor times its adjoint is the matrix", f"{_star('c')} @ c if {{upper}} else c @ {_star('c')}"),
        params=TRIANGLE, derivatives=2,
    ),
    _operator(
        qr, "any_matrix", "q r", Law("q @ r is the matrix", "q @ r"), _orthonormal("q"), params={"mode": "reduced"}
    ),
    _operator(
        svd, "any_matrix", "u s vh",
        Law("u * s @ vh is the matrix", "u[..., :s.shape[-1]] * s[..., None, :] @ vh[..., :s.shape[-1], :]"),
        _orthonormal("u"), Law("the rows of vh are orthonormal", f"vh @ {_star('vh')}"), DESCENDING,
        params={"full_matrices": True},
    ),
    _operator(svdvals, "any_matrix", "s", DESCENDING, result="real", derivatives=2, built_on=(Part("svd"),)),
    _operator(
        eigh, "hermitian_matrix", "w v",
        Law("v * w times the adjoint of v is the matrix", f"v * w[..., None, :] @ {_star('v')}"), _orthonormal("v"),
        ASCENDING, result="real", params=TRIANGLE, derivatives=2,
    ),
    _operator(eigvalsh, "hermitian_matrix", "w", ASCENDING, result="real", params=TRIANGLE, derivatives=2),
    _operator(
        eig, "square_matrix", "w v", Law("x @ v is v * w", "x @ v - v * w[..., None, :]"),
        Law("the eigenvectors have length 1", "(np.abs(v) ** 2).sum(-2)"), TRACES, result="complex",
    ),
    _operator(eigvals, "square_matrix", "w", TRACES, result="complex"),
    _operator(
        lu, "any_matrix", "p l u", Law("p @ l @ u is the matrix", "p @ l @ u"), _orthonormal("p"),
        Law("p has only zeros and ones", "np.abs(p * p - p)"),
    ),
    _operator(
        lu_factor, "pivoted_matrix", "lu pivots",
        Law(
            "the product of the two triangles is the matrix, with its rows swapped",
            "(np.tril(lu, -1) + np.eye(*lu.shape[-2:]))[..., :min(lu.shape[-2:])]"
            " @ np.triu(lu)[..., :min(lu.shape[-2:]), :]",
        ),
    ),
    _operator(householder_product, "reflectors", "result", aliases=("orgqr",), derivatives=2, row_rule=stacked(2, 1)),
]  # fmt: skip
