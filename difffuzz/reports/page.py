"""One HTML file that needs no network."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

import jinja2
from markupsafe import Markup

from difffuzz.exact.functions import ULPS
from difffuzz.oracle.discrepancy import Kind, Severity
from difffuzz.reports import finding
from difffuzz.reports.changes import changes
from difffuzz.reports.coverage import coverage_map, hit_in, untested
from difffuzz.reports.digest import STATES, Digest, EntryRow
from difffuzz.reports.finding import Json
from difffuzz.reports.layer_plot import layer_plot
from difffuzz.reports.markdown import URL

FACETS = ("backend", "family", "kind", "severity", "state")
LEADS = 5  # Groups in each list at the top.
COLOURS = 6
WIDTH, HEIGHT, LEFT, BOTTOM = 420, 170, 44, 24


class Plot(NamedTuple):
    title: str
    lines: list[tuple[str, int, str]]  # A backend, its colour's number, and its points.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def page(digest: Digest, scripts: Mapping[str, str], refusals: Mapping[str, str]) -> str:
    """Write the page. `scripts` are by id, as are `refusals`, which say why an entry has none."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("difffuzz.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: finding.printable(value) if type(value) is str else value,
    )
    data, tested = digest.data, coverage_map(digest)
    met = digest.mentioned if "findings" in data else None
    facets = [_facets_of(row) for row in digest.rows]
    return environment.get_template("page.html").render(
        digest=digest,
        leads=list(_leads(digest, met)),
        facets={name: sorted({each[name] for each in facets}, key=_by_harm) for name in FACETS},
        facets_of=_facets_of,
        met=met,
        hit_in=hit_in(tested),
        scripts=scripts,
        refusals=refusals,
        finding=finding,
        linked=_linked,
        changes=list(changes(data.get("baselines", ()))),
        untested=untested(tested),
        map=tested,
        plots=_plots(data.get("results", [])),
        models=[layer_plot(each) for each in data.get("pairs", []) if len(each.get("layers") or ()) > 1],
        frame=(WIDTH, HEIGHT, LEFT, BOTTOM),
    )


def _linked(note: str) -> Markup:
    """Escape a note, and make each address in it a link that shows where it leads."""
    parts = re.split(f"({URL}(?<![.?]))", finding.printable(note))
    link = Markup('<a href="{0}" rel="noreferrer">{0}</a>')
    return Markup().join(link.format(part) if place % 2 else part for place, part in enumerate(parts))


def _facets_of(row: EntryRow) -> dict[str, str]:
    entry = row.entry
    return dict(zip(FACETS, (entry.backend, entry.description.family, entry.kind, entry.severity, row.state)))


def _by_harm(option: str) -> tuple[int, str]:
    order = (*get_args(Severity), *get_args(Kind), *STATES)
    return order.index(option) if option in order else 0, option


def _leads(digest: Digest, met: set[str] | None) -> Iterator[tuple[str, list[EntryRow], int]]:
    """Yield the lists at the top of the page: a title, its first groups, and how many more there are."""
    rows = [row for row in digest.rows if met is None or row.entry.id in met]
    rows = [row for row in rows if row.fails or row.state not in ("fixed", "policy")]
    for title, chosen in (
        ("New", [row for row in rows if row.state in ("regression", "new", "changed")]),
        ("Worst", sorted(rows, key=lambda row: (row.entry.rank[0], not row.fails, row.entry.rank))),
    ):
        firsts = [group[0] for group in finding.grouped(chosen, lambda row: row.entry.group)]
        yield title, firsts[:LEADS], max(len(firsts) - LEADS, 0)


def _plots(results: list[Json]) -> list[Plot]:
    backends = list(dict.fromkeys(result["backend"] for result in results))
    drawn = finding.grouped((each for each in results if each["curve"]), lambda each: (each["op"], each["dtype"]))
    return [_plot(curves, backends) for curves in drawn]


def _plot(results: list[Json], backends: list[str]) -> Plot:
    """Plot one operator's errors on a log scale. Inputs are spaced as the dtype spaces them, nearly logarithmically."""
    inputs = sorted({x for result in results for x, _ in result["curve"]})
    least = min((abs(x) for x in inputs if x), default=1.0)
    top = max(ULPS, *(error for result in results for _, error in result["curve"]))

    def stretch(x: float) -> float:
        return math.copysign(math.log(abs(x)) - math.log(least) + 1, x) if x else 0.0

    def across(x: float) -> float:
        share = (stretch(x) - stretch(inputs[0])) / (stretch(inputs[-1]) - stretch(inputs[0]) or 1)
        return round(LEFT + share * (WIDTH - LEFT - 24), 1)

    def up(error: float) -> float:
        share = math.log1p(4 * max(error, 0)) / math.log1p(4 * top)
        return round(HEIGHT - BOTTOM - share * (HEIGHT - BOTTOM - 10), 1)

    lines = []
    for each in results:
        points = " ".join(f"{across(x)},{up(error)}" for x, error in each["curve"])
        lines.append((each["backend"], backends.index(each["backend"]) % COLOURS, points))
    title = f"{results[0]['op']} · {results[0]['dtype']}"
    x_ticks = dict.fromkeys(inputs[round(share * (len(inputs) - 1))] for share in (0, 0.25, 0.5, 0.75, 1))
    y_ticks = (0, 0.5, ULPS) if top < 3 * ULPS else (0, ULPS, top) if top < 1e9 else (0, top)
    return Plot(title, lines, [(across(x), f"{x:.2g}") for x in x_ticks], [(up(y), f"{y:.2g}") for y in y_ticks])
