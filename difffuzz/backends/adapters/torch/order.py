"""How torch spells order statistics."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

LACKING = ("partition", "argpartition", "lexsort", "ptp", "percentile", "nanpercentile", "interp", "average")
METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def _quantile(name: str) -> Spelling:
    def spelling(x: Arg, q: float | tuple[float, ...], axis: object, keepdims: bool, method: str) -> str:
        if method not in METHODS or isinstance(axis, tuple):
            raise Unsupported("no such method, or several axes")
        shares = f"torch.tensor({q}, dtype={x}.dtype, device={x}.device)" if isinstance(q, tuple) else q
        return f"torch.{name}({x}, {shares}, dim={axis}, keepdim={keepdims}, interpolation={method!r})"

    return spelling


def _running(name: str, field: str = "") -> Spelling:
    def spelling(x: Arg, axis: int, reverse: bool) -> str:
        if reverse:
            raise Unsupported("no reverse")
        return f"torch.{name}({x}, {axis}){field}"

    return spelling


def _trapezoid(name: str) -> Spelling:
    def spelling(y: Arg, x: Arg | None = None, *, dx: float, axis: int) -> str:
        return f"torch.{name}({y}, {x or f'dx={dx}'}, dim={axis})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(LACKING),
    "topk": "torch.topk({0}, {k}, {axis}, largest={largest}, sorted={sorted})",
    "kthvalue": "torch.kthvalue({0}, {k}, {axis}, keepdim={keepdims})",
    "mode": "torch.mode({0}, {axis}, keepdim={keepdims})",
    "aminmax": "torch.aminmax({0}, dim={axis}, keepdim={keepdims})",
    **{name: _quantile(name) for name in ("quantile", "nanquantile")},
    **{name: _running(name, ".values") for name in ("cummax", "cummin")},
    "logcumsumexp": _running("logcumsumexp"),
    **{name: _trapezoid(name) for name in ("trapezoid", "cumulative_trapezoid")},
    "gradient": "torch.gradient({0}, spacing={spacing}, dim={axis}, edge_order={edge_order})[0]",
}
