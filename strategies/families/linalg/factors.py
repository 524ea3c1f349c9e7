"""Draw functions for factorisations.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s.
"""

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Operator
from difffuzz.strategies.families.common import settings
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Pick, Step, one_in

OPTIONS = {"mode": ("reduced", "complete"), "full_matrices": (True, False)}


def any_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    a = m.slot(pick, m.matrix_shape(pick, square=False), dtype, m.any_kind, m.scaled())
    return Step(op, (a,), settings(pick, op, OPTIONS))


def square_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, (m.slot(pick, m.matrix_shape(pick), dtype, m.any_kind, m.scaled()),))


def pivoted_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a matrix of any shape and full rank, as for LU."""
    return Step(op, (m.slot(pick, m.matrix_shape(pick, square=False), dtype, m.full_rank, m.scaled()),))


def _from_a_triangle(pick: Pick, op: Operator, dtype: str, *structures: m.Structure) -> Step:
    """Draw a Hermitian operand of which only one triangle is read, or which is symmetrised first."""
    upper, symmetrize = one_in(pick, 2), pick((False, False, True, True, True))
    structures = (*structures, m.scaled(), _skewed if symmetrize else m.with_garbage(upper))
    a = m.slot(pick, m.matrix_shape(pick), dtype, *structures)
    return Step(op, (a,), {"upper": upper, "symmetrize": symmetrize})


def _skewed(rng: m.Rng, a: Array, dtype: str) -> Array:
    """Return another matrix with the same Hermitian part."""
    return a + (np.triu(a, 1) - np.tril(a, -1)) * rng.choice((0, 0.5, -1))


def definite_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return _from_a_triangle(pick, op, dtype, m.definite)


def hermitian_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return _from_a_triangle(pick, op, dtype, m.any_kind, m.self_adjoint)


def reflectors(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw Householder reflectors. The vectors have length √2 and the factors are at most 1, so none magnifies."""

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
