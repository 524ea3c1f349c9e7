"""The campaign loop of one job: run batches, judge them, and hand the suspects on. It yields events."""

import contextlib
import math
import os
import re
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign import ledger
from difffuzz.campaign.events import Event, Hit, Plan
from difffuzz.campaign.parallel.cluster import Resume
from difffuzz.campaign.suspects import Suspects, started
from difffuzz.campaign.tally import Tally
from difffuzz.case.dtypes import FORMATS, ulp
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.oracle.twins import plain_of
from difffuzz.subjects.catalogue.search.lane import Batch, Lane
from difffuzz.subjects.catalogue.search.schedule import shares
from difffuzz.subjects.catalogue.search.siblings import siblings
from difffuzz.subjects.opinfo.search import TableLane
from difffuzz.triage.examine import REFUSAL, Examined, inconsistency
from difffuzz.triage.suspect import Suspect

REPORT_EVERY = 0.25
CATCHING_UP = 3  # A lane gets so many times its share until it has tried every operator.
RESERVED_COMPILES = 30
REMEMBERED = 32  # Batches, for a failure that needs earlier calls.
UNMET = "aims for which the operator has no call that runs"
KNOWN_HANG = "it would provoke a known hang"


def fuzz(plan: Plan) -> Generator[Event, None, None]:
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
        self._lanes = shares(suspects.investigator.backends, suspects.tables, suspects.plan)
        self._cells = set(suspects.plan.cells)
        self._siblings: defaultdict[Lane, list[Case]] = defaultdict(list)
        self._cases = 0
        self._recent: dict[Lane, deque[Case]] = {lane: deque(maxlen=REMEMBERED) for lane in self._lanes}

    def run(self, pause_at: float = math.inf) -> Iterator[Event]:
        """Until the plan's end, or the first batch to end after `pause_at`. It can be called again."""
        plan, last_report = self.suspects.plan, 0.0
        while (
            (in_time := [lane for lane in self._lanes if _goes_on(lane, plan)])
            and self._cases < (plan.max_cases or math.inf)
            and time.monotonic() < pause_at
        ):
            lane = min(in_time, key=lambda each: each.spent)
            start = time.monotonic()
            # A run of a fixed number of cases must not read the clock.
            declared = None if plan.max_cases is None else lane.pace.seconds
            self._cases += 1  # Taken back unless the step fails, so that a counted run ends even if all do.
            with self.suspects.carrying_on():
                suspects, count = self._step(lane)
                declared = declared and declared * count
                lane.searched += declared or time.monotonic() - start
                if start - last_report > REPORT_EVERY:
                    yield self._take_tally()
                    last_report = start
                for event in self.suspects.follow(suspects):
                    yield event
                    if isinstance(event, Hit):
                        self._try_siblings(event.entry, lane)
                if suspects and isinstance(lane, TableLane):  # A wrong call may have written anywhere.
                    lane.backends[0].refresh()
            share = self._lanes[lane] * (CATCHING_UP if lane.has_untried else 1)
            lane.spent += (declared or time.monotonic() - start) / share
        yield self._take_tally()

    def _take_tally(self) -> Tally:
        for lane in self._lanes:
            ledger.merge(self.suspects.tally.ledger, lane.ledger)
            lane.ledger.clear()
            self.suspects.tally.tried.update(lane.tried)
            lane.tried.clear()
            for backend in lane.backends if lane.unmet else ():
                self.suspects.tally.skips[backend.label, UNMET] += lane.unmet
            lane.unmet = 0
        return self.suspects.take_tally()

    def _try_siblings(self, entry: Entry, lane: Lane) -> None:
        """Not where each would cost seconds of compiling or of hanging."""
        new = entry.status == "open" and entry.id not in self.suspects.plan.known
        if new and entry.kind != "hang" and not entry.case.pair and not lane.backends[0].traits.specializes:
            catalogue = self.suspects.lab.catalogue
            self._siblings[lane] += siblings(restore(entry.case, catalogue), self._cells, catalogue)

    def _step(self, lane: Lane) -> tuple[list[Suspect], int]:
        """The suspects, and how many batches were run."""
        batches = [Batch(self._siblings[lane].pop())] if self._siblings[lane] else lane.next_batches()
        self._cases -= 1
        if (most := self.suspects.plan.max_cases) is not None:
            batches = list(_at_most(most - self._cases, batches))
        cases = [batch.case for batch in batches]
        self._cases += sum(case.rows for case in cases)
        calls = {backend: backend.calls + sum(case.rows for case in cases) for backend in lane.backends}
        outcomes = {
            backend: self._run(backend, [each.case for each in batches if backend in (each.owed or lane.backends)])
            for backend in lane.backends
        }
        suspects = []
        for batch in batches:
            case, references = batch.case, batch.references or References(batch.case)
            results = {
                b: [self._judge(b, batch, references, each) for each in ran[case]]
                for b, ran in outcomes.items()
                if case in ran
            }
            for backend, parts in results.items():
                failures = [failure for examined in parts for failure in self._count(backend, case, examined)]
                suspects += [
                    Suspect(backend, case, failure, tuple(self._recent[lane]), calls[backend]) for failure in failures
                ]
            if len(results) > 1:
                self._compare_backends(case, results)
            batch.judged = frozenset(b for b, parts in results.items() if any(each.verdict.cases for each in parts))
            batch.refused = frozenset(b for b in results.keys() - batch.judged if not _lacks(b, case))
            self._recent[lane].append(case)
            ends = [each.outcome for parts in results.values() for each in parts]
            batch.raised = any(each.status == "raised" for each in ends)
            batch.fatal = any(each.status in (*FATAL, "poisoned") or each.message == KNOWN_HANG for each in ends)
        return suspects, len(batches)

    def _judge(self, backend: Backend, batch: Batch, references: References, outcome: Outcome) -> Examined:
        """A twin's result that has the bits of the plain call's has been judged already, right or wrong."""
        plain, same = batch.plain and batch.plain.get(backend), None
        if plain and batch.index is not None and not outcome.strays:
            same = plain.same(outcome, batch.index)
            if same and (verdict := plain.vouch(batch.case, outcome, batch.index, same)):
                return Examined(outcome, verdict)
        examined = self.suspects.lab.judge(backend, references, outcome, same)
        if batch.plain is not None and batch.index is None and examined.verdict.values:
            batch.plain[backend] = plain_of(references, outcome)
        return examined

    def _run(self, backend: Backend, cases: list[Case]) -> dict[Case, list[Outcome]]:
        ran = {
            case: [Outcome(tuple(range(case.rows)), "skipped", why)] for case in cases if (why := _lacks(backend, case))
        }
        risky = {case: rows for case in cases if case not in ran and (rows := self.suspects.would_hang(backend, case))}
        safe = [case for case in cases if case not in ran and case not in risky]
        ran |= zip(safe, backend.run_together(safe))
        return ran | {case: _run_without(rows, backend, case) for case, rows in risky.items()}

    def _count(self, backend: Backend, case: Case, examined: Examined) -> list[Discrepancy]:
        outcome, verdict = examined
        reason = _reason(outcome)
        self.suspects.tally.judged(backend.label, case, verdict)
        if outcome.status == "raised":
            measure = "refused" if REFUSAL.search(outcome.message) else "failed"
            self.suspects.tally.add(backend.label, case, measure, len(outcome.rows))
        elif any(values.size for _, values in outcome.outputs):
            self.suspects.tally.add(backend.label, case, "answered", len(outcome.rows))
        if reason:
            self.suspects.tally.skipped(backend.label, case, len(outcome.rows), reason)
        if verdict.discrepancies or outcome.status == "skipped" or case.pair or (len(case.calls) > 1 and not reason):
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


def _goes_on(lane: Lane, plan: Plan) -> bool:
    return plan.has_time(-_reserve(lane, plan)) and not (isinstance(lane, TableLane) and lane.is_spent)


def _reserve(lane: Lane, plan: Plan) -> float:
    """The seconds that a lane's last suspect may need to be recognised."""
    return min(RESERVED_COMPILES * lane.backends[0].traits.compile_seconds, (plan.seconds or 0) / 20)


def _at_most(rows: int, batches: list[Batch]) -> Iterator[Batch]:
    for batch in batches:
        if rows > 0:
            yield batch if batch.case.rows <= rows else Batch(batch.case.take(range(rows)))
        rows -= batch.case.rows


def _lacks(backend: Backend, case: Case) -> str:
    """What its worker would say, without the cost of asking."""
    if case.pair:
        return ""
    if case.dtype not in backend.traits.dtypes and (
        case.call.operator.creates or not all(v.scalar for v in case.inputs)
    ):
        return f"no {case.dtype}"
    if case.gradient > backend.traits.derivatives:
        return "no such gradients"
    if case.needs_transforms and not backend.traits.transforms:
        return "no transforms"
    if backend.traits.views and not backend.traits.negative_strides and case.runs_backwards:
        return "no negative strides"
    return next((f"no {call.op}" for call in case.calls if not backend.traits.spells(call.op)), "")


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
    return [*outcomes, Outcome(tuple(risky), "skipped", KNOWN_HANG)]


def _reason(outcome: Outcome) -> str:
    """Why rows were not judged: short and without particulars, so that alike refusals are counted together."""
    if outcome.status in ("returned", "skipped"):
        return outcome.message
    if outcome.status in FATAL:
        return f"in a batch that ended in a {outcome.status}"
    return re.sub(r"""(?<!keyword argument )(["'`]).*?\1|\(.+\)|\[.*\]|-?\b\d+\b""", "…", outcome.message)[:90]
