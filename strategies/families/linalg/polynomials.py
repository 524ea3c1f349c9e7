"""Draw functions for chained products, powers and exponentials of matrices.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s.
"""

import itertools
import math

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.exact.elimination import adjoint
from difffuzz.operators.linalg.factors import LAPACK
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Pick, Slot, Step, one_in


def matrix_chain(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw matrices of unequal sides, so that each way to bracket their product is the cheapest for some."""
    sides = [pick(m.SIDES[:-2]) if not one_in(pick, 40) else 0 for _ in range(pick((3, 4, 4, 4, 5, 5, 6)))]
    each: list[Shape] = [*itertools.pairwise(sides)]
    if one_in(pick, 4):  # Either end may be a vector.
        each[0] = each[0][1:]
    if one_in(pick, 4):
        each[-1] = each[-1][:1]
    structure = m.moderate if dtype in LAPACK else m.normalized
    return Step(op, tuple(m.slot(pick, shape, dtype, structure) for shape in each))


def powered_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = m.matrix_shape(pick)
    negative = (-1, -1, -2, -3, -4, -5) if dtype in LAPACK else ()
    n = pick((2, 3, 1, 0, 4, 5, 6, 7, 8, 11, *negative))
    n = n if shape[-1] < 10 and math.prod(shape) < m.MANY else max(min(n, 4), -2)
    invertible = m.full_rank, m.normalized, m.scaled(1 / max(abs(n), 1))
    structures = invertible if n < 0 or one_in(pick, 2) else (m.normalized,)
    return Step(op, (m.slot(pick, shape, dtype, *structures),), {"n": n})


def exponent_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    def structure(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Give each matrix its own norm, by which kernels pick a series. Only a rotation's may be large."""
        a, turns = m.normalized(rng, a, dtype), rng.integers(4) == 0
        a = a - adjoint(a) if turns else a
        norms = np.abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)
        wanted = 2.0 ** rng.uniform(rng.choice((-30, -8, -2)), 8 if turns else 4, norms.shape)
        return a / np.maximum(norms, FORMATS[dtype].unit) * wanted

    return Step(op, (m.slot(pick, m.matrix_shape(pick), dtype, m.any_kind, structure),))


def vander_nodes(pick: Pick, op: Operator, dtype: str) -> Step:
    params = {"columns": pick((None, None, None, 2, 3, 4, 5, 9, 17, 1, 0)), "increasing": one_in(pick, 2)}
    return Step(op, (Slot((pick(m.SIDES),), dtype),), params)
