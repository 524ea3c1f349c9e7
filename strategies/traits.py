"""Finds out how an operator's calls can differ, by looking at calls that its draw function makes.

A trait is a named property of a call, such as ("axis", "negative") or ("operands", "broadcast").
"""

import functools
import itertools
import math
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from difffuzz.case.dtypes import INTEGERS, limits
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.template import Slot, Step

Trait = tuple[str, Any]
SURVEY_DRAWS = 120


def traits_of(step: Step) -> Iterator[Trait]:
    """Yield a call's traits: the class of each parameter's value, and how its operands relate."""
    op, slots = step.operator, [arg for arg in step.args if isinstance(arg, Slot)]
    last_axis = max(slots[0].shape[-1:], default=0)
    for name, value in step.params.items():
        if value != op.params[name]:
            yield name, _class_of(value)
        parts = value if isinstance(value, tuple) else [value]
        largest = max([abs(each) for each in parts if type(each) is int], default=0)
        if largest >= last_axis > 2 and not name.startswith("ax"):
            yield name, "twice past the axis" if largest >= 2 * last_axis else "past the axis"
    kinds = tuple(map(_kind_of, slots[:3]))
    if set(kinds) != {"array"}:
        if any(math.prod(slot.shape) > 1 for slot in slots):
            yield "operands", kinds
    elif op.elementwise and len({slot.shape for slot in slots}) > 1:
        yield "operands", "broadcast"
    if len(set(slots)) < len(slots):
        yield "operands", "one array twice"
    if not op.elementwise:
        longest_axis = max(slots[0].shape, default=0)
        for index in (step.args[i] for i in op.unpromoted if i < len(step.args)):
            if isinstance(index, Slot) and index.dtype in INTEGERS and limits(index.dtype)[1] < longest_axis:
                yield "index narrower than an axis", index.dtype
    if None in step.args:
        yield "absent", tuple(arg is None for arg in step.args)


def _kind_of(slot: Slot) -> str:
    """Return "python" or "numpy" for a scalar, "0-d", "one" for another array of one element, or "array"."""
    if slot.scalar or not slot.shape:
        return slot.scalar or "0-d"
    return "array" if math.prod(slot.shape) > 1 else "one"


def _class_of(value: Any) -> Any:
    """Return what stands for a parameter's value in a trait. A mode or a switch stands for itself."""
    if isinstance(value, tuple):
        return "several"
    if type(value) in (int, float):
        return "negative" if value < 0 else {0: "zero", 1: "one"}.get(value, "positive")
    return value


class CallSurvey(NamedTuple):
    """What was seen in a sample of an operator's calls."""

    traits: list[Trait]
    ranks: list[set[int]]  # For each operand, the ranks that it had as an array.
    mixes_dtypes: bool


@functools.cache
def survey(op: Operator) -> CallSurvey:
    """Draw a fixed sample of the operator's calls, and return what they show."""
    pick = random.Random(op.name).choice
    steps = [plain_call(pick, op, op.dtypes[0]).steps[0] for _ in range(SURVEY_DRAWS)]
    promoted = [[a for i, a in enumerate(s.args) if isinstance(a, Slot) and i not in op.unpromoted] for s in steps]
    mixes_dtypes = any(len({slot.dtype for slot in slots if not slot.scalar}) > 1 for slots in promoted)
    traits = dict.fromkeys(trait for step in steps for trait in traits_of(step))
    operands = itertools.zip_longest(*(step.args for step in steps))
    ranks = [{len(a.shape) for a in each if isinstance(a, Slot) and not a.scalar} for each in operands]
    return CallSurvey(list(traits), ranks, mixes_dtypes)


def modes(op: Operator) -> list[Trait]:
    """Return each value, the default too, of the parameters that are modes or switches."""
    described = {"several", "negative", "zero", "one", "positive", "past the axis", "twice past the axis"}
    seen = [(name, value) for name, value in (*op.params.items(), *survey(op).traits) if name in op.params]
    return [(name, value) for name, value in seen if isinstance(value, str | bool) and value not in described]
