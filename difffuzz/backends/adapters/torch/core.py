"""How torch spells the core operators."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

RENAMED = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "clip": "clamp",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
    "bitwise_invert": "bitwise_not",
}  # fmt: skip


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


CALLS: dict[str, Spelling | None] = {
    **{ours: f"torch.{theirs}" for ours, theirs in RENAMED.items()},
    **{name: _reduction(name) for name in ("sum", "mean", "var", "std", "argmax", "argmin", "any", "all")},
    "prod": _reduction("prod", several_axes=False),
    "max": _reduction("amax", whole="max"),
    "min": _reduction("amin", whole="min"),
    "trunc_divide": "torch.div({0}, {1}, rounding_mode='trunc')",
    "sign": lambda x: f"torch.sgn({x})" if "complex" in (x.dtype or "") else f"torch.sign({x})",
    "round": lambda x, decimals: f"torch.round({x}, decimals={decimals})" if decimals else f"torch.round({x})",
    "astype": "{0}.to({dtype})",
    "cumulative_sum": _scan("cumsum"),
    "cumulative_prod": _scan("cumprod"),
    "sort": "torch.sort({0}, dim={axis}, descending={descending}, stable={stable}).values",
    "argsort": "torch.argsort({0}, dim={axis}, descending={descending}, stable={stable})",
}
COMPOSED: set[str] = set()
