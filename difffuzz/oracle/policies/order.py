"""What the frameworks do on purpose in order statistics, samples and creation."""

import numpy as np

from difffuzz.case.dtypes import FLOATS, cast, ulp
from difffuzz.case.model import View
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _steps_by_a_rounded_difference(c: Comparison) -> Masks:
    dtype = c.reading.dtype
    if dtype not in FLOATS:
        return models.nothing(c)
    start, _, step = (c.operand(view).astype(np.float64) for view in c.case.call.args if isinstance(view, View))
    first, second = (cast(each, dtype).astype(np.longdouble) for each in (start, start + step))
    way = np.arange(c.got[0].shape[1]) * (second - first)
    return [np.abs(c.got[0] - (first + way)) <= 2 * ulp(np.abs(first) + np.abs(way), dtype)]


def _half_sum_across_rows(c: Comparison) -> Masks:
    """A vector has only the fast axis."""
    return models.accumulates_narrowly(c) if len(c.case.inputs[0].shape) > 1 else models.nothing(c)


def _a_negative_nan_is_least(c: Comparison) -> Masks:
    """Only in a lane that has one, and that still holds the same elements."""
    if c.case.dtype not in FLOATS or c.case.gradient:
        return models.nothing(c)
    values, axis = c.operand(c.case.inputs[0]), c.case.call.params["axis"]
    axis += axis >= 0  # The rows come first.
    own = np.sort(values, axis) if c.case.op == "partition" else np.indices(values.shape, sparse=True)[axis]
    ranked = np.sort(c.got[0], axis)
    kept = np.all((ranked == own) | (np.isnan(ranked) & np.isnan(own)), axis, keepdims=True)
    lanes = kept & np.any(np.isnan(values) & np.signbit(values), axis, keepdims=True)
    return [np.broadcast_to(lanes, got.shape) for got in c.got]


POLICIES = [
    Policy(
        "rounded-step",
        "numpy",
        "arange steps by the difference of its first two elements, once each is rounded to the dtype.",
        "the warnings in the docstring of numpy.arange",
        _steps_by_a_rounded_difference,
        ops=("arange",),
    ),
    Policy(
        "interpolates-in-float64",
        "numpy",
        "interp gives float64 for any real operands.",
        "the docstring of numpy.interp",
        lambda c: [np.asarray(c.outcome.outputs[0].dtype == "float64")],
        ops=("interp",),
        dtype=True,
    ),
    Policy(
        "half-running-logarithm",
        "numpy",
        "The accumulate method of a ufunc keeps its running result in the input's own dtype.",
        "the docstring of numpy.ufunc.accumulate",
        models.accumulates_narrowly,
        ops=("logcumsumexp",),
    ),
    Policy(
        "weighted-half-sum-stalls",
        "numpy",
        "A weighted float16 sum that does not follow the fast axis adds term by term in float16.",
        "the notes in the docstring of numpy.sum, which these functions call",
        _half_sum_across_rows,
        ops=("average", "trapezoid"),
    ),
    Policy(
        "negative-nan-first",
        "jax",
        "A partition puts a NaN whose sign bit is set before all numbers.",
        "the docstrings of jax.numpy.partition and argpartition",
        _a_negative_nan_is_least,
        ops=("partition", "argpartition"),
    ),
]
