"""The fuzzing loop of one job: take batches from a source, run and judge them, and hand the suspects on."""

import contextlib
import math
import os
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.campaign.baseline import Builds
from difffuzz.campaign.events import Event, Plan, Ready
from difffuzz.campaign.parallel.cluster import Resume
from difffuzz.campaign.parallel.jobs import send_ahead
from difffuzz.campaign.source import CATCHING_UP, Batch, Search, Source
from difffuzz.campaign.startup import started
from difffuzz.campaign.suspects import Suspects
from difffuzz.campaign.tally import KNOWN_HANG, STAGE, UNFINISHED, Tally
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Entry
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.strategies.tuning import STUDYING
from difffuzz.subject import all_subjects
from difffuzz.triage.lab import Examined
from difffuzz.triage.suspect import Suspect

REPORT_EVERY = 0.25  # Seconds.
RESERVED_COMPILES, RESERVED_SECONDS = 30, 1.5  # A source stops so early that its last suspects can still be studied.
REMEMBERED = 32  # Batches, for a failure that needs earlier calls.


def fuzz(plan: Plan) -> Generator[Event, None, None]:
    """Run a job from start to end, and yield its events."""
    with started(plan) as (suspects, ready):
        fuzzer = Fuzzer(suspects)
        yield fuzzer.completed(ready)
        yield from fuzzer.run()


@contextlib.contextmanager
def in_slices(plan: Plan) -> Iterator[Resume]:
    """Start a job on a cluster. Gives a function that runs it for a while, and returns that slice's events."""
    with started(plan) as (suspects, ready):
        fuzzer = Fuzzer(suspects)

        def resume(known: dict[str, Entry], pause_at: float) -> list[Event]:
            for entry in known.values():
                suspects.lab.known.add(entry)
            return [fuzzer.completed(ready), *fuzzer.run(pause_at)]

        yield resume


class Fuzzer:
    """Shares the clock among the sources of all subjects."""

    def __init__(self, suspects: Suspects) -> None:
        # Hypothesis keeps a cache, which should not land in the user's folder.
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", f"{tempfile.gettempdir()}/difffuzz-{os.getuid()}")
        self._suspects, self._plan = suspects, suspects.plan
        self._search = Search(suspects.lab, suspects.searched, suspects.plan)
        for subject in all_subjects():
            self._search.sources += subject.sources(self._search)
        self._spent = dict.fromkeys(self._search.sources, 0.0)  # Each source's seconds, over its share.
        self._recent: dict[Source, deque[Case]] = {source: deque(maxlen=REMEMBERED) for source in self._spent}
        self._builds = {source: self._builds_of(source) for source in self._spent}
        self._cases = 0
        suspects.on_explained = self._tell_sources
        for backend in suspects.searched:
            backend.on_hang = self._announce_a_hang

    def _announce_a_hang(self) -> None:
        """Withhold a pass in case the run ends now. The next tally takes that back, as a suspect then stands for it."""
        if send_ahead(Tally(dismissed=Counter({UNFINISHED: 1}))):
            self._suspects.tally.dismissed[UNFINISHED] -= 1

    def _builds_of(self, source: Source) -> dict[Backend, Builds]:
        """Pair each of a source's backends with its baseline, if it has one."""
        paired = ((each, each.baseline) for each in source.backends)
        return {each: Builds(self._suspects.lab, source, each, baseline) for each, baseline in paired if baseline}

    def completed(self, ready: Ready) -> Ready:
        """Add what the subjects found out as they started."""
        notices = tuple(f"{name}: {why}." for name, why in self._search.absent.items()) + ready.notices
        return replace(ready, absent=ready.absent | self._search.absent, listed=self._search.listed, notices=notices)

    def run(self, pause_at: float = math.inf) -> Iterator[Event]:
        """Fuzz until the plan's end, or until the first batch that ends after `pause_at`. It can be called again."""
        last_report = 0.0
        while time.monotonic() < pause_at and (source := self._next_source()):
            start, seconds = time.monotonic(), self._assumed_seconds(source, 1)
            self._cases += 1  # Taken back unless the step fails, so that a counted run ends even if all steps do.
            with self._suspects.counting_faults():
                batches = self._next_batches(source)
                suspects = self._run_and_judge(source, batches)
                seconds = self._assumed_seconds(source, len(batches))
                source.searched += seconds or time.monotonic() - start
                if start - last_report > REPORT_EVERY:
                    yield self._take_tally()
                    last_report = start
                yield from self._suspects.follow(suspects, self._seconds_to_study())
                if suspects:
                    source.after_suspects()
            share = source.share * CATCHING_UP if source.has_untried else source.share
            self._spent[source] += (seconds or time.monotonic() - start) / share
        if not self._next_source():
            yield from self._suspects.follow([])
        yield self._take_tally()

    def _seconds_to_study(self) -> float:
        """Return how long the job may have studied suspects so far. Some bugs must not hide all the others."""
        if self._plan.max_cases or not any(each.has_unvisited for each in self._spent):
            return math.inf
        return STUDYING * (time.monotonic() - self._plan.start)

    def _next_source(self) -> Source | None:
        """Return the source that has had the least of its share. None once the run is over."""
        if self._cases >= (self._plan.max_cases or math.inf):
            return None
        return min(filter(self._goes_on, self._spent), key=self._spent.__getitem__, default=None)

    def _goes_on(self, source: Source) -> bool:
        reserve = max(RESERVED_COMPILES * source.backends[0].traits.compile_seconds, RESERVED_SECONDS)
        reserve = min(reserve, (self._plan.seconds or 0) / 20)
        return self._plan.has_time(-reserve) and not source.is_exhausted

    def _assumed_seconds(self, source: Source, batches: int) -> float | None:
        """Return what a step counts as in a run of `--max-cases`, which must repeat exactly. Otherwise None."""
        return None if self._plan.max_cases is None else source.batch_seconds * max(batches, 1)

    def _next_batches(self, source: Source) -> Sequence[Batch]:
        batches = source.next_batches()
        self._cases -= 1
        if self._plan.max_cases is not None:
            batches = list(_at_most(self._plan.max_cases - self._cases, batches))
        self._cases += sum(batch.case.rows for batch in batches)
        return batches

    def _run_and_judge(self, source: Source, batches: Sequence[Batch]) -> list[Suspect]:
        """Run batches on the source's backends, count and note how they fared, and return their suspects."""
        lab, tally = self._suspects.lab, self._suspects.tally
        past = {backend: backend.calls_of_past_workers for backend in source.backends}  # A crash adds to them.
        outcomes = {backend: _run(source, backend, batches) for backend in source.backends}
        calls = {backend: backend.calls - past[backend] for backend in source.backends}
        builds = self._builds[source]
        theirs = {backend: each.run_the_baseline(outcomes[backend]) for backend, each in builds.items()}
        suspects = []
        for batch in batches:
            case, references = batch.case, batch.references or References(batch.case)
            results: dict[Backend, list[Examined]] = {}
            for backend, ran in ((backend, own[case]) for backend, own in outcomes.items() if case in own):
                if backend in builds:
                    parts = builds[backend].judge(batch, references, ran, theirs[backend][case])
                    rearranged = list(builds[backend].judge_variants(case, ran, theirs[backend][case]))
                else:
                    parts = [source.judge(lab, backend, batch, references, outcome) for outcome in ran]
                    rearranged = list(source.judge_rearrangements(lab, backend, batch, references, parts[0]))
                results[backend] = parts
                _count(tally, backend, case, parts, rearranged)
                suspects += [
                    Suspect(backend, own, failure, tuple(self._recent[source]), calls[backend])
                    for own, each in (*((case, part) for part in parts), *rearranged)
                    for failure in each.verdict.discrepancies
                ]
            if len(results) > 1:
                tally.compare_backends(case, results)
            _note_results(source, batch, results)
            self._recent[source].append(case)
        return suspects

    def _tell_sources(self, suspect: Suspect, entry: Entry) -> None:
        for source in self._spent:
            if suspect.backend in source.backends:
                source.explained(suspect, entry)

    def _take_tally(self) -> Tally:
        for source in self._spent:
            self._suspects.tally.merge(source.take_tally())
        return self._suspects.take_tally()


def _run(source: Source, backend: Backend, batches: Sequence[Batch]) -> dict[Case, list[Outcome]]:
    """Run the batches that are for this backend. What it is known to lack is skipped without asking it."""
    own = [batch for batch in batches if backend in (batch.only_on or source.backends)]
    skipped = {b.case: [Outcome.skipped(b.case, why)] for b in own if (why := source.lacks(backend, b.case))}
    return skipped | source.run(backend, [batch for batch in own if batch.case not in skipped])


def _count(
    tally: Tally, backend: Backend, case: Case, parts: list[Examined], rearranged: list[tuple[Case, Examined]]
) -> None:
    for outcome, verdict in parts:
        tally.count(backend.label, case, outcome, verdict)
        if outcome.rearranged:
            tally.repeated(backend.label, case, verdict, outcome.rearranged.repeats)
        if backend.traits.stages:
            tally.tried[backend.label, STAGE, case.stage, False] += verdict.cases
    for other, each in rearranged:
        tally.count_rearrangement(backend.label, other, *each)


def _note_results(source: Source, batch: Batch, results: dict[Backend, list[Examined]]) -> None:
    outcomes = [each.outcome for parts in results.values() for each in parts]
    batch.judged = frozenset(b for b, parts in results.items() if any(each.verdict.cases for each in parts))
    batch.refused = frozenset(b for b in results.keys() - batch.judged if not source.lacks(b, batch.case))
    batch.raised = any(each.status == "raised" for each in outcomes)
    batch.fatal = any(each.status in (*FATAL, "poisoned") or each.message == KNOWN_HANG for each in outcomes)


def _at_most(rows: int, batches: Sequence[Batch]) -> Iterator[Batch]:
    """Yield the batches up to so many rows in all. The last may be cut."""
    for batch in batches:
        if rows <= 0:
            return
        yield batch if batch.case.rows <= rows else Batch(batch.case.take(range(rows)))
        rows -= batch.case.rows
