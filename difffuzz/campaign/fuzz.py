"""The campaign loop of one job: run batches, judge them, and investigate what is new. It yields events."""

import re
import time
import traceback
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import Spec
from difffuzz.campaign.events import Event, Hit, Plan, Ready
from difffuzz.campaign.examine import Examined, inconsistency
from difffuzz.campaign.investigate import Dismissed, Investigator, Suspect
from difffuzz.campaign.schedule import Lane, lanes
from difffuzz.campaign.tally import Tally
from difffuzz.case.dtypes import CLASSES, FORMATS, ulp
from difffuzz.case.model import Case, Outcome
from difffuzz.errors import InputError
from difffuzz.findings.identity import needs
from difffuzz.findings.known import error_band
from difffuzz.oracle.classify import case_trigger
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import TRIGGERS, Discrepancy
from difffuzz.oracle.judge import judge

REPORT_EVERY = 0.25
SECOND_LOOKS = frozenset(
    4**n for n in range(20)
)  # A failure like one already explained is looked into ever more rarely.


def fuzz(plan: Plan) -> Iterator[Event]:
    with Pool() as pool:
        backends, absent = pool.open(plan.backends)
        yield Ready({backend.label: backend.traits for backend in backends}, absent)
        yield from Fuzzer(plan, Investigator(pool, backends, dict(plan.known), plan.shipped, plan.has_time)).run()


@dataclass
class Fuzzer:
    plan: Plan
    investigator: Investigator
    tally: Tally = field(default_factory=Tally)
    cases: int = 0
    sightings: Counter[object] = field(default_factory=Counter)
    reported: set[tuple[str, float, str]] = field(default_factory=set)
    hangs: dict[tuple[Spec, str, str], int] = field(default_factory=dict)  # The mildest trigger of each known hang.
    recent: deque[Case] = field(default_factory=lambda: deque(maxlen=2))

    def run(self) -> Iterator[Event]:
        plan = self.plan
        active = lanes(self.investigator.backends, plan.targets, plan.seed)
        last_report = 0.0
        while active and plan.has_time() and (plan.max_cases is None or self.cases < plan.max_cases):
            lane = min(active, key=lambda each: each.spent)
            start = time.monotonic()
            try:
                yield from self._step(lane)
            except InputError:
                raise
            except Exception:  # A fault of our own fails the run at its end, without costing the rest of the night.
                self.tally.faults[traceback.format_exc()] += 1
            # A run of a fixed number of cases must not read the clock.
            lane.spent += time.monotonic() - start if plan.max_cases is None else 0.004 + lane.compile_seconds
            if start - last_report > REPORT_EVERY:
                yield self.tally
                self.tally, last_report = Tally(), start
        yield self.tally

    def _step(self, lane: Lane) -> Iterator[Event]:
        cases = lane.next_cases()
        if self.plan.max_cases is not None:
            room = self.plan.max_cases - self.cases
            cases = [case.take(range(min(room, case.rows))) for case in cases[: max(room // cases[0].rows, 1)]]
        self.cases += sum(case.rows for case in cases)
        outcomes = {backend: self._run(backend, cases) for backend in lane.backends}
        suspects = []
        for case in cases:
            references = References(case)
            results = {
                backend: [Examined(outcome, judge(references, outcome, backend.name)) for outcome in by_case[case]]
                for backend, by_case in outcomes.items()
            }
            for backend, parts in results.items():
                failures = [failure for examined in parts for failure in self._count(backend, case, examined)]
                suspects += [Suspect(backend, case, failure, tuple(self.recent)) for failure in failures]
            self._compare_backends(case, results)
            lane.note(case, any(examined.verdict.cases for parts in results.values() for examined in parts))
        self.recent += cases[-1:] if len(cases) == 1 and not cases[0].earlier else []
        while suspects and self.plan.has_time():
            yield from self._follow(suspects.pop(0))
            suspects += self.investigator.leads
            self.investigator.leads.clear()

    def _run(self, backend: Backend, cases: list[Case]) -> dict[Case, list[Outcome]]:
        safe = [case for case in cases if not self._would_hang(backend, case)]
        spared = {
            case: [Outcome(tuple(range(case.rows)), "skipped", "it would provoke a known hang")] for case in cases
        }
        return spared | dict(zip(safe, backend.run_together(safe) if safe else []))

    def _count(self, backend: Backend, case: Case, examined: Examined) -> list[Discrepancy]:
        outcome, verdict = examined
        self.tally.judged(backend.label, case, verdict)
        if outcome.status != "returned":
            self.tally.skipped(backend.label, case, len(outcome.rows), _reason(outcome.status, outcome.message))
        operands = tuple((case.dtype_of(view), view.scalar, not view.shape) for view in case.inputs)
        likeness = (backend.spec, case.op, operands, case.call.form, needs(case), _reason("", outcome.message))
        if verdict.discrepancies or not self._deserves_a_look(likeness):
            return verdict.discrepancies
        return list(filter(None, [inconsistency(self.investigator.pool, backend, case, outcome)]))

    def _deserves_a_look(self, likeness: object) -> bool:
        key = hash(likeness)  # A long run meets millions.
        self.sightings[key] += 1
        return self.sightings[key] in SECOND_LOOKS

    def _follow(self, suspect: Suspect) -> Iterator[Event]:
        backend, case, failure = suspect.backend, suspect.case, suspect.failure
        self.tally.add(backend.label, case, "policy" if failure.policy else "finding", 1)
        if failure.policy:
            self.tally.policies[failure.policy, backend.label] += 1
            likeness: object = (backend.spec, failure.policy)
        else:
            symptom = (failure.kind, failure.trigger, error_band(failure))
            likeness = (backend.spec, case.op, CLASSES[case.dtype], case.gradient, needs(case), symptom)
        if not self._deserves_a_look(likeness):
            return
        seen_at = time.monotonic()
        try:
            entry = self.investigator.investigate(suspect)
        except Dismissed as reason:
            self.tally.dismissed[str(reason)] += self.plan.has_time()
            return
        if entry.kind == "hang":
            self.hangs[backend.spec, case.op, case.dtype] = TRIGGERS.index(entry.discrepancy.trigger)
        if (news := (entry.id, entry.discrepancy.ulps, backend.label)) not in self.reported:
            self.reported.add(news)
            yield Hit(entry, backend.label, seen_at - self.plan.start)

    def _would_hang(self, backend: Backend, case: Case) -> bool:
        mildest = self.hangs.get((backend.spec, case.op, case.dtype))
        return mildest is not None and any(
            TRIGGERS.index(case_trigger(case, row)) >= mildest for row in range(case.rows)
        )

    def _compare_backends(self, case: Case, results: dict[Backend, list[Examined]]) -> None:
        """Differences between backends that are all right: in the dtype they choose, and in the last digits."""
        whole = [
            (b, each[0].outcome.outputs[0]) for b, each in results.items() if len(each) == 1 and each[0].verdict.cases
        ]
        for number, (backend, (dtype, values)) in enumerate(whole):
            for other, (other_dtype, other_values) in whole[:number]:
                if dtype != other_dtype:
                    self.tally.policies["promotion", backend.label] += 1
                    break
                clean = not (results[backend][0].verdict.discrepancies or results[other][0].verdict.discrepancies)
                if (
                    backend.traits.name == other.traits.name
                    and dtype in FORMATS
                    and clean
                    and not results[backend][0].verdict.undecided
                ):
                    with np.errstate(all="ignore"):
                        gaps = np.abs(values - other_values) / ulp(np.fmax(abs(values), abs(other_values)), dtype)
                    self.tally.gap((other.label, backend.label), float(gaps[np.isfinite(gaps)].max(initial=0)), case.op)


def _reason(status: str, message: str) -> str:
    """Short and without particulars, so that alike refusals are counted together."""
    if status == "skipped":
        return message
    if status in ("crash", "hang"):
        return f"in a batch that ended in a {status}"
    return re.sub(r"""(["'`]).*?\1|\(.*\)|\[.*\]|-?\b\d+\b""", "…", message)[:90]
