"""Operands and parameters for the core operators. Each function here is named by an operator's `signature`."""

import math
from collections.abc import Callable
from typing import Any

from difffuzz.case.dtypes import BOOL, COMPLEX, FLOATS, FORMATS, INTEGERS
from difffuzz.case.model import Shape
from difffuzz.operators.record import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.signature import Pick, Slot, Step, one_in

Sketch = Callable[[Pick, Operator, str], Step]
PAIRINGS = ("same", "same", "same", "same", "broadcast", "broadcast", "scalar left", "scalar right")


def unary(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op.name, (Slot(shapes.shape(pick), dtype),))


def scalar_for(pick: Pick, op: Operator, dtype: str) -> Slot:
    """A Python number, a numpy scalar or a 0-d array, usually of the array's own kind."""
    kind = pick(("python", "python", "python", "python", "numpy", ""))
    if kind == "python":
        own = "complex128" if dtype in COMPLEX else "float64" if dtype in FORMATS else "int64"
        others = [each for each in ("int64", "float64", "int64", "float64", "bool") if each in op.dtypes]
        return Slot((), pick([*["bool" if dtype == "bool" else own] * 8, *others]), "python")
    other = pick(op.dtypes) if one_in(pick, 3) else dtype
    return Slot((), other, "numpy" if kind and other != "bfloat16" else "")


def pair(pick: Pick, op: Operator, dtype: str, full: Shape) -> tuple[Slot, Slot]:
    pairing = pick(PAIRINGS)
    x = Slot(full, dtype)
    if pairing.startswith("scalar"):
        return (scalar_for(pick, op, dtype), x) if pairing == "scalar left" else (x, scalar_for(pick, op, dtype))
    variant = pick((*("alike",) * 16, "mixed", "mixed", "mixed", "shared"))
    other = pick(op.dtypes) if variant == "mixed" else dtype
    if pairing == "same":
        return x, x if variant == "shared" else Slot(full, other)
    smaller = pick(("right", "right", "left", "both"))
    left, right = (
        shapes.broadcastable(pick, full) if smaller in (side, "both") else full for side in ("left", "right")
    )
    return Slot(left, dtype), Slot(right, other)


def binary(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op.name, pair(pick, op, dtype, shapes.shape(pick)))


def where(pick: Pick, op: Operator, dtype: str) -> Step:
    full = shapes.shape(pick)
    condition = Slot(shapes.broadcastable(pick, full) if one_in(pick, 3) else full, "bool")
    return Step(op.name, (condition, *pair(pick, op, dtype, full)))


def clip(pick: Pick, op: Operator, dtype: str) -> Step:
    full, kind = shapes.shape(pick), pick(("scalar", "scalar", "array", "broadcast"))

    def bound(sign: int) -> Slot:
        def domain(values: Any) -> Any:  # Mostly keep the bounds in order.
            return values // 4 if sign < 0 and dtype.startswith("u") else sign * abs(values)

        if kind == "scalar":
            return Slot((), "float64" if dtype in FORMATS else "int64", "python", domain)
        return Slot(full if kind == "array" else shapes.broadcastable(pick, full), dtype, domain=domain)

    low, high = pick(((True, True), (True, True), (True, False), (False, True)))
    return Step(op.name, (Slot(full, dtype), bound(-1) if low else None, bound(1) if high else None))


def decimals(pick: Pick, op: Operator, dtype: str) -> Step:
    if one_in(pick, 40):  # Only a crash can tell here, and numpy takes seconds for each call, so it gets no values.
        return Step(op.name, (Slot((0,), dtype),), {"decimals": -(2**31)})
    places = pick((*(0,) * 12, 1, 1, 2, 2, 3, -1, -1, -2, 4, 7, 15, -5, 30, -30, 400, -400))
    return Step(op.name, (Slot(shapes.shape(pick), dtype),), {"decimals": places})


def astype(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op.name, (Slot(shapes.shape(pick), dtype),), {"dtype": pick(op.dtypes)})


def _accumulator(pick: Pick, op: Operator, dtype: str) -> dict[str, Any]:
    if "dtype" not in op.params or not one_in(pick, 4):
        return {"dtype": None} if "dtype" in op.params else {}
    return {"dtype": pick(COMPLEX if dtype in COMPLEX else pick((FLOATS, FLOATS, INTEGERS, INTEGERS, BOOL)))}


def reduction(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    params = {"axis": shapes.axes(pick, len(shape)), "keepdims": one_in(pick, 3), **_accumulator(pick, op, dtype)}
    if "correction" in op.params:
        params["correction"] = pick((0, 0, 1, 1, 2, 0.5))
    return Step(op.name, (Slot(shape, dtype),), params)


def extreme(pick: Pick, op: Operator, dtype: str) -> Step:
    """A reduction that has no answer for no elements."""
    shape = shapes.shape(pick)
    axis = shapes.axes(pick, len(shape))
    if op.result == "index" and isinstance(axis, tuple):
        axis = axis[0]
    reduced = (
        range(len(shape))
        if axis is None
        else [each % len(shape) for each in (axis if isinstance(axis, tuple) else (axis,))]
    )
    shape = tuple(size or int(each in reduced) for each, size in enumerate(shape))
    return Step(op.name, (Slot(shape, dtype),), {"axis": axis, "keepdims": one_in(pick, 3)})


def scan(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    params = {
        "axis": shapes.axis(pick, len(shape)),
        **_accumulator(pick, op, dtype),
        "include_initial": one_in(pick, 6),
    }
    return Step(op.name, (Slot(shape, dtype),), params)


def sort(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    params = {"axis": shapes.axis(pick, len(shape)), "descending": one_in(pick, 3), "stable": not one_in(pick, 2)}
    return Step(op.name, (Slot(shape, dtype),), params)


MATRIX_SIDES = (*(1, 2, 3, 4, 5, 8) * 4, 15, 16, 17, 31, 33, 64, 65, 0)


def matrix_sizes(pick: Pick) -> tuple[int, int, int]:
    """Rows, contracted length and columns. Now and then one of them is very long."""
    sizes = [pick(MATRIX_SIDES) for _ in range(3)]
    if one_in(pick, 6):
        sizes = [min(size, 3) for size in sizes]
        sizes[pick((1, 1, 0, 2))] = pick((*shapes.BLOCK, *shapes.LONG, 32769, 65537))
    return sizes[0], sizes[1], sizes[2]


def matmul(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = matrix_sizes(pick)
    batch = tuple(pick((2, 3, 1, 2, 3, 4)) for _ in range(pick((0, 0, 1, 1, 1, 2, 3))))
    batch = batch if math.prod(batch) * rows * length * columns < 300_000 else (1,) * len(batch)
    left, right = (shapes.broadcastable(pick, batch) if one_in(pick, 4) else batch for _ in range(2))
    a = (length,) if one_in(pick, 8) else (*left, rows, length)
    b = (length,) if one_in(pick, 8) else (*right, length, columns)
    return Step(op.name, (Slot(a, dtype), Slot(b, pick(op.dtypes) if one_in(pick, 16) else dtype)))


SKETCHES: dict[str, Sketch] = {
    each.__name__: each
    for each in (unary, binary, where, clip, decimals, astype, reduction, extreme, scan, sort, matmul)
}
