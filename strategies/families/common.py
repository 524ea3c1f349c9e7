"""Draw functions, and parts of them, that several families share."""

from collections.abc import Mapping, Sequence
from typing import Any

from difffuzz.case.dtypes import BOOL, COMPLEX, FLOATS, FORMATS, HELD, INTEGERS
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.template import Slot, Step, one_in

PAIRINGS = ("same", "same", "same", "same", "broadcast", "broadcast", "scalar left", "scalar right")


def unary(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a call on one array of any shape."""
    return Step(op, (Slot(shapes.shape(pick), dtype),))


def number_dtype(dtype: str) -> str:
    """Return the dtype of the Python number that goes with an array: complex, float or int."""
    if dtype in COMPLEX:
        return "complex128"
    return "float64" if dtype in FORMATS else "int64"


def scalar_for(pick: Pick, op: Operator, dtype: str) -> Slot:
    """Draw a Python number, a numpy scalar or a 0-d array, usually of the array's own kind."""
    kind = pick(("python", "python", "python", "python", "numpy", ""))  # "" is a 0-d array.
    if kind == "python":
        matching = "bool" if dtype == "bool" else number_dtype(dtype)
        others = [each for each in ("int64", "float64", "int64", "float64", "bool") if each in op.dtypes]
        return Slot((), pick([matching] * 8 + others), "python")
    other = pick(op.dtypes) if one_in(pick, 3) else dtype
    return Slot((), other, "numpy" if kind and other not in HELD else "")  # numpy has no scalars of the `HELD` dtypes.


def pair(pick: Pick, op: Operator, dtype: str, full: Shape) -> tuple[Slot, Slot]:
    """Draw two operands: of the shape `full`, or broadcasting to it, or one a scalar. Some mix two dtypes."""
    pairing = pick(PAIRINGS)
    x = Slot(full, dtype)
    if pairing.startswith("scalar"):
        return (scalar_for(pick, op, dtype), x) if pairing == "scalar left" else (x, scalar_for(pick, op, dtype))
    variant = pick((*("alike",) * 16, "mixed", "mixed", "mixed", "shared"))
    other = pick(op.dtypes) if variant == "mixed" else dtype
    if pairing == "same":
        return x, x if variant == "shared" else Slot(full, other)
    smaller = pick(("right", "right", "left", "both"))
    left = full if smaller == "right" else shapes.broadcastable(pick, full)
    right = full if smaller == "left" else shapes.broadcastable(pick, full)
    return Slot(left, dtype), Slot(right, other)


def settings(pick: Pick, op: Operator, options: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """Draw each of the operator's parameters that has options here."""
    return {name: pick(options[name]) for name in op.params if name in options}


def accumulator(pick: Pick, op: Operator, dtype: str) -> dict[str, Any]:
    """Draw the `dtype` parameter of a sum or a product, if the operator has one."""
    if "dtype" not in op.params:
        return {}
    if not one_in(pick, 4):
        return {"dtype": None}
    return {"dtype": pick(COMPLEX if dtype in COMPLEX else pick((FLOATS, FLOATS, INTEGERS, INTEGERS, BOOL)))}


def reduction(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a reduction over any axes."""
    shape = shapes.shape(pick)
    params = {"axis": shapes.axes(pick, len(shape)), "keepdims": one_in(pick, 3), **accumulator(pick, op, dtype)}
    if "correction" in op.params:
        params["correction"] = pick((0, 0, 1, 1, 2, 0.5))
    return Step(op, (Slot(shape, dtype),), params)


def extreme(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a reduction such as `max`, whose reduced axes must not be empty."""
    shape = shapes.shape(pick)
    axis = shapes.axes(pick, len(shape))
    if op.result == "index" and isinstance(axis, tuple):
        axis = axis[0]
    reduced = (axis,) if isinstance(axis, int) else axis
    for each in range(len(shape)) if reduced is None else reduced:
        shape = shapes.resized(shape, each, shape[each] or 1)
    return Step(op, (Slot(shape, dtype),), {"axis": axis, "keepdims": one_in(pick, 3)})
