"""A template is the structure of a case, without its values: its calls, and each operand's shape and dtype."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hypothesis import strategies as st

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Form, Scalar, Shape, TransformKind
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick

T = TypeVar("T")
Nest = tuple[TransformKind, ...]  # Transforms that wrap a call, from the inside out.
Domain = Callable[[Array], Array]  # Maps any values to valid ones, such as indices or variances.
MODEL = (16, 4096)  # Tokens and features, as a model has them.


@dataclass(frozen=True)
class PickWithShape:
    """A `Pick` that asks for a shape. `shapes.shape` returns that one whenever its rank and size are allowed."""

    pick: Pick
    shape: Shape

    def __call__(self, options: Sequence[T], /) -> T:
        return self.pick(options)


def at_model_size(pick: Pick) -> bool:
    """Return whether the caller asks for operands as large as a real model's."""
    return isinstance(pick, PickWithShape) and pick.shape == MODEL


@functools.cache
def _positions(count: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(count))  # `integers` favours the ends of its range.


def picker(draw: st.DrawFn) -> Pick:
    """Return a `Pick` whose choices Hypothesis makes."""

    def pick(options: Sequence[T], /) -> T:
        return options[draw(_positions(len(options))) if len(options) > 1 else 0]

    return pick


def one_in(pick: Pick, odds: int) -> bool:
    """Return True one time in `odds`. Hypothesis shrinks toward False."""
    return pick(range(odds)) == odds - 1


def maybe_reversed(pick: Pick, items: tuple[T, ...], odds: int) -> tuple[T, ...]:
    """Return the items as they are or, one time in `odds`, in reverse."""
    return items[::-1] if one_in(pick, odds) else items


@dataclass(frozen=True, eq=False)
class Slot:
    """An operand that has no values yet. A slot that is used twice is one array."""

    shape: Shape
    dtype: str
    scalar: Scalar = ""
    domain: Domain | None = None
    ordered: bool = False  # A value is valid only in its own place, as an offset is, so no layout may repeat one.


@dataclass(frozen=True)
class Step:
    """One call in a template."""

    operator: Operator
    args: tuple[Slot | int | None, ...]  # An integer stands for the result of that earlier step.
    params: dict[str, Any] = field(default_factory=dict)
    into: Slot | None = None  # The operand that the operator writes its result to, if it always does.
    in_place: bool = False  # In a program. A lone call takes the template's form.


Draw = Callable[[Pick, Operator, str], Step]  # A draw function: it makes a valid call of an operator in a dtype.


@dataclass(frozen=True)
class Template:
    """One call or several, with how they are to be laid out, written and differentiated."""

    steps: tuple[Step, ...]
    form: Form = "function"
    layouts: tuple[str, ...] = ()  # For each operand in turn, then `out` or the cotangent. The rest are packed.
    gradient: int = 0  # The order of a plain gradient.
    overwrites: bool = False  # `out` is an input, if one fits.
    nest: Nest = ()
    varied: int | None = None  # The one operand that the transforms take, or None for a random choice.
    returns: tuple[int, ...] = ()  # `Case` describes this field and the next two.
    constants: bool = False
    outside: bool = False
    overlapping: bool = False  # Two inputs share memory, if two have the same shape and dtype.

    @property
    def writes(self) -> bool:
        return any(step.in_place for step in self.steps)

    @property
    def size(self) -> int:
        """The number of elements in the largest operand."""
        return max(math.prod(slot.shape) for slot in self.slots)

    @property
    def has_lone_operand(self) -> bool:
        """Whether an operand of one element stands beside a larger one."""
        return self.size > 1 and any(math.prod(slot.shape) == 1 for slot in self.slots)

    @property
    def is_one_elementwise_call(self) -> bool:
        return len(self.steps) == 1 and self.steps[0].operator.elementwise

    @property
    def suits_unusual_values(self) -> bool:
        """Whether special values and random bits test it well. In a sum, one NaN would hide all other values."""
        is_plain = self.is_one_elementwise_call and not (self.gradient or self.nest)
        return is_plain and not self.steps[0].operator.prefers_ordinary

    @property
    def slots(self) -> list[Slot]:
        """The distinct operands, in the order of their first use."""
        return list(dict.fromkeys(arg for step in self.steps for arg in step.args if isinstance(arg, Slot)))
