"""Draw functions for products, the BLAS operators (which scale a product and add it to something) and norms."""

import functools
import math
from dataclasses import replace

from difffuzz.case.dtypes import FORMATS, UNSIGNED
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.operators.linalg.blas import OPERATIONS
from difffuzz.operators.linalg.norms import MATRIX_ORDERS
from difffuzz.operators.linalg.products import EQUATIONS, indices
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import extreme, reduction
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import MODEL, Pick, Slot, Step, at_model_size, one_in, shuffled

SHORT = (1, 2, 3, 4, 2, 3, 5)
MOST_PRODUCTS = 300_000  # Multiplications in a call, past which its batch axes are cut to 1.
MATRIX_SIDES = (*(1, 2, 3, 4, 5, 8) * 4, 15, 16, 17, 31, 33, 64, 65, 0)


def matrix_sizes(pick: Pick) -> tuple[int, int, int]:
    """Draw a product's rows, contracted length and columns. Now and then one of them is very long."""
    if at_model_size(pick):
        return *MODEL, MODEL[0]
    sizes = [pick(MATRIX_SIDES) for _ in range(3)]
    if one_in(pick, 6):
        sizes = [min(size, 3) for size in sizes]
        sizes[pick((1, 1, 0, 2))] = pick((*shapes.BLOCK, *shapes.LONG, 32769, 65537))
    return sizes[0], sizes[1], sizes[2]


def matmul(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    batch = tuple(pick((2, 3, 1, 2, 3, 4)) for _ in range(pick((0, 0, 1, 1, 1, 2, 3))))
    batch = batch if math.prod(batch) * rows * length * columns < MOST_PRODUCTS else (1,) * len(batch)
    left, right = (shapes.broadcastable(pick, batch) if one_in(pick, 4) else batch for _ in range(2))
    a = (length,) if one_in(pick, 8) else (*left, rows, length)
    b = (length,) if one_in(pick, 8) else (*right, length, columns)
    return Step(op, (Slot(a, dtype), Slot(b, pick(op.dtypes) if one_in(pick, 16) else dtype)))


def _pair(pick: Pick, op: Operator, dtype: str, a: Shape, b: Shape) -> tuple[Slot, Slot]:
    """Return two operands: now and then the same array twice, for which BLAS has other routines, or of two dtypes."""
    first = Slot(a, dtype)
    return first, first if a == b and one_in(pick, 6) else Slot(b, pick(op.dtypes) if one_in(pick, 16) else dtype)


def _short_axes(pick: Pick, ranks: tuple[int, ...], products: int) -> Shape:
    """Draw extra axes for an operation that takes so many multiplications without them."""
    lengths = tuple(pick(SHORT) for _ in range(pick(ranks)))
    return lengths if math.prod(lengths) ** 2 * products < MOST_PRODUCTS else (1,) * len(lengths)


def dot(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    stack = _short_axes(pick, (1,), rows * length * columns)
    left_by_rank = (), (length,), (rows, length), (*stack, rows, length)
    right_by_rank = (), (length,), (length, columns), (*stack, length, columns)
    left, right = pick((*[(1, 1)] * 3, (1, 2), (1, 2), (2, 1), (2, 1), (2, 2), (2, 2), (3, 1), (2, 3), (3, 3), (0, 2)))
    return Step(op, _pair(pick, op, dtype, left_by_rank[left], right_by_rank[right]))


def inner(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    a, b = ((*pick(((), (side,), (2, side))), length) for side in (rows, columns))
    return Step(op, _pair(pick, op, dtype, a, b))


def outer(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, _, columns = matrix_sizes(pick)
    return Step(op, _pair(pick, op, dtype, (rows,), (columns,)))


def tensordot(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    summed = () if one_in(pick, 8) else (length, *_short_axes(pick, (0, 1, 1, 2), rows * length * columns))
    a, b = [*pick(((rows,), (rows,), ())), *summed], [*summed, *pick(((columns,), (columns,), ()))]
    if not summed or one_in(pick, 2):
        return Step(op, _pair(pick, op, dtype, tuple(a), tuple(b)), {"axes": len(summed)})
    a_order, b_order = shuffled(pick, range(len(a))), shuffled(pick, range(len(b)))
    axes = tuple(a_order.index(len(a) - len(summed) + i) for i in range(len(summed)))
    params = {"axes": (axes, tuple(b_order.index(i) for i in range(len(summed))))}
    return Step(op, _pair(pick, op, dtype, tuple(a[i] for i in a_order), tuple(b[i] for i in b_order)), params)


def einsum(pick: Pick, op: Operator, dtype: str) -> Step:
    equation = pick(EQUATIONS)
    operands, _ = indices(equation)
    sizes = dict(zip("jik", matrix_sizes(pick)))
    sizes["i"] = min(sizes["i"], 300) if "ii" in equation else sizes["i"]
    sizes |= {letter: pick(SHORT[:3]) for letter in "bdhl" if letter in equation}
    a, *b = (tuple(sizes[letter] for letter in letters) for letters in operands)
    return Step(op, _pair(pick, op, dtype, a, b[0]) if b else (Slot(a, dtype),), {"equation": equation})


def _vectors(pick: Pick, op: Operator, dtype: str, full: Shape, axis: int) -> Step:
    """Draw two stacks of vectors, of which either may be broadcast along the other axes."""
    smaller = tuple(size if each == axis % len(full) or one_in(pick, 2) else 1 for each, size in enumerate(full))
    a, b = pick(((full, full), (full, full), (full, smaller), (smaller, full)))
    return Step(op, _pair(pick, op, dtype, a, b), {"axis": axis})


def vecdot(pick: Pick, op: Operator, dtype: str) -> Step:
    full = shapes.shape(pick, shapes.RANKS)
    return _vectors(pick, op, dtype, full, pick((-1, *range(-len(full), 0))))


def cross(pick: Pick, op: Operator, dtype: str) -> Step:
    stack = shapes.shape(pick, (0, 1, 1, 1, 2, 2, 3), most=20_000)
    place = pick((len(stack), *range(len(stack) + 1)))
    return _vectors(pick, op, dtype, (*stack[:place], 3, *stack[place:]), place - len(stack) - 1)


def trace(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = (*_short_axes(pick, (0, 0, 0, 1, 2), 1), pick(MATRIX_SIDES), pick(MATRIX_SIDES))
    return Step(op, (Slot(shape, dtype),), {"offset": pick((0, 0, 0, 0, 1, -1, 3, -70))})


def _scale(pick: Pick, dtype: str, *likely: int) -> float:
    """Draw a factor such as `alpha`. `likely` repeats 1 and 0, which have fast paths, to make them likelier."""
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
