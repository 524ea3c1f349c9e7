"""Shared spellings of subscripts, changes of shape and padding."""

from __future__ import annotations

from collections.abc import Sequence

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

FOREACH = ("add", "sub", "mul")
LETTERS = {"a": ":", "s": "1::2", "r": "::-1", "n": "None", "e": "..."}
TORCH_ONLY = (
    "gather", "masked_select", "embedding", "embedding_bag", "scatter", "scatter_value", "scatter_add", "scatter_sum",
    "scatter_prod", "scatter_mean", "scatter_max", "scatter_min", "index_copy", "index_add", "index_reduce",
    "index_fill", "masked_fill", "select_scatter", "diagonal_scatter",
)  # fmt: skip
JAX_ONLY = (
    "take_fill", "dynamic_slice", "dynamic_update_slice", "segment_sum", "segment_prod", "segment_max", "segment_min",
)  # fmt: skip


def subscript(x: Arg, axis: int, start: int | None, stop: int | None, step: int | None) -> str:
    """Spell a slice of `x` along one axis."""
    cut = ":".join("" if each is None else str(each) for each in (start, stop, step)).removesuffix(":")
    return f"{x}[{':, ' * axis}{cut}]" if axis >= 0 else f"{x}[..., {cut}{', :' * (-1 - axis)}]"


def joining(function: str) -> Spelling:
    """Spell a function that takes its arrays as one list."""
    return lambda *parts, axis: f"{function}([{', '.join(map(str, parts))}], {axis})"


def key(pattern: str, indices: Sequence[object]) -> str:
    """Spell what stands between a subscript's brackets. Each `i` of the pattern is the next index."""
    names = map(str, indices)
    return ", ".join([next(names) if letter == "i" else LETTERS[letter] for letter in pattern])


def require_range(mode: str) -> None:
    """Skip a call whose mode lets an index be out of range."""
    if mode != "raise":
        raise Unsupported(f"no mode {mode}")


def for_each_axis(x: Arg, leading: tuple[int, ...], last: tuple[object, ...]) -> str:
    """Spell a tuple with an item for each axis of `x`: `last` at the end, and `leading` for each axis before."""
    if x.shape is None:
        return f"({leading},) * ({x}.ndim - {len(last)}) + {last}"
    return str((leading,) * (len(x.shape) - len(last)) + last)


def _pad(xp: str, mode: str) -> Spelling:
    def spelling(x: Arg, widths: tuple[int, ...], **params: object) -> str:
        if min(widths) < 0:
            raise Unsupported("no negative widths")
        pairs = for_each_axis(x, (0, 0), tuple(zip(widths[::2], widths[1::2])))
        if mode == "odd":
            return f"{xp}.pad({x}, {pairs}, {'symmetric' if params['symmetric'] else 'reflect'!r}, reflect_type='odd')"
        names = {"value": "constant_values", "end": "end_values"}
        keywords = "".join(f", {names.get(name, name)}={value}" for name, value in params.items())
        return f"{xp}.pad({x}, {pairs}, {mode!r}{keywords})"

    return spelling


def calls(xp: str) -> dict[str, Spelling | None]:
    """Return the spellings that numpy and JAX share."""
    modes = ("edge", "reflect", "symmetric", "wrap", "odd", "linear_ramp", "maximum", "minimum", "mean", "median")
    return {
        "slice": subscript,
        "concat": joining(f"{xp}.concatenate"),
        "stack": joining(f"{xp}.stack"),
        "reshape": xp + ".reshape({0}, {shape})",
        "permute_dims": f"{xp}.transpose",
        "setitem": xp + ".full_like({0}, {1})",
        "view": "{0}.view({dtype})",
        **dict.fromkeys(f"foreach_{name}" for name in FOREACH),
        "take_clip": xp + ".take({0}, {1}, {axis}, mode='clip')",
        "take_wrap": xp + ".take({0}, {1}, {axis}, mode='wrap')",
        "getitem_mask": "{0}[{1}]",
        "repeat_each": xp + ".repeat({0}, {1}, {axis})",
        "tile": xp + ".tile({0}, {repetitions})",
        "resize": xp + ".resize({0}, {shape})",
        "diag_embed": None,
        "split": lambda x, cuts, axis: f"tuple({xp}.array_split({x}, {cuts or 3}, {axis}))",
        "pad": _pad(xp, "constant"),
        **{f"pad_{mode}": _pad(xp, mode) for mode in modes},
    }
