"""A pair's side in MLX, on its default device. Scripts print some of these functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import View
from difffuzz.subjects.pair.worker.on_numpy import dry_run, has_compiled, plain, share, watching, widened

__all__ = ["dry_run", "has_compiled", "plain", "share", "watching", "widened"]


def load(flat: Array, dtype: str, view: View, device: str) -> tuple[Any, Any]:
    return None, mx.array(np.array(view.over(flat[None])[0, ...], order="C"), getattr(mx, dtype, mx.bool_))


def doubles(wanted: bool) -> Any:
    """MLX has float64 only on the CPU."""
    return mx.stream(mx.cpu if wanted else mx.default_device())


def gradients(f: Any, arrays: Sequence[Any], wrt: list[int], pattern: Any, layout: str) -> Any:
    def floats(*inputs: Any) -> Any:
        results = f([inputs[wrt.index(i)] if i in wrt else each for i, each in enumerate(arrays)])
        return [each for each in results if isinstance(each, mx.array) and mx.issubdtype(each.dtype, mx.inexact)]

    inputs, values = [arrays[i] for i in wrt], np.array(pattern[:1] if layout == "expanded" else pattern)
    cotangents = [mx.array(np.resize(values, each.shape), each.dtype) for each in floats(*inputs)]
    return f(arrays), mx.vjp(floats, inputs, cotangents)[1], []
