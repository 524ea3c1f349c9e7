"""Known ways to go wrong. Each marks the elements that it predicts. Policies and causes are built from these."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOAT8, FORMATS, INTEGERS, NARROW, Array, cast, limits, rounded
from difffuzz.case.edit import map_values, retyped, with_call
from difffuzz.case.model import Case
from difffuzz.oracle.comparison import Comparison, Masks, any_of

SUMS = ("reduction", "scan", "linalg", "convolution", "pooling")  # Families.
NARROWED = "scalar-narrowed"  # It happens before any operator is called, to whichever operand is the scalar.
Model = Callable[[Comparison], Masks]


def nothing(comparison: Comparison) -> Masks:
    return [np.zeros(got.shape, bool) for got in comparison.got]


def flushes_subnormals(comparison: Comparison) -> Masks:
    """Take subnormals for zero. Arithmetic does that while copies do not, so each input may go either way."""
    views = comparison.case.views
    floats = [number for number, view in enumerate(views) if comparison.case.dtype_of(view) in FORMATS]
    if not floats and comparison.dtype not in FORMATS:
        return nothing(comparison)
    subsets = [floats, []]
    if len(floats) > 1:
        subsets += [[number] for number in floats[:3]]
    flushed = (tuple(number in subset for number in range(len(views))) for subset in subsets)
    return comparison.explained_by(*(replace(comparison.reading, flush=each) for each in flushed))


def wraps_operands(comparison: Comparison) -> Masks:
    """Wrap an integer that the working dtype cannot hold, before it is used."""
    mixed = any(comparison.case.dtype_of(view) != comparison.dtype for view in comparison.case.inputs)
    if not mixed or comparison.dtype not in INTEGERS:
        return nothing(comparison)
    return comparison.explained_by(replace(comparison.reading, wrap=True))


def narrows_a_scalar(comparison: Comparison) -> Masks:
    """Convert a scalar to the array's dtype or to 32 bits before it is used. The array may follow a float."""
    case, masks = comparison.case, nothing(comparison)
    scalars, arrays = ([view for view in case.inputs if bool(view.scalar) == wanted] for wanted in (True, False))
    if not (scalars and arrays and case.elementwise) or case.nest or any(x.dtype in COMPLEX for x in case.buffers):
        return masks
    is_a_float = any(case.dtype_of(view) in FORMATS for view in scalars)

    def converted(narrow: str) -> Case:
        return map_values(case, scalars, lambda x, _: cast(x, narrow))

    ways = [converted(case.dtype_of(arrays[0])), converted("float32" if is_a_float else "int32")]
    if is_a_float:
        dtypes = {dtype for dtype, _ in case.buffers}
        ways.append(functools.reduce(lambda each, dtype: retyped(each, dtype, "float32"), dtypes, ways[-1]))
    for other in map(comparison.against, ways):
        masks = [x | (right & np.isfinite(each.rad)) for x, right, each in zip(masks, other.right, other.expected())]
    return masks


def accumulates_narrowly(comparison: Comparison) -> Masks:
    """Accumulate in a half type or in float8, without widening it."""
    if comparison.dtype not in NARROW or comparison.case.elementwise:
        return nothing(comparison)
    case, operator = comparison.case, comparison.operator
    masks = comparison.explained_by(narrow := replace(comparison.reading, narrow=True))
    is_a_sum = operator.family in SUMS and not (operator.multiplies or case.gradient or len(case.calls) > 1)
    if not (is_a_sum and any_of(masks)):
        return masks
    # A sum that may leave the half type's range has no bound. But it either does leave it, or keeps to the usual one.
    lost = ~np.isfinite(comparison.got[0]) | (comparison.got[0] == 0)
    return [masks[0] & (lost | comparison.explained_by(replace(narrow, no_overflow=True))[0])]


def saturates(comparison: Comparison) -> Masks:
    """Give the dtype's limit for what lies beyond it."""
    # An operand that is rounded to float8 first has lost its size, and perhaps its sign.
    via = (None,) * len(comparison.case.views) if comparison.dtype in FLOAT8 else ()
    outputs = zip(comparison.outcome.outputs, comparison.got, comparison.expected(replace(comparison.reading, via=via)))
    return [_saturated(got, expected.mid, dtype) for (dtype, _), got, expected in outputs]


def _saturated(got: Array, mid: Array, dtype: str) -> Array:
    if dtype in INTEGERS:
        low, high = limits(dtype)
        return np.asarray(((got == high) & (mid > high)) | ((got == low) & (mid < low)), bool)
    if dtype in FLOAT8:
        return np.isinf(rounded(mid, dtype)) & (got == np.sign(mid) * FORMATS[dtype].largest)
    if dtype in FORMATS:
        return np.isinf(cast(mid, dtype)) & np.isfinite(mid) & (np.abs(got) == FORMATS[dtype].largest)
    return np.zeros(got.shape, bool)


def swaps_operands(comparison: Comparison) -> Masks:
    call = comparison.case.call
    if not comparison.operator.elementwise or len(call.args) != 2 or comparison.case.gradient:
        return nothing(comparison)
    swapped = comparison.against(with_call(comparison.case, args=call.args[::-1]))
    decided = [np.isfinite(expected.rad) for expected in swapped.expected()]
    return list(map(np.logical_and, swapped.right, decided))


def drops_an_imaginary_part(comparison: Comparison) -> Masks:
    """Take a complex scalar for its real part."""
    case = comparison.case
    scalars = [view for view in case.inputs if view.scalar and case.dtype_of(view) in COMPLEX]
    return comparison.against(map_values(case, scalars, lambda x, _: x.real)).right if scalars else nothing(comparison)


def unsigns_zero(comparison: Comparison) -> Masks:
    outputs = zip(comparison.outcome.outputs, comparison.got, comparison.expected())
    return [np.asarray((got == 0) & (cast(expected.mid, dtype) == 0)) for (dtype, _), got, expected in outputs]


def reorders_a_slice(comparison: Comparison, marks: Callable[[Array], Array]) -> Array:
    """Mark the sorted slices that have a marked element, and that still hold the same elements in some order."""
    values, axis = comparison.first_operand, comparison.case.call.params["axis"]
    if axis >= 0:  # The rows come first.
        axis += 1
    gives_indices = comparison.case.op.startswith("arg")
    own = np.indices(values.shape, sparse=True)[axis] if gives_indices else np.sort(values, axis)
    ranked = np.sort(comparison.got[0], axis)
    kept = np.all((ranked == own) | (np.isnan(ranked) & np.isnan(own)), axis, keepdims=True)
    return kept & marks(values).any(axis, keepdims=True)


# By the names that causes and users' policies have for them.
BEHAVIOURS: dict[str, Model] = {
    "signed-zero": unsigns_zero,
    "saturates": saturates,
    "scalar-wrapped": wraps_operands,
    NARROWED: narrows_a_scalar,
    "imaginary-part-dropped": drops_an_imaginary_part,
    "operands-swapped": swaps_operands,
    "subnormals-flushed": flushes_subnormals,
    "narrow-accumulator": accumulates_narrowly,
}
