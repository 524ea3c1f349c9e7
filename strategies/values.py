"""Recipes for values. A recipe is a function that fills rows with one class of value, such as small integers.

Hypothesis is too slow to draw elements one by one, so numpy makes them in bulk. A *special* value is one such as NaN,
an infinity or a dtype's limit. A *fast path* is a kernel's shortcut for a number such as 0, 1 or 0.5.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOAT8, FORMATS, PARTS, STORAGE, Array, Format, bits, cast, limits, ulp
from difffuzz.case.picks import Pick
from difffuzz.strategies.template import maybe_reversed

FAST_PATHS = (0, 1, -1, 2, -2, 3, 0.5, -0.5, 4, -3, 10, 0.1, 1 / 3, 2.5, 1.5, 7)
OUT_OF_RANGE = (128, -129, 255, 256, 300, 32768, 65536, 70000, 2**31, -(2**31) - 1, 2**32, 2**63 - 1, -(2**63))
MAGNITUDE_RATIO = 1.07  # The ratio between neighbouring magnitudes that are tried.


@dataclass(frozen=True)
class ValueRequest:
    """A request for `rows` sets of `size` values."""

    rng: np.random.Generator
    pick: Pick
    dtype: str
    rows: int
    size: int
    points: tuple[float, ...] = ()  # The operator's poles, kinks and edges.

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.size

    @property
    def floating(self) -> bool:
        return self.dtype in FORMATS

    def among(self, options: Array, shape: tuple[int, int] | None = None) -> Array:
        """Return random choices from the options."""
        return options[self.rng.integers(len(options), size=shape or self.shape, dtype=np.uint16)]

    def uniform(self, low: float, high: float) -> Array:
        unit = self.rng.random(self.shape, np.float64 if self.dtype == "float64" else np.float32)
        return unit * (high - low) + low

    def whole(self, low: int, high: int) -> Array:
        """Return random integers from `low` to `high`, both included, and none negative for an unsigned dtype."""
        least = low if self.floating or limits(self.dtype)[0] < 0 else max(low, 0)
        return self.rng.integers(least, high + 1, self.shape, np.int16)


Recipe = Callable[[ValueRequest], Array]


@functools.cache
def specials(dtype: str) -> Array:
    """Return a real dtype's special values, the more important ones twice."""
    if dtype in FORMATS:
        form = FORMATS[dtype]
        sizes = (0, 1, np.inf, form.largest, form.normal, form.tiny, 2, 0.5, 3, form.largest / 2, form.largest**0.5)
        return cast(np.array([np.nan, np.nan, *(sign * float(size) for size in sizes for sign in (1, -1))]), dtype)
    low, high = limits(dtype)
    width = 8 * STORAGE[dtype].itemsize
    edges = (0, 1, -1, -1, 2, -2, 3, low, low, low + 1, high, high - 1, high // 2 + 1, width - 1, width, width + 1)
    # 2**24 + 1 and 2**53 + 1 are the first integers that float32 and float64 cannot hold.
    return np.array([each for each in (*edges, 2**24 + 1, 2**53 + 1) if low <= each <= high], dtype)


def ordinary(request: ValueRequest) -> Array:
    """Return numbers of moderate size and either sign."""
    largest = request.pick((1, 1, 3, 3, 10, 30) if request.floating else (10, 100, 127))
    return request.uniform(-largest, largest) if request.floating else request.whole(-largest, largest)


def positive(request: ValueRequest) -> Array:
    largest = request.pick((1, 2, 10, 70))
    return request.uniform(largest / 16, largest) if request.floating else request.whole(1, max(largest, 3))


def small_integers(request: ValueRequest) -> Array:
    """Return small integers. Their sums are exact, and they tie."""
    return request.whole(*request.pick(((-3, 3), (-8, 8), (0, 1), (1, 4))))


def halves(request: ValueRequest) -> Array:
    """Return multiples of a half, which are ties for rounding."""
    return request.whole(-40, 40) / 2 if request.floating else small_integers(request)


def constant(request: ValueRequest) -> Array:
    """Return rows that each repeat one number, starting with round numbers."""
    options: list[float] = [1, 2, 3, 100, 1024, -1, 0]
    if request.floating:
        options += [0.1, 1 / 3, 0.999]
    round_numbers = request.rng.permutation(np.array(options))[: request.rows]
    rest = ordinary(replace(request, rows=request.rows - len(round_numbers), size=1))
    return np.broadcast_to(cast(np.append(round_numbers, rest), request.dtype)[:, None], request.shape)


def offset_mean(request: ValueRequest) -> Array:
    """Return numbers with a large mean and a small spread."""
    if request.floating:
        return request.pick((10, 100, 1000, -300)) + request.uniform(-1, 1)
    return 100 + request.whole(-3, 3)


def special(request: ValueRequest) -> Array:
    """Return special values, drawn one by one, so that two operands meet in every pair, all along the array."""
    return request.among(specials(request.dtype))


def lone_special(request: ValueRequest) -> Array:
    """Return ordinary numbers with one special value in each row."""
    values = np.array(cast(ordinary(request), request.dtype))
    places = request.rng.integers(-request.size // 4 - 1, request.size, request.rows).clip(-1)  # Often the very last.
    values[np.arange(request.rows), places] = request.among(specials(request.dtype), (request.rows, 1))[:, 0]
    return values


def random_bits(request: ValueRequest) -> Array:
    """Return random bit patterns of the dtype."""
    if request.dtype == "bfloat16":
        return _quiet((request.rng.integers(2**16, size=request.shape, dtype=np.uint32) << 16).view(np.float32))
    if request.dtype in FLOAT8:
        return request.among(every_float8(request.dtype))
    storage = STORAGE[request.dtype]
    words = request.rng.bit_generator.random_raw(-(-request.rows * request.size * storage.itemsize // 8))
    values = words.view(storage)[: request.rows * request.size].reshape(request.shape)
    return _quiet(values) if request.floating else values


@functools.cache
def every_float8(dtype: str) -> Array:
    """Return all values of a float8 dtype. Each of them is a float16 too."""
    values = cast(np.arange(2**16, dtype=np.uint16).view(np.float16), dtype)
    return np.unique(bits(np.where(np.isnan(values), np.float32(np.nan), values))).view(np.float32)


def _quiet(values: Array) -> Array:
    """Replace signalling NaNs, which are outside what any framework promises."""
    return np.where(np.isnan(values), np.copysign(values.dtype.type(np.nan), values), values)


def log_uniform(request: ValueRequest) -> Array:
    """Return numbers whose exponents are evenly spread."""
    if not request.floating:
        width = 8 * STORAGE[request.dtype].itemsize
        return random_bits(request) >> request.rng.integers(width, size=request.shape, dtype=request.dtype)
    signed = request.uniform(-2, 2)
    largest = request.pick((4, 7, 12, 12, 30))
    return np.ldexp(signed, request.whole(-largest, min(largest, 14) if request.dtype == "float16" else largest))


def near_points(request: ValueRequest) -> Array:
    """Return numbers on and around the operator's own poles, kinks and edges."""
    if not (request.points and request.floating):
        return ordinary(request)
    centre = request.among(np.array(request.points))
    exponent = request.whole(-request.pick((8, FORMATS[request.dtype].digits + 4)), -2)
    return centre + np.ldexp(request.uniform(-1, 1) * np.where(centre, centre, 1), exponent)


def scalar(request: ValueRequest) -> Array:
    """Return numbers that have fast paths, and some that the array's dtype may not hold."""
    if request.floating:
        return request.among(np.array(FAST_PATHS * 3 + OUT_OF_RANGE))
    return request.among(np.array([n for n in FAST_PATHS * 6 + OUT_OF_RANGE if n % 1 == 0]))


def fast_paths(request: ValueRequest) -> Array:
    """Return the numbers that may have a fast path, one to a row."""
    return np.resize(np.array(FAST_PATHS), request.shape).astype(float if request.floating else int)


def each_special(request: ValueRequest) -> Array:
    """Return rows of as many special values as fit. NaN and infinities lead: fast paths tend to forget them."""
    pool = specials(request.dtype)[1:] if request.floating else specials(request.dtype)  # One NaN is enough.
    return np.broadcast_to(np.resize(pool[np.argsort(np.isfinite(pool), kind="stable")], request.size), request.shape)


def fast_paths_and_specials(request: ValueRequest) -> Array:
    """Return a number that may have a fast path for an operand of one element, and special values for any other."""
    return fast_paths(request) if request.size == 1 else each_special(request)


@functools.cache
def edges(dtype: str) -> tuple[float, ...]:
    """Return where a dtype's range ends, and where a float stops holding every integer."""
    if dtype not in FORMATS:
        return tuple(each for each in limits(dtype) if abs(each) > 1)
    form = FORMATS[dtype]
    return float(form.largest), -float(form.largest), float(form.tiny), 2.0**form.digits, 0.1


def around(edge: float) -> Recipe:
    """Make a recipe of the numbers next to an edge of some dtype, as near as the request's own dtype comes."""

    def recipe(request: ValueRequest) -> Array:
        steps = request.rng.integers(-2, 3, request.shape)
        if not request.floating:
            low, high = limits(request.dtype)
            near = [min(max(int(edge) + step, low), high) for step in range(-2, 3)]
            return np.array(near, request.dtype)[steps + 2]
        largest = float(FORMATS[request.dtype].largest)
        centre = np.array(min(max(float(edge), -largest), largest))
        return np.clip(cast(centre, request.dtype) + steps * ulp(centre, request.dtype), -largest, largest)

    return recipe


def magnitudes(request: ValueRequest) -> Array:
    """Return numbers of evenly spread magnitude: floats within float16's range, and integers within their dtype's."""
    return request.among(cast(_spread_magnitudes(request), request.dtype))


def _spread_magnitudes(request: ValueRequest) -> Array:
    """Return a number every few per cent of magnitude, in each sign, from a random start."""
    if request.floating:  # The 29 powers of two from 2**-14, the least normal float16.
        sizes = 2.0**-14 * MAGNITUDE_RATIO ** (np.arange(int(29 / np.log2(MAGNITUDE_RATIO))) + request.rng.random())
        return np.append(sizes, -sizes)
    low, high = limits(request.dtype)
    sizes = np.unique((high ** ((np.arange(200) + request.rng.random()) / 200.01)).astype(request.dtype))
    return np.append(sizes, -sizes) if low else sizes


def _distinct(dtype: str, *parts: Any) -> Array:
    """Join the parts in the dtype, and keep each bit pattern once."""
    joined = np.concatenate([cast(np.asarray(part), dtype) for part in parts])
    return joined[np.unique(bits(joined), return_index=True)[1]]


@functools.cache
def specials_and_fast_paths(dtype: str) -> Array:
    """Return the special values, and the commonest numbers that have fast paths, once each."""
    return _distinct(dtype, specials(dtype), [n for n in FAST_PATHS[:8] if dtype in FORMATS or n % 1 == 0])


@functools.cache
def notable(dtype: str, points: tuple[float, ...]) -> Array:
    """Return the values that a kernel may single out: special ones, small ones, and the operator's `points`."""
    return _distinct(dtype, specials_and_fast_paths(dtype), np.arange(-4, 9), points if dtype in FORMATS else ())


def remaining(request: ValueRequest) -> Array:
    """Return a flat sample of a real dtype's values, beyond the notable ones. For a one-byte dtype, return all."""
    if request.dtype in FLOAT8:
        return every_float8(request.dtype)
    if STORAGE[request.dtype].itemsize == 1:
        return np.array([False, True]) if request.dtype == "bool" else np.arange(256).astype(request.dtype)
    some = replace(request, rows=1, size=48)
    parts = [_spread_magnitudes(request), random_bits(some), log_uniform(some), halves(some)[:, :16]]
    parts.append(near_points(replace(some, size=min(8 * len(request.points) + 8, 128))))
    return np.concatenate([cast(np.ravel(part), request.dtype) for part in parts])


def neighbours(values: Array, dtype: str, rng: np.random.Generator) -> Array:
    """Return, for each value, the next one of the dtype above or below it."""
    steps = rng.choice((-1, 1), len(values))
    return cast(values + steps * ulp(values, dtype), dtype) if dtype in FORMATS else values + cast(steps, dtype)


def _notable_but_finite(request: ValueRequest) -> Array:
    """Return the notable values in turn, but only the small ones, so that no sum of them overflows."""
    options = notable(request.dtype, ())
    small = request.rng.permutation(options[np.abs(options.astype(float)) < 100])
    return np.resize(small, request.shape)


def _lone(floating: Callable[[Format], float], integer: Callable[[int, int], int]) -> Recipe:
    """Make a recipe of ordinary numbers with a special value at the end. A NaN or an infinity may come earlier too.

    `floating` gives that value from a float format, and `integer` from an integer dtype's least and greatest value.
    """

    def recipe(request: ValueRequest) -> Array:
        values = np.array(cast(ordinary(request), request.dtype))
        values[:, -1] = floating(FORMATS[request.dtype]) if request.floating else integer(*limits(request.dtype))
        if request.pick((False, True)) and not np.isfinite(values[0, -1]):
            values[:, request.rng.integers(request.size)] = values[0, -1]
        return values

    return recipe


def _anywhere(recipe: Recipe) -> Recipe:
    """Make a recipe that moves the last value to a random place, or to the front, where a scan starts."""
    return lambda request: np.roll(recipe(request), request.pick((1, 1 + request.pick(range(request.size)))), 1)


def sparse(request: ValueRequest) -> Array:
    """Return ordinary numbers among many zeros."""
    return ordinary(request) * (request.rng.random(request.shape) < request.pick((0.3, 0.6))) + 0  # Turns -0.0 to 0.0.


def far_apart(request: ValueRequest) -> Array:
    """Return numbers so far apart that their exponentials overflow or, for integers, their differences do."""
    if request.floating:
        return request.uniform(-1, 1) * request.pick((200, 2000))
    low, high = (np.array(each, request.dtype) for each in limits(request.dtype))
    inward = cast(request.whole(0, request.pick((1, 30))), request.dtype)
    return np.where(request.rng.random(request.shape) < 0.5, low + inward, high - inward)


def common_offset(request: ValueRequest) -> Array:
    """Return numbers that differ only in their last digits. Squares cancel, and integers are equal as floats."""
    if request.floating:
        return request.pick((1, 1, -1)) * 2.0 ** round(0.6 * FORMATS[request.dtype].digits) + request.whole(-16, 16) / 4
    return np.array(limits(request.dtype)[1] // 2, request.dtype) + cast(request.whole(0, 6), request.dtype)


def _scaled(limit: Callable[[Format], float]) -> Recipe:
    """Make a recipe of ordinary numbers that are all multiplied by this limit of the format."""

    def recipe(request: ValueRequest) -> Array:
        return request.uniform(-4, 4) * limit(FORMATS[request.dtype]) if request.floating else log_uniform(request)

    return recipe


# Recipes to choose among, the likelier ones repeated.
MODERATE: tuple[Recipe, ...] = (
    *(ordinary,) * 5, *(small_integers,) * 3, positive, positive, constant, offset_mean, near_points,
)  # fmt: skip
UNUSUAL: tuple[Recipe, ...] = (*(special,) * 3, lone_special, random_bits, random_bits, log_uniform, log_uniform)
FOR_ELEMENTWISE = (*MODERATE[3:], halves, near_points, *UNUSUAL, special)
FOR_COMPOSITE = (*MODERATE * 2, constant, halves, lone_special, lone_special, log_uniform, special, random_bits)
EVERY = tuple(dict.fromkeys((*UNUSUAL, *FOR_ELEMENTWISE)))
# Where elements are combined, one special value hides the rest of a sum, so each special value has a row of its own.
_LONE = (
    _lone(lambda _: np.nan, lambda low, _: low),
    _lone(lambda _: np.inf, lambda _, high: high),
    _lone(lambda _: -np.inf, lambda _, high: high - 3),
    _lone(lambda form: form.largest / 2, lambda *_: 0),
    _lone(lambda form: form.normal / 4, lambda low, _: low + 1),
)
# Each class of value once, for a call that combines elements. `EVERY` is the same for an elementwise call.
CLASSES = (
    *(ordinary, constant, magnitudes, _LONE[0], _LONE[1], positive, _notable_but_finite, small_integers),
    *(*_LONE[2:], offset_mean, special),
)
# The places of the three among those that, in a long array, together hold nearly every value.
RICHEST = tuple(map(CLASSES.index, (_notable_but_finite, special, magnitudes)))
# A small call can afford more classes. The squares of the last two recipes' values overflow and underflow.
FINITE = (
    *(magnitudes, constant, positive, _notable_but_finite, small_integers, sparse, far_apart),
    *(common_offset, _scaled(lambda form: form.largest**0.5), _scaled(lambda form: form.tiny**0.5 / 8)),
)
EXTREME = (*_LONE, *map(_anywhere, _LONE[:3]), special)


def make(recipe: Recipe, request: ValueRequest) -> Array:
    """Return the recipe's values in the request's dtype. This deals with bool and complex, so that no recipe has to."""
    if not request.size:
        return np.zeros(request.shape, STORAGE[request.dtype])
    if request.dtype == "bool":
        shares_of_true = 0.5, 0.5, 1 / request.size, 1 - 1 / request.size
        return request.rng.random(request.shape, np.float32) < request.pick(shares_of_true)
    if request.dtype in COMPLEX:
        part = PARTS[request.dtype]
        # The parts may be of different kinds, as on an axis, along a branch cut or far up beside it.
        recipes = recipe, request.pick((recipe, recipe, recipe, ordinary, small_integers, log_uniform))
        parts = [make(each, replace(request, dtype=part)) for each in maybe_reversed(request.pick, recipes, 2)]
        return np.stack(parts, -1).view(request.dtype)[..., 0]
    return cast(recipe(request), request.dtype)
