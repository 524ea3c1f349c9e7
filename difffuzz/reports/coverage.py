"""The page's map: for each backend, operator and dtype, what a run did there, or why it did nothing."""

from collections import defaultdict
from typing import NamedTuple

from difffuzz.case.dtypes import KNOWN
from difffuzz.operators.catalogue import CHAIN, FAMILIES
from difffuzz.reports.data import Json
from difffuzz.reports.digest import Digest

_FAMILY_OF = {op.name: family for family, modules in FAMILIES.items() for each in modules for op in each.OPERATORS}
MOST_NAMED = 6


class Map(NamedTuple):
    backends: list[str]
    dtypes: list[str]
    families: dict[str, list[str]]
    lacking: dict[str, list[str]]
    cells: dict[str, tuple[str, str, list[str]]]  # A state, its counts in words, and the findings hit there.


def family_of(op: str) -> str:
    return "programs" if "+" in op or op == CHAIN else _FAMILY_OF.get(op, "other")


def coverage_map(digest: Digest) -> Map:
    data = digest.data
    rows = {(row["backend"], row["op"], row["dtype"]): row for row in data.get("coverage", ())}
    aims = {
        (row["backend"], *cell.rsplit(" ", 1)): n
        for row in data.get("ledger", ())
        for cell, n in row.get("cells", {}).items()
    }
    hits = defaultdict(list)
    for hit in data.get("findings", ()):
        for cell in hit.get("cells", ()):
            hits[tuple(cell)].append(hit["id"])
    keys = sorted({*rows, *aims, *hits})
    families, lacking = defaultdict(list), defaultdict(list)
    for op in sorted({op for _, op, _ in keys}):
        families[family_of(op)].append(op)
    for row in data.get("lacking", ()):
        lacking[row["backend"]].append(row["op"])
    return Map(
        [each["name"] for each in data.get("backends", ())],
        sorted({dtype for *_, dtype in keys} & set(KNOWN), key=KNOWN.index),
        dict(sorted(families.items())),
        lacking,
        {" ".join(k): (_state(rows.get(k, {}), hits[k]), _words(rows.get(k, {}), aims.get(k)), hits[k]) for k in keys},
    )


def _state(row: Json, findings: list[str]) -> str:
    states = {
        "finding": findings,
        "suspect": row.get("finding"),
        "policy": row.get("policy"),
        "agreed": row.get("values"),
    }
    return next((state for state, holds in states.items() if holds), "untested")


def _words(row: Json, aims: list[int] | None) -> str:
    parts = [f"{row[name]:,} {name}" for name in ("cases", "values", "undecided", "skipped") if row.get(name)]
    parts += [f"mostly as: {row['reason']}"] if row.get("reason") else []
    if not parts:
        parts = ["not run this time" if aims and aims[0] else "the run ended before its turn"]
    return ", ".join(parts) + (f"; {aims[0]:,} of {aims[1]:,} aims covered so far" if aims else "")


def hit_in(tested: Map) -> dict[str, str]:
    """An entry is one example of its bug, and a run may meet that in other dtypes and operators."""
    cells = defaultdict(list)
    for name, (*_, findings) in tested.cells.items():
        for each in findings:
            cells[each].append(name)
    return {
        key: f"This run hit it in: {'; '.join(names[:MOST_NAMED])}{' and more' * bool(names[MOST_NAMED:])}."
        for key, names in cells.items()
    }
