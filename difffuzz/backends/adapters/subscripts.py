"""Spellings of subscripts, shapes and padding that several frameworks share. `xp` follows numpy's namespace."""

from __future__ import annotations

from collections.abc import Sequence

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

LETTERS = {"a": ":", "s": "1::2", "r": "::-1", "n": "None", "e": "..."}
TORCH_ONLY = (
    "gather", "masked_select", "embedding", "embedding_bag", "scatter", "scatter_value", "scatter_add", "scatter_sum",
    "scatter_prod", "scatter_mean", "scatter_max", "scatter_min", "index_copy", "index_add", "index_reduce",
    "index_fill", "masked_fill", "select_scatter", "diagonal_scatter",
)  # fmt: skip
JAX_ONLY = (
    "take_fill", "dynamic_slice", "dynamic_update_slice", "segment_sum", "segment_prod", "segment_max", "segment_min",
)  # fmt: skip


def key(pattern: str, indices: Sequence[object]) -> str:
    """What stands between the brackets."""
    names = map(str, indices)
    return ", ".join([next(names) if letter == "i" else LETTERS[letter] for letter in pattern])


def require_range(mode: str) -> None:
    if mode != "raise":
        raise Unsupported(f"no mode {mode}")


def for_each_axis(x: Arg, leading: tuple[int, ...], last: tuple[object, ...]) -> str:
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


def shapes(xp: str) -> dict[str, Spelling | None]:
    modes = ("edge", "reflect", "symmetric", "wrap", "odd", "linear_ramp", "maximum", "minimum", "mean", "median")
    return {
        "repeat_each": xp + ".repeat({0}, {1}, {axis})",
        "tile": xp + ".tile({0}, {repetitions})",
        "resize": xp + ".resize({0}, {shape})",
        "diag_embed": None,
        "split": lambda x, cuts, axis: f"{xp}.array_split({x}, {cuts or 3}, {axis})",
        "pad": _pad(xp, "constant"),
        **{f"pad_{mode}": _pad(xp, mode) for mode in modes},
    }
