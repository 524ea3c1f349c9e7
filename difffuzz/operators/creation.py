"""Arrays that are made from numbers. The numbers keep their own dtypes, as a library is given them unrounded."""

import math
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import ALL, FLOATS, FORMATS, HALVES, NUMBERS, STORAGE, Array, cast, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Arithmetic, Ball
from difffuzz.operators.elementwise.fast_forms import scipy
from difffuzz.operators.elementwise.parts import PI, number
from difffuzz.operators.validate import require

MOST_CREATED = 2**20  # Elements.
LINE_ROUNDINGS = 5  # Of the ends, their distance, the step, its multiple and the sum.


def floats_for(integers: Arithmetic) -> Arithmetic:
    """Return the narrowest float arithmetic that any library takes these integers to."""
    return replace(integers, dtype="float64" if STORAGE[integers.dtype].itemsize == 8 else "float32", narrow=False)


def _arithmetic(x: Ball, dtype: str) -> Arithmetic:
    """Return the arithmetic of the result. Here a `dtype` parameter asks for no narrow accumulator."""
    return replace(x.math, dtype=dtype, narrow=False)


def _number(x: Ball) -> Any:
    require(not x.shape and x.mid.dtype.kind != "c" and math.isfinite(x.mid), "it takes finite real numbers")
    return float(x.mid) if x.math.floating else int(x.mid)


def _length(x: Ball) -> int:
    require(not x.math.floating and 0 <= _number(x) <= MOST_CREATED, f"a length is an integer up to {MOST_CREATED}")
    return int(x.mid)


def _passed(arithmetic: Arithmetic, values: Array) -> Ball:
    """Bound numbers that are only cast, which for a half type may be by way of float32."""
    exact = arithmetic.exactly(values)
    return exact.widened(np.abs(cast(exact.mid, "float64" if arithmetic.dtype == "float64" else "float32") - exact.mid))


def arange(start: Ball, stop: Ball, step: Ball, dtype: str) -> Ball:
    """Count from `start` by `step`. The length is the ceiling of (stop - start) / step, for floats in float64."""
    arithmetic, (first, end, stride) = _arithmetic(start, dtype), map(_number, (start, stop, step))
    integers = not any(each.math.floating for each in (start, stop, step))
    require(stride != 0 and (integers or arithmetic.floating), "the step is 0, or the dtype cannot hold the numbers")
    require(not arithmetic.floating or abs(first) + abs(end) < 2**53, "float64 cannot count so far")
    count = max(-((first - end) // stride) if integers else math.ceil((end - first) / stride), 0)
    require(count <= MOST_CREATED, f"it may have {MOST_CREATED} elements")
    if not arithmetic.floating:
        values, (low, high) = first + np.arange(count, dtype=object) * stride, limits(dtype)
        fits = all(low <= each <= high for each in (first, *values[-1:]))
        return arithmetic.exactly(values if fits else np.zeros(count, int)).undefined_at(np.full(count, not fits))
    way = np.arange(count) * np.longdouble(stride)
    size = (abs(first) + np.abs(way)).astype(arithmetic.carrier)
    exact = (first % 1 == 0 and stride % 1 == 0) & (size * FORMATS[dtype].unit <= 1)
    line = _in_halves(arithmetic, first, stride, count) if dtype in HALVES else _passed(arithmetic, first + way)
    unit = arithmetic.accumulator.unit if dtype in HALVES else arithmetic.unit
    lost = np.where(exact | (way == 0), 0, 4 * unit * size + arithmetic.tiny * np.arange(1, count + 1))
    return line.widened(lost).undecided(size > arithmetic.accumulator.largest).either_zero()


def _in_halves(arithmetic: Arithmetic, start: float, step: float, count: int) -> Ball:
    """Bound start + index * step in a half type, where each term may be rounded or not."""
    # A base that is rounded for a whole block is no term.

    def either(terms: list[Array]) -> list[Array]:
        rounded = (cast(each, arithmetic.dtype) for each in terms)
        return [*terms, *(np.where(np.isfinite(new), new, old) for new, old in zip(rounded, terms))]

    ways = [i * each for i in either([np.arange(float(count))]) for each in either([np.float64(step)])]
    values = [each + way for each in either([np.float64(start)]) for way in either(ways)]
    return arrays.between(np.min(values, 0), np.max(values, 0), arithmetic)


def evenly(arithmetic: Arithmetic, start: Any, stop: Any, count: int, endpoint: bool = True) -> Ball:
    """Return evenly spaced numbers, with exact ends."""
    # A kernel may step from either end, or mix the two, so each rounding is on the size of both.
    require(0 <= count <= MOST_CREATED, f"it may have from 0 to {MOST_CREATED} elements")
    steps = max(count - 1 if endpoint else count, 1)
    start, stop = np.longdouble(start), np.longdouble(stop)
    share, size = np.arange(count) / np.longdouble(steps), abs(start) + abs(stop)
    # Halving a short whole number again and again needs no rounding.
    short = start % 1 == stop % 1 == 0 and size * steps * FORMATS[arithmetic.dtype].unit <= 1
    exact = (share == 0) | (share == 1) | (short and steps & (steps - 1) == 0)
    lost = np.where(exact, 0, LINE_ROUNDINGS * arithmetic.unit * size + arithmetic.tiny * count)
    line = _passed(arithmetic, start * (1 - share) + stop * share).widened(lost.astype(arithmetic.carrier))
    return line.undecided(np.full(count, not size <= arithmetic.accumulator.largest)).either_zero()


def linspace(start: Ball, stop: Ball, num: int, endpoint: bool, dtype: str) -> Ball:
    """Space numbers evenly. numpy rounds an integer down and torch toward zero, so it is decided where both agree."""
    arithmetic, first, last = _arithmetic(start, dtype), _number(start), _number(stop)
    if arithmetic.floating:
        line = evenly(arithmetic, first, last, num, endpoint)
        return line.undefined_at(np.full(num, max(abs(first), abs(last)) > FORMATS[dtype].largest))
    require(first % 1 == last % 1 == 0, "the dtype cannot hold the ends")
    line, (low, high) = evenly(floats_for(arithmetic), first, last, num, endpoint), limits(dtype)
    return _as_integers(line, arithmetic, low <= min(first, last) and max(first, last) <= high)


def _as_integers(floats: Ball, integers: Arithmetic, fit: Array) -> Ball:
    """Make floats whole. They are decided where they fit, and where rounding down and toward zero agree."""
    below, above = np.floor(floats.mid - floats.spread), floats.mid + floats.spread
    sure = (below == np.trunc(above)) & fit
    return integers.exactly(np.where(sure, below, 0).astype(integers.dtype)).undecided(~sure)


def logspace(start: Ball, stop: Ball, num: int, endpoint: bool, base: float, dtype: str) -> Ball:
    require(base > 0, "the base must be positive")
    arithmetic = _arithmetic(start, dtype)
    if not arithmetic.floating:
        powers = logspace(start, stop, num, endpoint, base, floats_for(arithmetic).dtype)
        powers = powers.math.exactly(np.ones(num)) if base == 1 else powers  # IEEE 754 makes these exact.
        return _as_integers(powers, arithmetic, powers.mid < limits(dtype)[1])
    exponents = replace(linspace(start, stop, num, endpoint, dtype), unrounded=True)
    return f.power(arithmetic.constant(base), exponents).either_zero()


def geomspace(start: Ball, stop: Ball, num: int, endpoint: bool, dtype: str) -> Ball:
    arithmetic, first, last = _arithmetic(start, dtype), _number(start), _number(stop)
    require(first != 0 and last != 0 and (first > 0) == (last > 0), "the ends must have one sign")
    low, high = (f.log10(arithmetic.constant(abs(float(each)))) for each in (first, last))
    exponents = evenly(arithmetic, low.mid, high.mid, num, endpoint).widened(np.maximum(low.spread, high.spread))
    result = f.power(arithmetic.exactly(10), exponents)
    held = all(FORMATS[dtype].normal <= abs(each) <= FORMATS[dtype].largest for each in (first, last))
    return (result if first > 0 else -result).undefined_at(np.full(num, not held))


def full(value: Ball, shape: Shape, dtype: str) -> Ball:
    require(not value.shape and math.prod(shape) <= MOST_CREATED, "it takes one number, and a modest shape")
    return arrays.broadcast(value, shape)


def _diagonals(rows: Ball, columns: Ball) -> Array:
    """Return, for each element of a matrix, the number of its diagonal."""
    require(_length(rows) * _length(columns) <= MOST_CREATED, f"it may have {MOST_CREATED} elements")
    return np.arange(_length(columns)) - np.arange(_length(rows))[:, None]


def _mask(test: np.ufunc) -> Callable[..., Ball]:
    def reference(rows: Ball, columns: Ball, k: int, dtype: str) -> Ball:
        return _arithmetic(rows, dtype).exactly(test(_diagonals(rows, columns), k).astype(int))

    return reference


def _indices(test: np.ufunc) -> Callable[..., Ball]:
    """Make a reference that gives a triangle's row indices, above its column indices."""

    def reference(rows: Ball, columns: Ball, k: int, dtype: str) -> Ball:
        return _arithmetic(rows, dtype).exactly(test(_diagonals(rows, columns), k).nonzero())

    return reference


def _window(profile: Callable[..., Ball]) -> Callable[..., Ball]:
    """Make a window's reference. `profile` gets the share of the way through the window."""

    def reference(length: Ball, periodic: bool, dtype: str, **params: float) -> Ball:
        arithmetic, count = _arithmetic(length, dtype), _length(length)
        if count < 2:
            return arithmetic.exactly(np.ones(count))
        places = replace(arithmetic.exactly(np.arange(count)), unrounded=True)
        period = arithmetic.constant(count if periodic else count - 1)
        return profile(f.within(places / period, 1), **params).either_zero()

    return reference


def _cosines(*weights: float) -> Callable[[Ball], Ball]:
    def profile(share: Ball) -> Ball:
        result = number(share, weights[0])
        for turns, weight in enumerate(weights[1:], 1):
            result = result + number(share, weight) * f.cos(share * number(share, 2 * turns * PI))
        return result

    return profile


def _triangle(share: Ball) -> Ball:
    return 1 - f.absolute(share * 2 - 1)


# I0 as a function of its operand's square, which is smooth where the window ends.
_i0_of_root = f.Function(
    lambda square: scipy("i0")(np.sqrt(np.maximum(square, 0))),
    lambda square: mp.besseli(0, mp.sqrt(max(square, 0))),
)


def _kaiser(share: Ball, beta: float) -> Ball:
    offset, width = share * 2 - 1, share.lift(beta)
    # The root is rounded too, which is two roundings of its square.
    return _i0_of_root(f.within((1 - offset * offset) * width * width, 2)) / _i0_of_root(f.within(width * width, 2))


def _frequencies(real: bool) -> Callable[..., Ball]:
    def reference(length: Ball, d: float, dtype: str) -> Ball:
        arithmetic, count = _arithmetic(length, dtype), _length(length)
        require(count > 0 and d != 0, "it needs samples, and a spacing")
        turns = np.arange(count // 2 + 1) if real else (np.arange(count) + count // 2) % count - count // 2
        step = 1 / (arithmetic.constant(count) * d)
        return (replace(arithmetic.exactly(turns), unrounded=True) * step).either_zero()

    return reference


def _creation(name: str, draw: str, reference: Callable[..., Ball], params: dict[str, Any], **fields: Any) -> Operator:
    fields = {"dtypes": FLOATS, "ragged": True, "unpromoted": (0, 1, 2), "weight": 0.5, **fields}
    params = {**params, "dtype": fields["dtypes"][0]}
    return Operator(name, "creation", draw, reference, result="kept", params=params, creates=True, **fields)


SPACED = {"num": 50, "endpoint": True}
WINDOW = {"periodic": False}
INDICES = ("int64", "int32")

OPERATORS = [
    _creation("arange", "arange", arange, {}, dtypes=NUMBERS, weight=2, has_start_and_stop=True),
    _creation("linspace", "linspace", linspace, SPACED, dtypes=NUMBERS, ragged=False, weight=2),
    _creation("logspace", "logspace", logspace, {**SPACED, "base": 10.0}, dtypes=NUMBERS, ragged=False),
    _creation("geomspace", "geomspace", geomspace, SPACED, ragged=False),
    _creation("full", "full", full, {"shape": (1,)}, dtypes=ALL, ragged=False, unpromoted=()),
    _creation("eye", "diagonals", _mask(np.equal), {"k": 0}, dtypes=ALL),
    _creation("tri", "diagonals", _mask(np.less_equal), {"k": 0}, dtypes=ALL),
    _creation("tril_indices", "diagonals", _indices(np.less_equal), {"k": 0}, dtypes=INDICES),
    _creation("triu_indices", "diagonals", _indices(np.greater_equal), {"k": 0}, dtypes=INDICES),
    _creation("hanning", "taper", _window(_cosines(0.5, -0.5)), WINDOW, aliases=("hann_window",)),
    _creation("hamming", "taper", _window(_cosines(0.54, -0.46)), WINDOW, aliases=("hamming_window",)),
    _creation("blackman", "taper", _window(_cosines(0.42, -0.5, 0.08)), WINDOW, aliases=("blackman_window",)),
    _creation("bartlett", "taper", _window(_triangle), WINDOW, aliases=("bartlett_window",)),
    _creation("kaiser", "taper", _window(_kaiser), {**WINDOW, "beta": 12.0}, aliases=("kaiser_window",)),
    _creation("fftfreq", "frequencies", _frequencies(real=False), {"d": 1.0}),
    _creation("rfftfreq", "frequencies", _frequencies(real=True), {"d": 1.0}),
]
