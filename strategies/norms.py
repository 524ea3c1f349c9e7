"""Operands and parameters for normalisation, softmax, attention and activations."""

from typing import Any

from difffuzz.operators.record import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.calls import Sketch
from difffuzz.strategies.signature import Pick, Slot, Step, one_in

SETTINGS: dict[str, tuple[Any, ...]] = {
    "approximate": ("none", "tanh"),
    "beta": (1, 1, 1, 2, 0.5, 10, 0.3),
    "alpha": (1, 1, 2, 0.5, 1.67, 0, -1),
    "negative_slope": (0.01, 0.01, 0.2, 0.5, 0, 1, 3, -0.5),
    "min_val": (-1, -1, -1, 0, -2.5, -0.1),
    "max_val": (1, 1, 1, 6, 0.5, 0.3),
}
PAST_HALF_RANGE = (65537, 70001, 100003)  # More ones than float16 can count.


def _settings(pick: Pick, op: Operator) -> dict[str, Any]:
    return {name: pick(SETTINGS[name]) for name in op.params if name in SETTINGS}


def activation(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op.name, (Slot(shapes.shape(pick), dtype),), _settings(pick, op))


def softmax(pick: Pick, op: Operator, dtype: str) -> Step:
    if one_in(pick, 8 if dtype == "float16" else 40):
        length = pick(PAST_HALF_RANGE)
        shape, axis = pick((((length,), 0), ((length,), -1), ((1, length), 1), ((length, 1), 0)))
        return Step(op.name, (Slot(shape, dtype),), {"axis": axis})
    shape = shapes.shape(pick, shapes.RANKS)
    if "keepdims" in op.params:
        return Step(
            op.name, (Slot(shape, dtype),), {"axis": shapes.axes(pick, len(shape)), "keepdims": one_in(pick, 3)}
        )
    axis = shapes.axis(pick, len(shape))
    if shape[axis] == 1 and not one_in(pick, 4):  # One element alone says little.
        axis = shape.index(max(shape))
    return Step(op.name, (Slot(shape, dtype),), {"axis": axis})


SKETCHES: dict[str, Sketch] = {each.__name__: each for each in (activation, softmax)}
