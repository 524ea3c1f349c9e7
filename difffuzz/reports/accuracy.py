"""A sweep's results as text and as JSON."""

import math

from difffuzz.campaign.events import Accuracy
from difffuzz.campaign.run import Run
from difffuzz.campaign.verdict import RunVerdict
from difffuzz.case.text import number
from difffuzz.reports.data import findings_json
from difffuzz.reports.finding import Json, clipped, printable, table

HEADING = ("operator", "dtype", "backend", "inputs", "worst ULP", "at", "correctly rounded", "over budget", "skipped")


def _ordered(run: Run) -> list[Accuracy]:
    labels = list(run.backends)
    return sorted(run.accuracy.values(), key=lambda each: (each.op, each.dtype, labels.index(each.backend)))


def sweep_text(run: Run) -> str:
    rows: list[tuple[object, ...]] = []
    for each in _ordered(run):
        names = (each.op, each.dtype, each.backend)
        if not each.inputs:
            rows.append((*names, 0, "", "", "", "", each.skipped, clipped(each.reason, 50)))
            continue
        at = ", ".join(number(value, each.dtype) for value in each.at) if each.max_ulp else ""
        share = f"{math.floor(1e4 * each.correct / each.inputs) / 100:.2f}%"
        counts = each.wrong, each.skipped, "" if each.exhaustive else "sampled"
        rows.append((*names, each.inputs, f"{each.max_ulp:,.3g}", at, share, *counts))
    return printable(table([(*HEADING, ""), *rows], right=range(3, 9)))


def sweep_json(run: Run, verdict: RunVerdict) -> Json:
    results = [
        {
            **{name: getattr(each, name) for name in ("op", "dtype", "backend", "inputs", "max_ulp", "exhaustive")},
            "at": _worst_input(each.at),
            "correctly_rounded": each.correct / each.inputs if each.inputs else None,
            "over_budget": each.wrong,
            "skipped": each.skipped,
            "reason": each.reason,
            "curve": sorted((x, error) for error, x in each.curve.values()),
        }
        for each in _ordered(run)
    ]
    head = {"version": 1, **verdict.as_json(), "seconds": round(run.seconds, 2)}
    return head | {"results": results, "findings": findings_json(run)}


def _worst_input(operands: tuple[float, ...]) -> object:
    """Give one operand as a number, and several as a list. JSON has only finite numbers."""
    numbers = [value if math.isfinite(value) else None for value in operands]
    return numbers[0] if len(numbers) == 1 else numbers or None
