"""One HTML file that needs no network."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jinja2

from difffuzz.case.dtypes import KNOWN
from difffuzz.exact.functions import ULPS
from difffuzz.reports import finding
from difffuzz.reports.data import Json
from difffuzz.reports.digest import STATES, Digest

WIDTH, HEIGHT, LEFT, BOTTOM = 420, 170, 44, 24


class Plot(NamedTuple):
    title: str
    lines: list[tuple[str, int, str]]  # A backend, its colour's number, and its points.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def page(digest: Digest, scripts: Mapping[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("difffuzz.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: finding.printable(value) if type(value) is str else value,
    )
    cells = {(row["op"], row["dtype"], row["backend"]): row for row in digest.data.get("coverage", ())}
    return environment.get_template("page.html").render(
        digest=digest,
        states=[state for state in STATES if any(row.state == state for row in digest.rows)],
        scripts=scripts,
        finding=finding,
        cells={key: (_cell_state(row), row) for key, row in cells.items()},
        ops=sorted({op for op, _, _ in cells}),
        dtypes=sorted({dtype for _, dtype, _ in cells} & set(KNOWN), key=KNOWN.index),
        plots=_plots(digest.data.get("results", [])),
        frame=(WIDTH, HEIGHT, LEFT, BOTTOM),
    )


def _cell_state(row: Json) -> str:
    return next(
        (state for state in ("finding", "policy") if row.get(state)), "agreed" if row.get("values") else "untested"
    )


def _plots(results: list[Json]) -> list[Plot]:
    backends = list(dict.fromkeys(result["backend"] for result in results))
    by_function: dict[str, list[Json]] = {}
    for result in results:
        if result["curve"]:
            by_function.setdefault(f"{result['op']} · {result['dtype']}", []).append(result)
    return [_plot(title, curves, backends) for title, curves in by_function.items()]


def _plot(title: str, results: list[Json], backends: list[str]) -> Plot:
    """Inputs are spaced as the dtype spaces them, nearly logarithmically, and errors on a log scale."""
    inputs = sorted({x for result in results for x, _ in result["curve"]})
    least = min((abs(x) for x in inputs if x), default=1.0)
    top = max(ULPS, *(error for result in results for _, error in result["curve"]))

    def stretch(x: float) -> float:
        return math.copysign(math.log(abs(x)) - math.log(least) + 1, x) if x else 0.0

    def across(x: float) -> float:
        share = (stretch(x) - stretch(inputs[0])) / (stretch(inputs[-1]) - stretch(inputs[0]) or 1)
        return round(LEFT + share * (WIDTH - LEFT - 24), 1)

    def up(error: float) -> float:
        return round(
            (HEIGHT - BOTTOM) - math.log1p(4 * max(error, 0)) / math.log1p(4 * top) * (HEIGHT - BOTTOM - 10), 1
        )

    lines = [
        (
            each["backend"],
            backends.index(each["backend"]) % 6,
            " ".join(f"{across(x)},{up(error)}" for x, error in each["curve"]),
        )
        for each in results
    ]
    x_ticks = dict.fromkeys(inputs[round(share * (len(inputs) - 1))] for share in (0, 0.25, 0.5, 0.75, 1))
    y_ticks = (0, 0.5, ULPS) if top < 3 * ULPS else (0, ULPS, top) if top < 1e9 else (0, top)
    return Plot(title, lines, [(across(x), f"{x:.2g}") for x in x_ticks], [(up(y), f"{y:.2g}") for y in y_ticks])
