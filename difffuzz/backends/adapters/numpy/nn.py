"""How numpy spells the layers and losses of neural networks."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters.shared import nn as shared
from difffuzz.backends.adapters.shared import only_with
from difffuzz.backends.adapters.shared.linalg import of_floats


def like(x: Any, number: float) -> Any:
    """Return a number in the dtype of `x`. Before numpy 2, a Python number widens a 0-d array."""
    return x.dtype.type(number)


def below_maximum(x: Any, axis: int) -> Any:
    """Subtract the maximum, in float32 at least, as numpy may add float16 up in float16."""
    return x.astype(np.promote_types(x.dtype, "float32")) - x.max(axis, keepdims=True, initial=-np.inf)


def shifted_softmax(x: Any, axis: int) -> Any:
    powers = np.exp(below_maximum(x, axis))
    return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)


def shifted_log_softmax(x: Any, axis: int) -> Any:
    shifted = below_maximum(x, axis)
    return (shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))).astype(x.dtype)


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(shared.WINDOWED),
    **dict.fromkeys(("gelu", "silu", "hardswish", "logsumexp")),
    **dict.fromkeys(("layer_norm", "rms_norm", "group_norm", "batch_norm", "scaled_dot_product_attention")),
    "relu": "np.maximum({0}, like({0}, 0))",
    "sigmoid": of_floats("np.reciprocal(like({0}, 1) + np.exp(-{0}))"),
    "softplus": only_with("np.logaddexp({0}, like({0}, 0))", "softplus has no beta", beta=1),
    "elu": "np.where({0} > 0, {0}, like({0}, {alpha}) * np.expm1({0}))",
    "leaky_relu": "np.where({0} > 0, {0}, like({0}, {negative_slope}) * {0})",
    "hardtanh": "np.clip({0}, like({0}, {min_val}), like({0}, {max_val}))",
    "softmax": "shifted_softmax",
    "log_softmax": "shifted_log_softmax",
    **dict.fromkeys(shared.LOSSES),
    **dict.fromkeys(shared.SPATIAL),
    **dict.fromkeys(shared.PADDED_CONVOLUTIONS),
    "convolve": "np.convolve",
    "correlate": "np.correlate",
}
COMPOSED = {"sigmoid", "elu", "leaky_relu", "softmax", "log_softmax"}
