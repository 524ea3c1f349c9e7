"""What the array API standard leaves to each library."""

import numpy as np

from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy

STANDARD = "https://data-apis.org/array-api/latest/"


def _sorts_a_nan(comparison: Comparison) -> Masks:
    """Let a NaN upset the order of all that is sorted with it."""
    return [np.broadcast_to(models.reorders_a_slice(comparison, np.isnan), comparison.got[0].shape)]


POLICIES = [
    Policy("subnormals-flushed", "array-api",
           "A library need not support subnormal numbers.",
           f"{STANDARD}design_topics/accuracy.html", models.flushes_subnormals),
    Policy("nan-order", "array-api",
           "Where a sort puts NaN is up to the library.",
           f"{STANDARD}API_specification/sorting_functions.html", _sorts_a_nan, ops=("sort", "argsort")),
]  # fmt: skip
