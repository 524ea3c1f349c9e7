"""Cases for a pair: the example's relations, with awkward sizes, other layouts and other values."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, Array, cast
from difffuzz.case.model import Case, Data, Shape, View
from difffuzz.strategies.layouts import COTANGENT_LAYOUTS, lay_out
from difffuzz.subjects.pair.domain import Axis, Domain, Leaf, with_gradient

SMALL = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 24, 31, 33)
PAST_THE_BLOCKS = 8200  # An axis gets longer than this, and than twice the example's.
LAYOUTS = ("transposed", "padded", "stepped", "offset", "expanded", "channels-last")
LAID_OUT = 0.3  # The share of cases with another layout. A kernel that refuses those must still be able to pass.
MOST_LAID_OUT = 2**17  # Elements.
PERIOD = 251  # Of a cotangent's values.
Varied = set[tuple[str, str]]  # Each a topic and a value.
Recipe = Callable[[np.random.Generator, Array, float], Array]  # From values like the example's, and their size.


def _now_and_then(rng: np.random.Generator, values: Array, other: Array, share: float) -> Array:
    chosen = rng.random(values.shape) < share
    chosen.flat[rng.integers(values.size)] = True
    return np.where(chosen, other, values)


def _rows(rng: np.random.Generator, values: Array, options: Sequence[float]) -> Array:
    return rng.choice(options, (*values.shape[:-1], 1)[: values.ndim])


FLOAT_VALUES: dict[str, Recipe] = {
    "both signs": lambda rng, x, size: rng.normal(0, size, x.shape),
    "small": lambda rng, x, size: x * rng.choice([1e-2, 1e-3, 1e-4]),
    "larger": lambda rng, x, size: rng.normal(0, size * rng.choice([4, 10, 30]), x.shape),
    "huge": lambda rng, x, size: rng.normal(0, size * rng.choice([100, 1000]), x.shape),
    "far from zero": lambda rng, x, size: x + size * rng.choice([10, 100, 1000, -100, -1000]),
    "positive": lambda rng, x, size: np.abs(x),
    "negative": lambda rng, x, size: -np.abs(x) * rng.choice([1, 1, 20]),
    "zeros": lambda rng, x, size: _now_and_then(rng, x, 0, rng.choice([0.05, 0.5, 1])),
    "ties": lambda rng, x, size: np.round(x / size * 2) / 2 * 2.0 ** round(math.log2(size)),
    "outliers": lambda rng, x, size: _now_and_then(rng, x, x * rng.choice([30, 300]), 0.005),
    "rows of other sizes": lambda rng, x, size: x * _rows(rng, x, [0, 1e-3, 1, 1, 30]),
    "constant": lambda rng, x, size: np.full(x.shape, x.flat[0]),
    "ascending": lambda rng, x, size: np.sort(x.ravel()).reshape(x.shape) * rng.choice([1, 30]),
}
SPECIALS: dict[str, Recipe] = {
    "infinities": lambda rng, x, size: _now_and_then(rng, x, rng.choice([-np.inf, -np.inf, np.inf]), 0.05),
    "NaN": lambda rng, x, size: _now_and_then(rng, x, np.nan, 0.01),
}
USUAL = "like the example's"


class Drawn(NamedTuple):
    case: Case
    lengths: Sequence[int]
    traits: Varied


class PairGenerator:
    def __init__(self, domain: Domain, views: bool, gradients: bool, seed: int) -> None:
        self.domain, self._views = domain, views
        self._wrt = [i for i, leaf in enumerate(domain.leaves) if leaf.gradient and gradients]
        self._random, self._rng = random.Random(seed), np.random.default_rng(seed)
        self._recipes = FLOAT_VALUES | (SPECIALS if domain.specials else {})
        self.free = [n for n, axis in enumerate(domain.axes) if axis.varies and axis.places]
        self._foci: list[int] = []

    def first_lengths(self) -> list[int]:
        """Small, odd and all different, which most faults cannot hide from."""
        return [axis.nearest((5, 7, 3, 9)[n % 4]) for n, axis in enumerate(self.domain.axes)]

    def lengths(self) -> tuple[list[int], int | None]:
        """With the axis that they are about, if they are about one. The axes take turns at that."""
        pick, axes = self._random.choice, self.domain.axes
        way = pick(("small", "small", "one long", "one long", "one long", "one long", "several long", "round", "near"))
        if way == "near":
            return [axis.nearest(axis.length + pick((-1, 0, 0, 1))) for axis in axes], None
        if way == "several long":
            return [axis.nearest(self._awkward(axis, 300)) for axis in axes], None
        lengths = [axis.nearest(pick((2, 4, 8, 16, 32, 64) if way == "round" else SMALL)) for axis in axes]
        if way == "small" or not self.free:
            return lengths, None
        self._foci = self._foci or self._random.sample(self.free, len(self.free))
        axis = axes[focus := self._foci.pop()]
        longest = max(2 * axis.length, PAST_THE_BLOCKS)
        length = 2 ** self._random.randint(4, longest.bit_length() - 1) if way == "round" else 0
        lengths[focus] = axis.nearest(length or self._awkward(axis, longest))
        return lengths, focus

    def _awkward(self, axis: Axis, longest: int) -> int:
        """Around the boundary of a block, or anywhere between two."""
        block = 2 ** self._random.randint(4, longest.bit_length() - 1)
        block = self._random.choice((block, block, block, block // 2 * 3, axis.length))
        return block + self._random.choice(
            (-1, 0, 1, 1, 2, self._random.randrange(block), self._random.randrange(block))
        )

    def example(self) -> Drawn:
        lengths = [axis.nearest(axis.length) for axis in self.domain.axes]
        operands = self.domain.resized(self.domain.example, lengths)
        same = all(np.array_equal(one.values, leaf.example) for one, leaf in zip(operands, self.domain.leaves))
        own = same and not self.domain.scaled and not self.domain.dtypes
        case = self.domain.case(self._typed(operands, self._random.choice(self.domain.dtypes or [""])), example=own)
        case = with_gradient(case, self._wrt, self._pattern(1)) if self._wrt else case
        return Drawn(case, lengths, {("values", "the example's")})

    def case(self, lengths: Sequence[int], rows: int, plain: bool = False) -> Drawn:
        """The first row has values like the example's, so that a fault of structure is met on ordinary ones."""
        domain, pick, traits = self.domain, self._random.choice, Varied()
        shapes, dtype = domain.shapes(lengths), pick(domain.dtypes or [""])
        wrt = self._wrt if plain else pick([self._wrt, self._wrt, self._some(self._wrt), []])
        laid = self._views and not (plain or domain.packed) and self._random.random() < LAID_OUT
        views, layout = self._layouts(shapes, bool(wrt), traits) if laid else ([], "packed")
        params = {"twice": domain.params["deterministic"] or plain or self._random.random() < 0.1}
        numbers = [self._number(leaf, plain) for leaf in domain.leaves]
        cases = []
        for row in range(rows):
            kinds = self._kinds() if row else [USUAL] * len(shapes)
            arrays = [
                Data(leaf.dtype, number if leaf.scalar else self._values(leaf, shape, kind, lengths, traits))
                for leaf, shape, kind, number in zip(domain.leaves, shapes, kinds, numbers)
            ]
            cases.append(domain.case(domain.fitted(self._typed(arrays, dtype), lengths), views, **params))
        buffers = (
            Data(each[0].dtype, np.concatenate([v for _, v in each])) for each in zip(*(c.buffers for c in cases))
        )
        case = replace(cases[0], buffers=tuple(buffers))
        traits |= {("gradients", domain.leaves[i].name) for i in wrt} | ({("dtypes", dtype)} if dtype else set())
        traits |= {
            ("numbers", leaf.name) for leaf, n in zip(domain.leaves, numbers) if leaf.scalar and n != leaf.example
        }
        return Drawn(with_gradient(case, wrt, self._pattern(rows), layout) if wrt else case, lengths, traits)

    def _some(self, items: list[int]) -> list[int]:
        return sorted(self._random.sample(items, self._random.randint(1, len(items)))) if items else []

    def _pattern(self, rows: int) -> Array:
        return self._rng.normal(size=(rows, PERIOD))

    def _typed(self, operands: Sequence[Data], dtype: str) -> list[Data]:
        """With another dtype in place of the first float array's."""
        leaves = self.domain.leaves
        old = next((leaf.dtype for leaf in leaves if leaf.dtype in FLOATS and not leaf.scalar), "")
        return [
            Data(dtype, cast(each.values, dtype)) if dtype and each.dtype == old and not leaf.scalar else each
            for leaf, each in zip(leaves, operands)
        ]

    def _layouts(self, shapes: list[Shape], cotangent: bool, traits: Varied) -> tuple[list[View | None], str]:
        """For one argument or for all, or else for the cotangent. A module's own arrays are as it made them."""
        domain, pick = self.domain, self._random.choice
        given = range(len(shapes) - len(domain.pair.held))
        arrays = [i for i in given if 1 < math.prod(shapes[i]) <= MOST_LAID_OUT]
        if cotangent and (not arrays or self._random.random() < 0.35):
            traits.add(("cotangents", layout := pick(COTANGENT_LAYOUTS[1:])))
            return [], layout
        views: list[View | None] = [None] * len(shapes)
        for i in pick([[pick(arrays)], [pick(arrays)], arrays]) if arrays else ():
            leaf = domain.leaves[i]
            unfit = {
                "transposed": len(shapes[i]) < 2,
                "padded": len(shapes[i]) < 2,
                "channels-last": len(shapes[i]) < 4,
            }
            unfit["expanded"] = i in domain.pair.written or leaf.name in domain.params["overwrite"] or leaf.fixed
            unfit["expanded"] |= leaf.sums_to_one
            layout = pick([each for each in LAYOUTS if not unfit.get(each)])
            views[i] = lay_out(pick, layout, shapes[i])
            traits.add(("layouts", layout))
        return views, "packed"

    def _number(self, leaf: Leaf, plain: bool) -> Array:
        pick, value = self._random.choice, leaf.example
        if plain or not leaf.scalar or leaf.fixed or self._random.random() < 0.8:
            return value
        if leaf.dtype == "bool":
            return np.array(not value)
        if leaf.span:
            return cast(self._random.uniform(*leaf.span), leaf.dtype)
        return np.asarray(value * pick((0.5, 2, 0.1, 3)) if leaf.dtype in FORMATS else value + pick((-1, 1)))

    def _kinds(self) -> list[str]:
        pick, count, names = self._random.choice, len(self.domain.leaves), list(self._recipes)
        way, kind, lone = pick(("one", "one", "all", "all", "each")), pick(names), self._random.randrange(count)
        return [pick(names) if way == "each" else kind if way == "all" or i == lone else USUAL for i in range(count)]

    def _values(self, leaf: Leaf, shape: Shape, kind: str, lengths: Sequence[int], traits: Varied) -> Array:
        rng, example = self._rng, leaf.example.ravel()
        if not math.prod(shape):
            return np.zeros(shape)
        if leaf.indexes:
            return self._indices(leaf, shape, min(lengths[each] for each in leaf.indexes), kind != USUAL, traits)
        like = np.asarray(rng.choice(example, shape))
        if leaf.dtype in FORMATS:
            traits.add(("values", kind))
            return like if leaf.is_a_mask else self._floats(leaf, like, kind)
        if kind == USUAL:
            return like
        if leaf.dtype == "bool":
            return rng.random(shape) < rng.choice([0, 0.1, 0.5, 0.9, 1])
        low, high = map(int, leaf.span or (example.min(), example.max()))
        return rng.integers(self._random.choice((low, low, high)), high, shape, leaf.example.dtype, endpoint=True)

    def _floats(self, leaf: Leaf, like: Array, kind: str) -> Array:
        rng, sizes = self._rng, np.abs(leaf.example.ravel()[:4096]).astype(float)
        sizes = sizes[np.isfinite(sizes)]
        if leaf.span and kind in (USUAL, "both signs"):
            return rng.uniform(max(leaf.span[0], -1e4), min(leaf.span[1], 1e4), like.shape)
        # All ones or all zeros is how a module starts, and not how it stays.
        if sizes.any():
            like = like * np.exp(rng.normal(0, 0.05 if np.ptp(sizes) else 0.5, like.shape))
        else:
            like = like + rng.normal(size=like.shape)
        size = float(np.sqrt(np.mean(sizes**2))) if sizes.any() else 1.0
        made = like if kind == USUAL else self._recipes[kind](rng, np.asarray(like), size)
        most = FORMATS[leaf.dtype].largest
        return made if leaf.dtype in COMPLEX else np.where(np.isfinite(made), np.clip(made, -most, most), made)

    def _indices(self, leaf: Leaf, shape: Shape, length: int, odd: bool, traits: Varied) -> Array:
        rng, size = self._rng, math.prod(shape)
        ways: dict[str, Callable[[], Array]] = {
            "any": lambda: rng.integers(0, length, size),
            "distinct": lambda: np.resize(rng.permutation(length), size),
            "repeated": lambda: rng.choice(rng.integers(0, length, 2), size),
            "first and last": lambda: rng.choice([0, length - 1], size),
        }
        traits.add(("indices", way := self._random.choice(list(ways)) if odd else "any"))
        values = ways[way]() + leaf.counts
        for sentinel in leaf.sentinels:
            traits.add(("indices", str(sentinel)))
            values[rng.random(size) < rng.choice([0, 0.2, 0.2, 0.7])] = sentinel
        return values.reshape(shape)
