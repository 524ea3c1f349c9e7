"""Policies of matrix products, convolution, pooling and data movement."""

import numpy as np

from difffuzz.case.model import View
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy


def _overwrites_a_factor(c: Comparison) -> Masks:
    call = c.case.call
    factors = [arg.buffer for arg in call.args[-2:] if isinstance(arg, View)]
    return [np.full(c.got[0].shape, call.out is not None and call.out.buffer in factors)]


POLICIES = [
    Policy(
        "product-in-place",
        "torch",
        "A matrix product does not support an out= that is one of its factors.",
        "https://github.com/pytorch/pytorch/issues/87551",
        _overwrites_a_factor,
        ops=("matmul", "addmm", "addmv", "addbmm", "baddbmm"),
    ),
]
