"""Policies of the core operators."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, INTEGERS, limits
from difffuzz.case.model import View
from difffuzz.exact.arrays import axes_of
from difffuzz.operators.evaluate import is_elementwise
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _flushes_subnormals(c: Comparison) -> Masks:
    """A complex function is many real steps, of which only some flush a part that is subnormal, or is once halved."""
    masks = models.flushes_subnormals(c)
    if c.reading.dtype not in COMPLEX or not (c.operator.family == "function" or c.case.op == "pow"):
        return masks
    for view in c.case.inputs if is_elementwise(c.case) else ():
        for part in (c.operand(view).real, c.operand(view).imag):
            masks[0] = masks[0] | ((part != 0) & (np.abs(part) < 2 * FORMATS[c.reading.dtype].normal))
    return masks


def _integer_power_overflows(c: Comparison) -> Masks:
    if c.reading.dtype not in INTEGERS:
        return models.nothing(c)
    base, exponent = (c.operand(view).astype(np.float64) for view in c.case.call.args if isinstance(view, View))
    low, high = limits(c.reading.dtype)
    return [np.broadcast_to((base**exponent >= float(high + 1)) | (base**exponent < low), c.got[0].shape)]


def _half_sum_off_the_fast_axis(c: Comparison) -> Masks:
    if len(c.case.calls) > 1:  # The layout of an earlier call's result is numpy's choice.
        return models.accumulates_narrowly(c)
    (view,) = c.case.inputs
    axes = axes_of(c.case.call.params["axis"], len(view.shape))
    long_axes = [axis for axis, size in enumerate(view.shape) if size > 1]
    along_one_fast_run = len(long_axes) <= 1 or (view.packed and set(long_axes) <= set(axes))
    return models.nothing(c) if along_one_fast_run else models.accumulates_narrowly(c)


def _overflows_with_exp(c: Comparison) -> Masks:
    """Past the point where exp(|x|) overflows, though half of it would still fit."""
    dtype = c.reading.dtype
    if dtype not in FLOATS or c.case.gradient:
        return models.nothing(c)
    mid = c.expected()[0].mid
    return [(np.abs(mid) > FORMATS[dtype].largest / 2.001) & (c.got[0] == np.sign(mid) * np.inf)]


def _stays_an_integer(c: Comparison) -> Masks:
    return [np.asarray(c.outcome.outputs[0].dtype == c.case.dtype)]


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
    Policy(
        "scalar-wraps",
        "torch",
        "An integer scalar or 0-d operand is wrapped into the array's dtype, in comparisons too.",
        "https://github.com/pytorch/pytorch/pull/78881",
        models.wraps_operands,
    ),
    Policy(
        "early-overflow",
        "torch",
        "sinh and cosh round very large results to infinity.",
        "the docstrings of torch.sinh and torch.cosh",
        _overflows_with_exp,
        ops=("sinh", "cosh"),
    ),
    Policy(
        "half-sum-stalls",
        "numpy",
        "A float16 sum that does not follow the fast axis adds term by term in float16.",
        "the notes in the docstring of numpy.sum",
        _half_sum_off_the_fast_axis,
        ops=("sum",),
        in_chains=True,
    ),
    Policy(
        "integer-reciprocal",
        "numpy",
        "The reciprocal of an integer is an integer.",
        "the notes in the docstring of numpy.reciprocal",
        _stays_an_integer,
        ops=("reciprocal",),
        dtype=True,
    ),
    Policy(
        "half-accumulator",
        "numpy",
        "Running sums, products, traces and variances are accumulated in the input's own dtype.",
        "the docstrings of numpy.cumsum, cumprod, prod, trace, var and std",
        models.accumulates_narrowly,
        ops=("cumulative_sum", "cumulative_prod", "prod", "trace", "var", "std"),
        in_chains=True,
    ),
    Policy(
        "uint8-truth",
        "torch",
        "any and all of a uint8 array give uint8.",
        "the docstrings of torch.any and torch.all",
        lambda c: [np.asarray(c.outcome.outputs[0].dtype == c.case.dtype == "uint8")],
        ops=("any", "all"),
        dtype=True,
    ),
]
