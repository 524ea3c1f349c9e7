"""The JSON reports."""

import datetime
from collections.abc import Iterable

from difffuzz.campaign.run import Run
from difffuzz.campaign.tally import MEASURES
from difffuzz.campaign.verdict import RunVerdict
from difffuzz.oracle.discrepancy import Severity
from difffuzz.reports.changes import baselines_json
from difffuzz.reports.finding import Json, finding_json
from difffuzz.subject import all_subjects
from difffuzz.triage.replay import Replayed


def findings_json(run: Run) -> list[Json]:
    cells = run.cells()
    return [
        finding_json(each.entry, backend=each.backend, path=each.path, new=each.new, fails=run.is_open(each))
        | {"found_after_s": round(each.found_after_s, 2), "seen_on": each.seen_on, "cells": cells[each.entry.id]}
        | {"regression": run.is_a_regression(each)}
        for each in run.findings
    ]


def run_json(run: Run, verdict: RunVerdict) -> Json:
    tally, totals = run.tally, run.tally.totals()
    coverage: dict[tuple[str, str, str], Json] = {}
    for (backend, op, dtype, measure), count in sorted(tally.counts.items()):
        coverage.setdefault((backend, op, dtype), {"backend": backend, "op": op, "dtype": dtype})[measure] = count
    for (cell, reason), _ in tally.reasons.most_common():
        coverage.get(cell, {}).setdefault("reason", reason)
    return {
        "version": 1,
        **verdict.as_json(),
        "date": datetime.date.today().isoformat(),
        "seed": run.plan.seed,
        "shard": run.shard,
        "seconds": round(run.seconds, 2),
        "backends": [
            {"name": label, "version": traits.version, "device": traits.device}
            | {m: totals[label, m] for m in (*MEASURES, "skipped")}
            | {"rearranged": totals[label, "rearranged"], "seconds": round(tally.seconds.get(label, 0.0), 3)}
            for label, traits in run.backends.items()
        ],
        "ledger": [
            {"backend": label, "aims": c.goals, "covered": c.goals - c.left.total(), "kernels": c.work_items}
            | {"untried": c.untried, "left": dict(c.left.most_common()), "cells": run.goals_by_cell(label)}
            for label, c in ((label, run.covered(label)) for label in run.backends)
        ],
        "absent": [{"name": name, "reason": why} for name, why in run.absent.items()],
        "lacking": [{"backend": label, "op": op} for label, ops in run.lacking().items() for op in ops],
        "refusing": [each._asdict() for each in run.refusing()],
        "findings": findings_json(run),
        "baselines": baselines_json(run),
        "upgrades": [
            {"old": old, "new": new, "fixed": [f.entry.id for f in fixed], "broken": [f.entry.id for f in broken]}
            for old, new, fixed, broken in run.upgrades()
        ],
        "policies": [{"name": name, "backend": b, "count": count} for (name, b), count in tally.policies.most_common()],
        "skips": [{"backend": b, "reason": reason, "count": count} for (b, reason), count in tally.skips.most_common()],
        "dismissed": [{"reason": reason, "count": count} for reason, count in tally.dismissed.items() if count],
        "gaps": [{"backends": list(pair), "ulp": ulps, "op": op} for pair, (ulps, op) in tally.gaps.items()],
        **{name: value for subject in all_subjects() for name, value in subject.summary(run).data.items()},
        "coverage": list(coverage.values()),
    }


def replay_json(results: Iterable[Replayed], verdict: RunVerdict, strict: bool, fail_on: Severity) -> Json:
    rows = [
        {"id": r.entry.id, "backend": r.backend, "result": r.result, "status": r.entry.status, "detail": r.detail}
        | {"fails": r.fails(strict, fail_on), "regression": r.regression}
        for r in results
    ]
    return {"version": 1, **verdict.as_json(), "entries": rows}
