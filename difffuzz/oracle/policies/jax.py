"""What JAX does on purpose."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, INTEGERS, limits
from difffuzz.case.model import View
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _flushes_subnormals(c: Comparison) -> Masks:
    """A complex function is many real steps, of which only some flush a part that is subnormal, or is once halved."""
    masks = models.flushes_subnormals(c)
    if c.reading.dtype not in COMPLEX or not (c.operator.family == "function" or c.case.op == "pow"):
        return masks
    for view in c.case.inputs if c.case.elementwise else ():
        for part in (c.operand(view).real, c.operand(view).imag):
            masks[0] = masks[0] | ((part != 0) & (np.abs(part) < 2 * FORMATS[c.reading.dtype].normal))
    return masks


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
