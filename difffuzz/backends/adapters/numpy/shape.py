"""How numpy spells padding, repeating and other changes of shape."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import shared, subscripts


def _windows(x: Arg, size: int, step: int, axis: int) -> str:
    windows = f"np.lib.stride_tricks.sliding_window_view({x}, {size}, {axis})"
    return windows if step == 1 else shared.subscript(Arg(windows), axis - (axis < 0), None, None, step)


CALLS: dict[str, Spelling | None] = {**subscripts.shapes("np"), "sliding_window_view": _windows, "pad_interior": None}
