"""Draw functions for norms and condition numbers.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s.
"""

from dataclasses import replace

from difffuzz.case.operator import Operator
from difffuzz.operators.linalg.norms import MATRIX_ORDERS
from difffuzz.strategies.families.common import extreme, reduction
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Pick, Step, one_in


def vector_norm(pick: Pick, op: Operator, dtype: str) -> Step:
    order = pick((2, 2, 2, 2, 1, "inf", 3, 0, 0.5, -1, "neg_inf"))
    step = (reduction if order in (0, 0.5, 1, 2, 3) else extreme)(pick, op, dtype)
    return replace(step, params={**step.params, "ord": order})


def normed_matrix(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a matrix and the order of a norm. A maximum needs elements, and a condition number an inverse."""
    order, inverts = pick(MATRIX_ORDERS), op.name == "cond"
    shape = m.matrix_shape(pick, square=inverts and order not in (2, -2))
    shape = shape if order in ("fro", "nuc") and not inverts else tuple(max(each, 1) for each in shape)
    a = m.slot(pick, shape, dtype, m.full_rank if inverts else m.any_kind, m.scaled(0.5 if order == "fro" else 1))
    return Step(op, (a,), {"ord": order} if inverts else {"ord": order, "keepdims": one_in(pick, 3)})
