"""What JAX does on purpose."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, INTEGERS, Array, limits
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case, View
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _flushes_subnormals(comparison: Comparison) -> Masks:
    masks = models.flushes_subnormals(comparison)
    has_many_steps = comparison.operator.family == "function" or comparison.case.op == "pow"
    if comparison.dtype in COMPLEX and comparison.case.elementwise and has_many_steps:
        masks[0] = masks[0] | _flushes_in_some_steps(comparison)
    return masks


def _flushes_in_some_steps(comparison: Comparison) -> Array:
    """Predict a complex function, of whose real steps only some flush a part that is subnormal, or is once halved.

    Each part of the result is that of the call with some such parts flushed, or is lost where that call has a pole.
    """
    case, dtype, got = comparison.case, comparison.dtype, comparison.got[0]
    affected, cases = np.False_, [case]
    for view in (each for each in case.inputs if case.dtype_of(each) in COMPLEX):
        for part in "real", "imag":
            sizes = np.abs(getattr(case.read(view), part))
            if (small := (sizes > 0) & (sizes < 2 * FORMATS[dtype].normal)).any():
                affected = affected | small[comparison.rows].reshape(comparison.operand(view).shape)
                cases += [_zeroed(each, view, part, small, sign) for each in cases for sign in (0.0, -0.0)]
    if not affected.any():
        return np.False_
    real = imaginary = np.False_
    singular = np.abs(comparison.operand(case.inputs[0])) < 4 * FORMATS[dtype].normal  # Its direction is then 0 / 0.
    for each in cases:
        expected = comparison.against(each).expected()[0]
        reach = 2 * (expected.rad + FORMATS[dtype].unit * np.abs(expected.mid) + FORMATS[dtype].normal)
        real = real | (np.abs(got.real - expected.mid.real) <= reach)
        imaginary = imaginary | (np.abs(got.imag - expected.mid.imag) <= reach)
        singular = singular | ~(np.abs(expected.mid) + expected.rad <= FORMATS[dtype].largest)
    return affected & ((real & imaginary) | (singular & ~np.isfinite(got)))


def _zeroed(case: Case, view: View, part: str, small: Array, zero: float) -> Case:
    """Flush these parts. A test of their sign sees a zero too, so they may end on either side of a branch cut."""
    values = case.read(view).copy()
    getattr(values, part)[small] = zero
    return with_values(case, view, values)


def _flushes_in_float16(comparison: Comparison) -> Masks:
    """XLA widens float16 and so keeps its subnormals, but these two operators flush them on purpose."""

    def is_subnormal(values: Array) -> Array:
        return (values != 0) & (np.abs(values) < FORMATS["float16"].normal)

    case = comparison.case
    source, flushed = case.cotangent or case.inputs[0], np.False_
    if not case.nest or source.shape == comparison.got[0].shape[1:]:  # Otherwise an element is a sum of several.
        flushed = is_subnormal(comparison.operand(source))
    pairs = zip(comparison.got, comparison.expected())
    return [(flushed | is_subnormal(expected.mid)) & (got == 0) for got, expected in pairs]


def _integer_power_overflows(comparison: Comparison) -> Masks:
    arguments = (view for view in comparison.case.call.args if isinstance(view, View))
    base, exponent = (comparison.operand(view).astype(np.float64) for view in arguments)
    low, high = limits(comparison.dtype)
    return [np.broadcast_to((base**exponent >= float(high + 1)) | (base**exponent < low), comparison.got[0].shape)]


POLICIES = [
    Policy("subnormals-flushed", "jax",
           "On the CPU, XLA takes subnormal inputs and results for zero.",
           "https://github.com/jax-ml/jax/issues/16200", _flushes_subnormals, only_cpu=True),
    Policy("half-subnormals-flushed", "jax",
           "From JAX 0.12, frexp and ldexp take float16 subnormals for zero too.",
           "the docstrings of jax.numpy.frexp and jax.numpy.ldexp", _flushes_in_float16, ops=("frexp", "ldexp"),
           works_in=("float16",)),
    Policy("integer-power-overflow", "jax",
           "An integer power that overflows is implementation-defined.",
           "https://github.com/jax-ml/jax/issues/10692", _integer_power_overflows, ops=("pow",), works_in=INTEGERS),
]  # fmt: skip
