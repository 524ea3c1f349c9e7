"""Known ways to go wrong, each as the elements that it predicts. Policies and causes are both built from these."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOAT8, FORMATS, INTEGERS, NARROW, Array, cast, limits, rounded
from difffuzz.case.edit import with_call, with_values
from difffuzz.oracle.comparison import Comparison, Masks, References, any_of

SUMS = ("reduction", "scan", "linalg", "convolution", "pooling")  # Families.
Model = Callable[[Comparison], Masks]


def nothing(c: Comparison) -> Masks:
    return [np.zeros(got.shape, bool) for got in c.got]


def flushes_subnormals(c: Comparison) -> Masks:
    """Arithmetic takes a subnormal for zero, while copies keep it, so each input may go either way."""
    views = c.case.views
    floats = [number for number, view in enumerate(views) if c.case.dtype_of(view) in FORMATS]
    if not floats and c.reading.dtype not in FORMATS:
        return nothing(c)
    subsets = [floats, []]
    if len(floats) > 1:
        subsets += [[number] for number in floats[:3]]
    flushed = (tuple(number in subset for number in range(len(views))) for subset in subsets)
    return c.explained_by(*(replace(c.reading, flush=each) for each in flushed))


def wraps_operands(c: Comparison) -> Masks:
    """An integer that the working dtype cannot hold is wrapped before it is used."""
    mixed = any(c.case.dtype_of(view) != c.reading.dtype for view in c.case.inputs)
    return c.explained_by(replace(c.reading, wrap=True)) if mixed and c.reading.dtype in INTEGERS else nothing(c)


def accumulates_narrowly(c: Comparison) -> Masks:
    if c.reading.dtype not in NARROW or c.case.elementwise:
        return nothing(c)
    masks = c.explained_by(narrow := replace(c.reading, narrow=True))
    is_a_sum = c.operator.family in SUMS and not (c.operator.multiplies or c.case.gradient or len(c.case.calls) > 1)
    if not (is_a_sum and any_of(masks)):
        return masks
    # A sum that may leave the half type's range has no bound. But it either does leave it, or keeps to the usual one.
    lost = ~np.isfinite(c.got[0]) | (c.got[0] == 0)
    return [masks[0] & (lost | c.explained_by(replace(narrow, no_overflow=True))[0])]


def saturates(c: Comparison) -> Masks:
    # An operand that is rounded to float8 first has lost its size, and perhaps its sign.
    reading = replace(c.reading, via=(None,) * len(c.case.views)) if c.reading.dtype in FLOAT8 else c.reading
    return [
        _saturated(got, expected.mid, dtype)
        for (dtype, _), got, expected in zip(c.outcome.outputs, c.got, c.expected(reading))
    ]


def _saturated(got: Array, mid: Array, dtype: str) -> Array:
    if dtype in INTEGERS:
        low, high = limits(dtype)
        return np.asarray(((got == high) & (mid > high)) | ((got == low) & (mid < low)), bool)
    if dtype in FLOAT8:
        return np.isinf(rounded(mid, dtype)) & (got == np.sign(mid) * FORMATS[dtype].largest)
    if dtype in FORMATS:
        return np.isinf(cast(mid, dtype)) & np.isfinite(mid) & (np.abs(got) == FORMATS[dtype].largest)
    return np.zeros(got.shape, bool)


def swaps_operands(c: Comparison) -> Masks:
    call = c.case.call
    if not c.operator.elementwise or len(call.args) != 2 or c.case.gradient:
        return nothing(c)
    swapped = Comparison(References(with_call(c.case, args=call.args[::-1])), c.outcome)
    decided = [np.isfinite(expected.rad) for expected in swapped.expected()]
    return list(map(np.logical_and, swapped.right, decided))


def drops_an_imaginary_part(c: Comparison) -> Masks:
    """A complex scalar is taken for its real part."""
    case = c.case
    for view in case.inputs:
        if view.scalar and case.dtype_of(view) in COMPLEX:
            case = with_values(case, view, case.read(view).real)
    if case is c.case:
        return nothing(c)
    return Comparison(References(case), c.outcome).right


def unsigns_zero(c: Comparison) -> Masks:
    return [
        np.asarray((got == 0) & (cast(each.mid, dtype) == 0))
        for (dtype, _), got, each in zip(c.outcome.outputs, c.got, c.expected())
    ]


# By the names that causes and users' policies have for them.
BEHAVIOURS: dict[str, Model] = {
    "signed-zero": unsigns_zero,
    "saturates": saturates,
    "scalar-wrapped": wraps_operands,
    "imaginary-part-dropped": drops_an_imaginary_part,
    "operands-swapped": swaps_operands,
    "subnormals-flushed": flushes_subnormals,
    "narrow-accumulator": accumulates_narrowly,
}
