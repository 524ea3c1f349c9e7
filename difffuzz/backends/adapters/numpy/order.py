"""How numpy spells order statistics."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters import shared_order

SELECTING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


def _quantile(name: str) -> Spelling:
    def spelling(x: Arg, q: float | tuple[float, ...], axis: object, keepdims: bool, method: str) -> str:
        integers = "int" in (x.dtype or "")
        if integers and method in SELECTING:
            raise Unsupported("such a quantile of integers is an integer")
        if isinstance(q, tuple) and x.dtype == "float16":
            raise Unsupported("an array of q would widen the result, or be rounded to float16")
        shares = f"np.array({q}, {x}.dtype)" if isinstance(q, tuple) and not integers else q
        return f"np.{name}({x}, {shares}, axis={axis}, keepdims={keepdims}, method={method!r})"

    return spelling


def _running(name: str) -> Spelling:
    def spelling(x: Arg, axis: int, reverse: bool) -> str:
        if reverse:
            raise Unsupported("no reverse")
        return f"np.{name}.accumulate({x}, {axis})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    **shared_order.order("np"),
    **{name: _quantile(name) for name in shared_order.QUANTILES},
    "cummax": _running("maximum"),
    "cummin": _running("minimum"),
    "logcumsumexp": _running("logaddexp"),
}
