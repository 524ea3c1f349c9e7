"""Matrix products."""

from difffuzz.case.dtypes import COMPLEX, NUMBERS
from difffuzz.exact import arrays
from difffuzz.exact.ball import Ball
from difffuzz.operators.record import Operator


def matmul(a: Ball, b: Ball) -> Ball:
    """A vector counts as a row on the left and as a column on the right."""
    left = arrays.reshape(a, (1, *a.shape)) if a.ndim == 1 else a
    right = arrays.reshape(b, (*b.shape, 1)) if b.ndim == 1 else b
    product = arrays.matmul(left, right)
    *batch, rows, columns = product.shape
    return arrays.reshape(product, (*batch, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)))


OPERATORS = [
    Operator("matmul", "linalg", "matmul", matmul, NUMBERS + COMPLEX, derivatives=1, weight=12, aliases=("mm", "bmm"))
]
