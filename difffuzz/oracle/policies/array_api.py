"""What the array API standard leaves to each library."""

import numpy as np

from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy

STANDARD = "https://data-apis.org/array-api/latest/"


def _sorts_a_nan(c: Comparison) -> Masks:
    """A NaN may upset the order of its whole lane, which must still hold the same elements."""
    values, axis, got = c.operand(c.case.inputs[0]), c.case.call.params["axis"], c.got[0]
    axis += axis >= 0  # The rows come first.
    own = np.sort(values, axis) if c.case.op == "sort" else np.indices(values.shape, sparse=True)[axis]
    kept = (np.sort(got, axis) == own) | (np.isnan(np.sort(got, axis)) & np.isnan(own))
    return [np.broadcast_to(np.isnan(values).any(axis, keepdims=True) & kept.all(axis, keepdims=True), got.shape)]


POLICIES = [
    Policy(
        "subnormals-flushed",
        "array-api",
        "A library need not support subnormal numbers.",
        f"{STANDARD}design_topics/accuracy.html",
        models.flushes_subnormals,
    ),
    Policy(
        "nan-order",
        "array-api",
        "Where a sort puts NaN is up to the library.",
        f"{STANDARD}API_specification/sorting_functions.html",
        _sorts_a_nan,
        ops=("sort", "argsort"),
    ),
]
