"""How torch spells resizing, sampling and patches."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import layers


def _interpolate(mode: str) -> Spelling:
    def spelling(x: Arg, size: Any, scale_factor: Any, recompute_scale_factor: bool, **flags: bool) -> str:
        flags |= {"recompute_scale_factor": recompute_scale_factor and size is None}
        flags |= {"antialias": True} if mode == "lanczos" else {}
        lengths = f"scale_factor={scale_factor}" if size is None else f"size={size}"
        return f"F.interpolate({x}, {lengths}, mode={mode!r}{''.join(f', {key}=True' for key in flags if flags[key])})"

    return spelling


def _lp_pool(name: str) -> Spelling:
    def spelling(x: Arg, norm_type: float | str, kernel_size: Any, stride: Any, ceil_mode: bool) -> str:
        power = "torch.inf" if norm_type == "inf" else norm_type
        return f"F.{name}({x}, {power}, {kernel_size}, {stride}, {ceil_mode})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(layers.SPATIAL),
    **{f"interpolate_{mode}": _interpolate(mode.replace("_", "-")) for mode in layers.MODES},
    **({} if "lanczos" in (F.interpolate.__doc__ or "") else {"interpolate_lanczos": None}),
    **{name: f"F.{name}" for name in (*layers.POOLS, "unfold", "fold", "local_response_norm") if hasattr(F, name)},
    **{name: _lp_pool(name) for name in layers.POOLS if "lp" in name and hasattr(F, name)},
    "grid_sample2d": "F.grid_sample",
    "grid_sample3d": "F.grid_sample",
    "affine_grid": "F.affine_grid({0}, ({0}.shape[0], 1, *{size}), {align_corners})",
    "pixel_shuffle": "F.pixel_shuffle({0}, {factor})",
    "pixel_unshuffle": "F.pixel_unshuffle({0}, {factor})",
    "channel_shuffle": "F.channel_shuffle({0}, {groups})",
}
