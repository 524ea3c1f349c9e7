"""An operator's plainest calls, which come before any that are drawn. Their few shapes spare a compiler's time."""

import itertools
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import CLASSES, FLOATS, FORMATS, HALVES
from difffuzz.case.model import Form, Shape
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import Reach
from difffuzz.strategies.sketch import Sketch, Slot, Step
from difffuzz.strategies.values import FAST_PATHS, specials

# Each leaves a vector loop a tail.
SHORT = 35
SLOPES = 131  # Their references are slow, so they are long only where they may be summed in a half type.
EVERY_PAIR = 1031  # Of special values.
LONG = 4099
PAST_HALF_RANGE = 65541  # More ones than float16 can count.
PARTNERS = ("bool", "int32")  # For float32, as a conversion may be folded into the operator.
RESULTS = {"integer": ("bool", "float32"), "float": ("bool", "int32", "float16")}  # For `dtype=`, by operand.
IN_EVERY_FORM = ("float32", "int32")


def census(op: Operator, dtype: str, reach: Reach) -> list[Sketch]:
    """A long packed call, its derivatives, and the call with an operand or a `dtype=` of another kind."""
    if not op.arity or op.unpromoted:
        return []
    lengths = [EVERY_PAIR] if op.elementwise else [LONG, *[PAST_HALF_RANGE] * (dtype == HALVES[0])]
    found = [Sketch((_step(op, dtype, (length,)),)) for length in lengths]
    slopes = _step(op, dtype, (lengths[-1] if dtype in HALVES and not op.elementwise else SLOPES,))
    if op.multiplies:  # A long product's gradient is undecided, after seconds of compiling.
        slopes = _step(op, dtype, (SHORT,))
    for order in range(min(op.derivatives, reach.derivatives) * (dtype in FLOATS)):
        found.append(Sketch((slopes,), gradient=order + 1))
    for partner in PARTNERS if op.arity == 2 and dtype == "float32" else ():
        pair = Slot((EVERY_PAIR,), dtype), Slot((EVERY_PAIR,), partner)
        found += [Sketch((Step(op, pair),))] * (partner in op.dtypes)
    for other in RESULTS.get(CLASSES[dtype], ()) if "dtype" in op.params else ():
        found.append(Sketch((replace(_step(op, dtype, (SHORT,)), params={"dtype": other}),)))
    return found


def census_of_forms(op: Operator, dtype: str) -> list[Sketch]:
    """A scalar on either side, its fast paths, and an `out` with gaps."""
    if not op.arity or op.unpromoted or not op.elementwise:
        return []
    found = []
    if op.arity == 2:
        array = Slot((SHORT,), dtype)
        number = Slot((), "float64" if dtype in FORMATS else "bool" if dtype == "bool" else "int64", "python")
        form: Form = "operator" if op.symbol else "function"
        found += [Sketch((Step(op, pair),), form) for pair in ((number, array), (array, number))]
        for order in (1, -1) if dtype in IN_EVERY_FORM else ():
            found.append(Sketch((Step(op, _shortcuts(array, number)[::order]),)))
    for layout, shape in (("stepped", (SHORT,)), ("padded", (2, SHORT))) if dtype in IN_EVERY_FORM else ():
        step = _step(op, dtype, shape)
        found.append(Sketch((step,), "out", (*["packed"] * len(step.args), layout)))
    return found


def _shortcuts(array: Slot, number: Slot) -> tuple[Slot, Slot]:
    """Every special value against each number in turn that may have a fast path, which tends to forget some."""
    paths = itertools.cycle(FAST_PATHS)
    return (
        replace(array, domain=lambda values: np.resize(specials(array.dtype), values.shape)),
        replace(number, domain=lambda values: np.fromiter(paths, float, len(values))),
    )


def _step(op: Operator, dtype: str, shape: Shape) -> Step:
    return Step(op, tuple(Slot(shape, dtype) for _ in range(op.arity)))
