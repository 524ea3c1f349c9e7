"""Draw functions for factorisations and inverses of one matrix."""

import functools

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies.families.common import settings
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Step, one_in

OPTIONS = {"mode": ("reduced", "complete"), "full_matrices": (True, False)}


def _one_matrix(pick: Pick, op: Operator, dtype: str, square: bool, rank: m.Structure) -> Step:
    a = m.slot(pick, m.matrix_shape(pick, square), dtype, rank, m.scaled())
    return Step(op, (a,), settings(pick, op, OPTIONS))


any_matrix = functools.partial(_one_matrix, square=False, rank=m.any_kind)
square_matrix = functools.partial(_one_matrix, square=True, rank=m.any_kind)
pivoted_matrix = functools.partial(_one_matrix, square=False, rank=m.full_rank)  # As for LU.
regular_matrix = functools.partial(_one_matrix, square=True, rank=m.full_rank)


def _from_a_triangle(pick: Pick, op: Operator, dtype: str, structures: tuple[m.Structure, ...]) -> Step:
    """Draw a Hermitian operand of which only one triangle is read, or which is symmetrised first."""
    upper, symmetrize = one_in(pick, 2), pick((False, False, True, True, True))
    structures = (*structures, m.scaled(), _skewed if symmetrize else m.with_garbage(upper))
    a = m.slot(pick, m.matrix_shape(pick), dtype, *structures)
    return Step(op, (a,), {"upper": upper, "symmetrize": symmetrize})


def _skewed(rng: m.Rng, a: Array, dtype: str) -> Array:
    """Return another matrix with the same Hermitian part."""
    return a + (np.triu(a, 1) - np.tril(a, -1)) * rng.choice((0, 0.5, -1))


definite_matrix = functools.partial(_from_a_triangle, structures=(m.definite,))
hermitian_matrix = functools.partial(_from_a_triangle, structures=(m.any_kind, m.self_adjoint))


def reflectors(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw Householder reflectors. Vectors have length √2 and factors are about 1 or less, so none magnifies."""

    def vectors(rng: m.Rng, a: Array, dtype: str) -> Array:
        below = np.tril(m.normalized(rng, a, dtype), -1)
        return np.triu(a) + below / np.maximum(np.linalg.norm(below, axis=-2, keepdims=True), 2.0**-10)

    def factors(rng: m.Rng, tau: Array, dtype: str) -> Array:
        return m.normalized(rng, tau, dtype) * rng.choice((0, 0.125)) + rng.choice((1, 1, 0.75, 0.25, 0), tau.shape)

    *batch, rows, columns = m.matrix_shape(pick, square=False)
    rows, columns = max(rows, columns), min(rows, columns)
    count = pick((columns, columns, columns, columns // 2, min(columns, 1), 0))
    a = m.slot(pick, (*batch, rows, columns), dtype, vectors)
    return Step(op, (a, m.slot(pick, (*batch, count), dtype, factors)))
