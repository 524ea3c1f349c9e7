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


def unspread(taps: Array, spacing: int) -> Array:
    """Map positions along an axis that is spread out by `spacing` to those of its elements, or to -1 in a hole."""
    return taps if spacing == 1 else np.where(taps % spacing, -1, taps // spacing)


def edges(padding: Any, length: int, span: int, stride: int) -> tuple[int, int]:
    """Return the padding before and after an axis, from a pair or a word. "same" puts an odd element at the end."""
    if padding in ("same", "same_lower"):
        extra = max((-(-length // stride) - 1) * stride + span - length, 0)
        before = extra // 2 if padding == "same" else extra - extra // 2
        return before, extra - before
    before, after = (0, 0) if padding == "valid" else padding
    require(isinstance(before, int) and isinstance(after, int), "a padding is a known word, or pairs of whole numbers")
    return before, after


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
