"""How JAX spells gathers and scatters."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import shared
from difffuzz.backends.adapters.subscripts import TORCH_ONLY, key


def _keywords(mode: str, fill: float | None = None, unique: bool = False) -> list[str]:
    """Those that differ from their defaults. JAX cannot raise, so indices in range go without a mode."""
    keywords = [f"mode={mode!r}"] * (mode != "raise") + [f"fill_value={fill}"] * (fill is not None)
    return keywords + ["unique_indices=True"] * unique


def _take_along_axis(x: Arg, index: Arg, axis: int | None, mode: str, fill: float | None) -> str:
    return f"jnp.take_along_axis({', '.join([f'{x}, {index}, {axis}', *_keywords(mode, fill)])})"


def _getitem(x: Arg, *index: Arg, pattern: str, mode: str, fill: float | None, unique: bool) -> str:
    keywords = ", ".join(_keywords(mode, fill, unique))
    return f"{x}.at[{key(pattern, index)}].get({keywords})" if keywords else f"{x}[{key(pattern, index)}]"


def _at(method: str) -> Spelling:
    def spelling(x: Arg, source: Arg, *index: Arg, pattern: str, mode: str, unique: bool) -> str:
        return f"{x}.at[{key(pattern, index)}].{method}({', '.join([str(source), *_keywords(mode, None, unique)])})"

    return spelling


def _put(x: Arg, index: Arg, source: Arg, mode: str) -> str:
    return f"jnp.put({', '.join([f'{x}, {index}, {source}', *_keywords(mode)])}, inplace=False)"


def _place(x: Arg, mask: Arg, source: Arg) -> str:
    full = mask if mask.shape == x.shape else f"jnp.broadcast_to({mask}, {x}.shape)"
    return f"jnp.place({x}, {full}, {source}, inplace=False)"


def _slice_scatter(x: Arg, source: Arg, axis: int, start: int | None, stop: int | None, step: int) -> str:
    return f"{shared.subscript(Arg(f'{x}.at'), axis, start, stop, step)}.set({source})"


SEGMENTS = "({0}, {1}, {segments}, indices_are_sorted={ordered}, bucket_size={bucket_size})"
CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(TORCH_ONLY),
    "take_along_axis": _take_along_axis,
    "take_clip": "jnp.take({0}, {1}, {axis}, mode='clip')",
    "take_wrap": "jnp.take({0}, {1}, {axis}, mode='wrap')",
    "take_fill": "jnp.take({0}, {1}, {axis}, mode='fill', fill_value={fill})",
    "getitem": _getitem,
    "getitem_mask": "{0}[{1}]",
    "dynamic_slice": "jax.lax.dynamic_slice({0}, {1}, {sizes})",
    "one_hot": "jax.nn.one_hot({0}, {classes}, dtype=int, axis={axis})",
    "nonzero_static": "jnp.argwhere({0}, size={size}, fill_value={fill})",
    "put_along_axis": "jnp.put_along_axis({0}, {1}, {2}, {axis}, inplace=False)",
    "put": _put,
    "index_put": _at("set"),
    **{f"index_put_{method}": _at(method) for method in ("add", "multiply", "max", "min")},
    "masked_scatter": _place,
    "dynamic_update_slice": "jax.lax.dynamic_update_slice({0}, {1}, {2})",
    "slice_scatter": _slice_scatter,
    **{f"segment_{name}": f"jax.ops.segment_{name}{SEGMENTS}" for name in ("sum", "prod", "max", "min")},
}
