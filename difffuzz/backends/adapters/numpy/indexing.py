"""How numpy spells moving, gathering, scattering and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import indexing as shared
from difffuzz.backends.adapters.shared import only_with


def copied(x: Any, out: Any = None) -> Any:
    return x.copy() if out is None else np.copyto(out, x)


def updated(update: Any, x: Any, *arguments: Any) -> Any:
    """Update a copy, which keeps the order of the axes in memory. numpy writes only in place."""
    x = x.copy("K")
    update(x, *arguments)
    return x


def _getitem(x: Arg, *index: Arg, pattern: str, mode: str, fill: float | None, unique: bool) -> str:
    shared.require_range(mode)
    return f"{x}[{shared.key(pattern, index)}]"


def _at(update: str) -> Spelling:
    def spelling(x: Arg, source: Arg, *index: Arg, pattern: str, mode: str, unique: bool) -> str:
        shared.require_range(mode)
        return f"updated({update}, {x}, np.s_[{shared.key(pattern, index)}], {source})"

    return spelling


def _place(x: Arg, mask: Arg, source: Arg) -> str:
    if mask.shape != x.shape:
        raise Unsupported("the mask does not broadcast")
    return f"updated(np.place, {x}, {mask}, {source})"


def _slice_scatter(x: Arg, source: Arg, axis: int, start: int | None, stop: int | None, step: int) -> str:
    return f"updated(np.ndarray.__setitem__, {x}, {shared.subscript(Arg('np.s_'), axis, start, stop, step)}, {source})"


def _windows(x: Arg, size: int, step: int, axis: int) -> str:
    windows = f"np.lib.stride_tricks.sliding_window_view({x}, {size}, {axis})"
    starts = axis - 1 if axis < 0 else axis  # The windows' own axis comes last.
    return windows if step == 1 else shared.subscript(Arg(windows), starts, None, None, step)


CALLS: dict[str, Spelling | None] = {
    **shared.calls("np"),
    "copy": "copied",
    **dict.fromkeys((*shared.TORCH_ONLY, *shared.JAX_ONLY, "one_hot", "nonzero_static")),
    "take_along_axis": only_with("np.take_along_axis({0}, {1}, {axis})", "no mode {mode}", mode="raise"),
    "getitem": _getitem,
    "put_along_axis": "updated(np.put_along_axis, {0}, {1}, {2}, {axis})",
    "put": "updated(np.put, {0}, {1}, {2}, {mode})",
    "index_put": _at("np.ndarray.__setitem__"),
    "index_put_add": _at("np.add.at"),
    "index_put_multiply": _at("np.multiply.at"),
    "index_put_max": _at("np.maximum.at"),
    "index_put_min": _at("np.minimum.at"),
    "masked_scatter": _place,
    "slice_scatter": _slice_scatter,
    "sliding_window_view": _windows,
    "pad_interior": None,
}
