"""Which operators of torch's table a run judged, and why it did not judge the others."""

import textwrap
from collections import defaultdict
from typing import Any

from difffuzz.campaign.run import Run
from difffuzz.subjects.opinfo.record import OPINFO

UNDECIDED = "its calls raised, or gave nothing to judge"
UNREACHED = "the run ended first"
NAMED = 30  # For one reason.


def judged_json(run: Run) -> list[dict[str, Any]]:
    found = []
    for label, ops in run.listed.items():
        reasons = {op: why or UNREACHED for op, why in ops.items()}
        judged = set()
        for (backend, topic, why, refused), _ in sorted(run.tally.tried.items()):
            if backend == label and (op := topic.removeprefix(f"{OPINFO} ")) in ops:
                reasons[op] = why or UNDECIDED
                judged |= set() if refused else {op}
        others = [{"op": op, "reason": why} for op, why in sorted(reasons.items()) if op not in judged]
        found.append({"backend": label, "judged": sorted(judged), "unjudged": others})
    return found


def judged_text(run: Run) -> str:
    lines = []
    for each in judged_json(run):
        judged, by_reason = len(each["judged"]), defaultdict(list)
        for row in each["unjudged"]:
            by_reason[row["reason"]].append(row["op"])
        lines.append(
            f"torch's OpInfo on {each['backend']}: {judged} of {judged + len(each['unjudged'])} operators judged"
        )
        for why, ops in by_reason.items():
            names = ", ".join(ops) if len(ops) <= NAMED else "listed by --json"
            lines.append(textwrap.fill(f"{len(ops):>5}  {why}: {names}", 120, subsequent_indent=" " * 7))
    return "\n".join(lines)
