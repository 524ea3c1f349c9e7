"""Draw functions for solutions, determinants, powers and other functions of matrices, and covariances."""

import itertools
import math

import numpy as np

from difffuzz.case.dtypes import FORMATS, PARTS, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick, shuffled
from difffuzz.exact.elimination import adjoint
from difffuzz.operators.linalg.factors import LAPACK
from difffuzz.operators.linalg.solvers import DRIVERS
from difffuzz.strategies import shapes
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Slot, Step, one_in

COLUMNS = (1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 8, 9, 17, 33, 0)
TOLERANCES = (None, None, None, 0.01, 0.01, 0.001, 0.3, 0.0, 2.0)
# The axes that become a matrix's rows, and those that become its columns.
TENSORS = (((2,), (2,)), ((2, 3), (6,)), ((2, 2), (2, 2)), ((4,), (2, 2)), ((2, 3), (3, 2)), ((1,), (1, 1)))
TENSORS_OF_HIGH_RANK = (((2, 1, 4), (4, 2)), ((3, 4), (2, 3, 2)), ((4, 6), (8, 3)))
LARGE_TENSORS = (((5, 13), (65,)), ((3, 23), (23, 3)))


def _system(pick: Pick, broadcast: bool = True) -> tuple[Shape, Shape]:
    """Draw the shapes of a batch of matrices and of their right-hand sides."""
    batch, n = m.square_batch(pick)
    left, right = (shapes.broadcastable(pick, batch) if broadcast and one_in(pick, 5) else batch for _ in range(2))
    columns = pick((*COLUMNS, n, n)) if math.prod(batch) < 100 else pick((1, 2, n))
    return (*left, n, n), (*right, n, _few_columns(pick, columns, (*right, n)))


def _few_columns(pick: Pick, columns: int, others: Shape) -> int:
    """Return the number of a right-hand side's columns, cut to meet a small request."""
    if not shapes.wants_few(pick):
        return columns
    return shapes.fitted(pick, (columns,), size=lambda each: shapes.volume(each, others))[0][0]


def _right_side(pick: Pick, shape: Shape, dtype: str) -> Slot:
    return m.slot(pick, shape, dtype, m.moderate)


def determinant_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    def oriented(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Make most determinants positive for `logdet`, as a negative one has no logarithm."""
        flipped = (np.linalg.slogdet(a)[0].real < 0) & (op.name == "logdet" and rng.integers(6) > 0)
        return np.where(flipped[..., None, None] & (np.arange(a.shape[-1]) == 0), -a, a)

    shape = m.matrix_shape(pick)
    scale = m.scaled(1 / max(shape[-1], 1) if op.name == "det" else 1)
    return Step(op, (m.slot(pick, shape, dtype, m.full_rank, oriented, m.seldom(m.deficient), scale),))


def linear_system(pick: Pick, op: Operator, dtype: str) -> Step:
    a, b = _system(pick)
    b = a[-1:] if one_in(pick, 5) else b
    return Step(op, (m.slot(pick, a, dtype, m.full_rank, m.scaled()), _right_side(pick, b, dtype)))


def triangular_system(pick: Pick, op: Operator, dtype: str) -> Step:
    upper, right, unit, adjoint = (one_in(pick, odds) for odds in (2, 3, 3, 3))
    a, b = _system(pick, broadcast=not right)
    scaling = () if unit else (m.scaled(),)
    matrix = m.slot(pick, a, dtype, m.triangular(upper, unit), *scaling, m.with_garbage(upper))
    params = {"upper": upper, "left": not right, "unit": unit, "adjoint": adjoint}
    return Step(op, (matrix, _right_side(pick, (*b[:-2], b[-1], b[-2]) if right else b, dtype)), params)


def _cholesky_factor(pick: Pick, shape: Shape, dtype: str, upper: bool) -> Slot:
    return m.slot(pick, shape, dtype, m.triangular(upper, positive=True), m.scaled(0.5), m.with_garbage(upper))


def cholesky_system(pick: Pick, op: Operator, dtype: str) -> Step:
    (a, b), upper, masked = _system(pick), one_in(pick, 2), not one_in(pick, 3)
    operands = _cholesky_factor(pick, a, dtype, upper), _right_side(pick, b, dtype)
    return Step(op, operands, {"upper": upper, "masked": masked})


def cholesky_triangle(pick: Pick, op: Operator, dtype: str) -> Step:
    upper, masked = one_in(pick, 2), not one_in(pick, 3)
    return Step(op, (_cholesky_factor(pick, m.matrix_shape(pick), dtype, upper),), {"upper": upper, "masked": masked})


def _pivots(values: Array) -> Array:
    """Map integers to valid pivots: each row is swapped with itself or a later one."""
    rows = np.arange(values.shape[-1])
    return rows + values % (len(rows) - rows)


def lu_system(pick: Pick, op: Operator, dtype: str) -> Step:
    a, b = _system(pick)
    packed, pivots = m.slot(pick, a, dtype, m.full_rank, m.scaled(), m.lu_packed), Slot(a[:-1], "int32", domain=_pivots)
    return Step(op, (packed, pivots, _right_side(pick, b, dtype)), {"adjoint": one_in(pick, 3)})


def tridiagonal_system(pick: Pick, op: Operator, dtype: str) -> Step:
    def band(outside: int) -> m.Structure:
        """Make an off-diagonal, with 0 at the position that lies `outside` the matrix."""

        def structure(rng: m.Rng, a: Array, dtype: str) -> Array:
            values = m.normalized(rng, a, dtype) / 2 + rng.choice((-1, 1), a.shape)
            return np.where(np.arange(a.shape[-1]) == outside % a.shape[-1], 0, values)

        return structure

    def middle(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Make a main diagonal that dominates, or has zeros that call for pivoting."""
        return (m.normalized(rng, a, dtype) + 4) * rng.choice((1, -1, 1, 0.25, 0)[: rng.choice((2, 2, 5))], a.shape)

    _, b = _system(pick, broadcast=False)
    if shapes.wants_many(pick):  # The bands are far smaller than the matrices that they stand for.
        b = (*shapes.fitted(pick, b[:-2] or (1,), size=lambda batch: shapes.volume(batch, b[-2:]))[0], *b[-2:])
    bands = (m.slot(pick, b[:-1], dtype, structure) for structure in (band(0), middle, band(-1)))
    return Step(op, (*bands, _right_side(pick, b, dtype)))


def tensor_system(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a tensor that is an invertible matrix once it is reshaped, for `tensorinv` and `tensorsolve`."""
    rows: Shape
    columns: Shape
    if shapes.wants_many(pick):
        rows, columns = pick(LARGE_TENSORS)
    else:
        rows, columns = pick(TENSORS if shapes.wants_few(pick) else TENSORS + TENSORS_OF_HIGH_RANK)
    rank = len(rows) + len(columns)
    moved = shuffled(pick, range(rank))[: pick(range(1, len(columns) + 1))] if op.name == "tensorsolve" else ()
    axes = moved if one_in(pick, 2) else ()
    ends = range(-len(axes), 0)

    def structure(rng: m.Rng, a: Array, dtype: str) -> Array:
        if a.shape != shape:
            return a
        square = m.scaled()(rng, m.full_rank(rng, a.reshape(math.prod(rows), -1), dtype), dtype)
        return np.moveaxis(square.reshape(*rows, *columns), ends, axes)

    shape = np.moveaxis(np.empty((*rows, *columns)), ends, axes).shape
    a = m.slot(pick, shape, dtype, structure)
    if op.name == "tensorinv":
        return Step(op, (a,), {"ind": len(rows)})
    return Step(op, (a, _right_side(pick, rows, dtype)), {"axes": axes or None})


def _for_cutoff(pick: Pick, shape: Shape, dtype: str, rtol: float | None, hermitian: bool = False) -> Slot:
    """Return a matrix that may have a lower rank if `rtol` is set. Without a cutoff, rounding would decide its rank."""
    structures: list[m.Structure] = [m.full_rank, m.deficient] if rtol else [m.full_rank]
    if hermitian:
        structures.append(m.self_adjoint)
    return m.slot(pick, shape, dtype, *structures, m.scaled())


def truncated_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a matrix and a cutoff for its singular values, as for `pinv`."""
    rtol, hermitian = pick(TOLERANCES), one_in(pick, 5)
    a = _for_cutoff(pick, m.matrix_shape(pick, square=hermitian), dtype, rtol, hermitian)
    return Step(op, (a,), {"rtol": rtol, "hermitian": hermitian})


def least_squares(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = m.matrix_shape(pick, square=False)
    if one_in(pick, 4):
        driver = pick(DRIVERS)
    else:  # As every library takes it. A large matrix is far from square, which keeps its reference cheap.
        driver, shape = pick((None, "gelsd")), shape[-2:]
        if shapes.wants_many(pick):
            shape = (math.ceil((shapes.requested(pick) or 0) / shape[1]), shape[1])
    rtol = pick(TOLERANCES[:-1] if driver in ("gelsd", "gelss") else (None, None, 0.001))
    columns = COLUMNS if len(shape) == 2 and not shapes.wants_many(pick) else COLUMNS[:6]
    b = (
        shape[:1]
        if len(shape) == 2 and one_in(pick, 4)
        else (*shape[:-1], _few_columns(pick, pick(columns), shape[:-1]))
    )
    operands = _for_cutoff(pick, shape, dtype, rtol), _right_side(pick, b, dtype)
    return Step(op, operands, {"rtol": rtol, "driver": driver})


def matrix_chain(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw matrices of unequal sides, so that each way to bracket their product is the cheapest for some."""
    sides = [pick(m.SIDES[:-2]) if not one_in(pick, 40) else 0 for _ in range(pick((3, 4, 4, 4, 5, 5, 6)))]
    groups = shapes.fitted(
        pick, *zip(sides),
        size=lambda *each: max(itertools.starmap(shapes.volume, itertools.pairwise(each))),
        work=lambda *each: len(each) * shapes.volume(*sorted(each)[-3:]),
        may_be_empty=range(len(sides)),
    )  # fmt: skip
    factors = [rows + columns for rows, columns in itertools.pairwise(groups)]
    if one_in(pick, 4):  # Either end may be a vector.
        factors[0] = factors[0][1:]
    if one_in(pick, 4):
        factors[-1] = factors[-1][:1]
    structure = m.moderate if dtype in LAPACK else m.normalized
    return Step(op, tuple(m.slot(pick, shape, dtype, structure) for shape in factors))


def powered_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = m.matrix_shape(pick)
    negative = (-1, -1, -2, -3, -4, -5) if dtype in LAPACK else ()
    n = pick((2, 3, 1, 0, 4, 5, 6, 7, 8, 11, *negative))
    n = n if shape[-1] < 10 else max(min(n, 4), -2)
    invertible = m.full_rank, m.normalized, m.scaled(1 / max(abs(n), 1))
    structures = invertible if n < 0 or one_in(pick, 2) else (m.normalized,)
    return Step(op, (m.slot(pick, shape, dtype, *structures),), {"n": n})


def exponent_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    def structure(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Give each matrix its own norm, by which kernels pick a series. Skew-Hermitian ones may be larger."""
        a, is_skew = m.normalized(rng, a, dtype), rng.integers(4) == 0
        a = a - adjoint(a) if is_skew else a
        norms = np.abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)
        wanted = 2.0 ** rng.uniform(rng.choice((-30, -8, -2)), 8 if is_skew else 4, norms.shape)
        return a / np.maximum(norms, FORMATS[dtype].unit) * wanted

    return Step(op, (m.slot(pick, m.matrix_shape(pick), dtype, m.any_kind, structure),))


def vander_nodes(pick: Pick, op: Operator, dtype: str) -> Step:
    params = {"columns": pick((None, None, None, 2, 3, 4, 5, 9, 17, 1, 0)), "increasing": one_in(pick, 2)}
    if shapes.wants_many(pick):  # A square result would be too large.
        params["columns"] = pick((2, 3, 4, 5, 1, 0))
    (shape,) = shapes.fitted(pick, (pick(m.SIDES),), may_be_empty=(0,))
    return Step(op, (Slot(shape, dtype),), params)


def observations(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw variables with a number of observations each, and for `cov` perhaps their frequencies and weights."""

    def varied(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Add noise to most constant rows, as a constant has no correlation."""
        return a + rng.standard_normal(a.shape) if np.ptp(np.abs(a)) == 0 and rng.integers(4) else a

    count, rowvar = pick((3, 4, 5, 2, 7, 8, 9, *shapes.VECTOR, 300, 1025, 1)), not one_in(pick, 3)
    variables = () if one_in(pick, 12) else (pick((2, 3, 2, 3, 2, 3, 1, 4, 4, 5, 8, 17)),)
    (count,), rows = shapes.fitted(
        pick, (count,), variables, work=lambda count, rows: 4 * shapes.volume(count, rows, rows), growing=1
    )
    shape = (*rows, count) if rowvar else (count, *rows)
    x = m.slot(pick, shape, dtype, m.moderate, varied)
    if op.name == "corrcoef":
        return Step(op, (x,), {"rowvar": rowvar})
    counts = Slot((count,), "int64", domain=lambda values: (values + 1) % 4) if one_in(pick, 3) else None
    weighted = dtype not in PARTS and one_in(pick, 3)
    weights = m.slot(pick, (count,), dtype, m.normalized, lambda _, a, __: np.abs(a) + 0.125) if weighted else None
    return Step(op, (x, counts, weights), {"correction": pick((1, 1, 1, 0, 0, 2)), "rowvar": rowvar})
