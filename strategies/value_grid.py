"""A table holds every value of the value axis for an elementwise call. Its cases only rearrange those elements."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, PARTS, Array, cast
from difffuzz.case.edit import CANARY, lay, with_call
from difffuzz.case.model import Call, Case, Data, Shape, View, packed_strides
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Operator
from difffuzz.strategies import values
from difffuzz.strategies.calls import common_dtype, plain_call
from difffuzz.strategies.expand import with_out
from difffuzz.strategies.goals import BLOCK, PLACES, VECTOR, Goal
from difffuzz.strategies.layouts import STEPS, lay_out
from difffuzz.strategies.template import Pick

Points = tuple[float, ...]
# A table is a multiple of this long: no element is in a vector loop's tail, and a compiler meets few shapes.
WHOLE = 512
SAMPLE = 128
MOST_CROSSED = 800
MOST_ROWS = 160


@dataclass
class ValueGrid:
    op: Operator
    columns: list[Data]  # One for each operand, and then the cotangent. Their values are flat.
    notable: int  # Within so many elements each operand takes its special and small values, beside ordinary partners.
    head: int  # Within so many it takes all of its values. The rest are pairs that matter.
    gradient: int
    result: str | None  # The dtype that `out` must have.

    def __post_init__(self) -> None:
        reals = [column.real for _, column in self.columns]
        signs = (
            np.flatnonzero(np.logical_and.reduce([test(each, 0) for each in reals])) for test in (np.greater, np.less)
        )
        self._of_one_sign = [each for each in signs if each.size]

    @property
    def size(self) -> int:
        return len(self.columns[0].values)

    def plain(self) -> Case:
        view = View(0, (self.size,), (1,))
        return self._case([view] * len(self.columns), np.arange(self.size)[None])

    def where(self, kept: Array) -> "ValueGrid":
        """With only these elements."""
        places = np.flatnonzero(kept)
        padded = np.resize(places, -(-len(places) // WHOLE) * WHOLE)
        columns = [Data(dtype, column[padded]) for dtype, column in self.columns]
        notable, head = (max(int(np.count_nonzero(kept[:end])), 1) for end in (self.notable, self.head))
        return replace(self, columns=columns, notable=notable, head=head)

    def rearrange(self, goal: Goal, pick: Pick, rng: np.random.Generator, rows: int) -> tuple[Case, Array]:
        """The case, and for each of its elements the place in the table. It has at least so many rows."""
        shape = self._shape(goal, pick)
        packed = View(0, shape, packed_strides(shape))
        laid = lay_out(pick, goal.layout, shape)
        views = [laid if goal.only in (None, i) else packed for i in range(len(self.columns))]
        views[-1] = laid if goal.only == -1 and self.gradient else views[-1]
        distinct = tuple(size if stride else min(size, 1) for size, stride in zip(shape, laid.strides))
        index = self._index(goal, math.prod(distinct), rng, rows)
        index = np.broadcast_to(index.reshape(len(index), *distinct), (len(index), *shape))
        case = self._case(views, index)
        writable = laid if goal.only in (None, -1) and 0 not in laid.strides else packed
        gaps = "padded" if goal.layout == "padded" and len(shape) > 1 else pick(("step 2", "step 3"))
        out = lay_out(pick, gaps, shape) if goal.form == "out with gaps" else writable
        return self._in_form(case, goal, out), index

    def _shape(self, goal: Goal, pick: Pick) -> Shape:
        if goal.size_class == "short" and goal.values != "few":
            return (7,)
        if goal.size_class == "tail" and goal.values != "few":
            return (pick((2, 4)) * VECTOR - 1,)
        if (
            goal.size_class == "long" and goal.layout in STEPS
        ):  # One axis has paths of its own, and a step needs no second.
            return (math.prod(PLACES["long"].shapes[0]),)
        if goal.size_class:
            return pick(PLACES[goal.size_class].shapes)
        length = self.size if goal.layout in ("packed", "step 2") else self.head  # Strides mostly get the scalar loop.
        return (2, 3, 2, length // 12 + 1) if goal.layout == "channels-last" else (3, length // 3 + 1)

    def _index(self, goal: Goal, size: int, rng: np.random.Generator, rows: int) -> Array:
        if not size:
            return np.zeros((1, 0), int)
        if goal.values != "few":
            telling = {"tail": size % VECTOR, "long": size - BLOCK * (size > BLOCK)}.get(
                goal.size_class, size
            )  # At the end.
            count = (
                self.size
                if telling >= self.size
                else self.notable
                if goal.values == "notable" or size == 1
                else self.head
            )
            rows = min(-(-count // telling), MOST_ROWS)
            index = rng.integers(self.size, size=(rows, size))
            index[:, size - telling :] = np.resize(rng.permutation(count), (rows, telling))
        else:
            index = rng.integers(self.size, size=(rows, size))
        if (
            goal.size_class != "short" and goal.layout != "packed"
        ):  # The short arrays pair a layout with one sign throughout.
            return index
        return np.concatenate([index, *(each[rng.integers(len(each), size=(1, size))] for each in self._of_one_sign)])

    def _case(self, views: list[View], index: Array) -> Case:
        views = [View(number, view.shape, view.strides, view.offset) for number, view in enumerate(views)]
        buffers = tuple(lay(view, Data(dtype, column[index])) for view, (dtype, column) in zip(views, self.columns))
        cotangent = views.pop() if self.gradient else None
        case = Case(buffers, (Call(self.op, tuple(views), dict(self.op.params)),))
        return with_gradient(case, cotangent, self.gradient) if cotangent else case

    def _in_form(self, case: Case, goal: Goal, out: View) -> Case:
        first = case.inputs[0]
        if goal.form == "operator":
            return with_call(case, form="operator")
        if goal.form == "function" or not self.result:
            return case
        if goal.form in ("inplace", "out is an input"):
            # A truth value fits any real dtype, and torch's and numpy's comparisons write it there.
            fits = case.dtype_of(first) == self.result or (self.result == "bool" and case.dtype not in COMPLEX)
            if not fits or 0 in first.strides:
                return case
            return with_call(case, form="inplace") if goal.form == "inplace" else with_call(case, form="out", out=first)
        return with_out(case, out, self.result, np.nan if self.result in FORMATS else CANARY)


def value_grid(op: Operator, dtype: str, gradient: int, pick: Pick, rng: np.random.Generator) -> ValueGrid:
    (step,) = plain_call(lambda options: options[0], op, dtype).steps
    dtypes = [getattr(arg, "dtype", dtype) for arg in step.args]
    with np.errstate(all="ignore"):
        columns, notable, head = _columns(dtypes, op.points, pick, rng)
        if gradient:  # A wild cotangent leaves a gradient undecided, so its own values meet only ordinary operands.
            own = np.append(values.notable(dtype, ()), values.others(values.ValueRequest(rng, pick, dtype, 1, 0))[::4])
            tame = np.where(rng.random(len(columns[0])) < 0.25, 1, _ordinary(dtype, len(columns[0]), pick, rng))
            columns = [np.append(column, _ordinary(each, len(own), pick, rng)) for each, column in zip(dtypes, columns)]
            columns, dtypes = [*columns, np.append(cast(tame, dtype), own)], [*dtypes, dtype]
    result = common_dtype(replace(step, params=dict(op.params))) if op.result != "index" else None
    made = ValueGrid(op, [Data(*pair) for pair in zip(dtypes, columns)], notable, head, gradient, result)
    return made.where(np.ones(made.size, bool))


def _columns(dtypes: list[str], points: Points, pick: Pick, rng: np.random.Generator) -> tuple[list[Array], int, int]:
    """With the ends of the notable values and of the head."""

    def beside_ordinary(position: int, some: Array) -> list[Array]:
        return [some if i == position else _ordinary(dtype, len(some), pick, rng) for i, dtype in enumerate(dtypes)]

    notable, others = zip(*(_values(dtype, points, pick, rng) for dtype in dtypes))
    blocks = [*itertools.starmap(beside_ordinary, enumerate(notable))]
    blocks.append([np.resize(rng.permutation(each), max(map(len, others))) for each in others])
    ends = np.cumsum([len(block[0]) for block in blocks]).tolist()
    if len(dtypes) > 1:
        crossed = [each.ravel() for each in np.meshgrid(*(_landmarks(dtype, rng) for dtype in dtypes))]
        kept = rng.permutation(len(crossed[0]))[:MOST_CROSSED]
        blocks.append([each[kept] for each in crossed])
        blocks += [beside_ordinary(position, rng.choice(each, SAMPLE)) for position, each in enumerate(others)]
        equal = rng.choice(others[-1], SAMPLE // 2)
        blocks.append([cast(equal, dtype) for dtype in dtypes])
        blocks.append([*(cast(equal, dtype) for dtype in dtypes[:-1]), values.neighbours(equal, dtypes[-1], rng)])
    return [np.concatenate(column) for column in zip(*blocks)], ends[-2], ends[-1]


def _values(dtype: str, points: Points, pick: Pick, rng: np.random.Generator) -> tuple[Array, Array]:
    """The notable ones, and the others. A complex number's parts pair up as two operands do."""
    if dtype in COMPLEX:
        parts, notable, _ = _columns([PARTS[dtype]] * 2, points, pick, rng)
        numbers = np.stack(parts, -1).view(dtype)[:, 0]
        return numbers[:notable], numbers[notable:]
    return values.notable(dtype, points), values.others(values.ValueRequest(rng, pick, dtype, 1, 0, points))


def _landmarks(dtype: str, rng: np.random.Generator) -> Array:
    if dtype not in COMPLEX:
        return values.landmarks(dtype)
    parts = [rng.choice(each, 24) for each in (values.landmarks(PARTS[dtype]),) * 2]
    return np.append(np.stack(parts, -1).view(dtype)[:, 0], np.array([0, 1, -1, 1j], dtype))


def _ordinary(dtype: str, size: int, pick: Pick, rng: np.random.Generator) -> Array:
    return values.make(values.ordinary, values.ValueRequest(rng, pick, dtype, 1, size))[0]
