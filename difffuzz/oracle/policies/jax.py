"""What JAX does on purpose."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, INTEGERS, Array, limits
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case, View
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.policies.record import Policy


def _flushes_subnormals(c: Comparison) -> Masks:
    masks = models.flushes_subnormals(c)
    if c.reading.dtype in COMPLEX and c.case.elementwise and (c.operator.family == "function" or c.case.op == "pow"):
        masks[0] = masks[0] | _flushes_in_some_steps(c)
    return masks


def _flushes_in_some_steps(c: Comparison) -> Array:
    """A complex function is many real steps, of which only some flush a part that is subnormal, or is once halved.

    So each part of the result is that of the call with some such parts flushed, or is lost where that call has a pole.
    """
    case, dtype, got = c.case, c.reading.dtype, c.got[0]
    affected, cases = np.False_, [case]
    for view in (each for each in case.inputs if case.dtype_of(each) in COMPLEX):
        for part in "real", "imag":
            sizes = np.abs(getattr(case.read(view), part))
            if (small := (sizes > 0) & (sizes < 2 * FORMATS[dtype].normal)).any():
                affected = affected | small[c.rows].reshape(c.operand(view).shape)
                cases += [_zeroed(each, view, part, small, sign) for each in cases for sign in (0.0, -0.0)]
    real = imaginary = np.False_
    singular = np.abs(c.operand(case.inputs[0])) < 4 * FORMATS[dtype].normal  # Its direction is then 0 / 0.
    for each in cases if affected.any() else ():
        expected = Comparison(References(each), c.outcome).expected()[0]
        reach = 2 * (expected.rad + FORMATS[dtype].unit * np.abs(expected.mid) + FORMATS[dtype].normal)
        real = real | (np.abs(got.real - expected.mid.real) <= reach)
        imaginary = imaginary | (np.abs(got.imag - expected.mid.imag) <= reach)
        singular = singular | ~(np.abs(expected.mid) + expected.rad <= FORMATS[dtype].largest)
    return affected & ((real & imaginary) | (singular & ~np.isfinite(got)))


def _zeroed(case: Case, view: View, part: str, small: Array, zero: float) -> Case:
    """A test of such a part's sign sees a zero too, so it may end on either side of a branch cut."""
    values = case.read(view).copy()
    getattr(values, part)[small] = zero
    return with_values(case, view, values)


def _integer_power_overflows(c: Comparison) -> Masks:
    if c.reading.dtype not in INTEGERS:
        return models.nothing(c)
    base, exponent = (c.operand(view).astype(np.float64) for view in c.case.call.args if isinstance(view, View))
    low, high = limits(c.reading.dtype)
    return [np.broadcast_to((base**exponent >= float(high + 1)) | (base**exponent < low), c.got[0].shape)]


POLICIES = [
    Policy(
        "subnormals-flushed",
        "jax",
        "XLA takes subnormal inputs and results for zero.",
        "https://github.com/jax-ml/jax/issues/16200",
        _flushes_subnormals,
    ),
    Policy(
        "integer-power-overflow",
        "jax",
        "An integer power that overflows is implementation-defined.",
        "https://github.com/jax-ml/jax/issues/10692",
        _integer_power_overflows,
        ops=("pow",),
    ),
]
