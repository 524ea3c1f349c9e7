"""How torch spells moving, gathering, scattering and padding."""

from __future__ import annotations

from typing import Any

import torch

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import indexing as shared

REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "max": "amax", "min": "amin"}
RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))
LACKING_PADS = ("interior", "symmetric", "odd", "linear_ramp", "maximum", "minimum", "mean", "median")


def copied(x: Any, out: Any = None) -> Any:
    return x.clone() if out is None else out.copy_(x)


def _slice(x: Arg, axis: int, start: int | None, stop: int | None, step: int | None) -> str:
    if step and step < 0:
        raise Unsupported("no negative steps")
    return shared.subscript(x, axis, start, stop, step)


def _permute(x: Arg, axes: tuple[int, ...] | None) -> str:
    return f"torch.permute({x}, {f'tuple(range({x}.ndim))[::-1]' if axes is None else axes})"


def _flip(x: Arg, axis: int | tuple[int, ...] | None) -> str:
    axes = (axis,) if isinstance(axis, int) else axis
    return f"torch.flip({x}, {f'tuple(range({x}.ndim))' if axes is None else axes})"


def _take(x: Arg, indices: Arg, axis: int | None) -> str:
    return f"torch.take({x}, {indices})" if axis is None else f"torch.index_select({x}, {axis}, {indices})"


def _foreach(name: str) -> Spelling:
    def listed(args: tuple[Arg, ...]) -> str:
        return f"[{', '.join(map(str, args))}]"

    return lambda *args: f"torch._foreach_{name}({listed(args[::2])}, {listed(args[1::2])})[0]"


def long(index: Arg) -> str:
    """Spell an index for a function that takes only int64."""
    return str(index) if index.dtype == "int64" else f"{index}.long()"


def native(index: Arg) -> str:
    """Spell an index for a function that takes int32 too. A subscript would take uint8 for a mask."""
    return str(index) if index.dtype == "int32" else long(index)


def _along(index: Arg) -> str:
    """Spell the index of a gather or a scatter, which take int32 from 2.8 on."""
    return native(index) if RELEASE >= (2, 8) else long(index)


def _take_along_axis(x: Arg, index: Arg, axis: int | None, mode: str, fill: float | None) -> str:
    shared.require_range(mode)
    return f"torch.take_along_dim({x}, {long(index)}, {axis})"


def _getitem(x: Arg, *index: Arg, pattern: str, mode: str, fill: float | None, unique: bool) -> str:
    shared.require_range(mode)
    if "r" in pattern:
        raise Unsupported("no negative steps")
    return f"{x}[{shared.key(pattern, [*map(native, index)])}]"


def _embedding(weight: Arg, index: Arg, padding_idx: int | None, scale_grad_by_freq: bool) -> str:
    return f"F.embedding({native(index)}, {weight}, {padding_idx=}, {scale_grad_by_freq=})"


def _embedding_bag(
    weight: Arg, index: Arg, offsets: Arg | None = None, scales: Arg | None = None, **params: object
) -> str:
    keywords = "".join(f", {name}={value!r}" for name, value in params.items())
    return f"F.embedding_bag({index}, {weight}, {offsets}, per_sample_weights={scales}{keywords})"


def _one_hot(x: Arg, classes: int, axis: int, mode: str) -> str:
    shared.require_range(mode)
    if axis != -1:
        raise Unsupported("the classes are the last axis")
    return f"F.one_hot({long(x)}, {classes})"


def _scatter_reduce(reduce: str) -> Spelling:
    def spelling(x: Arg, index: Arg, source: Arg, axis: int, include_self: bool) -> str:
        return f"torch.scatter_reduce({x}, {axis}, {_along(index)}, {source}, {reduce!r}, {include_self=})"

    return spelling


def _put(x: Arg, index: Arg, source: Arg, mode: str) -> str:
    shared.require_range(mode)
    return f"torch.put({x}, {long(index)}, {source})"


def _index_add(x: Arg, index: Arg, source: Arg, axis: int, alpha: float) -> str:
    return f"torch.index_add({x}, {axis}, {native(index)}, {source}, {alpha=})"


def _index_reduce(x: Arg, index: Arg, source: Arg, axis: int, reduce: str, include_self: bool) -> str:
    return f"torch.index_reduce({x}, {axis}, {native(index)}, {source}, {REDUCTIONS.get(reduce)!r}, {include_self=})"


def _index_fill(x: Arg, index: Arg, source: Arg | None = None, *, axis: int, value: float) -> str:
    return f"torch.index_fill({x}, {axis}, {long(index)}, {source or value})"


def _index_put(accumulate: bool) -> Spelling:
    def spelling(x: Arg, source: Arg, *index: Arg, pattern: str, mode: str, unique: bool) -> str:
        shared.require_range(mode)
        if not set(pattern) <= set("eai"):
            raise Unsupported("index_put takes no slices")
        if "e" in pattern and x.shape is None:
            raise Unsupported("index_put takes no ellipsis")
        pattern = pattern.replace("e", "a" * (len(x.shape or ()) + 1 - len(pattern))).rstrip("a")
        # Only ATen's own function can skip an axis.
        function = "torch.ops.aten.index_put" if "a" in pattern else "torch.index_put"
        key = shared.key(pattern.replace("a", "n"), [*map(native, index)])
        return f"{function}({x}, [{key}], {source}, {accumulate})"

    return spelling


def _slice_scatter(x: Arg, source: Arg, axis: int, start: int | None, stop: int | None, step: int) -> str:
    if step < 0:
        raise Unsupported("no negative steps")
    return f"torch.slice_scatter({x}, {source}, {axis}, {start}, {stop}, {step})"


def _roll(x: Arg, shift: int | tuple[int, ...], axis: int | tuple[int, ...] | None) -> str:
    shifts = (shift,) * len(axis) if isinstance(shift, int) and isinstance(axis, tuple) else shift
    return f"torch.roll({x}, {shifts})" if axis is None else f"torch.roll({x}, {shifts}, {axis})"


def _pad(mode: str) -> Spelling:
    def spelling(x: Arg, widths: tuple[int, ...], value: float | None = None) -> str:
        if value is not None and float(value) != value:
            raise Unsupported("the padding's value is a double")
        last_first = tuple(each for pair in list(zip(widths[::2], widths[1::2]))[::-1] for each in pair)
        return f"F.pad({x}, {last_first}, {mode!r}{'' if value is None else f', {value}'})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    "slice": _slice,
    "concat": shared.joining("torch.cat"),
    "stack": shared.joining("torch.stack"),
    "reshape": "{0}.reshape({shape})",
    "permute_dims": _permute,
    "flip": _flip,
    "take": _take,
    "copy": "copied",
    "setitem": lambda x, value: f"{x}.clone().{'fill_' if value.scalar else 'copy_'}({value})",
    "view": "{0}.view({dtype})",
    **{f"foreach_{name}": _foreach(name) for name in shared.FOREACH},
    **dict.fromkeys((*shared.JAX_ONLY, "take_clip", "take_wrap", "put_along_axis")),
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
    "roll": _roll,
    "repeat": "torch.repeat_interleave({0}, {repeats}, {axis})",
    "repeat_each": lambda x, counts, axis: f"torch.repeat_interleave({x}, {native(counts)}, {axis})",
    "tile": "torch.tile({0}, {repetitions})",
    "resize": None,
    "broadcast_to": "torch.broadcast_to({0}, {shape})",
    **{name: f"torch.{name}({{0}}, {{k}})" for name in ("tril", "triu", "diag", "diagflat")},
    **{name: f"torch.{name}({{0}}, {{offset}}, {{axis1}}, {{axis2}})" for name in ("diagonal", "diag_embed")},
    "rot90": "torch.rot90({0}, {k}, {axes})",
    "moveaxis": "torch.movedim({0}, {source}, {destination})",
    "split": lambda x, cuts, axis: f"torch.tensor_split({x}, {cuts or 3}, {axis})",
    "sliding_window_view": "{0}.unfold({axis}, {size}, {step})",
    "pad": _pad("constant"),
    "pad_edge": _pad("replicate"),
    "pad_reflect": _pad("reflect"),
    "pad_wrap": _pad("circular"),
    **dict.fromkeys(f"pad_{mode}" for mode in LACKING_PADS),
}
