"""From a suspect to a finding: who is to blame, whether it is known, and if not, its smallest confirmed case."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.case.model import Case
from difffuzz.findings.entry import UP_TO, Answer, Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, POISONS, Discrepancy
from difffuzz.shrink.sameness import preserved
from difffuzz.subjects.catalogue.answers import answer, machine
from difffuzz.subjects.catalogue.causes import CAUSES, QUICK_PATIENCE, Trial, diagnose
from difffuzz.subjects.catalogue.extent import measured
from difffuzz.subjects.catalogue.recognise import COVERED_GROWTH, covers, id_for, of_the_region, relative
from difffuzz.subjects.catalogue.shrink import cuts
from difffuzz.subjects.catalogue.shrink.passes import Shrinker
from difffuzz.triage.describe import entry_for
from difffuzz.triage.examine import Examined, Lab
from difffuzz.triage.suspect import Suspect
from difffuzz.triage.unsteady import Sighting, tries_for, watch

FEWEST_PROBES = 6  # Enough to tell whether the layout, the call form and wild values matter, which is part of an id.
MOST_PROBES = 400
MOST_SLOW_PROBES = 120
SHRINKING_SECONDS = 4.0  # For one finding, and as long again as this many compiles take:
SHRINKING_COMPILES = 40
VALUES_OVERRUN = 1.5
NEAREST = 2  # Of a region's entries, those that are tried.
QUICK_COMPILE = 0.5  # Seconds.
STEADY = 8  # A failure that shows in so many calls running is taken to show in all.
TRIES = 20_000  # For a failure that has not shown again,
WATCHING_SECONDS = 3.0  # or as many as fit in this time.
RATED = 10  # Failures that give a rate.
Confirmed = tuple[Case, Discrepancy, Examined]


class Dismissed(Exception):
    """What was seen is no failure after all. The reason is counted and shown."""


@dataclass
class Investigator:
    lab: Lab
    backends: Sequence[Backend]
    known: dict[str, Entry]  # What needs no saving.
    shipped: dict[str, Entry]
    ends: float | None = None  # When the run does, on the monotonic clock.
    copies_shipped: bool = True  # Whether a shipped entry may stand in for the shrunk case.
    leads: list[Suspect] = field(default_factory=list)  # Other backends that failed on a finding's case.
    _own: dict[str, float] = field(default_factory=dict)  # The error of each precision entry made here.

    def investigate(self, suspect: Suspect) -> Entry:
        """The entry that explains a suspect. A new one is added to `known`."""
        if entry := self._shipped_for(suspect):
            return entry
        if suspect.failure.kind == "hang" and not suspect.hangs_again:
            if suspect.seconds_again > QUICK_PATIENCE or suspect.backend.traits.compile_seconds:
                raise Dismissed("a hang suspect was only slow")
            return self._now_and_then(suspect)
        # Asking the plain backend first spares a compile.
        backend, _ = self._plainest(suspect.backend, suspect.alone, suspect.failure)
        plainest = replace(suspect, backend=backend)
        entries = (self._always(plainest, *isolated) for isolated in self._isolate(plainest))
        return next(filter(None, entries), None) or self._now_and_then(suspect)

    def _shipped_for(self, suspect: Suspect) -> Entry | None:
        """Its region has explained a familiar failure already, so it is not shrunk. The entry must fail here too."""
        if not (suspect.failure.familiar and self.copies_shipped) or suspect.backend.spec.options:
            return None
        for entry in of_the_region(suspect.backend, suspect.case, suspect.failure, self.shipped.values())[:NEAREST]:
            if entry.id in self.known or self._shows(entry, suspect.backend):
                return self.known.setdefault(entry.id, entry)
        return None

    def _shows(self, entry: Entry, backend: Backend) -> bool:
        found = self._probe(backend, restore(entry.case, self.lab.catalogue), entry.discrepancy)
        return any(covers(entry, each) for each in found)

    def _always(self, suspect: Suspect, case: Case, failure: Discrepancy) -> Entry | None:
        """None unless the failure comes every time."""
        backend = suspect.backend
        shrinker = self._shrinker(backend, case, failure)
        shrinker.find_essentials()
        if entry := self._recognise(backend, shrinker.case, shrinker.failure):
            return entry
        if not self._is_steady(backend, shrinker.case, shrinker.failure):
            return None
        shrinker.finish()
        backend, failure = self._plainest(backend, shrinker.case, shrinker.failure)
        if entry := self._recognise(backend, shrinker.case, failure):
            return entry
        if not (confirmed := self._confirm(replace(suspect, backend=backend), [shrinker.case, case], failure)):
            return None
        case, failure, examined = confirmed
        return self._recognise(backend, case, failure) or self._keep(backend, case, failure, examined)

    def _now_and_then(self, suspect: Suspect) -> Entry:
        """What was seen is never dropped. If it will not show again, it is saved as it is."""
        backend, case, failure = suspect.backend, suspect.alone, suspect.failure
        if failure.policy:
            raise Dismissed("a documented behaviour did not show again, so no example of it was saved")
        first = self._watch(backend, case, failure, TRIES, RATED)
        if not first.failure:
            if failure.kind == "hang":
                raise Dismissed("a hang suspect was only slow")
            once = replace(suspect.seen().entry(self.shipped), cause="seen-once", repeats="flaky", rate=first.rate)
            return self.known.setdefault(once.id, once)
        shrinker = self._shrinker(backend, case, first.failure, tries_for(first.rate) // 2)
        for step in (shrinker.find_essentials, shrinker.finish) if failure.kind != "hang" else ():
            step()
            if entry := self._recognise(backend, shrinker.case, shrinker.failure):
                return entry
        last = (
            self._watch(backend, shrinker.case, shrinker.failure, TRIES, 3 * RATED)
            if shrinker.case is not case
            else first
        )
        case, sighting = (shrinker.case, last) if last.failure else (case, first)
        assert sighting.failure
        return self._keep(backend, case, sighting.failure, sighting.examined, sighting.rate)

    def _watch(self, backend: Backend, case: Case, like: Discrepancy, tries: int, enough: int = 1) -> Sighting:
        patience = HANG_SECONDS if like.kind == "hang" else None
        sought = functools.partial(preserved, like, case)
        return watch(self.lab, backend, References(case), sought, tries, enough, WATCHING_SECONDS, patience)

    def _is_steady(self, backend: Backend, case: Case, failure: Discrepancy) -> bool:
        """A wrong value that is garbage may be another each time."""
        sought = functools.partial(preserved, failure, case, loosely=True)
        # Each of these needs a fresh worker, and a batch of them would show only its first failure.
        if failure.kind in (*FATAL, "memory") or failure.want == POISONS or case.earlier:
            return failure.kind == "hang" or all(sought(self._probe(backend, case, failure)) for _ in range(3))
        sighting = watch(self.lab, backend, References(case), sought, STEADY, STEADY)
        return sighting.failures == sighting.calls

    def _fails(self, backend: Backend, case: Case, like: Discrepancy) -> Discrepancy | None:
        return preserved(like, case, self._probe(backend, case, like))

    def _probe(self, backend: Backend, case: Case, like: Discrepancy, tries: int = 1) -> list[Discrepancy]:
        if case.earlier and not backend.traits.wraps:
            backend.refresh()
        patience = QUICK_PATIENCE if like.kind == "hang" else None
        try:
            if tries > 1:
                return self._watch(backend, case, like, tries).examined.verdict.discrepancies
            return self.lab.examine(backend, case, patience=patience).verdict.discrepancies
        except InvalidCall:
            return []

    def _isolate(self, suspect: Suspect) -> Iterator[tuple[Case, Discrepancy]]:
        """The one row that fails: alone, and then after other calls."""
        backend, batch, failure = suspect.backend, suspect.case, suspect.failure
        rows = range(batch.rows) if failure.kind in FATAL else [failure.row]
        alone: Iterator[Case] = (batch.take([row]) for row in rows)
        if batch.gradient and not backend.traits.compile_seconds and cuts.has_own_element(batch, failure):
            # A derivative's reference is slow, and one element of it mostly fails as well.
            alone = itertools.chain([cuts.one_element(batch.take(rows), failure.index)], alone)
        last = batch.take([rows[-1]])
        in_sequence = (replace(last, earlier=(*batch.earlier, *each)) for each in suspect.histories(last))

        def failing(cases: Iterator[Case]) -> Iterator[tuple[Case, Discrepancy]]:
            return ((case, found) for case in cases if (found := self._fails(backend, case, failure)))

        yield from itertools.islice(failing(alone), 1)
        yield from () if backend.traits.wraps or failure.kind == "hang" else failing(in_sequence)

    def _plainest(self, backend: Backend, case: Case, failure: Discrepancy) -> tuple[Backend, Discrepancy]:
        """A mode or a device is to blame only if the plain backend passes."""
        for plainer in map(self.lab.get, backend.spec.plainer()):
            if found := self._fails(plainer, case, failure):
                return plainer, found
        return backend, failure

    def _shrinker(self, backend: Backend, case: Case, failure: Discrepancy, tries: int = 1) -> Shrinker:
        """Bounded by a count of probes, and in a run with a budget also by the clock."""
        compile_seconds = backend.traits.compile_seconds
        most = MOST_SLOW_PROBES if failure.kind == "hang" or compile_seconds or tries > 1 else MOST_PROBES
        seconds = SHRINKING_SECONDS * (3 if failure.kind in FATAL or case.pair else 1)  # Their probes cost more.
        seconds += SHRINKING_COMPILES * compile_seconds
        start, spent = time.monotonic(), 0

        def probe(candidate: Case) -> list[Discrepancy]:
            nonlocal spent
            spent += 1
            return self._probe(backend, candidate, failure, tries)

        def may_probe(only_values: bool) -> bool:
            """Other values need no compile, so they may go on a little after other shapes have had to stop."""
            more = VALUES_OVERRUN if only_values and failure.kind not in FATAL and not backend.traits.specializes else 1
            deadline = start + more * seconds
            in_time = self.ends is None or time.monotonic() < min(deadline, self.ends - 10 * compile_seconds)
            return spent < FEWEST_PROBES or (spent < more * most and in_time)

        return self._shrinker_for(backend, case, failure, probe, may_probe)

    def _shrinker_for(
        self,
        backend: Backend,
        case: Case,
        failure: Discrepancy,
        probe: Callable[[Case], list[Discrepancy]],
        may_probe: Callable[[bool], bool],
    ) -> Shrinker:
        return Shrinker(case, failure, probe, may_probe, backend.traits.wraps)

    def _recognise(self, backend: Backend, case: Case, failure: Discrepancy) -> Entry | None:
        """A shipped entry saves the shrinking only if its own case fails here too."""
        trial = Trial(self.lab, backend, case, failure)
        key = id_for(trial, self.known, self.shipped)
        if failure.familiar and self.copies_shipped and key not in self.known and key not in self.shipped:
            # On the release whose regions were measured, another example of the same bug is no news.
            version = backend.traits.version
            kin = relative(trial, (each for each in self.shipped.values() if each.failed_on(backend.name, version)))
            key = kin.id if kin else key
        entry = self.shipped.get(key) if self.copies_shipped and key not in self.known else None
        if entry and self._shows(entry, backend):
            self.known[key] = entry
        # The first imprecise case that a run meets is seldom the most telling one.
        return None if key in self._own and failure.ulps > COVERED_GROWTH * self._own[key] else self.known.get(key)

    def _confirm(self, suspect: Suspect, cases: list[Case], failure: Discrepancy) -> Confirmed | None:
        """In a fresh worker, against the reference in arbitrary precision. `cases` start with the smallest."""
        backend = suspect.backend

        def afresh(case: Case) -> Confirmed | None:
            if not failure.policy:
                backend.refresh()
            examined = self.lab.examine(backend, case, True, HANG_SECONDS if failure.kind == "hang" else None)
            if found := preserved(failure, case, examined.verdict.discrepancies, loosely=True):  # Its kind may change.
                return (case, found, examined) if self._is_steady(backend, case, found) else None
            screened = self.lab.judge(backend, References(case), examined.outcome).verdict.discrepancies
            if preserved(failure, case, screened, loosely=True) and (not case.pair or case is cases[-1]):
                raise Dismissed(f"{'more noisy runs' if case.pair else 'arbitrary precision'} cleared a suspect")
            return None

        for case in cases:
            if confirmed := afresh(case):
                return confirmed
            for earlier in () if failure.kind == "hang" else suspect.histories(case):
                if confirmed := afresh(replace(case, earlier=earlier)):
                    shrinker = self._shrinker(backend, *confirmed[:2])
                    shrinker.shorten_the_past()
                    return afresh(shrinker.case) or confirmed
        if failure.kind == "hang":
            raise Dismissed("a hang suspect did not happen in a fresh worker")
        return None

    def _keep(self, backend: Backend, case: Case, failure: Discrepancy, examined: Examined, rate: float = 1.0) -> Entry:
        trial = Trial(self.lab, backend, case, failure, examined.outcome)
        cause = diagnose(trial) if rate == 1 else CAUSES["intermittent"]
        key = id_for(trial, self.known, self.shipped)
        upstream = self.shipped.get(key) or (None if failure.policy else relative(trial, self.shipped.values()))
        others = self._others(backend, case, news=not (upstream or failure.policy))
        answers = [answer(each, case, failure, result) for each, result in [(backend, examined), *others]]
        answers += () if upstream or failure.policy else self._stages(backend, case, failure, answers[0])
        entry = entry_for(key, case, failure, cause, answers, backend.name, machine(backend))
        entry = replace(
            entry, rate=rate, repeats="flaky" if rate < 1 else "after-earlier-calls" if case.earlier else "always"
        )
        if upstream:
            entry = replace(entry, status="accepted", note=upstream.note, group=upstream.group)
        elif rate == 1 and (self.ends is None or time.monotonic() < self.ends - 10 * backend.traits.compile_seconds):
            entry = measured(entry, trial)
        self.known[key] = entry
        if entry.kind == "precision" and entry.status == "open":
            self._own[key] = failure.ulps
        return entry

    def _stages(self, backend: Backend, case: Case, failure: Discrepancy, whole: Answer) -> Iterator[Answer]:
        """What a compiler gives when it stops early, up to the first stage that is wrong."""
        for stage in backend.traits.stages:
            given = whole
            if stage != backend.traits.stages[-1]:
                (outcome,) = backend.run(case, stage=stage)
                given = answer(backend, case, failure, self.lab.judge(backend, References(case), outcome))
                given = replace(given, verdict="wrong") if outcome.status == "raised" else given
            yield replace(given, backend=f"{backend.name}{UP_TO}{stage}", remark="")
            if given.verdict == "wrong":
                return

    def _others(self, backend: Backend, case: Case, news: bool) -> Iterator[tuple[Backend, Examined]]:
        """Only news is worth a compile, or following up."""
        for other in self.backends:
            if other is not backend and other.traits.compile_seconds <= (QUICK_COMPILE if news else 0):
                examined = self.lab.examine(other, case)
                self.leads += [Suspect(other, case, each) for each in examined.verdict.discrepancies if news]
                yield other, examined
