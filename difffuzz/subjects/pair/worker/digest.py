"""Cuts a result that is too large to send down to a size at which every element still counts. Scripts print this."""

from __future__ import annotations

from typing import Any

import torch

DIGESTED = 2**18  # Elements.


def digest(result: Any) -> Any:
    """Return a sample of a large tensor's elements, and a weighted sum of each block of them.

    The weights show an element in the wrong place. Their signs alternate, so that a total is as large as one element
    and hides as little as it can of that one's error. Zeros follow, and how many depends on the shape.
    """
    if not torch.is_tensor(result) or result.numel() <= 2 * DIGESTED:
        return result
    is_float, block = result.is_floating_point() or result.is_complex(), result.numel() // DIGESTED | 1
    flat = result.detach().flatten() if is_float else result.flatten().long()
    blocks, rest = flat[: len(flat) // block * block].view(-1, block), flat[len(flat) // block * block :]
    places = torch.arange(block, device=flat.device)
    weights = (64 + places * 83 % 193) * (1 - places % 2 * 2)
    totals = (blocks * (weights / 256).to(flat.dtype)).mean(1) * block**0.5 if is_float else (blocks * weights).sum(1)
    zeros = flat.new_zeros(sum(length * 31**axis for axis, length in enumerate(result.shape)) % 1009)
    return torch.cat([blocks[:, 0], totals, rest, zeros])
