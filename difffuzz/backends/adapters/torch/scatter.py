"""How torch spells gathers and scatters."""

from __future__ import annotations

import torch

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.subscripts import JAX_ONLY, key, require_range

REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "max": "amax", "min": "amin"}
RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))


def long(index: Arg) -> str:
    """For a function that takes only int64 indices."""
    return str(index) if index.dtype == "int64" else f"{index}.long()"


def native(index: Arg) -> str:
    """For one that takes int32 too. A subscript would take uint8 for a mask."""
    return str(index) if index.dtype == "int32" else long(index)


def _along(index: Arg) -> str:
    """Gathers and scatters take int32 from 2.8 on."""
    return native(index) if RELEASE >= (2, 8) else long(index)


def _take_along_axis(x: Arg, index: Arg, axis: int | None, mode: str, fill: float | None) -> str:
    require_range(mode)
    return f"torch.take_along_dim({x}, {long(index)}, {axis})"


def _getitem(x: Arg, *index: Arg, pattern: str, mode: str, fill: float | None, unique: bool) -> str:
    require_range(mode)
    if "r" in pattern:
        raise Unsupported("no negative steps")
    return f"{x}[{key(pattern, [*map(native, index)])}]"


def _embedding(weight: Arg, index: Arg, padding_idx: int | None, scale_grad_by_freq: bool) -> str:
    return f"F.embedding({native(index)}, {weight}, {padding_idx=}, {scale_grad_by_freq=})"


def _embedding_bag(
    weight: Arg, index: Arg, offsets: Arg | None = None, scales: Arg | None = None, **params: object
) -> str:
    keywords = "".join(f", {name}={value!r}" for name, value in params.items())
    return f"F.embedding_bag({index}, {weight}, {offsets}, per_sample_weights={scales}{keywords})"


def _one_hot(x: Arg, classes: int, axis: int, mode: str) -> str:
    require_range(mode)
    if axis != -1:
        raise Unsupported("the classes are the last axis")
    return f"F.one_hot({long(x)}, {classes})"


def _scatter_reduce(reduce: str) -> Spelling:
    def spelling(x: Arg, index: Arg, source: Arg, axis: int, include_self: bool) -> str:
        return f"torch.scatter_reduce({x}, {axis}, {_along(index)}, {source}, {reduce!r}, {include_self=})"

    return spelling


def _put(x: Arg, index: Arg, source: Arg, mode: str) -> str:
    require_range(mode)
    return f"torch.put({x}, {long(index)}, {source})"


def _index_add(x: Arg, index: Arg, source: Arg, axis: int, alpha: float) -> str:
    return f"torch.index_add({x}, {axis}, {native(index)}, {source}, {alpha=})"


def _index_reduce(x: Arg, index: Arg, source: Arg, axis: int, reduce: str, include_self: bool) -> str:
    return f"torch.index_reduce({x}, {axis}, {native(index)}, {source}, {REDUCTIONS.get(reduce)!r}, {include_self=})"


def _index_fill(x: Arg, index: Arg, source: Arg | None = None, *, axis: int, value: float) -> str:
    return f"torch.index_fill({x}, {axis}, {long(index)}, {source or value})"


def _index_put(accumulate: bool) -> Spelling:
    def spelling(x: Arg, source: Arg, *index: Arg, pattern: str, mode: str, unique: bool) -> str:
        """Only ATen's own function can skip an axis."""
        require_range(mode)
        if not set(pattern) <= set("eai"):
            raise Unsupported("index_put takes no slices")
        if "e" in pattern and x.shape is None:
            raise Unsupported("index_put takes no ellipsis")
        pattern = pattern.replace("e", "a" * (len(x.shape or ()) + 1 - len(pattern))).rstrip("a")
        function = "torch.ops.aten.index_put" if "a" in pattern else "torch.index_put"
        return f"{function}({x}, [{key(pattern.replace('a', 'n'), [*map(native, index)])}], {source}, {accumulate})"

    return spelling


def _slice_scatter(x: Arg, source: Arg, axis: int, start: int | None, stop: int | None, step: int) -> str:
    if step < 0:
        raise Unsupported("no negative steps")
    return f"torch.slice_scatter({x}, {source}, {axis}, {start}, {stop}, {step})"


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys((*JAX_ONLY, "take_clip", "take_wrap", "put_along_axis")),
    **dict.fromkeys(("index_put_multiply", "index_put_max", "index_put_min")),
    "gather": lambda x, index, axis: f"torch.gather({x}, {axis}, {_along(index)})",
    "take_along_axis": _take_along_axis,
    "getitem": _getitem,
    "getitem_mask": "{0}[{1}]",
    "embedding": _embedding,
    "embedding_bag": _embedding_bag,
    "one_hot": _one_hot,
    "argwhere": "torch.nonzero",
    "nonzero_static": "torch.nonzero_static({0}, size={size}, fill_value={fill})",
    "scatter": lambda x, index, source, axis: f"torch.scatter({x}, {axis}, {_along(index)}, {source})",
    "scatter_value": lambda x, index, axis, value: f"torch.scatter({x}, {axis}, {_along(index)}, {value})",
    "scatter_add": lambda x, index, source, axis: f"torch.scatter_add({x}, {axis}, {_along(index)}, {source})",
    **{f"scatter_{name}": _scatter_reduce(reduce) for name, reduce in REDUCTIONS.items()},
    "put": _put,
    "index_copy": lambda x, index, source, axis: f"torch.index_copy({x}, {axis}, {long(index)}, {source})",
    "index_add": _index_add,
    "index_reduce": _index_reduce,
    "index_fill": _index_fill,
    "index_put": _index_put(False),
    "index_put_add": _index_put(True),
    "masked_fill": lambda x, mask, source=None, *, value: f"torch.masked_fill({x}, {mask}, {source or value})",
    "slice_scatter": _slice_scatter,
    "select_scatter": "torch.select_scatter({0}, {1}, {axis}, {index})",
    "diagonal_scatter": "torch.diagonal_scatter({0}, {1}, {offset}, {axis1}, {axis2})",
}
