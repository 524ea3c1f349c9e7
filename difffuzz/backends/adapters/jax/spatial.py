"""How JAX spells resizing, sampling and windows."""

from __future__ import annotations

from typing import Any

import jax
import jax.scipy.ndimage
import numpy as np

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import layers


def identity_of(operation: Any, x: Any) -> Any:
    """JAX knows a sum, a maximum or a minimum by it, and can differentiate only those."""
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else (-np.inf, np.inf)
    return np.array({jax.lax.add: 0, jax.lax.max: low, jax.lax.min: high}[operation], x.dtype)


def _reduce_window(operation: str) -> Spelling:
    def spelling(x: Arg, padding: Any, **sizes: Any) -> str:
        words = [f"{key}={n if isinstance(n, tuple) else f'({n},) * {x}.ndim'}" for key, n in sizes.items()]
        words.append(f"padding={padding.upper() if isinstance(padding, str) else padding!r}")
        return f"jax.lax.reduce_window({x}, identity_of({operation}, {x}), {operation}, {', '.join(words)})"

    return spelling


def _resize(x: Arg, shape: tuple[int, ...] | None, method: str = "nearest", antialias: bool = True) -> str:
    return f"jax.image.resize({x}, {f'{x}.shape' if shape is None else shape}, {method!r}, antialias={antialias})"


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(layers.SPATIAL),
    "resize_image": _resize,
    "resize_image_nearest": _resize,
    "map_coordinates": "jax.scipy.ndimage.map_coordinates({0}, list({1}), {order}, {mode}, {cval})",
    "reduce_window_sum": _reduce_window("jax.lax.add"),
    "reduce_window_max": _reduce_window("jax.lax.max"),
    "reduce_window_min": _reduce_window("jax.lax.min"),
    "convolve": "jnp.convolve",
    "correlate": "jnp.correlate",
}
