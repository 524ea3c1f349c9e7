"""Which of OpInfo's operators a run judged, and why it did not judge the others."""

import itertools
import textwrap
from collections.abc import Iterator
from typing import Any

from difffuzz.campaign.run import Run
from difffuzz.errors import first_few
from difffuzz.subject import Section
from difffuzz.subjects.opinfo.modules import GLOBS, MODULES, is_a_module
from difffuzz.subjects.opinfo.record import OPINFO, matching

UNDECIDED = "its calls raised, or gave nothing to judge"
UNREACHED = "the run ended first"
TABLES = {OPINFO: ("torch's OpInfo", "operators"), MODULES: ("torch's tables", "modules and optimisers")}
NAMED = 30  # For one reason.


def section(run: Run) -> Section:
    """Summarise each of a run's OpInfo workers."""
    lines = []
    data: dict[str, list[dict[str, Any]]] = {key: [] for key in TABLES}
    for (label, listed), (key, (title, noun)) in itertools.product(run.listed.items(), TABLES.items()):
        if not (ops := {op: why for op, why in listed.items() if is_a_module(op) == (key == MODULES)}):
            continue
        reasons, judged = {op: why or UNREACHED for op, why in ops.items()}, set()
        for backend, topic, why, refused in sorted(run.tally.tried):
            if backend == label and (op := topic.removeprefix(f"{OPINFO} ")) in ops:
                reasons[op] = why or UNDECIDED
                if not refused:
                    judged.add(op)
        others = [{"op": op, "reason": why} for op, why in sorted(reasons.items()) if op not in judged]
        data[key].append({"backend": label, "judged": sorted(judged), "unjudged": others})
        lines += [f"{title} on {label}: {len(judged)} of {len(ops)} {noun} judged", *_by_reason(others)]
    return Section("\n".join(lines), data)


def doubts(run: Run) -> Iterator[str]:
    """Yield what `--op` asked of OpInfo and did not get: the table itself, or any case for a name or a glob."""
    yield from (f"{name}: {why}." for name, why in run.absent.items() if name.startswith(f"{OPINFO} on "))
    listed = {op for label in run.counted for op in run.listed.get(label, ())}
    judged = run.judged_operators()
    asked = {name: matching(name, listed) for name in run.plan.selection.names.get(OPINFO, ())}
    asked = {f"{OPINFO}:{name}": ops for name, ops in asked.items()}
    if all(f"{OPINFO}:{glob}" in asked for glob in GLOBS):  # They were typed as one word.
        asked[MODULES] = [op for glob in GLOBS for op in asked.pop(f"{OPINFO}:{glob}")]
    if unjudged := [name for name, ops in asked.items() if ops and judged.isdisjoint(ops)]:
        yield f"No case of {first_few(unjudged)} was judged on any target."


def _by_reason(unjudged: list[dict[str, str]]) -> Iterator[str]:
    for why in dict.fromkeys(each["reason"] for each in unjudged):
        ops = [each["op"] for each in unjudged if each["reason"] == why]
        names = ", ".join(ops) if len(ops) <= NAMED else "listed by --json"
        yield textwrap.fill(f"{len(ops):>5}  {why}: {names}", 120, subsequent_indent=" " * 7)
