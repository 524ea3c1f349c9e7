"""How torch spells reductions, scans, sorting and searching."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

LACKING = ("nanprod", "nancumsum", "nancumprod", "nanvar", "nanmax", "nanmin", "nanargmax", "nanargmin")


def _reduction(name: str, whole: str = "", several_axes: bool = True) -> Spelling:
    def spelling(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool, **rest: object) -> str:
        extra = "".join(f", {key}={value}" for key, value in rest.items() if value is not None)
        if axis == ():
            raise Unsupported("an empty tuple of axes means all of them")
        if axis is None and not keepdims:
            return f"torch.{whole or name}({x}{extra})"
        if not several_axes and not isinstance(axis, int):
            raise Unsupported(f"{name} takes one axis")
        return f"torch.{name}({x}, dim={axis}, keepdim={keepdims}{extra})"

    return spelling


def _scan(name: str) -> Spelling:
    def spelling(x: Arg, axis: int, dtype: str | None, include_initial: bool) -> str:
        if include_initial:
            raise Unsupported("no include_initial")
        return f"torch.{name}({x}, {axis}, dtype={dtype})"

    return spelling


def _median(name: str) -> Spelling:
    def spelling(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
        if "int" in (x.dtype or ""):
            raise Unsupported("the lower median of integers is an integer")
        if axis is None and not keepdims:
            return f"torch.{name}({x})"
        if not isinstance(axis, int):
            raise Unsupported(f"{name} takes one axis")
        return f"torch.{name}({x}, dim={axis}, keepdim={keepdims}).values"

    return spelling


def _count_nonzero(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
    if keepdims or axis == ():
        raise Unsupported("no keepdims, and no empty tuple of axes")
    return f"torch.count_nonzero({x}, dim={axis})"


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(LACKING),
    **{name: _reduction(name) for name in ("sum", "mean", "var", "std", "argmax", "argmin", "any", "all")},
    "prod": _reduction("prod", several_axes=False),
    "max": _reduction("amax", whole="max"),
    "min": _reduction("amin", whole="min"),
    "cumulative_sum": _scan("cumsum"),
    "cumulative_prod": _scan("cumprod"),
    "sort": "torch.sort({0}, dim={axis}, descending={descending}, stable={stable}).values",
    "argsort": "torch.argsort({0}, dim={axis}, descending={descending}, stable={stable})",
    **{name: _reduction(name) for name in ("nansum", "nanmean")},
    **{name: _median(name) for name in ("median", "nanmedian")},
    "count_nonzero": _count_nonzero,
    "diff": "torch.diff({0}, n={n}, dim={axis})",
}
