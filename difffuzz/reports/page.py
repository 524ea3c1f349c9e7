"""One HTML file that needs no network."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

import jinja2

from difffuzz.exact.functions import ULPS
from difffuzz.oracle.discrepancy import Kind, Severity
from difffuzz.reports import finding
from difffuzz.reports.coverage import coverage_map, hit_in
from difffuzz.reports.data import Json
from difffuzz.reports.digest import STATES, Digest, Row

FACETS = ("backend", "family", "kind", "severity", "state")
LEADS = 5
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
    data, tested = digest.data, coverage_map(digest)
    met = (
        {each["id"] for name in ("findings", "entries") for each in data.get(name, ())} if "findings" in data else None
    )
    facets = [_facets_of(row) for row in digest.rows]
    return environment.get_template("page.html").render(
        digest=digest,
        leads=list(_leads(digest, met)),
        facets={name: sorted({each[name] for each in facets}, key=_by_harm) for name in FACETS},
        facets_of=_facets_of,
        met=met,
        hit_in=hit_in(tested),
        scripts=scripts,
        finding=finding,
        map=tested,
        plots=_plots(data.get("results", [])),
        frame=(WIDTH, HEIGHT, LEFT, BOTTOM),
    )


def _facets_of(row: Row) -> dict[str, str]:
    entry = row.entry
    return dict(zip(FACETS, (entry.backend, entry.description.family, entry.kind, entry.severity, row.state)))


def _by_harm(option: str) -> tuple[int, str]:
    order = (*get_args(Severity), *get_args(Kind), *STATES)
    return order.index(option) if option in order else 0, option


def _leads(digest: Digest, met: set[str] | None) -> Iterator[tuple[str, list[Row], int]]:
    """A title, the first groups under it, and how many more there are."""
    rows = [row for row in digest.rows if row.state not in ("fixed", "policy") and (met is None or row.entry.id in met)]
    for title, chosen in (
        ("New", [row for row in rows if row.state in ("new", "changed")]),
        ("Worst", sorted(rows, key=lambda row: (row.entry.rank[0], not row.fails, row.entry.rank))),
    ):
        firsts: dict[str, Row] = {}
        for row in chosen:
            firsts.setdefault(row.entry.group, row)
        yield title, [*firsts.values()][:LEADS], max(len(firsts) - LEADS, 0)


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
