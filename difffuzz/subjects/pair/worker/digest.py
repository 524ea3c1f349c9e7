"""Cuts a result that is too large to send down to a size at which every element still counts. Scripts print this."""

from __future__ import annotations

from typing import Any

import torch

DIGESTED = 2**18  # Elements.


def digest(result: Any) -> Any:
    """Return a sample of a large tensor's elements, and then the mean of each block of them. For integers, the sum."""
    if not torch.is_tensor(result) or result.numel() <= 2 * DIGESTED:
        return result
    flat, block = result.flatten(), result.numel() // DIGESTED | 1
    blocks, rest = flat[: len(flat) // block * block].view(-1, block), flat[len(flat) // block * block :]
    totals = blocks.mean(1) if flat.is_floating_point() or flat.is_complex() else blocks.sum(1).to(flat.dtype)
    return torch.cat([blocks[:, 0], totals, rest])
