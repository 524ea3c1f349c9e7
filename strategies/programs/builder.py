"""Holds a program while it grows, call by call.

A link is a function that adds a call or a few to a `ProgramBuilder`. Each link uses the latest value, so the calls are
connected. `reading.py` and `writing.py` have the links.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from difffuzz.case.dtypes import FORMATS, INTEGERS
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.strategies.calls import common_dtype, plain_call
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.template import PickWithShape, Slot, Step, Template

MOST_ELEMENTS = 6000  # In an array of a call that `attach` adds: it runs the reference to learn the result's shape.
LENGTHS = (2, 3, 4, 8, 16, 17, 18, 21, 32, 33, 35, 64, 70)  # Around the SIMD widths that compilers tile by.
Source = Slot | int  # An input, or the result of that step.


class DeadEnd(Exception):
    """No call of this kind takes the latest value."""


class ProgramSupport(NamedTuple):
    """What the backends that will get the programs can express."""

    ops: Collection[str]
    dtypes: Collection[str]
    writes: bool


class Value(NamedTuple):
    """An array that later calls can use."""

    source: Source
    shape: Shape
    dtype: str

    def fresh(self) -> Slot:
        """Return a new input of the same shape and dtype."""
        return Slot(self.shape, self.dtype)


def number(dtype: str) -> Slot:
    """Return a Python number that an array of this dtype can hold."""
    return Slot((), "float64", "python") if dtype in FORMATS else Slot((), "int64", "python", lambda n: n % 100)


def constant(value: int) -> Slot:
    """Return a Python number that is the same in every row."""
    return Slot((), "int64", "python", lambda n: n * 0 + value)


@dataclass
class ProgramBuilder:
    """The steps so far, and the values that they have made."""

    pick: Pick
    support: ProgramSupport
    expander: Expander | None = None  # Without one, `attach` cannot try a call out.
    length: int | None = None  # How many calls there will be, if that is known.
    steps: list[Step] = field(default_factory=list)
    # The first value is an input. To make an earlier value the latest, a link appends it again.
    values: list[Value] = field(default_factory=list)
    needs_packed: bool = False  # It has a call that only packed inputs allow.

    @property
    def latest(self) -> Value:
        return self.values[-1]

    @property
    def next_is_last(self) -> bool:
        """Whether the next call ends the program. Only the last call may have a dtype that frameworks differ on."""
        return len(self.steps) + 1 == self.length

    @property
    def can_attach(self) -> bool:
        return self.expander is not None and math.prod(self.latest.shape) <= MOST_ELEMENTS

    def like(self, other: Value | Slot) -> list[Source]:
        """Return the values that have this one's shape and dtype."""
        return [each.source for each in self.values if (each.shape, each.dtype) == (other.shape, other.dtype)]

    def add(self, op: str, *args: Source, gives: Shape | None = None, of: str = "", **params: Any) -> None:
        """Add a call whose result has the shape `gives` and the dtype `of`, by default those of the latest value."""
        shape = self.latest.shape if gives is None else gives
        self._append(Step(BUILT_IN[op], args, params), shape, of or self.latest.dtype)

    def write(self, op: str, target: Value, *operands: Source) -> None:
        """Add a call that writes to the target in place."""
        self._append(Step(BUILT_IN[op], (target.source, *operands), in_place=True), target.shape, target.dtype)

    def attach(self, op: Operator, **fixed: Any) -> bool:
        """Try to add a call from the operator's draw function, with the latest value as an operand. Say if it did."""
        x = self.latest
        (step,) = plain_call(PickWithShape(self.pick, x.shape), op, x.dtype).steps
        step = replace(step, params={**step.params, **fixed})
        unconstrained = [slot for slot in Template((step,)).slots if not (slot.domain or slot.scalar)]
        candidates = [slot for slot in unconstrained if (slot.dtype, len(slot.shape)) == (x.dtype, len(x.shape))]
        if not candidates or step.into or not (op.result == "index" or common_dtype(step)):
            return False
        slot = self.pick([each for each in candidates if each.shape == x.shape] or candidates[:1])
        step, slot = _stretched(step, slot, x.shape)
        if slot.shape != x.shape or not (result := self._try_out(step)):
            return False
        args = tuple(x.source if arg is slot else self._maybe_reused(arg) for arg in step.args)
        self._append(replace(step, args=args), *result)
        return True

    def _append(self, step: Step, shape: Shape, dtype: str) -> None:
        self.values.append(Value(len(self.steps), shape, dtype))
        self.steps.append(step)

    def _try_out(self, step: Step) -> tuple[Shape, str] | None:
        """Return the shape and dtype of the call's result, or None if it is invalid or does not suit a program."""
        template = Template((step,))
        if not self.expander or template.size > MOST_ELEMENTS or any(0 in slot.shape for slot in template.slots):
            return None
        try:
            shape, dtype, results = result_of(self.expander.expand(template, 1), thorough=True)
        except InvalidCall:
            return None
        suits = results == 1 and 0 < math.prod(shape) <= MOST_ELEMENTS and dtype in self.support.dtypes
        return (shape, dtype) if suits else None

    def _maybe_reused(self, arg: Source | None) -> Source | None:
        """Return the operand, or now and then an earlier value in its place."""
        if not isinstance(arg, Slot) or arg.domain:
            return arg
        if arg.scalar:  # Libraries differ on an integer that the array's dtype cannot hold.
            return number(arg.dtype) if arg.dtype in INTEGERS else arg
        return self.pick([arg, *self.like(arg)[-2:]])


Link = Callable[[ProgramBuilder], None]


def _stretched(step: Step, slot: Slot, shape: Shape) -> tuple[Step, Slot]:
    """Give the slot this shape, and change the same lengths in the other operands, unless any has a `domain`."""
    slots = Template((step,)).slots
    if slot.shape == shape or any(each.domain for each in slots):
        return step, slot
    lengths = {old: new for old, new in zip(slot.shape, shape) if old > 1}
    swaps: dict[Any, Slot] = {each: replace(each, shape=tuple(lengths.get(n, n) for n in each.shape)) for each in slots}
    swaps[slot] = replace(slot, shape=shape)
    return replace(step, args=tuple(swaps.get(arg, arg) for arg in step.args)), swaps[slot]
