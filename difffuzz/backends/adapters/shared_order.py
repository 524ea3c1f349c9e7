"""How numpy and JAX both spell order statistics, sets, histograms and creation. `xp` is the namespace."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

QUANTILES = ("quantile", "nanquantile", "percentile", "nanpercentile")
WINDOWS = ("hanning", "hamming", "blackman", "bartlett", "kaiser")


def order(xp: str) -> dict[str, Spelling | None]:
    def trapezoid(y: Arg, x: Arg | None = None, *, dx: float, axis: int) -> str:
        return f"{xp}.trapezoid({y}, {x or f'dx={dx}'}, axis={axis})"

    def average(x: Arg, weights: Arg | None = None, *, axis: object, keepdims: bool) -> str:
        return f"{xp}.average({x}, axis={axis}, weights={weights}, keepdims={keepdims})"

    return {
        **dict.fromkeys(("topk", "kthvalue", "mode", "aminmax", "cumulative_trapezoid")),
        "trapezoid": trapezoid,
        "average": average,
        "gradient": xp + ".gradient({0}, {spacing}, axis={axis}, edge_order={edge_order})",
    }


def counting(xp: str) -> dict[str, Spelling | None]:
    def histogram(
        x: Arg, edges: Arg | None = None, weights: Arg | None = None, *, bins: int, range: object, density: bool
    ) -> str:
        return f"{xp}.histogram({x}, {edges or f'{bins}, {range}'}, weights={weights}, density={density})[0]"

    return {
        **dict.fromkeys(("unique_consecutive", "histc", "bucketize")),
        "histogram": histogram,
    }


def unique(xp: str) -> Spelling:
    def spelling(x: Arg, axis: int | None) -> str:
        return f"{xp}.unique({x}, return_inverse=True, return_counts=True, axis={axis}, equal_nan=False)"

    return spelling


def only(dtype: str, wanted: str) -> None:
    """For a function without a `dtype` parameter."""
    if wanted not in dtype.replace("'", ".").split("."):
        raise Unsupported(f"it always gives {wanted}")


def creation(xp: str) -> dict[str, Spelling | None]:
    def window(name: str) -> Spelling:
        def spelling(length: Arg, periodic: bool, dtype: str, **beta: float) -> str:
            only(dtype, "float64")
            if periodic:
                raise Unsupported("no periodic windows")
            return f"{xp}.{name}({', '.join(map(str, (length, *beta.values())))})"

        return spelling

    def indices(name: str) -> Spelling:
        def spelling(rows: Arg, columns: Arg, k: int, dtype: str) -> str:
            only(dtype, "int64")
            return f"{xp}.stack({xp}.{name}({rows}, {k}, {columns}))"

        return spelling

    return {
        **{name: window(name) for name in WINDOWS},
        **{name: indices(name) for name in ("tril_indices", "triu_indices")},
        "full": xp + ".full({shape}, {0}, {dtype})",
    }
