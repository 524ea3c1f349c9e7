"""Finds out how an operator's calls can differ, by looking at calls that its draw function makes.

A trait is a named property of a call, such as ("axis", "negative") or ("operands", "broadcast").
"""

import functools
import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from difffuzz.case.dtypes import INTEGERS, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import FREE_TEXT, Operator
from difffuzz.operators.catalogue import family_of
from difffuzz.strategies.calls import plain_call, promoted_slots
from difffuzz.strategies.template import PickWithShape, Slot, Step
from difffuzz.strategies.tuning import SURVEYED

Trait = tuple[str, Any]
MOST_IN_A_SMALL_CALL = 160  # Elements of an operand.
# The shapes of small calls are few, as JAX compiles each step of a call once for each shape.
SMALL_SHAPES = (
    (2,), (5,), (19,), (3, 4), (4, 3), (4, 1), (2, 3, 4), (1, 4, 3), (2, 4, 3, 2), (2, 4, 3, 2), (2, 2, 3, 2, 3),
)  # fmt: skip
UNROLLED_LENGTH = 4  # A library may have a formula for each length of an axis up to this.
DESCRIBED = {"negative", "zero", "one", "positive", "past the axis", "twice past the axis"}  # Classes of a number,
DESCRIBED |= {"several", "some negative", "unequal"}  # and of a tuple.


def traits_of(step: Step) -> Iterator[Trait]:
    """Yield a call's traits: the class of each parameter's value, and how its operands relate."""
    op, slots = step.operator, [arg for arg in step.args if isinstance(arg, Slot)]
    last_axis = max(slots[0].shape[-1:], default=0)
    for name, value in step.params.items():
        if value != op.params[name] or isinstance(value, str):
            yield name, _class_of(value)
        parts = _flat(value)
        if isinstance(value, tuple) and any(type(each) is int and each < 0 for each in parts):
            yield name, "some negative"
        if len(set(parts)) > 1:
            yield name, "unequal"
        largest = max([abs(each) for each in parts if type(each) is int], default=0)
        if largest >= last_axis > 2 and not name.startswith("ax"):
            yield name, "twice past the axis" if largest >= 2 * last_axis else "past the axis"
    kinds = tuple(map(_kind_of, slots[:3]))
    if set(kinds) != {"array"}:
        if any(math.prod(slot.shape) > 1 for slot in slots):
            yield "operands", kinds
    elif op.elementwise and len({slot.shape for slot in slots}) > 1:
        yield "operands", "broadcast"
    yield from (("python number", slot.dtype) for slot in slots if slot.scalar == "python" and op.elementwise)
    if len(set(slots)) < len(slots):
        yield "operands", "one array twice"
    if not op.elementwise:
        longest_axis = max(slots[0].shape, default=0)
        for index in (step.args[i] for i in op.unpromoted if i < len(step.args)):
            if isinstance(index, Slot) and index.dtype in INTEGERS and limits(index.dtype)[1] < longest_axis:
                yield "index narrower than an axis", index.dtype
    if None in step.args:
        yield "absent", tuple(arg is None for arg in step.args)


def shape_traits_of(step: Step) -> Iterator[Trait]:
    """Yield the further traits of a small call, which describe its shapes."""
    shapes = [arg.shape for arg in step.args if isinstance(arg, Slot)][:3]
    yield "last axis", min(max(shapes[0][-1:], default=0), UNROLLED_LENGTH + 1)
    yield "last two axes", _relation(shapes[0][-1:], shapes[0][-2:-1])
    yield "rank", len(shapes[0])
    for (i, one), (j, other) in itertools.combinations(enumerate(shapes), 2):
        yield "shapes", (i, j, _relation(one, other))


def _relation(one: Shape, other: Shape) -> object:
    """Return a key for how two shapes differ: in rank, or by axes that are 1, shorter or longer."""
    if len(one) != len(other):
        return "higher" if len(one) > len(other) else "lower"
    return frozenset("one" if 1 in (a, b) else a < b for a, b in zip(one, other) if a != b)


def _flat(value: Any) -> list[Any]:
    return [each for part in value for each in _flat(part)] if isinstance(value, tuple) else [value]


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
    shape_traits: list[Trait]  # Of the small calls.
    arrays: list[int]  # The positions of the operands that may be arrays.
    mixes_dtypes: bool
    operands: list[Sequence[object]]  # Those of one call for each way in which some are left out.


@functools.cache
def survey(op: Operator) -> CallSurvey:
    """Draw a fixed sample of the operator's calls, half of them small, and return what they show."""
    pick, dtype = random.Random(op.name).choice, "float32" if "float32" in op.dtypes else op.dtypes[0]
    count = 1 if op.elementwise and op.arity == 1 and not op.params else SURVEYED  # Such a call has no traits.
    calls = [plain_call(pick if n % 2 else PickWithShape(pick, pick(SMALL_SHAPES)), op, dtype) for n in range(count)]
    steps = [each.steps[0] for each in calls]
    small = [each.steps[0] for each in calls[::2] if not op.elementwise and 1 < each.size <= MOST_IN_A_SMALL_CALL]
    operands = enumerate(itertools.zip_longest(*(step.args for step in steps)))
    return CallSurvey(
        traits=list(dict.fromkeys(trait for step in steps for trait in traits_of(step))),
        shape_traits=list(dict.fromkeys(trait for step in small for trait in shape_traits_of(step))),
        arrays=[place for place, args in operands if any(isinstance(a, Slot) and not a.scalar for a in args)],
        mixes_dtypes=any(map(_may_mix_dtypes, steps)),
        operands=list({tuple(arg is None for arg in step.args): step.args for step in steps}.values()),
    )


def _may_mix_dtypes(step: Step) -> bool:
    """Say whether a call's arrays differ in dtype, or are two that a library promotes before it computes.

    A layer, or a call on more arrays, has several steps, and no library promises which of them is done in which dtype.
    """
    dtypes = [slot.dtype for slot in promoted_slots(step) if not slot.scalar]
    return len(set(dtypes)) > 1 or (len(dtypes) == 2 and family_of(step.operator.name) != "nn")


def is_a_mode(trait: Trait) -> bool:
    """Say whether a trait is a value of a mode or a switch, which picks other code."""
    name, value = trait
    return isinstance(value, str | bool) and value not in DESCRIBED and name not in FREE_TEXT


def modes(op: Operator) -> list[Trait]:
    """Return each value, the default too, of the parameters that are modes or switches."""
    seen = (*op.params.items(), *survey(op).traits)
    return list(dict.fromkeys(each for each in seen if each[0] in op.params and is_a_mode(each)))
