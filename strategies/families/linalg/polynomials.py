"""Draw functions for chained products, powers and exponentials of matrices."""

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
    """Unequal sides, so that each way to bracket it is the cheapest for some."""
    sides = [pick(m.SIDES[:-2]) if not one_in(pick, 40) else 0 for _ in range(pick((3, 4, 4, 4, 5, 5, 6)))]
    each: list[Shape] = [*itertools.pairwise(sides)]
    each[0], each[-1] = each[0][one_in(pick, 4) :], each[-1][: 2 - one_in(pick, 4)]
    return Step(op, tuple(m.slot(pick, shape, dtype, m.moderate if dtype in LAPACK else m.levelled) for shape in each))


def powered_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = m.matrix_shape(pick)
    n = pick((2, 3, 1, 0, 4, 5, 6, 7, 8, 11, *(-1, -1, -2, -3, -4, -5) * (dtype in LAPACK)))
    n = n if shape[-1] < 10 and math.prod(shape) < m.MANY else max(min(n, 4), -2)
    forms = (m.regular, m.levelled, m.scaled(1 / max(abs(n), 1))) if n < 0 or one_in(pick, 2) else (m.levelled,)
    return Step(op, (m.slot(pick, shape, dtype, *forms),), {"n": n})


def exponent_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    def form(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Kernels pick a series by the norm, so each matrix gets its own. Only a rotation's may be large."""
        a, turns = m.levelled(rng, a, dtype), rng.integers(4) == 0
        a = a - adjoint(a) if turns else a
        norms = np.abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)
        wanted = 2.0 ** rng.uniform(rng.choice((-30, -8, -2)), 8 if turns else 4, norms.shape)
        return a / np.maximum(norms, FORMATS[dtype].unit) * wanted

    return Step(op, (m.slot(pick, m.matrix_shape(pick), dtype, m.as_given, form),))


def vander_nodes(pick: Pick, op: Operator, dtype: str) -> Step:
    params = {"columns": pick((None, None, None, 2, 3, 4, 5, 9, 17, 1, 0)), "increasing": one_in(pick, 2)}
    return Step(op, (Slot((pick(m.SIDES),), dtype),), params)
