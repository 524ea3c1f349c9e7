"""How torch spells sets, counts and histograms."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling

LACKING = ("unique_all", "union1d", "intersect1d", "setdiff1d", "setxor1d", "digitize")


def _histogram(
    x: Arg, edges: Arg | None = None, weights: Arg | None = None, *, bins: int, range: object, density: bool
) -> str:
    return f"torch.histogram({x}, {edges or f'{bins}, range={range}'}, weight={weights}, density={density}).hist"


def _histc(x: Arg, bins: int, range: tuple[float, float] | None) -> str:
    return f"torch.histc({', '.join(map(str, (x, bins, *(range or ()))))})"


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(LACKING),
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
