"""A case is a short program on views of buffers. An outcome is what a backend made of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.operator import Operator
from difffuzz.case.quick import cached_property, replace

if TYPE_CHECKING:
    from difffuzz.case.rearrangements import Rearranged

Shape = tuple[int, ...]
Form = Literal["function", "operator", "inplace", "out"]
Scalar = Literal["", "python", "numpy"]
TransformKind = Literal["vjp", "jvp", "vmap"]
Status = Literal["returned", "raised", "skipped", "crash", "hang", "poisoned"]  # The last: all later calls raise too.

MOST_ELEMENTS = 2**24  # In a view, in a result, and in all of a saved case's buffers together.


class Data(NamedTuple):
    """Values of one dtype. The first axis counts the rows of a case."""

    dtype: str
    values: Array


def packed_strides(shape: Shape) -> Shape:
    """Return the strides of a contiguous array, in elements."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size or 1
    return tuple(reversed(strides))


@dataclass(frozen=True)
class View:
    """An operand. Strides and offset count elements. A scalar is a 0-d view that is passed as a bare number."""

    buffer: int
    shape: Shape
    strides: Shape
    offset: int = 0
    scalar: Scalar = ""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.buffer, self.shape, self.strides, self.offset))  # Only numbers hash alike in every process.

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def packed(self) -> bool:
        return self.offset == 0 and self.strides == packed_strides(self.shape)

    def span(self) -> tuple[int, int]:
        """Return the first position in the buffer that the view reaches, and the one after its last."""
        return self._span

    @cached_property
    def _span(self) -> tuple[int, int]:
        if not self.size:
            return self.offset, self.offset
        reach = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        return self.offset + sum(min(r, 0) for r in reach), self.offset + sum(max(r, 0) for r in reach) + 1

    def without_axis(self, axis: int) -> View:
        keep = [each for each in range(len(self.shape)) if each != range(len(self.shape))[axis]]
        return replace(self, shape=tuple(self.shape[i] for i in keep), strides=tuple(self.strides[i] for i in keep))

    def over(self, rows: Array) -> Array:
        """Return this view of each row of a contiguous 2-D array, sharing its memory."""
        shape, item = (len(rows), *self.shape), rows.itemsize
        if not self.size:
            return np.empty(shape, rows.dtype)
        strides = (rows.shape[1] * item, *[stride * item for stride in self.strides])
        return np.ndarray(shape, rows.dtype, rows, self.offset * item, strides)


# An input, or the result of that call. A worker may run on a Python that has no `|` for types.
Ref = Union[View, int]  # noqa: UP007


@dataclass(frozen=True)
class Call:
    """One operator, applied to inputs or to the results of earlier calls."""

    operator: Operator
    args: tuple[View | int | None, ...]  # An integer stands for the result of that earlier call.
    params: dict[str, Any] = field(default_factory=dict)
    form: Form = "function"
    out: View | None = None

    @property
    def op(self) -> str:
        return self.operator.name

    @property
    def state(self) -> list[View | int | None]:
        """The arguments that the operator is meant to write, such as running statistics."""
        return [self.args[position] for position in self.operator.updates]

    @property
    def unpromoted(self) -> list[View | int | None]:
        """The arguments that keep their own dtype, such as masks and indices."""
        return [arg for position, arg in enumerate(self.args) if position in self.operator.unpromoted]

    @property
    def first(self) -> Ref:
        return next(arg for arg in self.args if arg is not None)

    @property
    def targets(self) -> list[Ref]:
        """What it writes in place. Its result is then the first of them."""
        if self.form != "inplace":
            return []
        written = self.args[::2] if self.operator.paired else self.args[:1]
        return [arg for arg in written if arg is not None]

    @property
    def destination(self) -> View | None:
        """Where the result goes, unless that is a new array."""
        first = self.args[0]
        return first if self.form == "inplace" and isinstance(first, View) else self.out


class Transform(NamedTuple):
    """Makes another function of a call. A derivative is that of the first result of what is inside it.

    A `vjp` without a seed is the gradient of the sum of each inner result in turn, as a second gradient is.
    A `vmap` inside a derivative maps all that the derivative varies, and its seeds, along their first axis.
    """

    kind: TransformKind
    over: tuple[View, ...]  # The inputs that are varied, or the views that are mapped.
    seeds: tuple[View, ...] = ()  # A cotangent, or a tangent for each of `over`.
    axes: Shape = ()  # For each mapped view, among the axes that an outer `vmap` has left.


@dataclass(frozen=True, eq=False)
class Case:
    """Each row of the buffers is one set of values, so a batch is a case with many rows. A saved case has one."""

    buffers: tuple[Data, ...]
    calls: tuple[Call, ...]
    earlier: tuple[Case, ...] = ()  # Run first, in the same process, with all their rows.
    transforms: tuple[Transform, ...] = ()  # From the inside out.
    returns: tuple[int, ...] = ()  # Earlier calls, whose results follow the last one's.
    constants: bool = False  # Its Python numbers are written into the source, so all rows have the first one's.
    outside: bool = False  # The transforms go round the compiled function, and are not compiled with it.
    threads: int = 1  # How many the library may use.
    # Neither of these two changes the right result, so a backend that lacks them runs the case all the same.
    stage: str = ""  # The compiler stops after it.
    contexts: tuple[str, ...] = ()  # See `contexts.py`.

    @property
    def rows(self) -> int:
        return len(self.buffers[0].values)

    @property
    def call(self) -> Call:
        return self.calls[-1]

    @property
    def subject(self) -> str:
        return self.call.operator.subject

    @cached_property
    def op(self) -> str:
        return "+".join(call.op for call in self.calls)

    @cached_property
    def inputs(self) -> list[View]:
        return list(dict.fromkeys(arg for call in self.calls for arg in call.args if isinstance(arg, View)))

    @cached_property
    def views(self) -> list[View]:
        return list(dict.fromkeys([*self.inputs, *filter(None, [self.call.out]), *self.seeds]))

    @cached_property
    def writes(self) -> bool:
        """Whether it is a program that writes in place. A lone call with one target has a `destination` instead."""
        targets = sum(len(call.targets) for call in self.calls)
        return targets > 1 if len(self.calls) == 1 else targets > 0

    def root(self, ref: Ref, surely: bool = True) -> Ref:
        """Return the input or the result whose memory this one is in. Unless `surely`, the one that it may be in."""
        if isinstance(ref, View):
            return ref
        call = self.calls[ref]
        shares = call.targets or call.operator.aliases_input in (("always",) if surely else ("always", "maybe"))
        return self.root(call.first, surely) if shares else ref

    @cached_property
    def written(self) -> list[View]:
        """The inputs in the buffers that a program writes."""
        roots = [self.root(target) for call in self.calls for target in call.targets] if self.writes else []
        return [view for view in self.inputs if any(isinstance(r, View) and r.buffer == view.buffer for r in roots)]

    @cached_property
    def outputs(self) -> list[Ref]:
        """What is judged, as it is once the program has ended. A lone call may have several results all the same."""
        return [len(self.calls) - 1, *self.returns, *self.written]

    @property
    def seeds(self) -> list[View]:
        return [seed for each in self.transforms for seed in each.seeds]

    @cached_property
    def nest(self) -> tuple[str, ...]:
        """The kinds of its transforms, from the inside out."""
        return tuple(each.kind for each in self.transforms)

    @cached_property
    def gradient(self) -> int:
        """The order of its derivative, or 0."""
        return len(self.nest) - self.nest.count("vmap")

    @cached_property
    def cotangent(self) -> View | None:
        """The seed of a plain gradient: a first or second one, for all variables. None for any other case."""
        if not self.transforms:
            return None
        first, *others = self.transforms
        is_plain = first.kind == "vjp" and all(each.kind == "vjp" and not each.seeds for each in others)
        return first.seeds[0] if is_plain and list(first.over) == self.variables else None

    @property
    def needs_transforms(self) -> bool:
        """Whether it takes more than a plain gradient, and so a framework's `vjp`, `jvp` or `vmap`."""
        return bool(self.transforms) and not self.cotangent

    @property
    def variables(self) -> list[View]:
        """The inputs that a gradient is taken with respect to."""
        fixed = [arg for call in self.calls for arg in call.state]
        fixed += [arg for call in self.calls for i, arg in enumerate(call.args) if i in call.operator.constants]
        return [v for v in self.inputs if not v.scalar and self.dtype_of(v) in FORMATS and v not in fixed]

    @cached_property
    def dtype(self) -> str:
        """The dtype of the first array operand, a condition apart."""
        if self.calls[0].operator.creates:
            return str(self.calls[0].params["dtype"])
        has_condition = self.call.operator.selects and len(self.calls) == 1 and len(self.inputs) > 1
        inputs = self.inputs[1:] if has_condition else self.inputs
        return self.dtype_of(next((view for view in inputs if not view.scalar), inputs[0]))

    @property
    def elements(self) -> int:
        return max(view.size for view in self.inputs)

    @cached_property
    def elementwise(self) -> bool:
        """Whether each output element depends only on the input elements in its own place."""
        unsummed = not self.cotangent or all(view.shape == self.cotangent.shape for view in self.variables)
        if self.needs_transforms:
            unsummed = "vmap" not in self.nest and len({view.shape for view in self.views if not view.scalar}) == 1
        return unsummed and not (self.writes or self.returns) and all(call.operator.elementwise for call in self.calls)

    @property
    def strided(self) -> bool:
        return not all(view.packed for view in self.views)

    @cached_property
    def runs_backwards(self) -> bool:
        return any(min(view.strides, default=0) < 0 for view in self.views)

    @property
    def needs(self) -> tuple[str, ...]:
        """What it has beyond a plain call. Shrinking removes whatever a failure can do without."""
        kinds = self.nest if self.needs_transforms else ()
        flags = {"layout": self.strided, "out": self.writes or self.call.destination is not None}
        flags |= {"results": bool(self.returns), "constants": self.constants, "outside": self.outside}
        flags |= {"threads": self.threads > 1}
        return (*(name for name, needed in flags.items() if needed), *kinds, *self.contexts)

    @property
    def rearranged(self) -> bool:
        """Whether it has more than a formula to go wrong: a layout, a destination, a batch or threads."""
        writes = self.writes or self.call.destination is not None
        return self.strided or writes or "vmap" in self.nest or self.threads > 1

    def dtype_of(self, view: View) -> str:
        return self.buffers[view.buffer].dtype

    def read(self, view: View) -> Array:
        """Return a view's values, with the rows as the first axis."""
        return view.over(self.buffers[view.buffer].values)

    def take(self, rows: Sequence[int]) -> Case:
        """Return the case with only these rows. They may repeat."""
        return replace(self, buffers=tuple(Data(dtype, values[list(rows)]) for dtype, values in self.buffers))


class SideEffect(NamedTuple):
    """Something that a call did besides giving its result. Mostly a stray write: one to an element that is not its."""

    row: int
    buffer: int = 0
    position: int = 0
    before: Any = 0
    after: Any = 0
    name: str = "stray-write"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What happened to those rows of a case that fared alike."""

    rows: tuple[int, ...]
    status: Status
    message: str = ""
    outputs: tuple[Data, ...] = ()
    promoted: str | None = None  # The common dtype of mixed operands, by the framework's own rule.
    side_effects: tuple[SideEffect, ...] = ()
    refusal: bool = True  # If it raised: the code may have rejected the input on purpose, and not by a slip.
    uncompiled: bool = False  # If it raised: a compiler did, before it had read any array.
    seconds: float = 0.0  # That the library's own calls took. A case's first outcome has those of all its rows.
    rearranged: Rearranged | None = None  # If that was asked for.
    aliases: frozenset[tuple[int, int]] | None = None  # Each output with a buffer that it lies in, if that was noted.
    baseline: Outcome | None = None  # Another build's result of the same rows. What that gets as wrong is no failure.

    @classmethod
    def skipped(cls, case: Case, why: str) -> Outcome:
        return cls(tuple(range(case.rows)), "skipped", why)

    def held_against(self, other: Outcome) -> Outcome:
        return replace(self, baseline=other) if other.status == "returned" else self

    def take(self, rows: Sequence[int]) -> Outcome:
        """Return what it says of some of its rows, which keep their numbers."""
        places = [self.rows.index(row) for row in rows]
        outputs = tuple(Data(dtype, values[places]) for dtype, values in self.outputs)
        effects = tuple(each for each in self.side_effects if each.row in rows)
        return replace(self, rows=tuple(rows), outputs=outputs, side_effects=effects, rearranged=None)

    @property
    def corrupts_the_process(self) -> bool:
        """Whether the worker must be replaced. After a stray write the heap may be corrupt."""
        stray_write = any(each.name in ("stray-write", "out-of-bounds") for each in self.side_effects)
        different = self.rearranged.different if self.rearranged else []
        return stray_write or self.status == "poisoned" or any(each[-1].corrupts_the_process for each in different)
