"""The inputs that a pair is tried on: those that keep the relations of the user's example."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.dtypes import FLOATS, FORMATS, Array, cast
from difffuzz.case.edit import buffer_for, relaid, with_params
from difffuzz.case.model import Call, Case, Data, Shape, Transform, View, packed_strides
from difffuzz.subjects.measured.values import magnitude
from difffuzz.subjects.pair.record import PARAMS, Pair, operator_of, pair_of

LONGEST = 2**17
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
    fixed: bool = False

    @property
    def sentinels(self) -> Array:
        return np.unique(self.example[self.example < 0]) if self.indexes else np.zeros(0, int)

    @property
    def ascends(self) -> bool:
        """Whether the example is sorted, as offsets and bin edges are."""
        values = self.example
        return values.ndim == 1 and values.size > 5 and values[0] < values[-1] and all(values[1:] >= values[:-1])

    @property
    def sums_to_one(self) -> bool:
        """Whether each row of the example sums to 1, as probabilities do."""
        values = self.example
        rows = self.dtype in FLOATS and values.ndim and values.shape[-1] > 2 and values.min(initial=0) >= 0
        return bool(rows and np.allclose(values.sum(-1, float), 1, atol=4 * FORMATS[self.dtype].unit + 1e-5))

    @property
    def is_zero(self) -> bool:
        """Whether it is the number 0.0, which no factor changes."""
        return bool(self.scalar and self.dtype in FORMATS and self.example == 0)

    @property
    def is_a_mask(self) -> bool:
        return self.example.size > 8 and len(np.unique(self.example.ravel()[:4096])) == 2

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


@dataclass(frozen=True, eq=False)
class Domain:
    """A pair's arguments, with the lengths and values that they may have."""

    pair: Pair
    args: tuple[Argument, ...]
    axes: tuple[Axis, ...]
    reference: str  # Its framework.
    scaled: bool  # The example was too large, and this is a smaller one.
    isolated: bool = False  # The worker measures the reference in a fork, in which the kernel never runs.
    params: dict[str, Any] = field(default_factory=dict)  # Those that every case has.
    packed: bool = False
    specials: bool = False
    dtypes: tuple[str, ...] = ()  # For the floats, in place of the example's.
    broken: dict[str, str] = field(default_factory=dict)  # dtypes that cannot be tested here, and why.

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

    def shapes(self, lengths: Sequence[int]) -> list[Shape]:
        shapes = [list(arg.example.shape) for arg in self.args]
        for axis, length in zip(self.axes, lengths):
            for arg, number, times in (place for place in axis.places if place[1] != VALUE):
                shapes[arg][number] = times * length
        return [*map(tuple, shapes)]

    def size(self, lengths: Sequence[int]) -> int:
        return sum(map(math.prod, self.shapes(lengths)))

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
        """Move each value inside its limits and each index inside its axis, and keep what is sorted or sums to 1 so."""
        fitted = []
        follows = {arg: n * times for a, n in zip(self.axes, lengths) for arg, k, times in a.places if k == VALUE}
        for i, (arg, (dtype, values)) in enumerate(zip(self.args, operands)):
            if arg.indexes:
                inside = (values - arg.counts) % min(lengths[each] for each in arg.indexes) + arg.counts
                values = np.where(np.isin(values, arg.sentinels), values, inside)
            values = np.clip(values, *arg.span) if arg.span else values
            values = np.sort(values) if arg.ascends else values
            if arg.sums_to_one and not arg._replace(example=values).sums_to_one:
                values = np.abs(values) + 1e-30 * ~np.any(values, -1, keepdims=True)
                values = values / values.sum(-1, float, keepdims=True)
            fitted.append(Data(dtype, cast(follows.get(i, arg.example if arg.fixed else values), dtype)))
        return fitted

    def case(self, operands: Sequence[Data], views: Sequence[View | None] = (), **params: Any) -> Case:
        """Make a case of one row. An operand without a view has the example's layout."""
        args = [
            replace(view or arg.view(values.shape), buffer=i)
            for i, (arg, (_, values), view) in enumerate(zip(self.args, operands, views or [None] * len(operands)))
        ]
        buffers = tuple(
            buffer_for(view, Data(dtype, np.asarray(values)[None])) for view, (dtype, values) in zip(args, operands)
        )
        return Case(buffers, (Call(operator_of(self.pair), tuple(args), {**PARAMS, **self.params, **params}),))

    def mismatch(self, case: Case) -> str:
        """Say why a saved case is none of this pair's, or return "". The limits only steer the search."""
        operands, pair = operands_of(case), pair_of(case)
        if case.op != operator_of(self.pair).name and pair.names != self.pair.names:
            return f"it is a case of {case.op}"
        kinds = [(dtype in FORMATS, values.ndim) for dtype, values in operands]
        if kinds != [(arg.dtype in FORMATS, arg.example.ndim) for arg in self.args]:
            return "the example now has other arguments"
        return ""

    def updated(self, case: Case) -> Case:
        """Adapt a saved case to the file as it is. What the user allowed then, or allows here, holds."""
        params = dict(case.call.params, empty=self.params.get("empty", case.call.params["empty"]))
        params["overwrite"] = (*params["overwrite"], *self.params["overwrite"])
        params["precision"] = self.params["precision"] or params["precision"]
        call = replace(case.call, operator=operator_of(self.pair), params=params)
        return replace(case, calls=(call,), earlier=tuple(map(self.updated, case.earlier)))

    def changed(self, case: Case, operands: Sequence[Data], contiguous: Collection[int] = ()) -> Case:
        """Give a case other operands, of any lengths, in the same layouts but for the `contiguous` ones."""
        views = [
            View(0, values.shape, packed_strides(values.shape), 0, view.scalar)
            if view.buffer in contiguous or view.packed
            else relaid(view, values.shape)
            for view, (_, values) in zip(case.inputs, operands)
        ]
        made = self.case(operands, views, **case.call.params)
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
    return with_params(replace(case, buffers=case.buffers[: len(case.inputs)], transforms=()), cotangent="packed")


def seeded(number: int, like: Data) -> tuple[float, Array]:
    """Return a round scale near that of an operand, and ordinary values of it that a script can write in a line."""
    scale = 10.0 ** round(math.log10(magnitude(like.values) or 1))
    return scale, cast(np.random.default_rng(number).normal(0, scale, like.values.shape), like.dtype)
