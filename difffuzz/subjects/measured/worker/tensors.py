"""Makes torch's operands, tangents and cotangents. Scripts print some of these functions."""

from __future__ import annotations

from typing import Any

import torch

from difffuzz.case.dtypes import Array
from difffuzz.case.model import View


def load(flat: Array, dtype: str, view: View, device: str) -> tuple[Any, Any]:
    """Return a copy of a buffer on the device, and the view of that copy."""
    holder = torch.tensor(flat, device=device).to(getattr(torch, dtype))
    return holder, holder.as_strided(view.shape, view.strides, view.offset).detach()


def in_layout(x: Any, layout: str) -> Any:
    if layout == "transposed" and x.ndim > 1:
        return x.mT.contiguous().mT
    return torch.stack([x, torch.full_like(x, 77)], -1)[..., 0] if layout == "stepped" else x


def tiled(like: Any, pattern: Any, layout: str) -> Any:
    """Repeat a pattern to fill a tensor with the shape, dtype and device of `like`."""
    pattern = pattern.to(like.dtype).to(like.device)
    if layout == "expanded":
        return pattern[0].clone().expand(like.shape)
    return in_layout(pattern.repeat(like.numel() // len(pattern) + 1)[: like.numel()].reshape(like.shape), layout)
