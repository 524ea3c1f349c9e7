"""A value grid holds all the values on which an elementwise operator is tested, as one flat column for each operand.

Only the plain call on the whole grid needs a reference. Every other case is a rearrangement: the same elements in
another shape, layout or call form, so each must give the result that it gave in the plain call.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, PARTS, Array, cast
from difffuzz.case.edit import CANARY, buffer_for, with_call
from difffuzz.case.model import Call, Case, Data, Shape, View, packed_strides
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Operator
from difffuzz.strategies import values
from difffuzz.strategies.calls import common_dtype, plain_call
from difffuzz.strategies.expand import with_out
from difffuzz.strategies.goals import BLOCK, SIZE_CLASSES, VECTOR, Goal
from difffuzz.strategies.layouts import STEPS, lay_out
from difffuzz.strategies.template import Pick

Points = tuple[float, ...]
# A grid's length is a multiple of this: no element is in a vector loop's tail, and a compiler meets few shapes.
MULTIPLE = 512
SAMPLE = 128  # So many of an operand's values also meet ordinary partners.
MOST_CROSSED = 800  # Combinations of the operands' special values.
MOST_ROWS = 160  # In a rearrangement that covers the values.


@dataclass
class ValueGrid:
    """The test values of one elementwise operator in one dtype."""

    op: Operator
    columns: list[Data]  # One for each operand, and then the cotangent. Their values are flat.
    notable: int  # Up to this position, each operand in turn takes its special and small values, beside ordinary ones.
    head: int  # By this position, each operand has taken all its values. Combinations follow, such as equal operands.
    gradient: int
    result: str | None  # The dtype that `out` must have.

    def __post_init__(self) -> None:
        reals = [column.real for _, column in self.columns]
        signs = (np.logical_and.reduce([test(each, 0) for each in reals]) for test in (np.greater, np.less))
        self._of_one_sign = [np.flatnonzero(each) for each in signs if each.any()]  # All positive, and all negative.

    @property
    def size(self) -> int:
        return len(self.columns[0].values)

    def plain(self) -> Case:
        """Return the call on the whole grid, as packed vectors."""
        view = View(0, (self.size,), (1,))
        return self._case([view] * len(self.columns), np.arange(self.size)[None])

    def where(self, kept: Array) -> "ValueGrid":
        """Return a grid of only the elements that the mask keeps, repeated up to a round length."""
        positions = np.flatnonzero(kept)
        padded = np.resize(positions, -(-len(positions) // MULTIPLE) * MULTIPLE)
        columns = [Data(dtype, column[padded]) for dtype, column in self.columns]
        notable, head = (max(int(np.count_nonzero(kept[:end])), 1) for end in (self.notable, self.head))
        return replace(self, columns=columns, notable=notable, head=head)

    def rearrange(self, goal: Goal, pick: Pick, rng: np.random.Generator, rows: int) -> tuple[Case, Array]:
        """Return a case that meets the goal, and each element's position in the grid.

        It has at least `rows` rows if the goal asks for few values, and otherwise as many as the values need.
        """
        shape = self._shape(goal, pick)
        packed = View(0, shape, packed_strides(shape))
        strided = lay_out(pick, goal.layout, shape)
        views = [strided if goal.only in (None, i) else packed for i in range(len(self.columns))]
        if goal.only == -1 and self.gradient:
            views[-1] = strided
        # An expanded axis repeats one element, so only the others get values of their own.
        distinct = tuple(size if stride else min(size, 1) for size, stride in zip(shape, strided.strides))
        index = self._index(goal, math.prod(distinct), rng, rows)
        index = np.broadcast_to(index.reshape(len(index), *distinct), (len(index), *shape))
        case = self._case(views, index)
        writable = strided if goal.only in (None, -1) and 0 not in strided.strides else packed
        gaps = "padded" if goal.layout == "padded" and len(shape) > 1 else pick(("step 2", "step 3"))
        out = lay_out(pick, gaps, shape) if goal.form == "out with gaps" else writable
        return self._in_form(case, goal, out), index

    def _shape(self, goal: Goal, pick: Pick) -> Shape:
        if goal.size_class == "short" and goal.values != "few":
            return (7,)
        if goal.size_class == "tail" and goal.values != "few":
            return (pick((2, 4)) * VECTOR - 1,)
        if goal.size_class == "long" and goal.layout in STEPS:  # A single axis has code paths of its own.
            return (math.prod(SIZE_CLASSES["long"].shapes[0]),)
        if goal.size_class:
            return pick(SIZE_CLASSES[goal.size_class].shapes)
        length = self.size if goal.layout in ("packed", "step 2") else self.head  # Strides mostly get the scalar loop.
        return (2, 3, 2, length // 12 + 1) if goal.layout == "channels-last" else (3, length // 3 + 1)

    def _index(self, goal: Goal, size: int, rng: np.random.Generator, rows: int) -> Array:
        """Choose rows of `size` positions in the grid."""
        if not size:
            return np.zeros((1, 0), int)
        index = rng.integers(self.size, size=(rows, size)) if goal.values == "few" else self._covering(goal, size, rng)
        if goal.size_class != "short" and goal.layout != "packed":  # The short arrays pair a layout with one sign.
            return index
        return np.concatenate([index, *(each[rng.integers(len(each), size=(1, size))] for each in self._of_one_sign)])

    def _covering(self, goal: Goal, size: int, rng: np.random.Generator) -> Array:
        """Choose rows of grid positions that put each wanted value among the array's last `tested` elements."""
        if goal.size_class == "tail":
            tested = size % VECTOR
        elif goal.size_class == "long" and size > BLOCK:
            tested = size - BLOCK
        else:
            tested = size
        if tested >= self.size:
            wanted = self.size
        elif goal.values == "notable" or size == 1:
            wanted = self.notable
        else:
            wanted = self.head
        rows = min(math.ceil(wanted / tested), MOST_ROWS)
        index = rng.integers(self.size, size=(rows, size))
        index[:, size - tested :] = np.resize(rng.permutation(wanted), (rows, tested))
        return index

    def _case(self, views: list[View], index: Array) -> Case:
        views = [View(number, view.shape, view.strides, view.offset) for number, view in enumerate(views)]
        buffers = tuple(
            buffer_for(view, Data(dtype, column[index])) for view, (dtype, column) in zip(views, self.columns)
        )
        cotangent = views.pop() if self.gradient else None
        case = Case(buffers, (Call(self.op, tuple(views), dict(self.op.params)),))
        return with_gradient(case, cotangent, self.gradient) if cotangent else case

    def _in_form(self, case: Case, goal: Goal, out: View) -> Case:
        """Return the case in the goal's call form, or as it is if its dtypes or layout rule that out."""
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
    """Build the grid for an operator, or for its gradient of this order."""
    (step,) = plain_call(lambda options: options[0], op, dtype).steps  # The simplest call.
    dtypes = [getattr(arg, "dtype", dtype) for arg in step.args]
    with np.errstate(all="ignore"):
        columns, notable, head = _columns(dtypes, op.points, pick, rng)
        if gradient:  # Extreme cotangents widen the error bound, so they are appended, beside ordinary operands only.
            remaining = values.remaining(values.ValueRequest(rng, pick, dtype, 1, 0))
            extra = np.append(values.notable(dtype, ()), remaining[::4])
            moderate = np.where(rng.random(len(columns[0])) < 0.25, 1, _ordinary(dtype, len(columns[0]), pick, rng))
            columns = [
                np.append(column, _ordinary(each, len(extra), pick, rng)) for each, column in zip(dtypes, columns)
            ]
            columns, dtypes = [*columns, np.append(cast(moderate, dtype), extra)], [*dtypes, dtype]
    result = common_dtype(replace(step, params=dict(op.params))) if op.result != "index" else None
    grid = ValueGrid(op, [Data(*pair) for pair in zip(dtypes, columns)], notable, head, gradient, result)
    return grid.where(np.ones(grid.size, bool))  # This keeps every element, and pads the length to a `MULTIPLE`.


def _columns(dtypes: list[str], points: Points, pick: Pick, rng: np.random.Generator) -> tuple[list[Array], int, int]:
    """Return a column for each operand, and the positions at which `notable` and `head` end."""

    def beside_ordinary(position: int, some: Array) -> list[Array]:
        return [some if i == position else _ordinary(dtype, len(some), pick, rng) for i, dtype in enumerate(dtypes)]

    notable, others = zip(*(_values(dtype, points, pick, rng) for dtype in dtypes))
    blocks = [*itertools.starmap(beside_ordinary, enumerate(notable))]
    blocks.append([np.resize(rng.permutation(each), max(map(len, others))) for each in others])
    ends = np.cumsum([len(block[0]) for block in blocks]).tolist()
    if len(dtypes) > 1:
        crossed = [each.ravel() for each in np.meshgrid(*(_values_to_cross(dtype, rng) for dtype in dtypes))]
        kept = rng.permutation(len(crossed[0]))[:MOST_CROSSED]
        blocks.append([each[kept] for each in crossed])
        blocks += [beside_ordinary(position, rng.choice(each, SAMPLE)) for position, each in enumerate(others)]
        equal = rng.choice(others[-1], SAMPLE // 2)
        blocks.append([cast(equal, dtype) for dtype in dtypes])
        blocks.append([*(cast(equal, dtype) for dtype in dtypes[:-1]), values.neighbours(equal, dtypes[-1], rng)])
    return [np.concatenate(column) for column in zip(*blocks)], ends[-2], ends[-1]


def _values(dtype: str, points: Points, pick: Pick, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a dtype's notable values, and its others. A complex number's parts pair up as two operands do."""
    if dtype in COMPLEX:
        parts, notable, _ = _columns([PARTS[dtype]] * 2, points, pick, rng)
        numbers = np.stack(parts, -1).view(dtype)[:, 0]
        return numbers[:notable], numbers[notable:]
    return values.notable(dtype, points), values.remaining(values.ValueRequest(rng, pick, dtype, 1, 0, points))


def _values_to_cross(dtype: str, rng: np.random.Generator) -> Array:
    if dtype not in COMPLEX:
        return values.specials_and_fast_paths(dtype)
    parts = [rng.choice(each, 24) for each in (values.specials_and_fast_paths(PARTS[dtype]),) * 2]
    return np.append(np.stack(parts, -1).view(dtype)[:, 0], np.array([0, 1, -1, 1j], dtype))


def _ordinary(dtype: str, size: int, pick: Pick, rng: np.random.Generator) -> Array:
    return values.make(values.ordinary, values.ValueRequest(rng, pick, dtype, 1, size))[0]
