"""Operands and parameters for numerical and special functions beyond the standard, and FFTs."""

import math
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.model import Shape
from difffuzz.operators.numeric.fourier import NORMS
from difffuzz.operators.numeric.products import EQUATIONS, indices
from difffuzz.operators.record import Operator
from difffuzz.strategies import calls, shapes
from difffuzz.strategies.calls import Sketch
from difffuzz.strategies.signature import Pick, Slot, Step, one_in

SHORT = (1, 2, 3, 4, 2, 3, 5)
MOST_PRODUCTS = 300_000
POWERS_OF_TWO = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)
SMOOTH = (6, 9, 10, 12, 15, 25, 49, 60, 100, 121, 360, 1000)
PRIMES = (3, 5, 7, 11, 13, 17, 31, 97, 127, 257, 1009)
FFT_LENGTHS = (*(*POWERS_OF_TWO, *SMOOTH, *PRIMES, 2 * 101) * 2, 4096, 4099, 16384)


def ldexp(pick: Pick, op: Operator, dtype: str) -> Step:
    """Half the time the exponents span the dtype's whole range, twice over, as the mantissa may be at either end."""
    form, full = FORMATS[dtype], shapes.shape(pick)
    span = int(math.log2(form.largest) - math.log2(form.tiny)) + 2
    domain = (lambda values: (values.astype(np.int64) * 37 + span) % (2 * span) - span) if one_in(pick, 2) else None
    x, exponent = Slot(full, dtype), Slot(full, pick(("int32", "int32", "int32", "int64", "int16", "int8", "uint8")))
    pairing = pick(calls.PAIRINGS)
    if pairing == "scalar left":
        x = pick((Slot((), "float64", "python"), Slot((), "int64", "python"), Slot((), dtype)))
    elif pairing == "scalar right":
        exponent = pick((Slot((), "int64", "python"), Slot((), exponent.dtype, "numpy"), Slot((), exponent.dtype)))
    elif pairing == "broadcast":
        exponent = replace(exponent, shape=shapes.broadcastable(pick, full))
    return Step(op.name, (x, replace(exponent, domain=domain)))


def nan_to_num(pick: Pick, op: Operator, dtype: str) -> Step:
    params = {
        "nan": pick((0.0, 0.0, 1.0, -2.5, 0.1)),
        "posinf": pick((None, None, 0.0, 1000.0, -1.0)),
        "neginf": pick((None, None, 0.0, -1000.0, 1.0)),
    }
    return replace(calls.unary(pick, op, dtype), params=params)


def polygamma(pick: Pick, op: Operator, dtype: str) -> Step:
    return replace(calls.unary(pick, op, dtype), params={"n": pick((1, 1, 2, 2, 3, 0, 4, 10))})


def mostly_positive(pick: Pick, op: Operator, dtype: str) -> Step:
    """For a function of two positive numbers, which would otherwise be outside its domain three times in four."""
    slots = calls.pair(pick, op, dtype, shapes.shape(pick))
    return Step(op.name, slots if one_in(pick, 4) else tuple(replace(slot, domain=np.abs) for slot in slots))


def _with_nans(sketch: Sketch) -> Sketch:
    """Few recipes give more than a stray NaN, so scatter some more, up to whole lanes of them."""

    def holed(pick: Pick, op: Operator, dtype: str) -> Step:
        step, share, seed = sketch(pick, op, dtype), pick((0, 0.02, 0.3, 0.3, 0.9)), pick(range(64))

        def domain(values: Array) -> Array:
            return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)

        args = tuple(replace(arg, domain=domain) for arg in step.args if isinstance(arg, Slot))
        return Step(op.name, args, {name: step.params[name] for name in op.params})

    return holed


def diff(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    return Step(
        op.name, (Slot(shape, dtype),), {"n": pick((1, 1, 1, 2, 3, 0, 5)), "axis": shapes.axis(pick, len(shape))}
    )


def searchsorted(pick: Pick, op: Operator, dtype: str) -> Step:
    haystack = Slot(
        shapes.shape(pick, (1,)), dtype, domain=lambda values: np.sort(np.where(values == values, values, 0))
    )
    needles = calls.scalar_for(pick, op, dtype) if one_in(pick, 5) else Slot(shapes.shape(pick, most=1000), dtype)
    return Step(op.name, (haystack, needles), {"side": pick(("left", "right"))})


def vector_norm(pick: Pick, op: Operator, dtype: str) -> Step:
    order = pick((2, 2, 2, 2, 1, "inf", 3, 0, 0.5, -1, "neg_inf"))
    step = (calls.reduction if order in (0, 0.5, 1, 2, 3) else calls.extreme)(pick, op, dtype)
    return replace(step, params={**step.params, "ord": order})


def _pair(pick: Pick, op: Operator, dtype: str, a: Shape, b: Shape) -> tuple[Slot, Slot]:
    """Now and then the same array twice, for which BLAS has other routines, or two dtypes."""
    seed = pick(range(64)) if 1 in (math.prod(a), math.prod(b)) and not one_in(pick, 3) else None
    first = _factor(a, dtype, seed)
    if a == b and one_in(pick, 6):
        return first, first
    return first, _factor(b, pick(op.dtypes) if one_in(pick, 16) else dtype, seed)


def _factor(shape: Shape, dtype: str, seed: int | None) -> Slot:
    """A single element may be passed to BLAS as a scale factor, with fast paths for 0 and ±1 that skip an infinity."""
    if seed is None:
        return Slot(shape, dtype)
    rng = np.random.default_rng(seed)

    def domain(values: Array) -> Array:
        if math.prod(shape) == 1:
            return rng.integers(-1, 2, values.shape)
        return np.where(rng.random(values.shape) < 0.2, np.inf, values) if dtype in FORMATS else values

    return Slot(shape, dtype, domain=domain)


def _short_axes(pick: Pick, counts: tuple[int, ...], products: int) -> Shape:
    """Extra axes for an operation that takes so many products without them."""
    sides = tuple(pick(SHORT) for _ in range(pick(counts)))
    return sides if math.prod(sides) ** 2 * products < MOST_PRODUCTS else (1,) * len(sides)


def dot(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = calls.matrix_sizes(pick)
    length = 1 if one_in(pick, 5) else length  # One element is treated as a scalar.
    stack = _short_axes(pick, (1,), rows * length * columns)
    left, right = ((), (length,), (rows, length), (*stack, rows, length)), ((), (length,), (length, columns))
    ranks = pick(
        ((1, 1), (1, 1), (1, 1), (1, 2), (1, 2), (2, 1), (2, 1), (2, 2), (2, 2), (3, 1), (2, 3), (3, 3), (0, 2))
    )
    return Step(op.name, _pair(pick, op, dtype, left[ranks[0]], (*right, (*stack, length, columns))[ranks[1]]))


def inner(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = calls.matrix_sizes(pick)
    a, b = ((*pick(((), (side,), (2, side))), length) for side in (rows, columns))
    return Step(op.name, _pair(pick, op, dtype, a, b))


def outer(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, _, columns = calls.matrix_sizes(pick)
    return Step(op.name, _pair(pick, op, dtype, (rows,), (columns,)))


def tensordot(pick: Pick, op: Operator, dtype: str) -> Step:
    rows, length, columns = calls.matrix_sizes(pick)
    summed = () if one_in(pick, 8) else (length, *_short_axes(pick, (0, 1, 1, 2), rows * length * columns))
    a, b = [*pick(((rows,), (rows,), ())), *summed], [*summed, *pick(((columns,), (columns,), ()))]
    if not summed or one_in(pick, 2):
        return Step(op.name, _pair(pick, op, dtype, tuple(a), tuple(b)), {"axes": len(summed)})
    left, right = _shuffled(pick, len(a)), _shuffled(pick, len(b))
    axes = tuple(left.index(len(a) - len(summed) + i) for i in range(len(summed)))
    params = {"axes": (axes, tuple(right.index(i) for i in range(len(summed))))}
    return Step(op.name, _pair(pick, op, dtype, tuple(a[i] for i in left), tuple(b[i] for i in right)), params)


def _shuffled(pick: Pick, count: int) -> list[int]:
    order = list(range(count))
    return [order.pop(pick(range(len(order)))) for _ in range(count)]


def einsum(pick: Pick, op: Operator, dtype: str) -> Step:
    equation = pick(EQUATIONS)
    operands, _ = indices(equation)
    sizes = dict(zip("jik", calls.matrix_sizes(pick)))
    sizes["i"] = min(sizes["i"], 300) if "ii" in equation else sizes["i"]
    sizes |= {letter: pick(SHORT[:3]) for letter in "bdhl" if letter in equation}
    a, *b = (tuple(sizes[letter] for letter in letters) for letters in operands)
    return Step(op.name, _pair(pick, op, dtype, a, b[0]) if b else (Slot(a, dtype),), {"equation": equation})


def _vectors(pick: Pick, op: Operator, dtype: str, full: Shape, axis: int) -> Step:
    """Two stacks of vectors, of which either may be broadcast along the other axes."""
    smaller = tuple(size if each == axis % len(full) or one_in(pick, 2) else 1 for each, size in enumerate(full))
    a, b = pick(((full, full), (full, full), (full, smaller), (smaller, full)))
    return Step(op.name, _pair(pick, op, dtype, a, b), {"axis": axis})


def vecdot(pick: Pick, op: Operator, dtype: str) -> Step:
    full = shapes.shape(pick, shapes.RANKS)
    return _vectors(pick, op, dtype, full, pick((-1, *range(-len(full), 0))))


def cross(pick: Pick, op: Operator, dtype: str) -> Step:
    stack = shapes.shape(pick, (0, 1, 1, 1, 2, 2, 3), most=20_000)
    place = pick((len(stack), *range(len(stack) + 1)))
    return _vectors(pick, op, dtype, (*stack[:place], 3, *stack[place:]), place - len(stack) - 1)


def trace(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = (*_short_axes(pick, (0, 0, 0, 1, 2), 1), pick(calls.MATRIX_SIDES), pick(calls.MATRIX_SIDES))
    return Step(op.name, (Slot(shape, dtype),), {"offset": pick((0, 0, 0, 0, 1, -1, 3, -70))})


def fft(pick: Pick, op: Operator, dtype: str) -> Step:
    """The transform's length is that of the axis, or `n` cuts or pads the axis to it."""
    length, n = pick(FFT_LENGTHS), None
    size = length // 2 + 1 if op.name == "irfft" else length
    if one_in(pick, 3) or (op.name == "irfft" and length % 2):
        n, size = length, pick((size, size, size + 1, max(size - 1, 1), 2 * size, size // 2 + 1))
    stack = [pick((1, 2, 3, 4, 5, 8, 17) if length < 40 else (1, 2, 4)) for _ in range(pick((0, 0, 1, 1, 2)))]
    place = pick((len(stack), *range(len(stack) + 1)))
    params = {"n": n, "axis": pick((place - len(stack) - 1, place)), "norm": pick(("backward", *NORMS))}
    return Step(op.name, (Slot((*stack[:place], size, *stack[place:]), dtype),), params)


SKETCHES: dict[str, Sketch] = {
    **{each.__name__: each for each in (ldexp, nan_to_num, polygamma, mostly_positive, diff, searchsorted)},
    **{each.__name__: each for each in (dot, inner, outer, tensordot, einsum, vecdot, cross, trace, vector_norm, fft)},
    "frexp": calls.unary,
    "nan_reduction": _with_nans(calls.reduction),
    "nan_extreme": _with_nans(calls.extreme),
    "nan_scan": _with_nans(calls.scan),
}
