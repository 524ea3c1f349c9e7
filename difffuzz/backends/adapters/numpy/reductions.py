"""How numpy spells reductions, scans, sorting, order statistics, sets and histograms."""

from __future__ import annotations

import numpy as np

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import only_with
from difffuzz.backends.adapters.shared import reductions as shared

SELECTING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


def _sort(name: str) -> Spelling:
    def spelling(x: Arg, axis: int, descending: bool, stable: bool) -> str:
        if descending:
            raise Unsupported("no descending sort")
        return f"np.{name}({x}, axis={axis}, kind={'stable' if stable else None!r})"

    return spelling


def _quantile(name: str) -> Spelling:
    def spelling(x: Arg, q: float | tuple[float, ...], axis: object, keepdims: bool, method: str) -> str:
        integers = "int" in (x.dtype or "") or x.dtype == "bool"
        if integers and method in SELECTING:
            raise Unsupported("such a quantile of integers is an integer")
        if isinstance(q, tuple) and x.dtype == "float16":
            raise Unsupported("an array of q would widen the result, or be rounded to float16")
        shares = f"np.array({q}, {x}.dtype)" if isinstance(q, tuple) and not integers else q
        return f"np.{name}({x}, {shares}, axis={axis}, keepdims={keepdims}, method={method!r})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    # Until 2.0.1 the inverse that `unique` gives had other shapes.
    **shared.calls("np", has_unique=np.lib.NumpyVersion(np.__version__) >= "2.0.1"),
    **{name: _sort(name) for name in ("sort", "argsort")},
    **{name: _quantile(name) for name in shared.QUANTILES},
    "cummax": only_with("np.maximum.accumulate({0}, {axis})", "no reverse", reverse=False),
    "cummin": only_with("np.minimum.accumulate({0}, {axis})", "no reverse", reverse=False),
    "logcumsumexp": only_with("np.logaddexp.accumulate({0}, {axis})", "no reverse", reverse=False),
}
