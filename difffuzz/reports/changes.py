"""What changed since a baseline without being a regression, for every report."""

from collections.abc import Iterator, Sequence

from difffuzz.campaign.run import Run
from difffuzz.reports.finding import Json, grouped

MOST_NAMED = 40
HEADINGS = {
    "fixed": "Fixed",
    "changed": "Other bits, and not wrong",
    "still_wrong": "Other bits, and wrong in both",
    "undecided": "Other results, which could not be judged",
}
CHANGES = {**HEADINGS, "fixed_known": "Known bugs among the fixed"}


def baselines_json(run: Run) -> list[Json]:
    return [
        {"backend": label, "version": run.backends[label].version, "baseline_version": traits.version}
        | {change: run.changed_operators(label, change) for change in HEADINGS}
        | {"fixed_known": sorted({key for own, _, _, key in run.tally.changes if own == label and key})}
        for label, traits in run.baselines.items()
    ]


def changes(rows: Sequence[Json]) -> Iterator[tuple[str, list[str]]]:
    """Yield a title and some sentences for each backend. Several shards each have a row for it."""
    for shards in grouped(rows, lambda row: row["backend"]):
        lines = []
        for change, heading in CHANGES.items():
            if names := sorted({name for row in shards for name in row.get(change, ())}):
                more = f" and {len(names) - MOST_NAMED} more, listed in the JSON" if names[MOST_NAMED:] else ""
                lines.append(f"{heading}: {', '.join(names[:MOST_NAMED])}{more}.")
        first = shards[0]
        title = f"{first['backend']} {first['version']} against its baseline, {first['baseline_version']}"
        yield title, lines or ["No fix was seen, and no harmless change."]
