"""Draw functions for products, the BLAS operators (which scale a product and add it to something) and norms."""

import functools
import math
import string
from collections.abc import Sequence
from dataclasses import replace

from difffuzz.case.dtypes import FORMATS, UNSIGNED
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick, shuffled
from difffuzz.operators.linalg.blas import OPERATIONS
from difffuzz.operators.linalg.norms import MATRIX_ORDERS
from difffuzz.operators.linalg.products import EQUATIONS, indices
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import extreme, reduction
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import MODEL, Slot, Step, at_model_size, one_in

MOST_CROSSED = 22_000  # Pairs of vectors.
SHORT = (1, 2, 3, 4, 2, 3, 5)
MOST_PRODUCTS = 300_000  # Multiplications in a call, past which its batch axes are cut to 1.
PRODUCT_WORK = 4  # Of one multiplication, in the units of `shapes.MOST_WORK`.
MATRIX_SIDES = (*(1, 2, 3, 4, 5, 8) * 4, 15, 16, 17, 31, 33, 64, 65, 0)


def _matrix_sizes(pick: Pick) -> dict[str, int]:
    """Draw a product's rows "r", contracted length "l" and columns "c". Now and then one of them is very long."""
    if at_model_size(pick):
        return {"r": MODEL[0], "l": MODEL[1], "c": MODEL[0]}
    sizes = [pick(MATRIX_SIDES) for _ in range(3)]
    if one_in(pick, 6):
        sizes = [min(size, 3) for size in sizes]
        sizes[pick((1, 1, 0, 2))] = pick((*shapes.BLOCK, *shapes.LONG, 32769, 65537))
    return dict(zip("rlc", sizes))


def _with_batch(sizes: dict[str, int], batch: Shape) -> str:
    """Add batch axes to the sizes, and return their letters. They are cut to 1 if there would be too many products."""
    if math.prod(batch) * math.prod(sizes.values()) >= MOST_PRODUCTS:
        batch = (1,) * len(batch)
    letters = string.ascii_uppercase[: len(batch)]
    sizes.update(zip(letters, batch))
    return letters


def _spelt(pick: Pick, sizes: dict[str, int], *operands: str, result: str = "") -> list[Shape]:
    """Return the shapes of operands that have a letter for each axis, as they meet a request.

    If the letters of the `result` are given, its shape comes last.
    """
    letters = [*dict.fromkeys("".join(operands))]
    places = [[letters.index(letter) for letter in each] for each in operands]

    def size(*groups: Shape) -> int:
        return max([math.prod([groups[place][0] for place in each]) for each in places])

    def work(*groups: Shape) -> int:
        return PRODUCT_WORK * shapes.volume(*groups)

    lengths: Sequence[Shape] = [(sizes[letter],) for letter in letters]
    if letters and not (at_model_size(pick) and size(*lengths) >= math.prod(MODEL)):
        lengths = shapes.fitted(pick, *lengths, size=size, work=work, may_be_empty=range(len(letters)))
    wanted = (*operands, result) if result else operands
    return [tuple(lengths[letters.index(letter)][0] for letter in each) for each in wanted]


def matmul(pick: Pick, op: Operator, dtype: str) -> Step:
    sizes = _matrix_sizes(pick)
    drawn = tuple(pick((2, 3, 1, 2, 3, 4)) for _ in range(pick((0, 0, 1, 1, 1, 2, 3))))
    batch = _with_batch(sizes, shapes.leading(pick, drawn, 2))
    factors = _spelt(pick, sizes, *("l" if one_in(pick, 8) else batch + letters for letters in ("rl", "lc")))
    a, b = ((*shapes.broadcastable(pick, x[:-2]), *x[-2:]) if one_in(pick, 4) else x for x in factors)
    return Step(op, (Slot(a, dtype), Slot(b, pick(op.dtypes) if one_in(pick, 16) else dtype)))


def _pair(pick: Pick, op: Operator, dtype: str, a: Shape, b: Shape) -> tuple[Slot, Slot]:
    """Return two operands: now and then the same array twice, for which BLAS has other routines, or of two dtypes."""
    first = Slot(a, dtype)
    return first, first if a == b and one_in(pick, 6) else Slot(b, pick(op.dtypes) if one_in(pick, 16) else dtype)


def _short_axes(pick: Pick, ranks: tuple[int, ...]) -> Shape:
    return tuple(pick(SHORT) for _ in range(pick(ranks)))


def dot(pick: Pick, op: Operator, dtype: str) -> Step:
    sizes = _matrix_sizes(pick)
    stacks = _with_batch(sizes, _short_axes(pick, (1,)) * 2)
    left_by_rank, right_by_rank = ("", "l", "rl", stacks[0] + "rl"), ("", "l", "lc", stacks[1] + "lc")
    left, right = pick((*[(1, 1)] * 3, (1, 2), (1, 2), (2, 1), (2, 1), (2, 2), (2, 2), (3, 1), (2, 3), (3, 3), (0, 2)))
    a, b = _spelt(pick, sizes, left_by_rank[left], right_by_rank[right])
    return Step(op, _pair(pick, op, dtype, a, b))


def inner(pick: Pick, op: Operator, dtype: str) -> Step:
    sizes = _matrix_sizes(pick) | {"A": 2, "B": 2}
    a, b = _spelt(pick, sizes, pick(("l", "rl", "Arl")), pick(("l", "cl", "Bcl")))
    return Step(op, _pair(pick, op, dtype, a, b))


def outer(pick: Pick, op: Operator, dtype: str) -> Step:
    a, b = _spelt(pick, _matrix_sizes(pick), "r", "c")
    return Step(op, _pair(pick, op, dtype, a, b))


def tensordot(pick: Pick, op: Operator, dtype: str) -> Step:
    sizes = _matrix_sizes(pick)
    summed = "" if one_in(pick, 8) else "l" + _with_batch(sizes, _short_axes(pick, (0, 1, 1, 2)))
    left, right = pick(("r", "r", "")) + summed, summed + pick(("c", "c", ""))
    axes: int | tuple[Shape, Shape] = len(summed)
    if summed and one_in(pick, 2):
        left, right = ("".join(each[i] for i in shuffled(pick, range(len(each)))) for each in (left, right))
        axes = tuple(map(left.index, summed)), tuple(map(right.index, summed))
    a, b = _spelt(pick, sizes, left, right)
    return Step(op, _pair(pick, op, dtype, a, b), {"axes": axes})


def einsum(pick: Pick, op: Operator, dtype: str) -> Step:
    equation = pick(EQUATIONS)
    operands, _ = indices(equation)
    sizes = dict(zip("jik", _matrix_sizes(pick).values()))
    sizes["i"] = min(sizes["i"], 300) if "ii" in equation else sizes["i"]
    sizes |= {letter: pick(SHORT[:3]) for letter in "bdhl" if letter in equation}
    a, *b = _spelt(pick, sizes, *operands)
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
    stack = shapes.shape(pick, (0, 1, 1, 1, 2, 2, 3), most=MOST_CROSSED)
    place = pick((len(stack), *range(len(stack) + 1)))
    return _vectors(pick, op, dtype, (*stack[:place], 3, *stack[place:]), place - len(stack) - 1)


def trace(pick: Pick, op: Operator, dtype: str) -> Step:
    batch = shapes.leading(pick, _short_axes(pick, (0, 0, 0, 1, 2)), 2)
    sides, batch = shapes.fitted(pick, (pick(MATRIX_SIDES), pick(MATRIX_SIDES)), batch, may_be_empty=(0, 1))
    shape = (*batch, *sides)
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


def _batch(pick: Pick, rank: int) -> Shape:
    return tuple(pick((2, 3, 1, 2, 3, 4, 9)) for _ in range(rank))


def linear(pick: Pick, op: Operator, dtype: str) -> Step:
    sizes = _matrix_sizes(pick)
    batch = _with_batch(sizes, shapes.leading(pick, _batch(pick, pick((0, 0, 0, 1, 1, 2))), 2))
    x, weight = _spelt(pick, sizes, "l" if one_in(pick, 8) else batch + "rl", "cl")
    return Step(op, (Slot(x, dtype), Slot(weight, dtype), None if one_in(pick, 3) else Slot(weight[:1], dtype)))


def _added_to(pick: Pick, op: Operator, dtype: str, sizes: dict[str, int], result: str, *factors: str) -> Step:
    """Draw `beta * term + alpha * left @ right`, where the term may be broadcast to the result."""
    if one_in(pick, 2):
        left, right, full = _spelt(pick, sizes, *factors, result=result)
        term = shapes.broadcastable(pick, full)
    else:
        left, right, term = _spelt(pick, sizes, *factors, result)
    params = {"beta": _scale(pick, dtype, 1, 1, 1, 1, 0, 0, 0, 0), "alpha": _scale(pick, dtype, *[1] * 8, 0)}
    return Step(op, (Slot(term, dtype), Slot(left, dtype), Slot(right, dtype)), params)


def addmm(pick: Pick, op: Operator, dtype: str) -> Step:
    return _added_to(pick, op, dtype, _matrix_sizes(pick), "rc", "rl", "lc")


def addmv(pick: Pick, op: Operator, dtype: str) -> Step:
    return _added_to(pick, op, dtype, _matrix_sizes(pick), "r", "rl", "l")


def baddbmm(pick: Pick, op: Operator, dtype: str, summed: bool = False) -> Step:
    sizes = _matrix_sizes(pick)
    batch = _with_batch(sizes, _batch(pick, 1))
    return _added_to(pick, op, dtype, sizes, "rc" if summed else batch + "rc", batch + "rl", batch + "lc")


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
