"""How torch spells reductions, scans, sorting, order statistics, sets and histograms."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import only_with

LACKING = (
    "nanprod", "nancumsum", "nancumprod", "nanvar", "nanmax", "nanmin", "nanargmax", "nanargmin", "partition",
    "argpartition", "lexsort", "ptp", "percentile", "nanpercentile", "interp", "average", "unique_all", "union1d",
    "intersect1d", "setdiff1d", "setxor1d", "digitize",
)  # fmt: skip
METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def _reduction(name: str, whole: str = "", several_axes: bool = True) -> Spelling:
    """Spell a reduction. `whole` names the function that reduces all axes, if that is another."""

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
    return only_with(f"torch.{name}({{0}}, {{axis}}, dtype={{dtype}})", "no include_initial", include_initial=False)


def _median(name: str) -> Spelling:
    def spelling(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
        if "int" in (x.dtype or "") or x.dtype == "bool":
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


def _quantile(name: str) -> Spelling:
    def spelling(x: Arg, q: float | tuple[float, ...], axis: object, keepdims: bool, method: str) -> str:
        if method not in METHODS or isinstance(axis, tuple):
            raise Unsupported("no such method, or several axes")
        shares = f"torch.tensor({q}, dtype={x}.dtype, device={x}.device)" if isinstance(q, tuple) else q
        return f"torch.{name}({x}, {shares}, dim={axis}, keepdim={keepdims}, interpolation={method!r})"

    return spelling


def _trapezoid(name: str) -> Spelling:
    def spelling(y: Arg, x: Arg | None = None, *, dx: float, axis: int) -> str:
        return f"torch.{name}({y}, {x or f'dx={dx}'}, dim={axis})"

    return spelling


def _histogram(
    x: Arg, edges: Arg | None = None, weights: Arg | None = None, *, bins: int, range: object, density: bool
) -> str:
    return f"torch.histogram({x}, {edges or f'{bins}, range={range}'}, weight={weights}, density={density}).hist"


def _histc(x: Arg, bins: int, range: tuple[float, float] | None) -> str:
    return f"torch.histc({', '.join(map(str, (x, bins, *(range or ()))))})"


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
    "topk": "torch.topk({0}, {k}, {axis}, largest={largest}, sorted={sorted})",
    "kthvalue": "torch.kthvalue({0}, {k}, {axis}, keepdim={keepdims})",
    "mode": "torch.mode({0}, {axis}, keepdim={keepdims})",
    "aminmax": "torch.aminmax({0}, dim={axis}, keepdim={keepdims})",
    **{name: _quantile(name) for name in ("quantile", "nanquantile")},
    "cummax": only_with("torch.cummax({0}, {axis}).values", "no reverse", reverse=False),
    "cummin": only_with("torch.cummin({0}, {axis}).values", "no reverse", reverse=False),
    "logcumsumexp": only_with("torch.logcumsumexp({0}, {axis})", "no reverse", reverse=False),
    **{name: _trapezoid(name) for name in ("trapezoid", "cumulative_trapezoid")},
    "gradient": "torch.gradient({0}, spacing={spacing}, dim={axis}, edge_order={edge_order})[0]",
    **{
        name: f"torch.{name}({{0}}, return_inverse=True, return_counts=True, dim={{axis}})"
        for name in ("unique", "unique_consecutive")
    },
    "unique_values": "torch.unique({0}, sorted=False)",
    "unique_counts": "torch.unique({0}, sorted=False, return_counts=True)",
    "unique_inverse": "torch.unique({0}, sorted=False, return_inverse=True)",
    "histogram": _histogram,
    "histogram_bin_edges": "torch.histogram({0}, {bins}, range={range}).bin_edges",
    "histc": _histc,
}
