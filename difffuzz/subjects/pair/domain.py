"""The inputs that a pair is tried on: those that keep the relations of the user's example."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.dtypes import FORMATS, Array, cast
from difffuzz.case.edit import buffer_for, relaid, with_params
from difffuzz.case.model import Call, Case, Data, Shape, Transform, View, packed_strides
from difffuzz.subjects.measured.values import magnitude
from difffuzz.subjects.pair import kinds
from difffuzz.subjects.pair.record import ALL_PARAMS, Pair, operator_of, pair_of

LONGEST = 2**17
WRAPS_AT = 2**31  # An offset, in elements, that int32 does not hold.
VALUE = -1  # In place of an axis, for a number that equals the length.
IN_PLACE_OF_ZERO = (0.1, 0.5)  # They suit a bias, a rate and a probability alike.
Span = tuple[float, float]


class Argument(NamedTuple):
    """One array or number of the example."""

    name: str
    dtype: str
    example: Array
    order: Shape  # Its axes in memory, from the slowest.
    scalar: bool = False
    gradient: bool = False
    indexes: tuple[int, ...] = ()  # It holds indices into the shortest of these axes,
    counts: bool = False  # or counts from 1 up to that length.
    span: Span | None = None  # The user's limits for its values.
    needs: Span = (-math.inf, math.inf)  # The reference refuses values below 0, or above 1 too.
    fixed: bool = False
    kinds: tuple[str, ...] = ()  # See `kinds.KINDS`.
    levels: Span | None = None  # It is a mask of these two values.
    ends: int | None = None  # It holds offsets, and the last is the length of this axis.
    longest: int | None = None  # It is the longest step in the offsets that this argument holds.

    @property
    def sentinels(self) -> Array:
        return np.unique(self.example[self.example < 0]) if self.indexes else np.zeros(0, int)

    @property
    def is_zero(self) -> bool:
        """Whether it is the number 0.0, which no factor changes."""
        return bool(self.scalar and self.dtype in FORMATS and self.example == 0)

    @property
    def kind_names(self) -> list[str]:
        if self.ends is not None:
            return ["offsets"]
        return ["a mask"] * bool(self.levels) + list(self.kinds)

    def view(self, shape: Shape) -> View:
        """Return a view of this shape in the example's own layout."""
        strides = dict(zip(self.order, packed_strides(tuple(shape[axis] for axis in self.order))))
        return View(0, shape, tuple(strides[axis] for axis in range(len(shape))), 0, "python" if self.scalar else "")


class Axis(NamedTuple):
    """Axes of the arguments whose lengths go together."""

    places: tuple[tuple[int, int, int], ...]  # An argument's number, its axis, and how many times the length that is.
    length: int  # In the example.
    step: int = 1  # Its lengths are multiples of this.
    least: int = 1
    most: int = LONGEST

    @property
    def varies(self) -> bool:
        return self.least < self.most

    @property
    def factor(self) -> int:
        """How many times the length its first place is. Reports name the axis after that place."""
        return self.places[0][2]

    def nearest(self, length: int) -> int:
        """Round a length up to one that is allowed."""
        return min(max(-(-length // self.step) * self.step, self.least), self.most)

    def fixed(self) -> Axis:
        return self._replace(step=1, least=self.length, most=self.length)


class State(NamedTuple):
    """What two modules hold alike, each array by its name in the reference and in the kernel."""

    variable: tuple[tuple[str, str], ...] = ()
    trainable: tuple[tuple[str, str], ...] = ()
    differing: tuple[str, ...] = ()  # Arrays with other values, if the two have the same names.
    forward_only: bool = False  # The reference is in training mode, but its parameters get no gradients.


class Scaled(NamedTuple):
    """How an example that is too large to search with was made smaller."""

    lengths: tuple[tuple[int, int], ...]  # Each that was changed, and what to.
    growth: float  # About how many times as large the user's own is.
    may_fit: bool = False  # The machine may have the memory for that.


@dataclass(frozen=True, eq=False)
class Domain:
    """A pair's arguments, with the lengths and values that they may have."""

    pair: Pair
    args: tuple[Argument, ...]
    axes: tuple[Axis, ...]
    reference: str  # Its framework.
    scaled: Scaled | None = None
    isolated: bool = False  # The worker measures the reference in a fork, in which the kernel never runs.
    params: dict[str, Any] = field(default_factory=dict)  # Those that every case has.
    packed: bool = False
    specials: bool = False
    dtypes: tuple[str, ...] = ()  # For the floats, in place of the example's.
    broken: dict[str, str] = field(default_factory=dict)  # dtypes that cannot be tested here, and why.
    state: State = field(default_factory=State)
    doubts: tuple[str, ...] = ()  # What keeps it from passing. Each is a sentence with a `{}` for the pair's name.
    configurations: int = 0  # The most that one of the kernel's autotuners has.
    has_operators: bool = False  # The kernel calls some that are defined with `torch.library`.
    has_huge_strides: bool = False  # Its device has room for an array whose offsets pass `WRAPS_AT`.
    tripping: frozenset[Hashable] = frozenset()  # The questions on which the reference has spoilt its process.
    drawn: bool = False  # Its cases come from the user's strategy, and difffuzz changes none of them.
    others: dict[Pair, Domain] = field(default_factory=dict)  # Those of its parts and its draws, as they are met.

    @property
    def example(self) -> list[Data]:
        return [Data(arg.dtype, arg.example) for arg in self.args]

    @property
    def longest(self) -> int:
        """The length of the example's longest axis that may vary, or 1."""
        return max((axis.length for axis in self.axes if axis.places and axis.varies), default=1)

    def name(self, axis: Axis) -> str:
        arg, number, _ = axis.places[0]
        return f"{self.args[arg].name}.shape[{number}]"

    def lengths(self, case: Case) -> list[int]:
        """Return the length of each axis in a case. One that was joined to another has no places left."""
        return [case.inputs[a.places[0][0]].shape[a.places[0][1]] if a.places else a.length for a in self.axes]

    def possible(self, lengths: Sequence[int]) -> list[int]:
        """Shorten each axis of offsets so far that every sequence can have a row."""
        possible = list(lengths)
        for n, axis in enumerate(self.axes):
            for arg in (self.args[i] for i, _, _ in axis.places):
                if arg.ends is not None:
                    zeros = int(arg.example[0] == 0)
                    possible[n] = max(min(possible[n], lengths[arg.ends] + zeros), 1 + zeros)
        return possible

    def shapes(self, lengths: Sequence[int]) -> list[Shape]:
        shapes = [list(arg.example.shape) for arg in self.args]
        for axis, length in zip(self.axes, self.possible(lengths)):
            for arg, number, times in (place for place in axis.places if place[1] != VALUE):
                shapes[arg][number] = times * length
        return [*map(tuple, shapes)]

    def size(self, lengths: Sequence[int]) -> int:
        return sum(map(math.prod, self.shapes(lengths)[: len(self.args) - len(self.pair.held)]))

    def resized(self, operands: Sequence[Data], lengths: Sequence[int]) -> list[Data]:
        """Cut the operands to these lengths, or fill each up with values that it has."""
        resized, rng = [], np.random.default_rng(0)
        for (dtype, old), shape in zip(operands, self.shapes(lengths)):
            new = kept = old[(*map(slice, shape), ...)]
            if kept.shape != shape:
                new = rng.choice(old.ravel(), shape)
                new[tuple(map(slice, kept.shape))] = kept
            resized.append(Data(dtype, new))
        return self.fitted(resized, lengths)

    def fitted(self, operands: Sequence[Data], lengths: Sequence[int]) -> list[Data]:
        """Move each value inside its limits and each index inside its axis, and keep each argument of its kinds."""
        fitted, lengths = [], self.possible(lengths)
        follows = {arg: n * times for a, n in zip(self.axes, lengths) for arg, k, times in a.places if k == VALUE}
        for i, (arg, (dtype, values)) in enumerate(zip(self.args, operands)):
            values = follows.get(i, arg.example if arg.fixed else _fitted(arg, values, dtype, lengths))
            fitted.append(Data(dtype, cast(values, dtype)))
        return [
            each
            if arg.longest is None
            else Data(each.dtype, cast(np.diff(fitted[arg.longest].values).max(), each.dtype))
            for arg, each in zip(self.args, fitted)
        ]

    def case(self, operands: Sequence[Data], views: Sequence[View | None] = (), **params: Any) -> Case:
        """Make a case of one row. An operand without a view has the example's layout."""
        args = [
            replace(view or arg.view(values.shape), buffer=i)
            for i, (arg, (_, values), view) in enumerate(zip(self.args, operands, views or [None] * len(operands)))
        ]
        buffers = tuple(
            buffer_for(view, Data(dtype, np.asarray(values)[None])) for view, (dtype, values) in zip(args, operands)
        )
        return Case(buffers, (Call(operator_of(self.pair), tuple(args), {**ALL_PARAMS, **self.params, **params}),))

    def changed(self, case: Case, operands: Sequence[Data], contiguous: Collection[int] = ()) -> Case:
        """Give a case other operands, of any lengths, in the same layouts but for the `contiguous` ones."""
        views = [
            View(0, values.shape, packed_strides(values.shape), 0, view.scalar)
            if view.buffer in contiguous or view.packed
            else relaid(view, values.shape)
            for view, (_, values) in zip(case.inputs, operands)
        ]
        made = self.case(operands, views, **case.call.params)
        far = {number: axis for number, axis in far_axes(case).items() if number not in contiguous}
        return self._like(case, with_huge_strides(made, far))

    def with_small_gaps(self, case: Case) -> Case:
        """Put ordinary strides in place of the huge ones. A kernel that mistakes strides fails on those too."""
        views = [*case.inputs]
        for number, axis in far_axes(case).items():
            views[number] = View(0, shape := views[number].shape, small_gap(shape, axis))
        return self._like(case, self.case(operands_of(case), views, **{**case.call.params, "strides": ()}))

    def _like(self, case: Case, made: Case) -> Case:
        """Give a new case another's gradient and earlier calls."""
        if case.gradient:
            made = with_gradient(made, varied(case), case.read(case.seeds[0]), case.call.params["cotangent"])
        return replace(made, earlier=case.earlier)

    def with_length(self, case: Case, axis: int, length: int, start: int = 0) -> Case:
        """Resize one axis. A shorter one keeps the part that begins at `start`."""
        operands, lengths = operands_of(case), self.lengths(case)
        lengths[axis] = length
        for i, number, times in self.axes[axis].places:
            if start and number != VALUE:
                operands[i] = Data(operands[i].dtype, np.roll(operands[i].values, -start * times, number))
        return self.changed(case, self.resized(operands, lengths))

    def with_operand(self, case: Case, number: int, values: Array) -> Case:
        operands = operands_of(case)
        dtype, old = operands[number]
        operands[number] = Data(dtype, np.broadcast_to(values, old.shape).copy())
        return self.changed(case, self.fitted(operands, self.lengths(case)))


def _fitted(arg: Argument, values: Array, dtype: str, lengths: Sequence[int]) -> Array:
    if arg.indexes:
        inside = (values - arg.counts) % min(lengths[each] for each in arg.indexes) + arg.counts
        values = np.where(np.isin(values, arg.sentinels), values, inside)
    if arg.needs[0] == 0:  # Clipping would put most values on an edge.
        values = np.abs(values)
        values = np.where(values > arg.needs[1], 1 / np.maximum(values, 1), values)
    if arg.span:
        values = np.clip(values, *arg.span)
    elif arg.levels:
        values = kinds.as_a_mask(values, arg.levels, arg.example)
    values = kinds.fitted(values, arg.kinds, arg.example, dtype)
    return values if arg.ends is None else kinds.as_offsets(values, lengths[arg.ends], arg.example)


def domain_of(traits: Traits) -> Domain:
    """Return what a pair's worker has found out about its inputs."""
    domain: Domain = traits.details
    return domain


def operands_of(case: Case) -> list[Data]:
    """Return the operands of a case's first row, without the axis of rows."""
    return [Data(case.dtype_of(view), case.read(view)[0, ...]) for view in case.inputs]


def array_numbers(case: Case) -> list[int]:
    """Return the numbers of the operands that are arrays, and not Python numbers."""
    return [view.buffer for view in case.inputs if not view.scalar]


def far_axes(case: Case) -> dict[int, int]:
    """Return the axis that has the huge stride, for each operand that has one."""
    return {number: strides.index(max(strides)) for number, strides in case.call.params["strides"]}


def _strides_with_a_gap(shape: Shape, axis: int, stride: int) -> Shape:
    """Return strides that are packed but for one axis. Its stride is rounded up to keep every row aligned."""
    others = packed_strides((*shape[:axis], *shape[axis + 1 :]))
    return (*others[:axis], -(-stride // 64) * 64, *others[axis:])


def small_gap(shape: Shape, axis: int) -> Shape:
    """Return strides that are like the huge ones of this axis in all but their size."""
    return _strides_with_a_gap(shape, axis, math.prod(shape) // shape[axis] + 1)


def with_huge_strides(case: Case, axes: Mapping[int, int]) -> Case:
    """Put the last index of an axis just past `WRAPS_AT`, for each of these operands whose axis has two or more."""
    shapes = {number: case.inputs[number].shape for number in axes}
    strides = (
        (number, _strides_with_a_gap(shape, axes[number], -(-WRAPS_AT // (shape[axes[number]] - 1))))
        for number, shape in shapes.items()
        if shape[axes[number]] > 1 and 0 not in shape
    )
    return with_params(case, strides=tuple(strides)) if axes or case.call.params["strides"] else case


def with_gradient(case: Case, wrt: Sequence[int], pattern: Array, layout: str = "packed") -> Case:
    """Ask for the gradients of the operands numbered `wrt`, with a cotangent that repeats `pattern`."""
    buffers = (*case.buffers[: len(case.inputs)], Data("float32", cast(pattern, "float32").reshape(case.rows, -1)))
    view = View(len(case.inputs), buffers[-1].values.shape[1:], (1,))
    gradient = Transform("vjp", tuple(case.inputs[number] for number in wrt), (view,))
    return with_params(replace(case, buffers=buffers, transforms=(gradient,)), cotangent=layout)


def varied(case: Case) -> tuple[int, ...]:
    """Return the numbers of the operands whose gradients are taken."""
    return tuple(view.buffer for each in case.transforms for view in each.over)


def with_varied(case: Case, numbers: Sequence[int]) -> Case:
    """Take the gradients of these operands instead."""
    over = tuple(case.inputs[number] for number in numbers)
    return replace(case, transforms=(case.transforms[0]._replace(over=over),))


def without_gradient(case: Case) -> Case:
    forward = replace(case, buffers=case.buffers[: len(case.inputs)], transforms=())
    return with_params(forward, cotangent="packed", trained=())


def can_be_mended(pair: Pair, part: str) -> bool:
    """Say whether the reference's submodule can stand in for the kernel's. It must not write the reference's state."""
    return not (pair.on or pair.cast or any(name.startswith(f"{part}.") for name in pair.held_names))


def with_mended(case: Case, parts: Collection[str]) -> Case:
    """Have the kernel run the reference's own submodules of these names, whose state then stays as it is."""
    inside, params = tuple(f"{each}." for each in parts), case.call.params
    kept = {name: tuple(x for x in params[name] if not x[0].startswith(inside)) for name in ("perturbed", "trained")}
    case = with_params(case, mended=tuple(sorted({*params["mended"], *parts})), **kept)
    return case if varied(case) or kept["trained"] else without_gradient(case)


def output_names(case: Case) -> list[str]:
    return pair_of(case).outputs(varied(case), case.call.params["trained"])


def seeded(number: int, like: Data) -> tuple[float, Array]:
    """Return a round scale near that of an operand, and ordinary values of it that a script can write in a line."""
    scale = 10.0 ** round(math.log10(magnitude(like.values) or 1))
    return scale, cast(np.random.default_rng(number).normal(0, scale, like.values.shape), like.dtype)
