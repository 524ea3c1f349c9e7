"""How torch spells normalisation, softmax, attention and activations."""

from __future__ import annotations

import torch.nn.functional as F  # noqa: F401

from difffuzz.backends.adapter import Arg, Spelling, Unsupported


def _logsumexp(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
    if axis == ():
        raise Unsupported("an empty tuple of axes means all of them")
    return f"torch.logsumexp({x}, {f'tuple(range({x}.ndim))' if axis is None else axis}, keepdim={keepdims})"


CALLS: dict[str, Spelling | None] = {
    **{
        name: f"F.{name}" for name in ("relu", "silu", "gelu", "softplus", "elu", "leaky_relu", "hardtanh", "hardswish")
    },
    "softmax": "torch.softmax({0}, {axis})",
    "log_softmax": "torch.log_softmax({0}, {axis})",
    "logsumexp": _logsumexp,
}
COMPOSED: set[str] = set()
