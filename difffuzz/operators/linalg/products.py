"""Products of vectors and tensors, each brought to a stack of matrix products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, HALVES, NUMBERS
from difffuzz.case.operator import Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays, complexes
from difffuzz.exact.arrays import axes_of, move
from difffuzz.exact.ball import Ball, link
from difffuzz.operators.rows import along_axis, on_matrices
from difffuzz.operators.validate import require

# `ij_jk_to_ik` stands for "ij,jk->ik". No index is summed within one of two operands: that has two right orders.
EQUATIONS = (
    "ij_jk_to_ik", "ij_kj_to_ik", "ji_jk_to_ki", "bij_bjk_to_bik", "ibj_kjb_to_bki", "ij_j_to_i", "i_ij_to_j",
    "i_i_to", "ij_ij_to", "ij_ji_to", "ij_ij_to_i", "ij_ij_to_j", "ij_ij_to_ij", "i_j_to_ij", "ijk_jkl_to_il",
    "bhid_bhjd_to_bhij", "ii_i_to_i", "ij_to_ji", "ij_to_i", "ij_to_j", "ijk_to_j", "i_to", "ii_to_i", "ii_to",
    "bii_to_b",
)  # fmt: skip
Pairs = int | tuple[int | tuple[int, ...], int | tuple[int, ...]]


def indices(equation: str) -> tuple[list[str], str]:
    """Return the letters of each operand of an equation, and those of its result."""
    require(equation in EQUATIONS, f"the equation must be one of {', '.join(EQUATIONS)}")
    operands, _, result = equation.partition("_to")
    return operands.split("_"), result.lstrip("_")


def _transposed(x: Ball, order: Sequence[int]) -> Ball:
    return x if list(order) == sorted(order) else move(x, lambda a: np.transpose(a, order))


def _contract(a: Ball, b: Ball, summed: Sequence[tuple[int, int]], batch: Sequence[tuple[int, int]] = ()) -> Ball:
    """Sum over pairs of axes. The result has the batch axes, then the free ones of `a`, then those of `b`."""
    if any(a.shape[i] != b.shape[j] for i, j in (*summed, *batch)):
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match")
    stack, length = tuple(a.shape[i] for i, _ in batch), math.prod(a.shape[i] for i, _ in summed)

    def as_matrices(x: Ball, side: int) -> tuple[Ball, tuple[int, ...]]:
        first, last = ([pair[side] for pair in pairs] for pairs in (batch, summed))
        free = [axis for axis in range(x.ndim) if axis not in (*first, *last)]
        sizes = tuple(x.shape[axis] for axis in free)
        return arrays.reshape(_transposed(x, [*first, *free, *last]), (*stack, math.prod(sizes), length)), sizes

    (left, rows), (right, columns) = as_matrices(a, 0), as_matrices(b, 1)
    return arrays.reshape(_matrix_product(left, arrays.transposed(right)), (*stack, *rows, *columns))


def _matrix_product(a: Ball, b: Ball) -> Ball:
    if a.shape[-1] == 1:  # With nothing to add up this is a broadcast product, and its gradient a sum of rounded ones.
        return (a * b).either_zero()
    if a.math.dtype in HALVES and a.shape[-2] == b.shape[-1] == 1:  # The textbook sum(x * y) stores its products.
        return arrays.total(a * arrays.transposed(b), -1, keepdims=True)
    return arrays.matmul(a, b)


def matmul(a: Ball, b: Ball) -> Ball:
    """Multiply matrices. A vector counts as a row on the left and as a column on the right."""
    left = arrays.reshape(a, (1, *a.shape)) if a.ndim == 1 else a
    right = arrays.reshape(b, (*b.shape, 1)) if b.ndim == 1 else b
    product = arrays.matmul(left, right)
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return arrays.reshape(product, (*product.shape[:-2], *a.shape[-2:-1], *columns))


def tensordot(a: Ball, b: Ball, axes: Pairs) -> Ball:
    if isinstance(axes, int):
        require(axes >= 0, "the number of axes is negative")
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    return _contract(a, b, list(zip(axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim), strict=True)))


def dot(a: Ball, b: Ball) -> Ball:
    return tensordot(a, b, (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else 0)


def inner(a: Ball, b: Ball) -> Ball:
    return tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)


def outer(a: Ball, b: Ball) -> Ball:
    return arrays.reshape(a, (a.mid.size, 1)) * arrays.reshape(b, (1, b.mid.size))


def _vectors(a: Ball, b: Ball, axis: int) -> tuple[Ball, Ball]:
    """Move the vectors of both operands to the last axis."""
    require(axis < 0 or a.ndim == b.ndim, "operands of different ranks need a negative axis")
    a, b = (move(x, lambda each: np.moveaxis(each, axis, -1)) for x in (a, b))
    require(a.shape[-1] == b.shape[-1], "the vectors differ in length")
    return a, b


def vecdot(a: Ball, b: Ball, axis: int) -> Ball:
    a, b = _vectors(complexes.conj(a), b, axis)
    product = _matrix_product(arrays.reshape(a, (*a.shape[:-1], 1, a.shape[-1])), arrays.reshape(b, (*b.shape, 1)))
    return arrays.reshape(product, product.shape[:-2])


def cross(a: Ball, b: Ball, axis: int) -> Ball:
    a, b = _vectors(a, b, axis)
    require(a.shape[-1] == 3, "the vectors must have three elements")

    def held(x: Ball) -> Ball:
        """Store a product, on the way back too. With only two terms there is no accumulator."""
        return replace(arrays.stored(x), parents=link((x, held)))

    def term(first: int, second: int) -> Ball:
        return held(held(move(a, lambda x: np.roll(x, -first, -1))) * held(move(b, lambda x: np.roll(x, -second, -1))))

    result = term(1, 2) - term(2, 1)
    return move(result, lambda each: np.moveaxis(each, -1, axis))


def trace(x: Ball, offset: int) -> Ball:
    return arrays.total(move(x, lambda a: np.diagonal(a, offset, -2, -1)), -1)


def _diagonal(x: Ball, letters: str) -> tuple[Ball, str]:
    """Take the diagonal for each index that an operand repeats."""
    distinct = "".join(dict.fromkeys(letters))
    require(len(letters) == x.ndim, f"the indices {letters} do not fit the shape {x.shape}")
    return x if distinct == letters else move(x, lambda a: np.einsum(f"{letters}->{distinct}", a)), distinct


def einsum(*operands: Ball, equation: str) -> Ball:
    given, wanted = indices(equation)
    (a, left), *second = (_diagonal(x, letters) for x, letters in zip(operands, given, strict=True))
    if second:
        b, right = second[0]
        shared = {each: (left.index(each), right.index(each)) for each in left if each in right}
        batch = [each for each in shared if each in wanted]
        summed = [pair for each, pair in shared.items() if each not in wanted]
        result = _contract(a, b, summed, [shared[each] for each in batch])
        order = [*batch, *(each for each in left + right if each not in shared)]
    else:
        result = arrays.total(a, tuple(axis for axis, each in enumerate(left) if each not in wanted))
        order = [each for each in left if each in wanted]
    return _transposed(result, [order.index(each) for each in wanted])


def product_operator(reference: Callable[..., Ball], weight: float, **fields: Any) -> Operator:
    """Make the record of a product, which is named after its reference, as its draw function is."""
    name, fields = reference.__name__, {"dtypes": ALL, **fields}
    return Operator(name, "linalg", name, reference, derivatives=2, weight=weight, **fields)


OPERATORS = [
    product_operator(matmul, 12, symbol="@", aliases=("mm", "bmm"), float8=True, row_rule=on_matrices),
    product_operator(dot, 4, built_on=(Part("matmul", (0, 1)),)),
    product_operator(inner, 1, built_on=(Part("matmul", (0, 1), transposes_last=True),)),
    product_operator(outer, 1),
    product_operator(vecdot, 2, params={"axis": -1}, row_rule=along_axis),
    product_operator(tensordot, 2, params={"axes": 2}),
    product_operator(einsum, 5, params={"equation": EQUATIONS[0]}, aliases_input="maybe"),
    product_operator(cross, 1.5, dtypes=NUMBERS + COMPLEX, params={"axis": -1}, row_rule=along_axis),
    product_operator(trace, 1, params={"offset": 0}, result="sum", row_rule=on_matrices),
]
