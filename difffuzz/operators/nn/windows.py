"""Sliding windows as tables of positions, which turn convolution and pooling into a gather and a reduction."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import MOST_ELEMENTS, Shape
from difffuzz.exact.arrays import move
from difffuzz.exact.ball import Ball
from difffuzz.operators.validate import require

Sizes = int | tuple[int, ...]  # One number for all spatial axes, or one for each.


def per_axis(value: Any, rank: int, least: int = 1) -> Shape:
    """Return a size for each of `rank` axes, from one size or from that many."""
    sizes = value if isinstance(value, tuple) else (value,)
    if len(sizes) not in (1, rank) or not all(isinstance(size, int) and size >= least for size in sizes):
        raise ValueError(f"{value} is not one whole number from {least} up, or {rank} of them")
    require_room(max(sizes))
    return sizes * (rank // len(sizes))


def reach(kernel: int, dilation: int) -> int:
    """Return the length of input that one window spans."""
    return dilation * (kernel - 1) + 1


def require_room(taps: int) -> None:
    """Refuse windows that would hold too many elements."""
    require(taps <= MOST_ELEMENTS, f"its windows would hold more than {MOST_ELEMENTS} elements")


def positions(count: int, kernel: int, stride: int, padding: int, dilation: int) -> Array:
    """Return where each tap of each of `count` windows falls along one axis. Some fall outside the input."""
    require(count >= 1, "the window is larger than the padded input")
    require_room(count * kernel)
    return np.arange(count)[:, None] * stride + np.arange(kernel) * dilation - padding


def flat_taps(axes: Sequence[Array], sizes: Shape) -> Array:
    """Combine the axes' positions into a row for each window, of flat positions in the input, or -1 outside it."""
    require_room(math.prod(each.size for each in axes))
    flat = np.zeros((1, 1), np.int64)
    for along, size in zip(axes, sizes):
        outer, inner = flat[:, None, :, None], along[:, None, :]
        inside = (outer >= 0) & (inner >= 0) & (inner < size)
        flat = np.where(inside, outer * size + inner, -1).reshape(len(flat) * len(along), -1)
    return flat


def gather(x: Ball, taps: Array, rank: int) -> Ball:
    """Replace the last `rank` axes by the two of `taps`. Taps outside the input read zero."""
    leading, size = x.shape[:-rank], math.prod(x.shape[-rank:])
    require_room(math.prod(leading) * taps.size)

    def read(values: Array) -> Array:
        zero = np.zeros((*leading, 1), values.dtype)
        return np.concatenate([values.reshape(*leading, size), zero], -1).take(taps, -1)

    return move(x, read)
