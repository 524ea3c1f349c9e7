"""The inputs that a pair is tried on: those that keep the relations of the user's example."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.dtypes import FLOATS, FORMATS, Array, cast
from difffuzz.case.edit import lay, relaid
from difffuzz.case.model import Call, Case, Data, Shape, Transform, View, packed_strides
from difffuzz.subjects.pair.record import PARAMS, Pair, operator_of, pair_of

LONGEST = 2**17
VALUE = -1  # In place of an axis, for a number that equals the length.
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
        """As offsets and bin edges do."""
        values = self.example
        return values.ndim == 1 and values.size > 5 and values[0] < values[-1] and all(values[1:] >= values[:-1])

    @property
    def sums_to_one(self) -> bool:
        """As probabilities do."""
        values = self.example
        rows = self.dtype in FLOATS and values.ndim and values.shape[-1] > 2 and values.min(initial=0) >= 0
        return bool(rows and np.allclose(values.sum(-1, float), 1, atol=4 * FORMATS[self.dtype].unit + 1e-5))

    @property
    def is_a_mask(self) -> bool:
        return self.example.size > 8 and len(np.unique(self.example.ravel()[:4096])) == 2

    def view(self, shape: Shape) -> View:
        """In the example's own layout."""
        strides = dict(zip(self.order, packed_strides(tuple(shape[axis] for axis in self.order))))
        return View(0, shape, tuple(strides[axis] for axis in range(len(shape))), 0, "python" if self.scalar else "")


class Axis(NamedTuple):
    """Axes whose lengths go together."""

    places: tuple[tuple[int, int, int], ...]  # A arg, its axis, and how many times the length that is.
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
        return min(max(-(-length // self.step) * self.step, self.least), self.most)

    def fixed(self) -> Axis:
        return self._replace(step=1, least=self.length, most=self.length)


@dataclass(frozen=True, eq=False)
class Domain:
    pair: Pair
    args: tuple[Argument, ...]
    axes: tuple[Axis, ...]
    reference: str  # Its framework.
    scaled: bool  # The example was too large, and this is a smaller one.
    params: dict[str, Any] = field(default_factory=dict)  # Those that every case has.
    packed: bool = False
    specials: bool = False
    dtypes: tuple[str, ...] = ()  # For the floats, in place of the example's.
    broken: dict[str, str] = field(default_factory=dict)  # dtypes that cannot be tested here, and why.

    @property
    def example(self) -> list[Data]:
        return [Data(arg.dtype, arg.example) for arg in self.args]

    def name(self, axis: Axis) -> str:
        arg, number, _ = axis.places[0]
        return f"{self.args[arg].name}.shape[{number}]"

    def lengths(self, operands: Sequence[Data]) -> list[int]:
        """An axis that was joined to another has no places left."""
        return [operands[a.places[0][0]].values.shape[a.places[0][1]] if a.places else a.length for a in self.axes]

    def shapes(self, lengths: Sequence[int]) -> list[Shape]:
        shapes = [list(arg.example.shape) for arg in self.args]
        for axis, length in zip(self.axes, lengths):
            for arg, number, times in (place for place in axis.places if place[1] != VALUE):
                shapes[arg][number] = times * length
        return [*map(tuple, shapes)]

    def size(self, lengths: Sequence[int]) -> int:
        return sum(map(math.prod, self.shapes(lengths)))

    def resized(self, operands: Sequence[Data], lengths: Sequence[int], start: tuple[int, int] = (0, 0)) -> list[Data]:
        """Cut, or filled up with values that each array has. `start` is an axis, and where its cut begins."""
        arrays, rng = [values for _, values in operands], np.random.default_rng(0)
        for arg, number, times in self.axes[start[0]].places if start[1] else ():
            if number != VALUE:
                arrays[arg] = np.roll(arrays[arg], -start[1] * times, number)
        for i, shape in enumerate(self.shapes(lengths)):
            kept = arrays[i][(*map(slice, shape), ...)]
            if kept.shape != shape:
                arrays[i] = rng.choice(arrays[i].ravel(), shape)
                arrays[i][tuple(map(slice, kept.shape))] = kept
            else:
                arrays[i] = kept
        return self.fitted([Data(dtype, values) for (dtype, _), values in zip(operands, arrays)], lengths)

    def fitted(self, operands: Sequence[Data], lengths: Sequence[int]) -> list[Data]:
        """With each value inside its limits, and each index inside its axis."""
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
        """Of one row. An operand without a view has the example's layout."""
        args = [
            replace(view or arg.view(values.shape), buffer=i)
            for i, (arg, (_, values), view) in enumerate(zip(self.args, operands, views or [None] * len(operands)))
        ]
        buffers = tuple(
            lay(view, Data(dtype, np.asarray(values)[None])) for view, (dtype, values) in zip(args, operands)
        )
        return Case(buffers, (Call(operator_of(self.pair), tuple(args), {**PARAMS, **self.params, **params}),))

    def misfit(self, case: Case) -> str:
        """Why the case is none of this pair's, or nothing. Its limits only steer the search."""
        operands, pair = operands_of(case), pair_of(case)
        if case.op != operator_of(self.pair).name and pair.names != self.pair.names:
            return f"it is a case of {case.op}"
        kinds = [(dtype in FORMATS, values.ndim) for dtype, values in operands]
        if kinds != [(arg.dtype in FORMATS, arg.example.ndim) for arg in self.args]:
            return "the example now has other arguments"
        return ""

    def adopted(self, case: Case) -> Case:
        """A saved case, for the file as it is now. What the user allowed then or allows now holds."""
        params = dict(case.call.params, empty=self.params.get("empty", case.call.params["empty"]))
        params["overwrite"] = (*params["overwrite"], *self.params["overwrite"])
        params["precision"] = self.params["precision"] or params["precision"]
        call = replace(case.call, operator=operator_of(self.pair), params=params)
        return replace(case, calls=(call,), earlier=tuple(map(self.adopted, case.earlier)))

    def changed(self, case: Case, operands: Sequence[Data], plain: Collection[int] = ()) -> Case:
        """With other operands, of any lengths, in the same layouts but for the `plain` ones."""
        views = [
            View(0, values.shape, packed_strides(values.shape), 0, view.scalar)
            if view.buffer in plain or view.packed
            else relaid(view, values.shape)
            for view, (_, values) in zip(case.inputs, operands)
        ]
        params, made = case.call.params, self.case(operands, views, **case.call.params)
        if case.gradient:
            made = with_gradient(made, varied(case), case.read(case.seeds[0]), params["cotangent"])
        return replace(made, earlier=case.earlier)

    def with_length(self, case: Case, axis: int, length: int, start: int = 0) -> Case:
        operands = operands_of(case)
        lengths = [length if n == axis else each for n, each in enumerate(self.lengths(operands))]
        return self.changed(case, self.resized(operands, lengths, (axis, start)))

    def with_operand(self, case: Case, number: int, values: Array) -> Case:
        operands = operands_of(case)
        dtype, old = operands[number]
        operands[number] = Data(dtype, np.broadcast_to(values, old.shape).copy())
        return self.changed(case, self.fitted(operands, self.lengths(operands)))


def domain_of(traits: Traits) -> Domain:
    """Return what a pair's worker has found out about its inputs."""
    domain: Domain = traits.details
    return domain


def operands_of(case: Case) -> list[Data]:
    return [Data(case.dtype_of(view), case.read(view)[0, ...]) for view in case.inputs]


def with_gradient(case: Case, wrt: Sequence[int], pattern: Array, layout: str = "packed") -> Case:
    call = replace(case.call, params={**case.call.params, "cotangent": layout})
    buffers = (*case.buffers[: len(case.inputs)], Data("float32", cast(pattern, "float32").reshape(case.rows, -1)))
    view = View(len(case.inputs), buffers[-1].values.shape[1:], (1,))
    gradient = Transform("vjp", tuple(case.inputs[number] for number in wrt), (view,))
    return replace(case, buffers=buffers, calls=(call,), transforms=(gradient,))


def varied(case: Case) -> tuple[int, ...]:
    """The numbers of the operands whose gradients are taken."""
    return tuple(view.buffer for each in case.transforms for view in each.over)


def with_varied(case: Case, numbers: Sequence[int]) -> Case:
    """Take the gradients of these operands instead."""
    over = tuple(case.inputs[number] for number in numbers)
    return replace(case, transforms=(case.transforms[0]._replace(over=over),))


def without_gradient(case: Case) -> Case:
    call = replace(case.call, params={**case.call.params, "cotangent": "packed"})
    return replace(case, buffers=case.buffers[: len(case.inputs)], calls=(call,), transforms=())


def seeded(number: int, like: Data) -> tuple[float, Array]:
    """A round scale near that of these values, and ordinary ones of that scale, which a script can spell in a line."""
    sizes = np.abs(like.values[np.isfinite(like.values)]).astype(float)
    scale = 10.0 ** round(math.log10(sizes.mean() or 1)) if sizes.size else 1.0
    return scale, cast(np.random.default_rng(number).normal(0, scale, like.values.shape), like.dtype)
