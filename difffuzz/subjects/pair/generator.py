"""Cases for a pair: the example's relations, with awkward sizes, other layouts and other values."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, Array, cast
from difffuzz.case.edit import with_params
from difffuzz.case.layouts import COTANGENT_LAYOUTS, lay_out
from difffuzz.case.model import Case, Data, Shape, View
from difffuzz.errors import counted
from difffuzz.subjects.measured.values import FLOAT_VALUES, LAYOUTS, SPECIALS
from difffuzz.subjects.pair.domain import IN_PLACE_OF_ZERO, Argument, Axis, Domain, with_gradient, with_huge_strides
from difffuzz.subjects.pair.record import CONFIGURATIONS, THE_EXAMPLE

SMALL = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 24, 31, 33)
PAST_THE_BLOCKS = 8200  # An axis gets longer than this, and than twice the example's.
STRIDED = 0.3  # The share of cases with another layout. A kernel that refuses those must still be able to pass.
HUGE_STRIDES = 0.2  # The share of those in which an offset passes 2³¹.
FAR = "layouts", "offsets past 2³¹"
MOST_FAR_ROWS = 300  # Each takes a page of memory at least.
MOST_STRIDED = 2**17  # Elements.
PERTURBED = 0.4  # The share of cases in which the state that two modules share is varied.
PERIOD = 251  # Of a cotangent's values.
Features = set[tuple[str, str]]  # What a case varies, for the summary. Each is a topic and a value.
USUAL = "like the example's"


class Generated(NamedTuple):
    case: Case
    lengths: Sequence[int]
    features: Features


class PairGenerator:
    """Draws a pair's cases. `views` and `gradients` say whether its frameworks have those."""

    def __init__(self, domain: Domain, views: bool, gradients: bool, seed: int) -> None:
        self.domain, self._views = domain, views
        self._wrt = [i for i, arg in enumerate(domain.args) if arg.gradient and gradients]
        self._trainable = domain.state.trainable if gradients else ()
        self._random, self._rng = random.Random(seed), np.random.default_rng(seed)
        self._recipes = FLOAT_VALUES | (SPECIALS if domain.specials else {})
        self.free = [n for n, axis in enumerate(domain.axes) if axis.varies and axis.places]
        self._awaiting_a_turn: list[int] = []
        self._has_perturbed_state = False

    def first_lengths(self) -> list[int]:
        """Return lengths that are small, odd and all different, which most faults cannot hide from."""
        return [axis.nearest((5, 7, 3, 9)[n % 4]) for n, axis in enumerate(self.domain.axes)]

    def lengths(self) -> tuple[list[int], int | None]:
        """Draw a length for each axis, and name the axis that is tested, if one is. The axes take turns at that."""
        pick, axes = self._random.choice, self.domain.axes
        way = pick(("small", "small", "one long", "one long", "one long", "one long", "several long", "round", "near"))
        if way == "near":
            return [axis.nearest(axis.length + pick((-1, 0, 0, 1))) for axis in axes], None
        if way == "several long":
            return [axis.nearest(self._awkward(axis, 300)) for axis in axes], None
        lengths = [axis.nearest(pick((2, 4, 8, 16, 32, 64) if way == "round" else SMALL)) for axis in axes]
        if way == "small" or not self.free:
            return lengths, None
        self._awaiting_a_turn = self._awaiting_a_turn or self._random.sample(self.free, len(self.free))
        axis = axes[focus := self._awaiting_a_turn.pop()]
        longest = max(2 * axis.length, PAST_THE_BLOCKS)
        length = 2 ** self._random.randint(4, longest.bit_length() - 1) if way == "round" else 0
        lengths[focus] = axis.nearest(length or self._awkward(axis, longest))
        return lengths, focus

    def _awkward(self, axis: Axis, longest: int) -> int:
        """Draw a length around the boundary of a block, or anywhere between two."""
        block = 2 ** self._random.randint(4, longest.bit_length() - 1)
        block = self._random.choice((block, block, block, block // 2 * 3, axis.length))
        offsets = -1, 0, 1, 1, 2, self._random.randrange(block), self._random.randrange(block)
        return block + self._random.choice(offsets)

    def example(self, own: bool = True) -> Generated:
        """Make a case of the user's example, as near to it as the limits allow. A draw is not their `own`."""
        lengths = [axis.nearest(axis.length) for axis in self.domain.axes]
        operands = self.domain.resized(self.domain.example, lengths)
        same = all(np.array_equal(one.values, arg.example) for one, arg in zip(operands, self.domain.args))
        exact = own and same and not (self.domain.scaled or self.domain.dtypes)
        case = self.domain.case(self._typed(operands, self._random.choice(self.domain.dtypes or [""])), example=exact)
        is_own = own and not (self.domain.scaled and self.domain.scaled.may_fit)
        case = self._with_every_gradient(case)
        return Generated(
            case, lengths, self._gradient_features(self._wrt, self._trainable) | ({THE_EXAMPLE} if is_own else set())
        )

    def with_perturbed_state(self, generated: Generated) -> Generated:
        """Give both modules other values for the state that they share: first for all, then now and then."""
        variable, is_first = self.domain.state.variable, not self._has_perturbed_state
        if not variable or (not is_first and self._random.random() > PERTURBED):
            return generated
        self._has_perturbed_state = True
        chosen = variable if is_first else self._random.choice([variable, [self._random.choice(variable)]])
        case = with_params(generated.case, perturbed=tuple((*each, self._random.randrange(1000)) for each in chosen))
        return Generated(
            case, generated.lengths, {*generated.features, ("state", counted(len(variable), "shared array"))}
        )

    def _gradient_features(self, wrt: Sequence[int], trained: Sequence[object]) -> Features:
        names = [self.domain.args[i].name for i in wrt] + [counted(len(trained), "parameter")] * bool(trained)
        return {("gradients", name) for name in names}

    def case(self, lengths: Sequence[int], rows: int, plain: bool = False) -> Generated:
        """Draw a batch. Its first row is like the example, so that a fault of structure shows on ordinary values."""
        domain, pick, features = self.domain, self._random.choice, Features()
        lengths = domain.possible(lengths)
        shapes, dtype = domain.shapes(lengths), pick(domain.dtypes or [""])
        every = self._wrt, self._trainable
        wrt, trained = every if plain else pick([every, every, (self._some(self._wrt), self._trainable), ([], ())])
        strided = self._views and not (plain or domain.packed) and self._random.random() < STRIDED
        far = self._far_axes(shapes, features) if strided and self._random.random() < HUGE_STRIDES else {}
        views, layout = self._layouts(shapes, bool(wrt or trained), features) if strided and not far else ([], "packed")
        params = {"twice": domain.params["deterministic"] or plain or self._random.random() < 0.1, "trained": trained}
        numbers = [self._number(arg, plain) for arg in domain.args]
        cases = []
        for row in range(rows):
            kinds = self._kinds() if row else [USUAL] * len(shapes)
            arrays = [
                Data(arg.dtype, number if arg.scalar else self._values(arg, shape, kind, lengths, features))
                for arg, shape, kind, number in zip(domain.args, shapes, kinds, numbers)
            ]
            cases.append(domain.case(domain.fitted(self._typed(arrays, dtype), lengths), views, **params))
        by_operand = zip(*(each.buffers for each in cases))
        buffers = (Data(each[0].dtype, np.concatenate([values for _, values in each])) for each in by_operand)
        case = with_huge_strides(replace(cases[0], buffers=tuple(buffers)), far)
        features |= self._gradient_features(wrt, trained) | ({("dtypes", dtype)} if dtype else set())
        features |= {("numbers", arg.name) for arg, n in zip(domain.args, numbers) if arg.scalar and n != arg.example}
        case = with_gradient(case, wrt, self._pattern(rows), layout) if wrt or trained else case
        return Generated(case, lengths, features)

    def _some(self, items: list[int]) -> list[int]:
        return sorted(self._random.sample(items, self._random.randint(1, len(items)))) if items else []

    def _pattern(self, rows: int) -> Array:
        return self._rng.normal(size=(rows, PERIOD))

    def _typed(self, operands: Sequence[Data], dtype: str) -> list[Data]:
        """Cast the arrays that have the first float array's dtype, if `dtype` is given."""
        args = self.domain.args
        old = next((arg.dtype for arg in args if arg.dtype in FLOATS and not arg.scalar), "")
        return [
            Data(dtype, cast(each.values, dtype)) if dtype and each.dtype == old and not arg.scalar else each
            for arg, each in zip(args, operands)
        ]

    def _layouts(self, shapes: list[Shape], cotangent: bool, features: Features) -> tuple[list[View | None], str]:
        """Draw a layout for one argument or for all, or else for the cotangent. A module's arrays keep theirs."""
        domain, pick = self.domain, self._random.choice
        given = range(len(shapes) - len(domain.pair.held))
        arrays = [i for i in given if 1 < math.prod(shapes[i]) <= MOST_STRIDED]
        if cotangent and (not arrays or self._random.random() < 0.35):
            features.add(("cotangents", layout := pick(COTANGENT_LAYOUTS[1:])))
            return [], layout
        views: list[View | None] = [None] * len(shapes)
        if not arrays:
            return views, "packed"
        for i in pick([[pick(arrays)], [pick(arrays)], arrays]):
            arg, rank = domain.args[i], len(shapes[i])
            is_written = i in domain.pair.written or arg.name in domain.params["overwrite"]
            may_repeat = not (is_written or arg.fixed or arg.kind_names)
            fits = {"transposed": rank > 1, "padded": rank > 1, "channels-last": rank > 3, "expanded": may_repeat}
            layout = pick([each for each in LAYOUTS if fits.get(each, True)])
            views[i] = lay_out(pick, layout, shapes[i])
            features.add(("layouts", layout))
        return views, "packed"

    def _far_places(self, shapes: list[Shape]) -> list[tuple[int, int]]:
        """Return each argument and axis that can have a huge stride. With three indices or more, it fits in int32."""
        given = shapes[: len(shapes) - len(self.domain.pair.held)] if self.domain.has_huge_strides else []
        return [(i, n) for i, shape in enumerate(given) for n, k in enumerate(shape) if 3 <= k <= MOST_FAR_ROWS]

    def _far_axes(self, shapes: list[Shape], features: Features) -> dict[int, int]:
        if not (places := self._far_places(shapes)):
            return {}
        features.add(FAR)
        return dict([self._random.choice(places)])

    def with_each_huge_stride(self, plain: Generated) -> list[Generated]:
        """Return a plain case with a huge stride on each axis in turn, as a kernel may wrap on only one."""
        places = self._far_places(self.domain.shapes(plain.lengths)) if self._views and not self.domain.packed else []
        return [Generated(with_huge_strides(plain.case.take([0]), {i: n}), plain.lengths, {FAR}) for i, n in places]

    def with_configuration(self, generated: Generated, number: int = 0) -> Generated:
        """Have the kernel's autotuners take the configuration with this number, or any."""
        if not self.domain.configurations:
            return generated
        number = number or self._random.randint(1, self.domain.configurations)
        case = with_params(generated.case, configuration=number)
        return Generated(case, generated.lengths, {*generated.features, (CONFIGURATIONS, str(number))})

    def full_size(self) -> Generated:
        """Make the case that stands for an example that is too large to send."""
        domain = self.domain
        lengths = [1] * len(domain.axes)
        operands = [Data(dtype, values[(*[slice(1)] * values.ndim, ...)]) for dtype, values in domain.example]
        pair = replace(
            domain.pair, full_size=True, init="null" if domain.pair.init not in ("", "[]") else domain.pair.init
        )
        case = self._with_every_gradient(replace(domain, pair=pair).case(operands, example=True))
        return Generated(case, lengths, {THE_EXAMPLE})

    def _with_every_gradient(self, case: Case) -> Case:
        if not (self._wrt or self._trainable):
            return case
        return with_params(with_gradient(case, self._wrt, self._pattern(1)), trained=self._trainable)

    def _number(self, arg: Argument, plain: bool) -> Array:
        pick, value = self._random.choice, arg.example
        if plain or not arg.scalar or arg.fixed or self._random.random() < 0.8:
            return value
        if arg.dtype == "bool":
            return np.array(not value)
        if arg.span:
            return cast(self._random.uniform(*arg.span), arg.dtype)
        if arg.is_zero:
            return np.array(pick(IN_PLACE_OF_ZERO), value.dtype)
        return np.asarray(value * pick((0.5, 2, 0.1, 3)) if arg.dtype in FORMATS else value + pick((-1, 1)))

    def _kinds(self) -> list[str]:
        """Draw a kind of values for each argument: for one of them, the same for all, or another for each."""
        pick, count, names = self._random.choice, len(self.domain.args), list(self._recipes)
        way, kind, lone = pick(("one", "one", "all", "all", "each")), pick(names), self._random.randrange(count)
        return [pick(names) if way == "each" else kind if way == "all" or i == lone else USUAL for i in range(count)]

    def _values(self, arg: Argument, shape: Shape, kind: str, lengths: Sequence[int], features: Features) -> Array:
        rng, example = self._rng, arg.example.ravel()
        if not math.prod(shape):
            return np.zeros(shape)
        if arg.indexes:
            return self._indices(arg, shape, min(lengths[each] for each in arg.indexes), kind != USUAL, features)
        if arg.ends is not None:  # A power above 1 makes some sequences long, and the others short.
            return (rng.random(shape) ** rng.choice([1, 1, 4, 0.25]) * (lengths[arg.ends] + 1)).astype(int)
        if arg.levels and not arg.span and shape:
            return np.where(self._kept(shape, features), *arg.levels[::-1])
        like = np.asarray(rng.choice(example, shape))
        if arg.dtype in FORMATS:
            features.add(("values", kind))
            return self._floats(arg, like, kind)
        if kind == USUAL:
            return like
        if arg.dtype == "bool":
            return rng.random(shape) < rng.choice([0, 0.1, 0.5, 0.9, 1])
        low, high = map(int, arg.span or (example.min(), example.max()))
        return rng.integers(self._random.choice((low, low, high)), high, shape, arg.example.dtype, endpoint=True)

    def _kept(self, shape: Shape, features: Features) -> Array:
        """Draw what a mask keeps."""
        rng, places = self._rng, np.arange(shape[-1])
        edge = rng.integers(shape[-1] + 1, size=(*shape[:-1], 1))
        ways: dict[str, Callable[[], Array]] = {
            "padded on the right": lambda: places < edge,
            "padded on the left": lambda: places >= edge,
            "scattered": lambda: rng.random(shape) < rng.choice([0.1, 0.5, 0.5, 0.9]),
            "uniform": lambda: np.full(shape, rng.random() < 0.7),
        }
        features.add(("masks", way := self._random.choice(list(ways))))
        return ways[way]()

    def _floats(self, arg: Argument, like: Array, kind: str) -> Array:
        rng, sizes = self._rng, np.abs(arg.example.ravel()[:4096]).astype(float)
        sizes = sizes[np.isfinite(sizes)]
        if arg.span and kind in (USUAL, "both signs"):
            return rng.uniform(max(arg.span[0], -1e4), min(arg.span[1], 1e4), like.shape)
        # All ones or all zeros is how a module starts, and not how it stays.
        if sizes.any():
            like = like * np.exp(rng.normal(0, 0.05 if np.ptp(sizes) else 0.5, like.shape))
        else:
            like = like + rng.normal(size=like.shape)
        size = float(np.sqrt(np.mean(sizes**2))) if sizes.any() else 1.0
        made = like if kind == USUAL else self._recipes[kind](rng, np.asarray(like), size)
        most = FORMATS[arg.dtype].largest
        return made if arg.dtype in COMPLEX else np.where(np.isfinite(made), np.clip(made, -most, most), made)

    def _indices(self, arg: Argument, shape: Shape, length: int, unusual: bool, features: Features) -> Array:
        rng, size = self._rng, math.prod(shape)
        ways: dict[str, Callable[[], Array]] = {
            "any": lambda: rng.integers(0, length, size),
            "distinct": lambda: np.resize(rng.permutation(length), size),
            "repeated": lambda: rng.choice(rng.integers(0, length, 2), size),
            "first and last": lambda: rng.choice([0, length - 1], size),
        }
        way = self._random.choice(list(ways)) if unusual else "any"
        features.add(("indices", " and ".join(arg.kinds) or way))
        values = ways[way]() + arg.counts
        for sentinel in arg.sentinels:
            features.add(("indices", str(sentinel)))
            values[rng.random(size) < rng.choice([0, 0.2, 0.2, 0.7])] = sentinel
        return values.reshape(shape)
