"""How torch spells padding, repeating and other changes of shape."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.torch.scatter import native

LACKING = ("interior", "symmetric", "odd", "linear_ramp", "maximum", "minimum", "mean", "median")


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
    **dict.fromkeys(f"pad_{mode}" for mode in LACKING),
}
