"""Policies of the frameworks' modes."""

import numpy as np

from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _autocast_chooses(c: Comparison) -> Masks:
    eligible = c.case.dtype in ("float32", "float16", "bfloat16")
    return [np.asarray(eligible and c.outcome.outputs[0].dtype in ("bfloat16", "float32"))]


POLICIES = [
    Policy(
        "autocast",
        backend,
        "Autocast runs each operator in the dtype that it chooses for it.",
        "the docstring of torch.autocast",
        _autocast_chooses,
        dtype=True,
    )
    for backend in ("torch:autocast", "torch:cuda:autocast")
]
