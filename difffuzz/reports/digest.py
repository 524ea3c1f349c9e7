"""A corpus together with what runs, replays and sweeps said of it. The file reports are all drawn from this."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from difffuzz.campaign.run import Refusing
from difffuzz.campaign.verdict import RunVerdict, combined
from difffuzz.errors import InputError, counted
from difffuzz.findings.entry import Entry
from difffuzz.oracle.policies.record import Policy
from difffuzz.reports.changes import CHANGES
from difffuzz.reports.finding import Json, grouped

STATES = ("regression", "new", "changed", "open", "fixed", "accepted", "policy")
# How the lists of a run's JSON merge: the fields that identify a row. Its counts add up.
SUMMED = {
    "backends": ("name",),
    "policies": ("name", "backend"),
    "skips": ("backend", "reason"),
    "dismissed": ("reason",),
    "coverage": ("backend", "op", "dtype"),
    "absent": ("name",),
    "refusing": ("backend", "op"),
    "lacking": ("backend", "op"),
}
COUNTS = ("cases", "values", "skipped", "undecided", "undefined", "telling", "finding", "policy")
ADDED_UP = (*COUNTS, "count", "answered", "refused", "failed", "raised")


def _rows(optional: Mapping[str, Any] | None = None, **required: Any) -> Any:
    """Make the type of a list of objects that have these fields."""
    defaults = [(name, kind, None) for name, kind in (optional or {}).items()]
    row: Any = msgspec.defstruct("Row", [*required.items(), *defaults])
    return list[row]


# What the reports rely on.
LISTS = {
    "backends": _rows(dict.fromkeys(COUNTS, int), name=str, version=str),
    "findings": _rows({"cells": list[tuple[str, str, str]]}, id=str, new=bool, fails=bool, found_after_s=float),
    "ledger": _rows({"cells": dict[str, tuple[int, int]]}, backend=str),
    "baselines": _rows(dict.fromkeys(CHANGES, list[str]), backend=str, version=str, baseline_version=str),
    "lacking": _rows(backend=str, op=str),
    "policies": _rows(name=str, backend=str, count=int),
    "skips": _rows(backend=str, reason=str, count=int),
    "dismissed": _rows(reason=str, count=int),
    "absent": _rows(name=str, reason=str),
    "refusing": _rows(backend=str, op=str, raised=int, answered=int),
    "coverage": _rows(dict.fromkeys(COUNTS, int), backend=str, op=str, dtype=str),
    "entries": _rows(id=str, backend=str, result=str, fails=bool, detail=str),
    "results": _rows(op=str, dtype=str, backend=str, curve=list[tuple[float, float]]),
    "pairs": _rows({"layers": _rows(name=str, error=float, noise=float, wrong=bool)}, backend=str),
}
HEADER: list[Any] = [("version", Literal[1]), ("seconds", float, 0.0), ("shard", tuple[int, int] | None, None)]
HEADER += [("date", str, ""), ("failures", list[str], []), ("doubts", list[str], [])]
SCHEMA = msgspec.defstruct("Report", [*HEADER, *((name, rows, []) for name, rows in LISTS.items())])


def read_json(path: Path) -> Json:
    """Read a report, and check that it has the fields that are used here."""
    try:
        data: Json = msgspec.json.decode(path.read_text("utf-8-sig"))
        msgspec.convert(data, SCHEMA)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} is not the JSON of a run, replay or sweep: {error}") from None
    return data


def merge(reports: Sequence[Json]) -> Json:
    """Merge the JSON of any runs, replays and sweeps into one."""
    merged: Json = {"version": 1}
    if reports:
        merged |= combined([verdict_in(each) for each in reports]).as_json()
    if runs := [report for report in reports if "findings" in report]:
        merged |= {"seed": runs[0].get("seed"), "seconds": max(run.get("seconds", 0) for run in runs)}
        merged["date"] = max(run.get("date", "") for run in runs)
        for name, key in SUMMED.items():
            merged[name] = _summed((row for run in runs for row in run.get(name, ())), key)
        merged["findings"] = _merged_findings([hit for run in runs for hit in run["findings"]])
    for name in ("entries", "results", "gaps", "upgrades", "baselines", "ledger", "pairs"):
        if any(isinstance(report.get(name), list) for report in reports):
            merged[name] = [row for report in reports for row in report.get(name) or ()]
    return merged


def verdict_in(report: Json) -> RunVerdict:
    """Read a report's verdict. One that an earlier release wrote has none, so it can fail but not pass."""
    if "verdict" in report:
        verdict = RunVerdict(report.get("failures", ()), report.get("doubts", ()))
        edited = RunVerdict(doubts=["A report's verdict does not follow from its reasons."])
        return verdict if verdict.ending == report["verdict"] else combined([verdict, edited])
    failing = sum(row["fails"] for name in ("findings", "entries") for row in report.get(name, ()))
    failures = [f"{counted(failing, 'failing finding')}."] if failing else []
    failures += [str(Refusing(**row)) for row in report.get("refusing", ())]
    return RunVerdict(failures, ["A report has no verdict, as an earlier release of difffuzz wrote it."])


def _merged_findings(hits: list[Json]) -> list[Json]:
    """Keep for each id its earliest hit, preferring those that fail, and give it the cells of them all."""
    hits.sort(key=lambda hit: (hit["fails"], -hit["found_after_s"]))
    return [
        group[-1] | {"cells": sorted({tuple(cell) for hit in group for cell in hit.get("cells", ())})}
        for group in reversed(grouped(hits, lambda hit: hit["id"]))
    ]


def _summed(rows: Iterable[Json], key: tuple[str, ...]) -> list[Json]:
    merged: dict[tuple[Any, ...], Json] = {}
    for row in rows:
        total = merged.setdefault(tuple(row[name] for name in key), {})
        total |= {name: total.get(name, 0) + value if name in ADDED_UP else value for name, value in row.items()}
    return list(merged.values())


def missing_shards(reports: Sequence[Json]) -> list[str]:
    """Return the shards, such as 2/4, that are missing beside those which made these reports."""
    present = {tuple(report["shard"]) for report in reports if report.get("shard")}
    return [f"{i}/{n}" for n in {n for _, n in present} for i in range(1, min(n, 1000) + 1) if (i, n) not in present]


class EntryRow(NamedTuple):
    """An entry, with what became of it."""

    entry: Entry
    state: str  # One of STATES.
    fails: bool
    detail: str


@dataclass(frozen=True)
class Digest:
    entries: Mapping[str, Entry]
    data: Json  # Merged.
    policies: Sequence[Policy]

    @cached_property
    def rows(self) -> list[EntryRow]:
        """A row for each entry: those that fail first, and the worst of each state first."""
        hits = {hit["id"]: hit for hit in self.data.get("findings", ())}
        replays = {group[0]["id"]: group for group in grouped(self.data.get("entries", ()), lambda row: row["id"])}
        rows = [self._row(entry, hits.get(key), replays.get(key, [])) for key, entry in self.entries.items()]
        return sorted(rows, key=lambda row: (not row.fails, STATES.index(row.state), row.entry.rank))

    def _row(self, entry: Entry, hit: Json | None, replays: list[Json]) -> EntryRow:
        results = {each["result"] for each in replays} - {"skipped"}
        judged = "findings" in self.data or "entries" in self.data
        fails = any(each["fails"] for each in (*replays, *filter(None, [hit]))) if judged else entry.status == "open"
        state: str = entry.status
        if any(each.get("regression") for each in (*replays, *filter(None, [hit]))) and fails:
            state = "regression"
        elif "changed" in results:
            state = "changed"
        elif hit and hit["new"] and (entry.status == "open" or fails):
            state = "new"
        elif results == {"fixed"} and not hit:
            state = "fixed"
        return EntryRow(entry, state, fails, "; ".join(each["detail"] for each in replays if each["detail"]))

    @cached_property
    def groups(self) -> list[list[EntryRow]]:
        """Each root cause once for each state, its worst entry first."""
        return grouped(self.rows, lambda row: (row.entry.group, row.state, row.fails))

    @property
    def mentioned(self) -> set[str]:
        """The ids that were hit or replayed."""
        return {row["id"] for name in ("findings", "entries") for row in self.data.get(name, ())}

    def missing_entries(self, folder: Path) -> list[str]:
        """Complain if the JSON names entries that the corpus lacks. The wrong corpus must not make a report green."""
        lost = self.mentioned - self.entries.keys()
        if not lost:
            return []
        return [f"the corpus {folder} lacks {len(lost)} entries that the JSON names, such as {min(lost)}"]

    @cached_property
    def verdict(self) -> RunVerdict | None:
        """The verdict of the runs and replays. A corpus alone has none."""
        return verdict_in(self.data) if "verdict" in self.data else None

    def with_doubts(self, doubts: Sequence[str]) -> "Digest":
        """Add what only the command knows, such as a damaged entry."""
        if not doubts:
            return self
        verdict = combined([self.verdict or RunVerdict(), RunVerdict(doubts=doubts)])
        return replace(self, data=self.data | verdict.as_json())

    @property
    def counts(self) -> str:
        """The open groups, and the entries by their state."""
        failing = len({row.entry.group for row in self.rows if row.fails})
        states = Counter(row.state for row in self.rows)
        counts = ", ".join(f"{states[state]} {state}" for state in STATES if states[state]) or "none"
        return f"{counted(failing, 'open group') if failing else 'No open groups'} of findings. Entries: {counts}."
