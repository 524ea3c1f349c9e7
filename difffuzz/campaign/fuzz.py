"""The campaign loop of one job: run batches, judge them, and hand the suspects on. It yields events."""

import contextlib
import math
import os
import re
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Event, Plan
from difffuzz.campaign.parallel.cluster import Resume
from difffuzz.campaign.search.lane import Lane
from difffuzz.campaign.search.schedule import lanes
from difffuzz.campaign.suspects import Suspects, started
from difffuzz.case.dtypes import FORMATS, ulp
from difffuzz.case.model import Case, Outcome
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.triage.examine import Examined, inconsistency
from difffuzz.triage.investigate import Suspect

REPORT_EVERY = 0.25


def fuzz(plan: Plan) -> Iterator[Event]:
    with started(plan) as (suspects, ready):
        yield ready
        yield from Fuzzer(suspects).run()


@contextlib.contextmanager
def in_slices(plan: Plan) -> Iterator[Resume]:
    with started(plan) as (suspects, ready):
        fuzzer = Fuzzer(suspects)

        def resume(known: dict[str, Entry], pause_at: float) -> list[Event]:
            suspects.investigator.known.update(known)
            return [ready, *fuzzer.run(pause_at)]

        yield resume


class Fuzzer:
    def __init__(self, suspects: Suspects) -> None:
        # Hypothesis keeps a cache, which should not land in the user's folder.
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", f"{tempfile.gettempdir()}/difffuzz-{os.getuid()}")
        self.suspects = suspects
        self._lanes = lanes(
            suspects.investigator.backends, suspects.plan.cells, suspects.plan.seed, suspects.lab.catalogue
        )
        self._cases = 0
        self._recent: deque[Case] = deque(maxlen=2)

    def run(self, pause_at: float = math.inf) -> Iterator[Event]:
        """Until the plan's end, or the first batch to end after `pause_at`. It can be called again."""
        plan, last_report = self.suspects.plan, 0.0
        while (
            self._lanes
            and plan.has_time()
            and self._cases < (plan.max_cases or math.inf)
            and time.monotonic() < pause_at
        ):
            lane = min(self._lanes, key=lambda each: each.spent)
            start = time.monotonic()
            with self._carrying_on():
                suspects = self._step(lane)
                if start - last_report > REPORT_EVERY:
                    yield self.suspects.take_tally()
                    last_report = start
                yield from self.suspects.follow(suspects)
            # A run of a fixed number of cases must not read the clock.
            lane.spent += time.monotonic() - start if plan.max_cases is None else 0.004 + lane.compile_seconds
        yield self.suspects.take_tally()

    @contextlib.contextmanager
    def _carrying_on(self) -> Iterator[None]:
        """A fault of our own fails the run at its end, without costing the rest of the night."""
        try:
            yield
        except InputError:
            raise
        except Exception:
            self.suspects.tally.faults[traceback.format_exc()] += 1
            self._cases += 1

    def _step(self, lane: Lane) -> list[Suspect]:
        cases = lane.next_cases()
        if (most := self.suspects.plan.max_cases) is not None:
            room = most - self._cases
            cases = [case.take(range(min(room, case.rows))) for case in cases[: max(room // cases[0].rows, 1)]]
        self._cases += sum(case.rows for case in cases)
        outcomes = {backend: self._run(backend, cases) for backend in lane.backends}
        suspects = []
        for case in cases:
            references = References(case)
            results = {
                backend: [self.suspects.lab.judge(backend, references, outcome) for outcome in by_case[case]]
                for backend, by_case in outcomes.items()
            }
            for backend, parts in results.items():
                failures = [failure for examined in parts for failure in self._count(backend, case, examined)]
                suspects += [Suspect(backend, case, failure, tuple(self._recent)) for failure in failures]
            self._compare_backends(case, results)
            lane.note(case, any(examined.verdict.cases for parts in results.values() for examined in parts))
        self._recent += cases[-1:]
        return suspects

    def _run(self, backend: Backend, cases: list[Case]) -> dict[Case, list[Outcome]]:
        risky = {case: rows for case in cases if (rows := self.suspects.would_hang(backend, case))}
        safe = [case for case in cases if case not in risky]
        ran = dict(zip(safe, backend.run_together(safe) if safe else []))
        return ran | {case: _run_without(rows, backend, case) for case, rows in risky.items()}

    def _count(self, backend: Backend, case: Case, examined: Examined) -> list[Discrepancy]:
        outcome, verdict = examined
        reason = _reason(outcome)
        self.suspects.tally.judged(backend.label, case, verdict)
        if reason:
            self.suspects.tally.skipped(backend.label, case, len(outcome.rows), reason)
        if verdict.discrepancies or outcome.status == "skipped" or (len(case.calls) > 1 and not reason):
            return verdict.discrepancies
        operands = tuple((case.dtype_of(view), view.scalar, not view.shape) for view in case.inputs)
        if not self.suspects.deserves_a_look(backend.spec, case.op, operands, case.call.form, case.needs, reason):
            return []
        return list(filter(None, [inconsistency(self.suspects.lab, backend, case, outcome)]))

    def _compare_backends(self, case: Case, results: dict[Backend, list[Examined]]) -> None:
        """Differences between backends that are all right: in the dtype they choose, and in the last digits."""
        whole = [
            (backend, parts[0]) for backend, parts in results.items() if len(parts) == 1 and parts[0].verdict.cases
        ]
        for number, (backend, (outcome, verdict)) in enumerate(whole):
            dtype, values = outcome.outputs[0]
            for other, (other_outcome, other_verdict) in whole[:number]:
                if dtype != other_outcome.outputs[0].dtype:
                    self.suspects.tally.policies["promotion", backend.label] += 1
                    break
                settled = not (
                    verdict.discrepancies or other_verdict.discrepancies or verdict.undecided or verdict.undefined
                )
                if settled and backend.traits.name == other.traits.name and dtype in FORMATS:
                    theirs = other_outcome.outputs[0].values
                    with np.errstate(all="ignore"):
                        gaps = np.abs(values - theirs) / ulp(np.fmax(abs(values), abs(theirs)), dtype)
                    self.suspects.tally.gap(
                        (other.label, backend.label), float(gaps[np.isfinite(gaps)].max(initial=0)), case.op
                    )


def _run_without(risky: list[int], backend: Backend, case: Case) -> list[Outcome]:
    kept = sorted(set(range(case.rows)) - set(risky))
    outcomes = [
        replace(
            outcome,
            rows=tuple(kept[row] for row in outcome.rows),
            strays=tuple(stray._replace(row=kept[stray.row]) for stray in outcome.strays),
        )
        for outcome in (backend.run(case.take(kept)) if kept else ())
    ]
    return [*outcomes, Outcome(tuple(risky), "skipped", "it would provoke a known hang")]


def _reason(outcome: Outcome) -> str:
    """Why rows were not judged: short and without particulars, so that alike refusals are counted together."""
    if outcome.status in ("returned", "skipped"):
        return outcome.message
    if outcome.status != "raised":
        return f"in a batch that ended in a {outcome.status}"
    return re.sub(r"""(["'`]).*?\1|\(.+\)|\[.*\]|-?\b\d+\b""", "…", outcome.message)[:90]
