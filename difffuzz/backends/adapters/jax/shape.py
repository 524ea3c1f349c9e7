"""How JAX spells padding, repeating and other changes of shape."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import subscripts


def _pad_interior(x: Arg, widths: tuple[int, ...], gaps: tuple[int, ...], value: float) -> str:
    sides = subscripts.for_each_axis(x, (0, 0, 0), tuple(zip(widths[::2], widths[1::2], gaps)))
    return f"jax.lax.pad({x}, jnp.array({value}, {x}.dtype), {sides})"


CALLS: dict[str, Spelling | None] = {
    **subscripts.shapes("jnp"),
    "sliding_window_view": None,
    "pad_interior": _pad_interior,
}
