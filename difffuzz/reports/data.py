"""The JSON reports."""

from collections.abc import Iterable
from typing import Any

from difffuzz.campaign.replay import Replayed
from difffuzz.campaign.run import Run
from difffuzz.campaign.tally import MEASURES
from difffuzz.findings.entry import Entry

Json = dict[str, Any]
FIELDS = ("id", "group", "status", "op", "backend", "dtype", "gradient", "kind", "cause", "severity", "elements")


def finding_json(entry: Entry, **more: Any) -> Json:
    return {**{name: getattr(entry, name) for name in FIELDS}, **more}


def run_json(run: Run) -> Json:
    tally, totals = run.tally, run.tally.totals()
    coverage: dict[tuple[str, str, str], Json] = {}
    for (backend, op, dtype, measure), count in sorted(tally.counts.items()):
        coverage.setdefault((backend, op, dtype), {"backend": backend, "op": op, "dtype": dtype})[measure] = count
    return {
        "version": 1,
        "seed": run.plan.seed,
        "seconds": round(run.seconds, 2),
        "backends": [
            {"name": label, "version": traits.version, **{m: totals[label, m] for m in (*MEASURES, "skipped")}}
            for label, traits in run.backends.items()
        ],
        "absent": [{"name": name, "reason": why} for name, why in run.absent.items()],
        "findings": [
            finding_json(f.entry, path=f.path, new=f.new, found_after_s=round(f.found_after_s, 2), seen_on=f.seen_on)
            for f in run.findings
        ],
        "policies": [{"name": name, "backend": b, "count": count} for (name, b), count in tally.policies.most_common()],
        "skips": [{"backend": b, "reason": reason, "count": count} for (b, reason), count in tally.skips.most_common()],
        "dismissed": [{"reason": reason, "count": count} for reason, count in tally.dismissed.items() if count],
        "gaps": [{"backends": list(pair), "ulp": ulps, "op": op} for pair, (ulps, op) in tally.gaps.items()],
        "coverage": list(coverage.values()),
    }


def replay_json(results: Iterable[Replayed]) -> Json:
    rows = [
        {"id": r.entry.id, "backend": r.backend, "result": r.result, "status": r.entry.status, "detail": r.detail}
        for r in results
    ]
    return {"version": 1, "entries": rows}
