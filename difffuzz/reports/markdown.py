"""Markdown, for a job summary and for an upstream tracker."""

import re
from collections.abc import Iterable, Sequence

from difffuzz.findings.entry import BASELINE, Entry
from difffuzz.oracle.policies.record import Policy
from difffuzz.reports.changes import changes
from difffuzz.reports.digest import Digest, EntryRow
from difffuzz.reports.finding import clipped, explain, headline, printable, title
from difffuzz.subject import subject_of

EXPLAINED = 10
LISTED = 150  # GitHub takes a summary of at most 1 MiB.
URL = r"(?<!\S)https://[\w./?=%+-]+(?:[#&][\w./?=%+-]+)*"  # A link shows no entities, so these stay as they are.
MARKUP = r"[\\`*\[\]<>|~&!#$@]|(?<![^\W_])_|_(?![^\W_])"


def text(words: object, width: int = 400) -> str:
    """Escape words, so that they stay text whatever markup they hold."""
    plain = clipped(" ".join(printable(f"{words:,}" if isinstance(words, int) else str(words)).split()), width)
    return re.sub(f"({URL})|{MARKUP}", lambda found: found[1] or f"&#{ord(found[0])};", plain)


def fenced(code: str, language: str = "text") -> str:
    """Put code in a fence that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *([*map(text, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(digest: Digest) -> str:
    """Write a job summary: the worst open groups in full, and the rest in tables."""
    failing = [group for group in digest.groups if group[0].fails]
    fixed = [row for row in digest.rows if row.state == "fixed"]
    parts = [f"# difffuzz: {digest.verdict.ending}" if digest.verdict else "# difffuzz"]
    if digest.verdict and digest.verdict.reasons:
        parts.append("\n".join(f"- {text(each)}" for each in digest.verdict.reasons[:LISTED]))
    parts.append(f"**{text(digest.counts)}**")
    for row, *_ in failing[:EXPLAINED]:
        state = "" if row.entry.is_a_regression and row.state == "regression" else f"{row.state}: "
        parts.append(f"### {state}{text(headline(row.entry))}")
        parts.append(fenced(clipped(explain(row.entry, digest.policies, row.detail), 4000)))
    parts += _section("More open findings", [group[0] for group in failing[EXPLAINED:]])
    for heading, lines in changes(digest.data.get("baselines", ())):
        parts += [f"## {text(heading)}", "\n".join(f"- {text(each, 2000)}" for each in lines)]
    parts += _section("Fixed upstream", [row for row in fixed if row.entry.status == "accepted"])
    parts += _section("Fixed", [row for row in fixed if row.entry.status == "open"])
    parts += _section("Policies that no longer occur", [row for row in fixed if row.entry.status == "policy"])
    if backends := digest.data.get("backends"):
        columns = ("name", "version", "cases", "values", "undecided", "undefined", "skipped")
        rows = ([each.get(column, 0) for column in columns] for each in backends)
        parts += ["## Coverage", table(("backend", *columns[1:]), rows)]
        parts += [f"Skipped {text(each['name'])}: {text(each['reason'])}." for each in digest.data["absent"]]
        parts += [f"Seed {text(str(digest.data['seed']))}, {digest.data['seconds']:.0f} s."]
    if unjudged := sum(each["result"] == "skipped" for each in digest.data.get("entries", ())):
        parts += [f"{unjudged} entries could not be replayed here."]
    known = [group[0] for group in digest.groups if not group[0].fails and group[0].state != "fixed"]
    return "\n\n".join([*parts, *_section("Known, or not counted", known)])


def _section(heading: str, rows: list[EntryRow]) -> list[str]:
    cells = ((headline(row.entry), row.entry.id, row.state, row.detail or row.entry.note) for row in rows[:LISTED])
    more = [f"And {len(rows) - LISTED} more."] if len(rows) > LISTED else []
    return [f"## {heading}", table(("finding", "id", "state", "note"), cells), *more] if rows else []


def upstream_report(entry: Entry, script: str, policies: Sequence[Policy], here: str) -> str:
    """Write a report for a bug tracker. `here` is Markdown that says how the entry fares on this machine."""
    versions = ", ".join(f"{answer.name} {answer.version}" for answer in entry.answers if answer.remark != BASELINE)
    precision = "arbitrary precision" if subject_of(entry.case).exact else "float64"
    return "\n\n".join([
        f"# {text(title(entry))}",
        "This script fails:",
        fenced(script, "python"),
        fenced(explain(entry, policies).partition("\n\n")[2]),
        f"The reference was computed in {precision}. It was found with {text(versions)}, "
        f"on {text(', '.join(entry.machine.values()))}.",
        here,
    ])  # fmt: skip
