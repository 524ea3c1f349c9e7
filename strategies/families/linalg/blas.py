"""Draw functions for the BLAS operators, which scale a product and add it to something.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s.
"""

import functools
import math

from difffuzz.case.dtypes import FORMATS, UNSIGNED
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.operators.linalg.blas import OPERATIONS
from difffuzz.strategies import shapes
from difffuzz.strategies.families.linalg.products import MOST_PRODUCTS, matrix_sizes
from difffuzz.strategies.template import Pick, Slot, Step, one_in


def _scale(pick: Pick, dtype: str, *likely: int) -> float:
    """Draw a factor such as `alpha`. The `likely` ones are 1 and 0, which have paths of their own."""
    signed = () if dtype in UNSIGNED else (-1, -2)
    return pick((*likely, 2, 3, *signed, *((0.5, -1.5, 0.1) if dtype in FORMATS else ())))


def op_tensor(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two scaled operands that are combined elementwise, and added into a third."""
    shape = shapes.shape(pick, (1, 2, 2, 3, 3, 4, 4, 5), most=40_001)
    broadcast = pick(range(1 << len(shape))) if one_in(pick, 2) else 0
    b = Slot(tuple(1 if broadcast >> axis & 1 else size for axis, size in enumerate(shape)), dtype)
    c = Slot(shape, dtype)
    # Without any scaling, the framework's own kernel meets all three layouts at once.
    params = {
        "alpha1": _scale(pick, dtype, *[1] * 6, 0),
        "alpha2": _scale(pick, dtype, *[1] * 6, 0),
        "beta": _scale(pick, dtype, *[0] * 4, 1, 1),
    } if one_in(pick, 2) else {}  # fmt: skip
    return Step(op, (Slot(shape, dtype), b, c), {"operation": pick(tuple(OPERATIONS)), **params}, into=c)


def _batch(pick: Pick, rank: int, products: int) -> Shape:
    batch = tuple(pick((2, 3, 1, 2, 3, 4, 9)) for _ in range(rank))
    return batch if math.prod(batch) * products < MOST_PRODUCTS else (1,) * rank


def linear(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    leading = () if one_in(pick, 8) else (*_batch(pick, pick((0, 0, 0, 1, 1, 2)), rows * length * columns), rows)
    bias = None if one_in(pick, 3) else Slot((columns,), dtype)
    return Step(op, (Slot((*leading, length), dtype), Slot((columns, length), dtype), bias))


def _added_to(pick: Pick, op: Operator, dtype: str, result: Shape, left: Shape, right: Shape) -> Step:
    """Draw `beta * term + alpha * left @ right`, where the term may be broadcast to the result."""
    term = shapes.broadcastable(pick, result) if one_in(pick, 2) else result
    params = {"beta": _scale(pick, dtype, 1, 1, 1, 1, 0, 0, 0, 0), "alpha": _scale(pick, dtype, *[1] * 8, 0)}
    return Step(op, (Slot(term, dtype), Slot(left, dtype), Slot(right, dtype)), params)


def addmm(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    return _added_to(pick, op, dtype, (rows, columns), (rows, length), (length, columns))


def addmv(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, _ = matrix_sizes(pick)
    return _added_to(pick, op, dtype, (rows,), (rows, length), (length,))


def baddbmm(pick: Pick, op: Operator, dtype: str, summed: bool = False) -> Step:
    rows, length, columns = matrix_sizes(pick)
    batch = _batch(pick, 1, rows * length * columns)
    result = (rows, columns) if summed else (*batch, rows, columns)
    return _added_to(pick, op, dtype, result, (*batch, rows, length), (*batch, length, columns))


addbmm = functools.partial(baddbmm, summed=True)
