"""What numpy does on purpose."""

import itertools

import numpy as np

from difffuzz.exact.arrays import axes_of
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _half_sum_off_the_fast_axis(comparison: Comparison) -> Masks:
    if len(comparison.case.calls) > 1:  # The layout of an earlier call's result is numpy's choice.
        return models.accumulates_narrowly(comparison)
    (view,) = comparison.case.inputs
    summed = set(axes_of(comparison.case.call.params["axis"], len(view.shape)))
    long_axes = sorted((axis for axis, size in enumerate(view.shape) if size > 1), key=lambda a: abs(view.strides[a]))
    slow = long_axes[1:]
    if view.packed:  # Neighbouring axes that are all summed make one fast run.
        slow = list(itertools.dropwhile(summed.__contains__, long_axes))
    elif 0 in view.strides and slow:  # No axis is plainly the fast one.
        slow = long_axes
    return models.nothing(comparison) if summed.isdisjoint(slow) else models.accumulates_narrowly(comparison)


def _stays_an_integer(comparison: Comparison) -> Masks:
    return [np.asarray(comparison.result_dtype == comparison.case.dtype.replace("bool", "int8"))]


POLICIES = [
    Policy("half-sum-stalls", "numpy",
           "A float16 sum that does not follow the fast axis adds term by term in float16.",
           "the notes in the docstring of numpy.sum", _half_sum_off_the_fast_axis, ops=("sum",), in_chains=True),
    Policy("integer-reciprocal", "numpy",
           "The reciprocal of an integer is an integer.",
           "the notes in the docstring of numpy.reciprocal", _stays_an_integer, ops=("reciprocal",), dtype=True),
    Policy("half-accumulator", "numpy",
           "Running sums, products, traces and variances are accumulated in the input's own dtype.",
           "the docstrings of numpy.cumsum, cumprod, prod, trace, var and std", models.accumulates_narrowly,
           ops=("cumulative_sum", "cumulative_prod", "prod", "trace", "var", "std"), in_chains=True),
    Policy("nan-half-accumulator", "numpy",
           "The reductions that ignore NaN accumulate in the input's own dtype.",
           "the docstrings of numpy.nansum, nanprod, nancumsum, nancumprod, nanmean and nanvar",
           models.accumulates_narrowly, ops=("nansum", "nanprod", "nancumsum", "nancumprod", "nanmean", "nanvar")),
]  # fmt: skip
