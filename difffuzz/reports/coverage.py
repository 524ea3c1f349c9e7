"""The page's map: for each backend, operator and dtype, what a run did there, or why it did nothing."""

from collections import Counter, defaultdict
from typing import NamedTuple

from difffuzz.case.dtypes import KNOWN
from difffuzz.errors import first_few
from difffuzz.operators.catalogue import family_of
from difffuzz.reports.digest import Digest
from difffuzz.reports.finding import Json

MOST_NAMED = 6
MOST_REASONS = 3


class CoverageMap(NamedTuple):
    """What page.js draws."""

    backends: list[str]
    dtypes: list[str]
    families: dict[str, list[str]]
    lacking: dict[str, list[str]]
    cells: dict[str, tuple[str, str, list[str]]]  # A state, its counts in words, and the findings hit there.


def coverage_map(digest: Digest) -> CoverageMap:
    data = digest.data
    rows = {(row["backend"], row["op"], row["dtype"]): row for row in data.get("coverage", ())}
    goals = {
        (row["backend"], *cell.rsplit(" ", 1)): n
        for row in data.get("ledger", ())
        for cell, n in row.get("cells", {}).items()
    }
    hits = defaultdict(list)
    for hit in data.get("findings", ()):
        for cell in hit.get("cells", ()):
            hits[tuple(cell)].append(hit["id"])
    keys = sorted({*rows, *goals, *hits})
    families, lacking = defaultdict(list), defaultdict(list)
    for op in sorted({op for _, op, _ in keys}):
        families[family_of(op)].append(op)
    for row in data.get("lacking", ()):
        lacking[row["backend"]].append(row["op"])
    return CoverageMap(
        [each["name"] for each in data.get("backends", ())],
        sorted({dtype for *_, dtype in keys} & set(KNOWN), key=KNOWN.index),
        dict(sorted(families.items())),
        lacking,
        {" ".join(k): (_state(rows.get(k, {}), hits[k]), _words(rows.get(k, {}), goals.get(k)), hits[k]) for k in keys},
    )


def _state(row: Json, findings: list[str]) -> str:
    if findings:
        return "finding"
    states = {"finding": "suspect", "policy": "policy", "values": "agreed"}  # By the count that shows each.
    return next((state for count, state in states.items() if row.get(count)), "untested")


def _words(row: Json, goals: list[int] | None) -> str:
    parts = [f"{row[name]:,} {name}" for name in ("cases", "values", "undecided", "skipped") if row.get(name)]
    if row.get("reason"):
        parts.append(f"mostly as: {row['reason']}")
    if not parts:
        parts = ["not run this time" if goals and goals[0] else "the run ended before its turn"]
    return ", ".join(parts) + (f"; {goals[0]:,} of {goals[1]:,} coverage goals run so far" if goals else "")


def untested(tested: CoverageMap) -> list[str]:
    """Say for each backend what was not tested, and the commonest reasons."""
    sentences = []
    for backend in tested.backends:
        cells = [(name.split()[-2], *cell) for name, cell in tested.cells.items() if name.rsplit(" ", 2)[0] == backend]
        idle = [(op, words) for op, state, words, _ in cells if state == "untested"]
        ops = sorted({op for op, _ in idle} - {op for op, state, *_ in cells if state != "untested"})
        reasons = Counter(_reason_in(words) for _, words in idle)
        why = "; ".join(f"{count:,} as {reason}" for reason, count in reasons.most_common(MOST_REASONS))
        said = [f"{backend}: {len(idle):,} of {len(cells):,} cells were not tested{f' ({why})' if why else ''}."]
        said += [f"Operators without any judged value: {first_few(ops)}."] if ops else []
        said += [f"It lacks {first_few(lacking)}."] if (lacking := tested.lacking.get(backend)) else []
        sentences.append(" ".join(said))
    return sentences


def _reason_in(words: str) -> str:
    reason = words.partition(";")[0].rpartition("mostly as: ")[2]
    return "no value was decided" if reason[:1].isdigit() else reason


def hit_in(tested: CoverageMap) -> dict[str, str]:
    """Say for each finding where the run hit it. An entry is one example, and its bug may show in other cells."""
    cells = defaultdict(list)
    for name, (*_, findings) in tested.cells.items():
        for each in findings:
            cells[each].append(name)
    return {
        key: f"This run hit it in: {'; '.join(names[:MOST_NAMED])}{' and more' if names[MOST_NAMED:] else ''}."
        for key, names in cells.items()
    }
