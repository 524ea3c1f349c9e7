"""Recipes for values. Hypothesis is too slow to draw elements one by one, so numpy makes them in bulk."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOAT8, FORMATS, PARTS, STORAGE, Array, Format, bits, cast, limits, ulp
from difffuzz.strategies.template import Pick

FAST_PATHS = (0, 1, -1, 2, -2, 3, 0.5, -0.5, 4, -3, 10, 0.1, 1 / 3, 2.5, 1.5, 7)
OUT_OF_RANGE = (128, -129, 255, 256, 300, 32768, 65536, 70000, 2**31, -(2**31) - 1, 2**32, 2**63 - 1, -(2**63))
RUNG = 1.07  # The ratio between neighbouring magnitudes that are tried.


@dataclass(frozen=True)
class ValueRequest:
    """A request for `rows` sets of `size` values."""

    rng: np.random.Generator
    pick: Pick
    dtype: str
    rows: int
    size: int
    points: tuple[float, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.size

    @property
    def floating(self) -> bool:
        return self.dtype in FORMATS

    def among(self, options: Array, shape: tuple[int, int] | None = None) -> Array:
        return options[self.rng.integers(len(options), size=shape or self.shape, dtype=np.uint16)]

    def uniform(self, low: float, high: float) -> Array:
        unit = self.rng.random(self.shape, np.float64 if self.dtype == "float64" else np.float32)
        return unit * (high - low) + low

    def whole(self, low: int, high: int) -> Array:
        least = low if self.floating or limits(self.dtype)[0] < 0 else max(low, 0)
        return self.rng.integers(least, high + 1, self.shape, np.int16)


@functools.cache
def specials(dtype: str) -> Array:
    if dtype in FORMATS:
        form = FORMATS[dtype]
        sizes = (0, 1, np.inf, form.largest, form.normal, form.tiny, 2, 0.5, 3, form.largest / 2, form.largest**0.5)
        return cast(np.array([np.nan, np.nan, *(sign * float(size) for size in sizes for sign in (1, -1))]), dtype)
    low, high = limits(dtype)
    width = 8 * STORAGE[dtype].itemsize
    near = (0, 1, -1, -1, 2, -2, 3, low, low, low + 1, high, high - 1, high // 2 + 1, width - 1, width, width + 1)
    return np.array([each for each in (*near, 2**24 + 1, 2**53 + 1) if low <= each <= high], dtype)


def ordinary(order: ValueRequest) -> Array:
    reach = order.pick((1, 1, 3, 3, 10, 30) if order.floating else (10, 100, 127))
    return order.uniform(-reach, reach) if order.floating else order.whole(-reach, reach)


def positive(order: ValueRequest) -> Array:
    reach = order.pick((1, 2, 10, 70))
    return order.uniform(reach / 16, reach) if order.floating else order.whole(1, max(reach, 3))


def small_integers(order: ValueRequest) -> Array:
    """Their sums are exact, and they tie."""
    return order.whole(*order.pick(((-3, 3), (-8, 8), (0, 1), (1, 4))))


def halves(order: ValueRequest) -> Array:
    return order.whole(-40, 40) / 2 if order.floating else small_integers(order)


def constant(order: ValueRequest) -> Array:
    options = (1, 2, 3, 100, 1024, -1, 0, *(0.1, 1 / 3, 0.999) * order.floating)
    round_numbers = order.rng.permutation(np.array(options))[: order.rows]
    others = ordinary(replace(order, rows=order.rows - len(round_numbers), size=1))
    return np.broadcast_to(cast(np.append(round_numbers, others), order.dtype)[:, None], order.shape)


def offset_mean(order: ValueRequest) -> Array:
    """A large mean with a small spread."""
    return order.pick((10, 100, 1000, -300)) + order.uniform(-1, 1) if order.floating else 100 + order.whole(-3, 3)


def special(order: ValueRequest) -> Array:
    """Independent draws, so that two operands meet in every pair, in a vector loop's body and in its tail."""
    return order.among(specials(order.dtype))


def lone_special(order: ValueRequest) -> Array:
    values = np.array(cast(ordinary(order), order.dtype))
    places = order.rng.integers(-order.size // 4 - 1, order.size, order.rows).clip(-1)  # Often the very last.
    values[np.arange(order.rows), places] = order.among(specials(order.dtype), (order.rows, 1))[:, 0]
    return values


def random_bits(order: ValueRequest) -> Array:
    if order.dtype == "bfloat16":
        return _quiet((order.rng.integers(2**16, size=order.shape, dtype=np.uint32) << 16).view(np.float32))
    if order.dtype in FLOAT8:
        return order.among(every_float8(order.dtype))
    storage = STORAGE[order.dtype]
    words = order.rng.bit_generator.random_raw(-(-order.rows * order.size * storage.itemsize // 8))
    values = words.view(storage)[: order.rows * order.size].reshape(order.shape)
    return _quiet(values) if order.floating else values


@functools.cache
def every_float8(dtype: str) -> Array:
    """Each of them is a float16."""
    values = cast(np.arange(2**16, dtype=np.uint16).view(np.float16), dtype)
    return np.unique(bits(np.where(np.isnan(values), np.float32(np.nan), values))).view(np.float32)


def _quiet(values: Array) -> Array:
    """Signalling NaNs are outside what any framework promises."""
    return np.where(np.isnan(values), np.copysign(values.dtype.type(np.nan), values), values)


def log_uniform(order: ValueRequest) -> Array:
    if not order.floating:
        width = 8 * STORAGE[order.dtype].itemsize
        return random_bits(order) >> order.rng.integers(width, size=order.shape, dtype=order.dtype)
    signed = order.uniform(-2, 2)
    reach = order.pick((4, 7, 12, 12, 30))
    return np.ldexp(signed, order.whole(-reach, min(reach, 14) if order.dtype == "float16" else reach))


def near_points(order: ValueRequest) -> Array:
    """On and around the operator's own poles, kinks and edges."""
    if not (order.points and order.floating):
        return ordinary(order)
    centre = order.among(np.array(order.points))
    closeness = order.whole(-order.pick((8, FORMATS[order.dtype].digits + 4)), -2)
    return centre + np.ldexp(order.uniform(-1, 1) * np.where(centre, centre, 1), closeness)


def scalar(order: ValueRequest) -> Array:
    """Numbers that get fast paths, and some that the array's dtype may not hold."""
    pool = (
        (*FAST_PATHS * 3, *OUT_OF_RANGE) if order.floating else [n for n in FAST_PATHS * 6 + OUT_OF_RANGE if n % 1 == 0]
    )
    return order.among(np.array(pool))


def fast_paths(order: ValueRequest) -> Array:
    """The numbers for which a kernel may take a shortcut, one to a row."""
    return np.resize(np.array(FAST_PATHS), order.shape).astype(float if order.floating else int)


def each_special(order: ValueRequest) -> Array:
    """Every row has all that fit, those that a shortcut tends to forget first."""
    each = specials(order.dtype)
    return np.broadcast_to(np.resize(each[np.argsort(np.isfinite(each), kind="stable")], order.size), order.shape)


def magnitudes(order: ValueRequest) -> Array:
    """Evenly spread over the sizes that even float16 holds."""
    return order.among(cast(_ladder(order), order.dtype))


def _ladder(order: ValueRequest) -> Array:
    """A number every few per cent of magnitude, in each sign, from a start that is drawn."""
    if order.floating:
        sizes = 2.0**-14 * RUNG ** (np.arange(int(29 / np.log2(RUNG))) + order.rng.random())
        return np.append(sizes, -sizes)
    low, high = limits(order.dtype)
    sizes = np.unique((high ** ((np.arange(200) + order.rng.random()) / 200.01)).astype(order.dtype))
    return np.append(sizes, -sizes) if low else sizes


@functools.cache
def landmarks(dtype: str) -> Array:
    """The special values, and the small numbers that have fast paths."""
    both = np.append(
        specials(dtype), cast(np.array([n for n in FAST_PATHS[:8] if dtype in FORMATS or n % 1 == 0]), dtype)
    )
    return both[np.unique(bits(both), return_index=True)[1]]


@functools.cache
def notable(dtype: str, points: tuple[float, ...]) -> Array:
    """The values that a kernel may single out: landmarks, small whole numbers, and the operator's kinks and poles."""
    both = np.concatenate(
        [landmarks(dtype), cast(np.arange(-4, 9), dtype), cast(np.array(points * (dtype in FORMATS)), dtype)]
    )
    return both[np.unique(bits(both), return_index=True)[1]]


def others(order: ValueRequest) -> Array:
    """The rest of the value axis of a real dtype, flat."""
    if order.dtype in FLOAT8:
        return every_float8(order.dtype)
    if STORAGE[order.dtype].itemsize == 1:
        return np.array([False, True]) if order.dtype == "bool" else np.arange(256).astype(order.dtype)
    some = replace(order, rows=1, size=48)
    parts = [_ladder(order), random_bits(some), log_uniform(some), halves(some)[:, :16]]
    parts.append(near_points(replace(some, size=min(8 * len(order.points) + 8, 128))))
    return np.concatenate([cast(np.ravel(part), order.dtype) for part in parts])


def neighbours(values: Array, dtype: str, rng: np.random.Generator) -> Array:
    """A step or two of the dtype away."""
    steps = rng.choice((-1, 1), len(values))
    return cast(values + steps * ulp(values, dtype), dtype) if dtype in FORMATS else values + cast(steps, dtype)


def _notable_but_finite(order: ValueRequest) -> Array:
    """Each in turn from the end, as far as they fit. They are small, so that no sum of them overflows."""
    each = notable(order.dtype, ())
    tame = order.rng.permutation(each[np.abs(each.astype(float)) < 100])
    return np.resize(tame, order.shape)


def _beside(special: Callable[[str], float]) -> "Recipe":
    """Ordinary numbers, with one special value at the very end, where a tail is, and now and then in the body too."""

    def recipe(order: ValueRequest) -> Array:
        values = np.array(cast(ordinary(order), order.dtype))
        values[:, -1] = special(order.dtype)
        if order.pick((False, True)) and not np.isfinite(values[0, -1]):
            values[:, order.rng.integers(order.size)] = values[0, -1]
        return values

    return recipe


def _special(floating: Callable[[Format], float], whole: Callable[[int, int], int]) -> "Recipe":
    return _beside(lambda dtype: floating(FORMATS[dtype]) if dtype in FORMATS else whole(*limits(dtype)))


def _anywhere(recipe: "Recipe") -> "Recipe":
    """With its last value first, where a scan or an elimination starts, or in a place that is drawn."""
    return lambda order: np.roll(recipe(order), order.pick((1, 1 + order.pick(range(order.size)))), 1)


def sparse(order: ValueRequest) -> Array:
    return ordinary(order) * (order.rng.random(order.shape) < order.pick((0.3, 0.6))) + 0


def far_apart(order: ValueRequest) -> Array:
    """Further than an exponential reaches, or than a difference of integers does."""
    if order.floating:
        return order.uniform(-1, 1) * order.pick((200, 2000))
    low, high = (np.array(each, order.dtype) for each in limits(order.dtype))
    inward = cast(order.whole(0, order.pick((1, 30))), order.dtype)
    return np.where(order.rng.random(order.shape) < 0.5, low + inward, high - inward)


def common_offset(order: ValueRequest) -> Array:
    """Only their last digits differ, so their squares cancel. Large integers are equal as floats."""
    if order.floating:
        return order.pick((1, 1, -1)) * 2.0 ** round(0.6 * FORMATS[order.dtype].digits) + order.whole(-16, 16) / 4
    return np.array(limits(order.dtype)[1] // 2, order.dtype) + cast(order.whole(0, 6), order.dtype)


def _scaled(limit: Callable[[Format], float]) -> "Recipe":
    """Ordinary numbers times this, as a whole."""
    return lambda order: order.uniform(-4, 4) * limit(FORMATS[order.dtype]) if order.floating else log_uniform(order)


Recipe = Callable[[ValueRequest], Array]
MODERATE: tuple[Recipe, ...] = (
    *(ordinary,) * 5,
    *(small_integers,) * 3,
    positive,
    positive,
    constant,
    offset_mean,
    near_points,
)
UNUSUAL: tuple[Recipe, ...] = (
    special,
    special,
    special,
    lone_special,
    random_bits,
    random_bits,
    log_uniform,
    log_uniform,
)
FOR_ELEMENTWISE = (*MODERATE[3:], halves, near_points, *UNUSUAL, special)
FOR_COMPOSITE = (*MODERATE * 2, constant, halves, lone_special, lone_special, log_uniform, special, random_bits)
EVERY = tuple(dict.fromkeys((*UNUSUAL, *FOR_ELEMENTWISE)))
# The value axis where elements are combined. One special value spoils a whole sum, so each has a row of its own.
_LONE = (
    _special(lambda _: np.nan, lambda low, _: low),
    _special(lambda _: np.inf, lambda _, high: high),
    _special(lambda _: -np.inf, lambda _, high: high - 3),
    _special(lambda form: form.largest / 2, lambda *_: 0),
    _special(lambda form: form.normal / 4, lambda low, _: low + 1),
)
CLASSES = (
    *(ordinary, magnitudes, _LONE[0], constant, _LONE[1], positive, _notable_but_finite, small_integers),
    *(*_LONE[2:], offset_mean, special),
)
# A small call has room for more classes. The squares of the last two leave the range.
FINITE = (
    *(magnitudes, constant, positive, _notable_but_finite, small_integers, sparse, far_apart),
    *(common_offset, _scaled(lambda form: form.largest**0.5), _scaled(lambda form: form.tiny**0.5 / 8)),
)
EXTREME = (*_LONE, *map(_anywhere, _LONE[:3]), special)


def make(recipe: Recipe, order: ValueRequest) -> Array:
    if not order.size:
        return np.zeros(order.shape, STORAGE[order.dtype])
    if order.dtype == "bool":
        return order.rng.random(order.shape, np.float32) < order.pick((0.5, 0.5, 1 / order.size, 1 - 1 / order.size))
    if order.dtype in COMPLEX:
        part = PARTS[order.dtype]
        # The parts may be of different kinds, as on an axis, along a branch cut or far up beside it.
        recipes = recipe, order.pick((recipe, recipe, recipe, ordinary, small_integers, log_uniform))
        parts = [make(each, replace(order, dtype=part)) for each in recipes[:: order.pick((1, -1))]]
        return np.stack(parts, -1).view(order.dtype)[..., 0]
    return cast(recipe(order), order.dtype)
