"""Draw functions, and parts of them, that several families share."""

from typing import Any

from difffuzz.case.dtypes import BOOL, COMPLEX, FLOATS, FORMATS, HELD, INTEGERS
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.template import Pick, Slot, Step, one_in

PAIRINGS = ("same", "same", "same", "same", "broadcast", "broadcast", "scalar left", "scalar right")


def unary(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, (Slot(shapes.shape(pick), dtype),))


def scalar_for(pick: Pick, op: Operator, dtype: str) -> Slot:
    """A Python number, a numpy scalar or a 0-d array, usually of the array's own kind."""
    kind = pick(("python", "python", "python", "python", "numpy", ""))
    if kind == "python":
        own = "complex128" if dtype in COMPLEX else "float64" if dtype in FORMATS else "int64"
        others = [each for each in ("int64", "float64", "int64", "float64", "bool") if each in op.dtypes]
        return Slot((), pick([*["bool" if dtype == "bool" else own] * 8, *others]), "python")
    other = pick(op.dtypes) if one_in(pick, 3) else dtype
    return Slot((), other, "numpy" if kind and other not in HELD else "")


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


def accumulator(pick: Pick, op: Operator, dtype: str) -> dict[str, Any]:
    if "dtype" not in op.params or not one_in(pick, 4):
        return {"dtype": None} if "dtype" in op.params else {}
    return {"dtype": pick(COMPLEX if dtype in COMPLEX else pick((FLOATS, FLOATS, INTEGERS, INTEGERS, BOOL)))}


def reduction(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick)
    params = {"axis": shapes.axes(pick, len(shape)), "keepdims": one_in(pick, 3), **accumulator(pick, op, dtype)}
    if "correction" in op.params:
        params["correction"] = pick((0, 0, 1, 1, 2, 0.5))
    return Step(op, (Slot(shape, dtype),), params)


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
    return Step(op, (Slot(shape, dtype),), {"axis": axis, "keepdims": one_in(pick, 3)})
