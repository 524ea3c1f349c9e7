"""From a suspect to a finding: who is to blame, whether it is known, and if not, its smallest confirmed case."""

import itertools
import time
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from difffuzz.backends.client import HANG_SECONDS, PATIENCE_TO_CONFIRM, Backend
from difffuzz.backends.pool import Pool
from difffuzz.campaign import cuts, diagnose, recognise
from difffuzz.campaign.answers import answer, machine
from difffuzz.campaign.examine import Examined, examine_fully
from difffuzz.campaign.shrink import Shrinker, nearest_first, same_failure
from difffuzz.case.model import Case
from difffuzz.case.notation import notation
from difffuzz.findings.entry import Entry, Repeats
from difffuzz.findings.identity import identify
from difffuzz.findings.known import COVERED_GROWTH, id_for
from difffuzz.findings.stored import restore, store
from difffuzz.operators import CATALOGUE
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy
from difffuzz.oracle.judge import judge

QUICK_PATIENCE = 0.2  # While a hang is shrunk. The result must then hang for the full time.
FEWEST_PROBES = 6  # Enough to tell whether the layout, the call form and wild values matter, which is part of an id.
MOST_PROBES = 400
MOST_SLOW_PROBES = 120
SHRINKING_SECONDS = 4.0  # For one finding, and as long again as this many compiles take:
SHRINKING_COMPILES = 40
VALUES_OVERRUN = 1.5
RETRIES = 4


class Dismissed(Exception):
    """A suspect came to nothing. The reason is counted and shown."""


@dataclass(frozen=True)
class Suspect:
    backend: Backend
    case: Case
    failure: Discrepancy
    before: tuple[Case, ...] = ()  # What the worker ran last, in case the failure depends on it.

    @property
    def history(self) -> tuple[Case, ...]:
        """The last few calls before the failing one."""
        calls = [(each, each.rows - 1) for each in self.before] + [(self.case, r) for r in range(self.failure.row)[-2:]]
        return tuple(replace(each.take([row]), earlier=()) for each, row in calls)


@dataclass
class Investigator:
    pool: Pool
    backends: Sequence[Backend]
    known: dict[str, Entry]  # What needs no saving.
    shipped: dict[str, Entry]
    ends: float | None = None  # When the run does, on the monotonic clock.
    copies_shipped: bool = True  # Whether a shipped entry may stand in for the shrunk case.
    leads: list[Suspect] = field(default_factory=list)  # Other backends that failed on a finding's case.
    _own: dict[str, float] = field(default_factory=dict)  # The error of each precision entry made here.

    def investigate(self, suspect: Suspect) -> Entry:
        """The entry that explains a suspect. A new one is added to `known`."""
        if suspect.failure.kind == "hang" and _ends_in_time(suspect):
            raise Dismissed("a hang suspect was only slow")
        # Asking the plain backend first spares a compile.
        backend, _ = self._plainest(suspect.backend, suspect.case.take([suspect.failure.row]), suspect.failure)
        case, failure = self._isolate(replace(suspect, backend=backend))
        shrinker = self._shrinker(backend, case, failure)
        shrinker.find_essentials()
        if entry := self._recognise(backend, shrinker.case, shrinker.failure):
            return entry
        shrinker.finish()
        backend, failure = self._plainest(backend, shrinker.case, shrinker.failure)
        if entry := self._recognise(backend, shrinker.case, failure):
            return entry
        case, failure, examined, repeats = self._confirm(backend, [shrinker.case, case], suspect.history, failure)
        if entry := self._recognise(backend, case, failure):
            return entry
        entry = self.describe(backend, case, failure, examined, repeats)
        self.known[entry.id] = entry
        if entry.kind == "precision" and entry.status == "open":
            self._own[entry.id] = failure.ulps
        return entry

    def run(self, backend: Backend, case: Case, precise: bool = False, patience: float | None = None) -> Examined:
        return examine_fully(self.pool, backend, case, precise, patience)

    def _fails(self, backend: Backend, case: Case, like: Discrepancy) -> Discrepancy | None:
        found = nearest_first(like, case, self._probe(backend, case, like))
        return next((each for each in found if same_failure(like, each)), None)

    def _probe(self, backend: Backend, case: Case, like: Discrepancy) -> list[Discrepancy]:
        if case.earlier and not backend.traits.wraps:
            backend.refresh()
        try:
            return self.run(
                backend, case, patience=QUICK_PATIENCE if like.kind == "hang" else None
            ).verdict.discrepancies
        except cuts.INVALID:
            return []

    def _isolate(self, suspect: Suspect) -> tuple[Case, Discrepancy]:
        """The one row that fails, with the calls before it if it needs them."""
        backend, batch, failure = suspect.backend, suspect.case, suspect.failure
        rows = range(batch.rows) if failure.kind in FATAL else [failure.row]
        alone: Iterator[Case] = (batch.take([row]) for row in rows)
        if batch.gradient and not backend.traits.compile_seconds and cuts.has_own_element(batch, failure):
            # A derivative's reference is slow, and one element of it mostly fails as well.
            alone = itertools.chain([cuts.one_element(batch.take(rows), failure.index)], alone)
        earlier = suspect.history
        in_sequence = replace(batch.take([rows[-1]]), earlier=(*batch.earlier, *earlier))
        for case in itertools.chain(
            alone, [in_sequence] * bool(earlier and not backend.traits.wraps), [batch.take([rows[0]])] * RETRIES
        ):
            if found := self._fails(backend, case, failure):
                return case, found
        raise Dismissed(f"a {failure.kind} suspect did not happen again")

    def _plainest(self, backend: Backend, case: Case, failure: Discrepancy) -> tuple[Backend, Discrepancy]:
        """A mode or a device is to blame only if the plain backend passes."""
        for plainer in map(self.pool.get, backend.spec.plainer()):
            if found := self._fails(plainer, case, failure):
                return plainer, found
        return backend, failure

    def _shrinker(self, backend: Backend, case: Case, failure: Discrepancy) -> Shrinker:
        """Bounded by a count of probes, and in a run with a budget also by the clock."""
        compile_seconds = backend.traits.compile_seconds
        most = MOST_SLOW_PROBES if failure.kind == "hang" or compile_seconds else MOST_PROBES
        seconds = SHRINKING_SECONDS * (3 if failure.kind in FATAL else 1)  # Each probe may cost a worker.
        seconds += SHRINKING_COMPILES * compile_seconds
        start, spent = time.monotonic(), 0

        def probe(candidate: Case) -> list[Discrepancy]:
            nonlocal spent
            spent += 1
            return self._probe(backend, candidate, failure)

        def may_probe(only_values: bool) -> bool:
            """Other values need no compile, so they may go on a little after other shapes have had to stop."""
            more = VALUES_OVERRUN if only_values and failure.kind not in FATAL and not backend.traits.specializes else 1
            deadline = start + more * seconds
            in_time = self.ends is None or time.monotonic() < min(deadline, self.ends - 10 * compile_seconds)
            return spent < FEWEST_PROBES or (spent < more * most and in_time)

        return Shrinker(case, failure, probe, may_probe, backend.traits.wraps)

    def _id(self, backend: Backend, trial: diagnose.Trial) -> str:
        identity = identify(backend.name, trial.case, trial.failure)

        def has_cause_of(entry: Entry) -> bool:
            """A baseline is accepted unread, so its causes may be accidents of shrinking. The shipped ones are read."""
            upstream = self.shipped.get(entry.id)
            return not upstream or recognise.has_cause_of(upstream, trial)

        known = ChainMap(self.known, self.shipped)
        return id_for(identity, trial.failure, backend.traits.version, known, has_cause_of)

    def _recognise(self, backend: Backend, case: Case, failure: Discrepancy) -> Entry | None:
        """A shipped entry saves the shrinking only if its own case fails here too."""
        key = self._id(backend, diagnose.Trial(case, failure, partial(self.run, backend)))
        entry = self.shipped.get(key) if self.copies_shipped else None
        if key not in self.known and entry and self._fails(backend, restore(entry.case), entry.discrepancy):
            self.known[key] = entry
        # The first imprecise case that a run meets is seldom the most telling one.
        return None if key in self._own and failure.ulps > COVERED_GROWTH * self._own[key] else self.known.get(key)

    def _confirm(
        self, backend: Backend, cases: list[Case], before: tuple[Case, ...], failure: Discrepancy
    ) -> tuple[Case, Discrepancy, Examined, Repeats]:
        """In a fresh worker, against the reference in arbitrary precision. `cases` start with the smallest."""

        def afresh(case: Case) -> tuple[Case, Discrepancy, Examined] | None:
            backend.refresh()
            examined = self.run(backend, case, True, HANG_SECONDS if failure.kind == "hang" else None)
            found = closest(failure, examined.verdict.discrepancies)
            if not found and closest(failure, judge(References(case), examined.outcome, backend.name).discrepancies):
                raise Dismissed("arbitrary precision cleared a suspect")
            return (case, found, examined) if found else None

        for case in cases:
            if confirmed := afresh(case):
                return *confirmed, "after-earlier-calls" if case.earlier else "always"
            if failure.kind == "hang":
                continue
            for earlier in (replace(case, earlier=()),), before:
                if earlier and afresh(sequence := replace(case, earlier=earlier)) and (confirmed := afresh(sequence)):
                    return *confirmed, "after-earlier-calls"
            if confirmed := next(filter(None, (afresh(case) for _ in range(RETRIES))), None):
                return *confirmed, "flaky"
        raise Dismissed(f"a {failure.kind} suspect did not happen in a fresh worker")

    def describe(
        self, backend: Backend, case: Case, failure: Discrepancy, examined: Examined, repeats: Repeats
    ) -> Entry:
        trial = diagnose.Trial(case, failure, partial(self.run, backend), examined.outcome)
        cause = diagnose.cause(trial, backend)
        key = self._id(backend, trial)
        answers = [answer(backend, case, failure, examined)]
        answers += [answer(other, case, failure, result) for other, result in self._others(backend, case)]
        entry = Entry(
            id=key,
            group=key if failure.policy else identify(backend.name, case, failure).group(cause),
            status="policy" if failure.policy else "open",
            op=case.op,
            backend=backend.name,
            dtype=case.dtype,
            gradient=case.gradient,
            kind=failure.kind,
            cause=cause,
            severity=failure.severity,
            elements=case.elements,
            repeats=repeats,
            call=notation(case, {call.op: dict(CATALOGUE[call.op].params) for call in case.calls}),
            discrepancy=failure,
            answers=tuple(answers),
            machine=machine(backend),
            case=store(case),
        )
        upstream = self.shipped.get(key)
        if not upstream and not failure.policy:
            upstream = recognise.relative(trial, backend.name, backend.traits.version, self.shipped.values())
        if upstream:
            return replace(entry, status="accepted", note=upstream.note, group=upstream.group)
        return entry

    def _others(self, backend: Backend, case: Case) -> Iterator[tuple[Backend, Examined]]:
        for other in self.backends:
            if other is not backend and other.traits.compile_seconds < 1:
                examined = self.run(other, case)
                self.leads += [Suspect(other, case, each) for each in examined.verdict.discrepancies]
                yield other, examined


def _ends_in_time(suspect: Suspect) -> bool:
    """Asked first, since a slow compile would pass for a hang at every step of shrinking, and cost seconds at each."""
    return all(each.status != "hang" for each in suspect.backend.run(suspect.case, PATIENCE_TO_CONFIRM))


def closest(failure: Discrepancy, found: Sequence[Discrepancy]) -> Discrepancy | None:
    """The same failure among these. Exact arithmetic may name a wrong value's kind differently."""
    related = (
        each for each in found if each.policy == failure.policy and {each.kind, failure.kind} <= set(WRONG_VALUE)
    )
    return next(itertools.chain((each for each in found if same_failure(failure, each)), related), None)
