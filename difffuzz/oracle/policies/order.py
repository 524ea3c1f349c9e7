"""What the frameworks do on purpose in order statistics, samples and creation."""

import numpy as np

from difffuzz.case.dtypes import FLOATS, cast, ulp
from difffuzz.case.model import View
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _steps_by_a_rounded_difference(comparison: Comparison) -> Masks:
    dtype = comparison.dtype
    arguments = (view for view in comparison.case.call.args if isinstance(view, View))
    start, _, step = (comparison.operand(view).astype(np.float64) for view in arguments)
    first, second = (cast(each, dtype).astype(np.longdouble) for each in (start, start + step))
    way = np.arange(comparison.got[0].shape[1]) * (second - first)
    return [np.abs(comparison.got[0] - (first + way)) <= 2 * ulp(np.abs(first) + np.abs(way), dtype)]


def _half_sum_across_rows(comparison: Comparison) -> Masks:
    is_a_vector = len(comparison.case.inputs[0].shape) < 2  # It has only the fast axis.
    return models.nothing(comparison) if is_a_vector else models.accumulates_narrowly(comparison)


def _a_negative_nan_is_least(comparison: Comparison) -> Masks:
    if comparison.case.dtype not in FLOATS or comparison.case.gradient:
        return models.nothing(comparison)
    slices = models.reorders_a_slice(comparison, lambda values: np.isnan(values) & np.signbit(values))
    return [np.broadcast_to(slices, got.shape) for got in comparison.got]


POLICIES = [
    Policy("rounded-step", "numpy",
           "arange steps by the difference of its first two elements, once each is rounded to the dtype.",
           "the warnings in the docstring of numpy.arange", _steps_by_a_rounded_difference, ops=("arange",),
           works_in=FLOATS),
    Policy("interpolates-in-float64", "numpy",
           "interp gives float64 for any real operands.",
           "the docstring of numpy.interp", lambda comparison: [np.asarray(comparison.result_dtype == "float64")],
           ops=("interp",), dtype=True),
    Policy("half-running-logarithm", "numpy",
           "The accumulate method of a ufunc keeps its running result in the input's own dtype.",
           "the docstring of numpy.ufunc.accumulate", models.accumulates_narrowly, ops=("logcumsumexp",)),
    Policy("weighted-half-sum-stalls", "numpy",
           "A weighted float16 sum that does not follow the fast axis adds term by term in float16.",
           "the notes in the docstring of numpy.sum, which these functions call", _half_sum_across_rows,
           ops=("average", "trapezoid")),
    Policy("negative-nan-first", "jax",
           "A partition puts a NaN whose sign bit is set before all numbers.",
           "the docstrings of jax.numpy.partition and argpartition", _a_negative_nan_is_least,
           ops=("partition", "argpartition")),
]  # fmt: skip
