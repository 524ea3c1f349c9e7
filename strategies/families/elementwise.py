"""Draw functions for the elementwise operators."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FLOAT8, FLOATS, FORMATS, holds, rounded, ulp
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import PAIRINGS, pair, unary
from difffuzz.strategies.template import Slot, Step, one_in


def binary(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, pair(pick, op, dtype, shapes.shape(pick)))


def where(pick: Pick, op: Operator, dtype: str) -> Step:
    full = shapes.shape(pick)
    condition = Slot(shapes.broadcastable(pick, full) if one_in(pick, 3) else full, "bool")
    return Step(op, (condition, *pair(pick, op, dtype, full)))


def clip(pick: Pick, op: Operator, dtype: str) -> Step:
    full, kind = shapes.shape(pick), pick(("array", "scalar", "scalar", "broadcast"))

    def bound(sign: int) -> Slot:
        def domain(values: Any) -> Any:  # Mostly keep the bounds in order.
            return values // 4 if sign < 0 and dtype.startswith("u") else sign * abs(values)

        if kind == "scalar":
            return Slot((), "float64" if dtype in FORMATS else "int64", "python", domain)
        return Slot(full if kind == "array" else shapes.broadcastable(pick, full), dtype, domain=domain)

    has_low, has_high = pick(((True, True), (True, True), (True, False), (False, True)))
    return Step(op, (Slot(full, dtype), bound(-1) if has_low else None, bound(1) if has_high else None))


def decimals(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a rounding to a number of decimal places."""
    places = pick((*(0,) * 12, 1, 1, 2, 2, 3, -1, -1, -2, 4, 7, 15, -5, 30, -30, 400, -400))
    return Step(op, (Slot(shapes.shape(pick), dtype),), {"decimals": places})


def astype(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a cast. A cast to a narrower float gets values that are hard to round."""
    target = pick(op.takes + FLOAT8)

    def near_ties(values: Any) -> Any:
        """Move every other value halfway between two floats of the target dtype, or one ulp to either side."""
        tie, index = rounded(values, target) + ulp(values, target) / 2, np.arange(values.size).reshape(values.shape)
        return np.where(index % 2, tie + (index % 3 - 1) * ulp(tie, dtype), values)

    narrows = {dtype, target} <= {*FLOATS, *FLOAT8} and not holds(target, dtype)
    return Step(op, (Slot(shapes.shape(pick), dtype, domain=near_ties if narrows else None),), {"dtype": target})


def ldexp(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a mantissa and an exponent. Half the exponents span twice the dtype's range, to suit any mantissa."""
    form, full = FORMATS.get(dtype, FORMATS["float32"]), shapes.shape(pick)
    span = int(math.log2(form.largest) - math.log2(form.tiny)) + 2
    domain = (lambda values: (values.astype(np.int64) * 37 + span) % (2 * span) - span) if one_in(pick, 2) else None
    x, exponent = Slot(full, dtype), Slot(full, pick(("int32", "int32", "int32", "int64", "int16", "int8", "uint8")))
    pairing = pick(PAIRINGS)
    if pairing == "scalar left":
        x = pick((Slot((), "float64", "python"), Slot((), "int64", "python"), Slot((), dtype)))
    elif pairing == "scalar right":
        exponent = pick((Slot((), "int64", "python"), Slot((), exponent.dtype, "numpy"), Slot((), exponent.dtype)))
    elif pairing == "broadcast":
        exponent = replace(exponent, shape=shapes.broadcastable(pick, full))
    return Step(op, (x, replace(exponent, domain=domain)))


def nan_to_num(pick: Pick, op: Operator, dtype: str) -> Step:
    params = {
        "nan": pick((0.0, 0.0, 1.0, -2.5, 0.1)),
        "posinf": pick((None, None, 0.0, 1000.0, -1.0)),
        "neginf": pick((None, None, 0.0, -1000.0, 1.0)),
    }
    return replace(unary(pick, op, dtype), params=params)


def polygamma(pick: Pick, op: Operator, dtype: str) -> Step:
    return replace(unary(pick, op, dtype), params={"n": pick((1, 1, 2, 2, 3, 0, 4, 10))})


def mostly_positive(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two operands for a function of positive numbers, which random signs would mostly leave undefined."""
    slots = pair(pick, op, dtype, shapes.shape(pick))
    return Step(op, slots if one_in(pick, 4) else tuple(replace(slot, domain=np.abs) for slot in slots))
