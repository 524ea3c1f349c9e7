"""How JAX spells moving, gathering, scattering and padding."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters.shared import indexing as shared


def _keywords(mode: str, fill: float | None = None, unique: bool = False) -> list[str]:
    """Return the keywords that differ from their defaults."""
    keywords = []
    if mode != "raise":  # JAX cannot raise, so indices in range go without a mode.
        keywords.append(f"mode={mode!r}")
    if fill is not None:
        keywords.append(f"fill_value={fill}")
    if unique:
        keywords.append("unique_indices=True")
    return keywords


def _take_along_axis(x: Arg, index: Arg, axis: int | None, mode: str, fill: float | None) -> str:
    return f"jnp.take_along_axis({', '.join([f'{x}, {index}, {axis}', *_keywords(mode, fill)])})"


def _getitem(x: Arg, *index: Arg, pattern: str, mode: str, fill: float | None, unique: bool) -> str:
    keywords = ", ".join(_keywords(mode, fill, unique))
    return f"{x}.at[{shared.key(pattern, index)}].get({keywords})" if keywords else f"{x}[{shared.key(pattern, index)}]"


def _at(method: str) -> Spelling:
    def spelling(x: Arg, source: Arg, *index: Arg, pattern: str, mode: str, unique: bool) -> str:
        arguments = ", ".join([str(source), *_keywords(mode, None, unique)])
        return f"{x}.at[{shared.key(pattern, index)}].{method}({arguments})"

    return spelling


def _put(x: Arg, index: Arg, source: Arg, mode: str) -> str:
    return f"jnp.put({', '.join([f'{x}, {index}, {source}', *_keywords(mode)])}, inplace=False)"


def _place(x: Arg, mask: Arg, source: Arg) -> str:
    full = mask if mask.shape == x.shape else f"jnp.broadcast_to({mask}, {x}.shape)"
    return f"jnp.place({x}, {full}, {source}, inplace=False)"


def _slice_scatter(x: Arg, source: Arg, axis: int, start: int | None, stop: int | None, step: int) -> str:
    return f"{shared.subscript(Arg(f'{x}.at'), axis, start, stop, step)}.set({source})"


SEGMENTS = "({0}, {1}, {segments}, indices_are_sorted={ordered}, bucket_size={bucket_size})"


def _pad_interior(x: Arg, widths: tuple[int, ...], gaps: tuple[int, ...], value: float) -> str:
    sides = shared.for_each_axis(x, (0, 0, 0), tuple(zip(widths[::2], widths[1::2], gaps)))
    return f"jax.lax.pad({x}, jnp.array({value}, {x}.dtype), {sides})"


CALLS: dict[str, Spelling | None] = {
    **shared.calls("jnp"),
    **dict.fromkeys(shared.TORCH_ONLY),
    "take_along_axis": _take_along_axis,
    "take_fill": "jnp.take({0}, {1}, {axis}, mode='fill', fill_value={fill})",
    "getitem": _getitem,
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
    "sliding_window_view": None,
    "pad_interior": _pad_interior,
}
