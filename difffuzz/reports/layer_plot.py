"""Lays out a model's error and noise after each layer, on a log scale."""

import math
from typing import NamedTuple

from difffuzz.reports.finding import Json


class LayerRow(NamedTuple):
    name: str
    wrong: bool
    error: str
    noise: str
    error_at: float  # From 0 to 100.
    noise_at: float


class LayerPlot(NamedTuple):
    backend: str
    ends: tuple[str, str]  # Of the scale.
    rows: list[LayerRow]


def layer_plot(pair: Json) -> LayerPlot:
    layers = pair["layers"]
    sizes = [each[name] for each in layers for name in ("error", "noise") if each[name] > 0] or [1.0]
    low, high = math.floor(math.log10(min(sizes))), math.floor(math.log10(max(sizes))) + 1

    def at(size: float) -> float:
        return round(100 * (math.log10(size) - low) / (high - low), 1) if size > 0 else 0.0

    rows = [
        LayerRow(x["name"], x["wrong"], f"{x['error']:.1e}", f"{x['noise']:.1e}", at(x["error"]), at(x["noise"]))
        for x in layers
    ]
    return LayerPlot(pair["backend"], (f"1e{low}", f"1e{high}"), rows)
