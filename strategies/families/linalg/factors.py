"""Operands and parameters for factorisations."""

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Operator
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Pick, Step, one_in

OPTIONS = {"mode": ("reduced", "complete"), "full_matrices": (True, False)}


def any_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    a = m.slot(pick, m.matrix_shape(pick, square=False), dtype, m.as_given, m.scaled())
    return Step(op, (a,), {name: pick(OPTIONS[name]) for name in op.params})


def square_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, (m.slot(pick, m.matrix_shape(pick), dtype, m.as_given, m.scaled()),))


def pivoted_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, (m.slot(pick, m.matrix_shape(pick, square=False), dtype, m.regular, m.scaled()),))


def _from_a_triangle(pick: Pick, op: Operator, dtype: str, *forms: m.Form) -> Step:
    upper, symmetrize = one_in(pick, 2), pick((False, False, True, True, True))
    forms = (*forms, m.scaled(), _skewed if symmetrize else m.littered(upper))
    return Step(op, (m.slot(pick, m.matrix_shape(pick), dtype, *forms),), {"upper": upper, "symmetrize": symmetrize})


def _skewed(rng: m.Rng, a: Array, dtype: str) -> Array:
    """Another matrix with the same Hermitian part."""
    return a + (np.triu(a, 1) - np.tril(a, -1)) * rng.choice((0, 0.5, -1))


def definite_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return _from_a_triangle(pick, op, dtype, m.definite)


def hermitian_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    return _from_a_triangle(pick, op, dtype, m.as_given, m.self_adjoint)


def reflectors(pick: Pick, op: Operator, dtype: str) -> Step:
    """Vectors of length √2 and factors from 0 to 1, so that no reflector magnifies."""

    def vectors(rng: m.Rng, a: Array, dtype: str) -> Array:
        below = np.tril(m.levelled(rng, a, dtype), -1)
        return np.triu(a) + below / np.maximum(np.linalg.norm(below, axis=-2, keepdims=True), 2.0**-10)

    def factors(rng: m.Rng, tau: Array, dtype: str) -> Array:
        return m.levelled(rng, tau, dtype) * rng.choice((0, 0.125)) + rng.choice((1, 1, 0.75, 0.25, 0), tau.shape)

    *batch, rows, columns = m.matrix_shape(pick, square=False)
    rows, columns = max(rows, columns), min(rows, columns)
    count = pick((columns, columns, columns, columns // 2, min(columns, 1), 0))
    return Step(
        op, (m.slot(pick, (*batch, rows, columns), dtype, vectors), m.slot(pick, (*batch, count), dtype, factors))
    )
