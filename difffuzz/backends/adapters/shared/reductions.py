"""Shared spellings of reductions, scans, order statistics, sets and histograms."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling

QUANTILES = ("quantile", "nanquantile", "percentile", "nanpercentile")


def calls(xp: str, has_unique: bool) -> dict[str, Spelling | None]:
    """Return the spellings that numpy and JAX share."""

    def scan(name: str) -> Spelling:
        def spelling(x: Arg, axis: int, dtype: str | None, include_initial: bool) -> str:
            if include_initial:  # Older releases lack the standard's names, which only this needs.
                return f"{xp}.cumulative_{name}({x}, axis={axis}, dtype={dtype}, include_initial=True)"
            return f"{xp}.cum{name}({x}, axis={axis}, dtype={dtype})"

        return spelling

    def trapezoid(y: Arg, x: Arg | None = None, *, dx: float, axis: int) -> str:
        return f"{xp}.trapezoid({y}, {x or f'dx={dx}'}, axis={axis})"

    def average(x: Arg, weights: Arg | None = None, *, axis: object, keepdims: bool) -> str:
        return f"{xp}.average({x}, axis={axis}, weights={weights}, keepdims={keepdims})"

    def histogram(
        x: Arg, edges: Arg | None = None, weights: Arg | None = None, *, bins: int, range: object, density: bool
    ) -> str:
        return f"{xp}.histogram({x}, {edges or f'{bins}, {range}'}, weights={weights}, density={density})[0]"

    spread = "({0}, axis={axis}, keepdims={keepdims}, ddof={correction})"
    unique = xp + ".unique({0}, return_inverse=True, return_counts=True, axis={axis}, equal_nan=False)"
    return {
        **{name: f"{xp}.{name}{spread}" for name in ("var", "std", "nanvar")},
        **{f"cumulative_{name}": scan(name) for name in ("sum", "prod")},
        **dict.fromkeys(("topk", "kthvalue", "mode", "aminmax", "cumulative_trapezoid")),
        "trapezoid": trapezoid,
        "average": average,
        "gradient": xp + ".gradient({0}, {spacing}, axis={axis}, edge_order={edge_order})",
        **dict.fromkeys(("unique_consecutive", "histc", "bucketize")),
        "histogram": histogram,
        "unique": unique if has_unique else None,
    }
