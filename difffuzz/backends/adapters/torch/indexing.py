"""How torch spells the operators that only move elements."""

from __future__ import annotations

from typing import Any

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters import shared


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
}
