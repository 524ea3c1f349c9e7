"""A value grid holds all the values on which an elementwise operator is tested, as one flat column for each operand.

Only the plain call on the whole grid needs a reference. In a call of another shape, each element must give the
result that it gave there.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, PARTS, Array, cast
from difffuzz.case.edit import packed_operand
from difffuzz.case.model import Call, Case, Data
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import values
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.goals import BLOCK, GRAIN, LONG_OF_HIGH_RANK, SIZE_CLASSES, VECTOR, WHOLE_VECTORS
from difffuzz.strategies.shapes import resized
from difffuzz.strategies.tuning import EAGER

Points = tuple[float, ...]
# A grid's length is a multiple of this: no element is in a vector loop's tail, and a compiler meets few shapes.
MULTIPLE = 512
SAMPLE = 128  # So many of an operand's values also meet ordinary partners.
MOST_CROSSED = 800  # Combinations of the operands' special values.


@dataclass
class ValueGrid:
    """The test values of one elementwise operator in one dtype."""

    op: Operator
    columns: list[Data]  # One for each operand, and then the cotangent. Their values are flat.
    notable: int  # Up to this position, each operand in turn takes its special and small values, beside ordinary ones.
    head: int  # By this position, each operand has taken all its values. Combinations follow, such as equal operands.
    gradient: int

    def __post_init__(self) -> None:
        reals = [column.real for _, column in self.columns]
        signs = (np.logical_and.reduce([test(each, 0) for each in reals]) for test in (np.greater, np.less))
        self._of_one_sign = [np.flatnonzero(each) for each in signs if each.any()]  # All positive, and all negative.

    @property
    def size(self) -> int:
        return len(self.columns[0].values)

    def plain(self) -> Case:
        """Return the call on the whole grid, as vectors."""
        return self._case(np.arange(self.size)[None])

    def where(self, kept: Array) -> "ValueGrid":
        """Return a grid of only the elements that the mask keeps, repeated up to a round length."""
        positions = np.flatnonzero(kept)
        padded = np.resize(positions, -(-len(positions) // MULTIPLE) * MULTIPLE)
        columns = [Data(dtype, column[padded]) for dtype, column in self.columns]
        notable, head = (max(int(np.count_nonzero(kept[:end])), 1) for end in (self.notable, self.head))
        return replace(self, columns=columns, notable=notable, head=head)

    def in_size(self, size_class: str, pick: Pick, rng: np.random.Generator) -> tuple[Case, Array]:
        """Return a call of this size class on the grid's values, and each element's position in the grid.

        Its last rows are of one sign each, and one that repeats itself along an axis, to be given a stride of 0.
        """
        shapes = SIZE_CLASSES[size_class].shapes
        shape = pick([each for each in shapes if len(each) > 1] or shapes)  # The grid itself has run as a vector.
        if size_class == "high rank":  # One row holds every value, in whole vectors.
            shape = (*shape[:-1], -(-self.head // math.prod(shape[:-1]) // WHOLE_VECTORS) * WHOLE_VECTORS)
        elif size_class == LONG_OF_HIGH_RANK:  # One row holds every value past the first block, and has a tail.
            shape = (*shape[:-1], -(-(BLOCK + self.head) // math.prod(shape[:-1])) | 1)
        if not (size := math.prod(shape)):
            index = np.zeros((1, *shape), int)
            return self._case(index), index
        rows = [self._covering(size_class, size, rng)]
        if 1 < size <= GRAIN:
            rows += [each[rng.integers(len(each), size=(1, size))] for each in self._of_one_sign]
        index = np.concatenate(rows).reshape(-1, *shape)
        if size > 1:
            axis = min((axis for axis in range(len(shape)) if shape[axis] > 1), key=shape.__getitem__)
            distinct = resized(shape, axis, 1)
            repeating = np.resize(rng.permutation(self.head), distinct).repeat(shape[axis], axis)
            index = np.concatenate([index, repeating[None]])
        return self._case(index), index

    def rows_of_one_sign(self, case: Case) -> range:
        """Return the all-positive and the all-negative row of a call that `in_size` has made, if it has them."""
        return range(case.rows - 1 - len(self._of_one_sign), case.rows - 1)

    def _covering(self, size_class: str, size: int, rng: np.random.Generator) -> Array:
        """Choose rows of grid positions that put each wanted value among the array's last `tested` elements."""
        if size_class == "tail":
            tested = size % VECTOR
        elif size_class in ("long", LONG_OF_HIGH_RANK):
            tested = size - BLOCK
        else:
            tested = size
        wanted = self.notable if size == 1 else max(self.head, min(tested, self.size))
        rows = min(math.ceil(wanted / tested), EAGER.rows)
        index = rng.integers(self.size, size=(rows, size))
        index[:, size - tested :] = np.resize(rng.permutation(wanted), (rows, tested))
        return index

    def _case(self, index: Array) -> Case:
        operands = [packed_operand(Data(dtype, values[index]), i) for i, (dtype, values) in enumerate(self.columns)]
        views = [view for view, _ in operands]
        cotangent = views.pop() if self.gradient else None
        case = Case(tuple(buffer for _, buffer in operands), (Call(self.op, tuple(views), dict(self.op.params)),))
        return with_gradient(case, cotangent, self.gradient) if cotangent else case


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
    grid = ValueGrid(op, [Data(*pair) for pair in zip(dtypes, columns)], notable, head, gradient)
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
