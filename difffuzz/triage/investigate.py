"""From a suspect to a finding: who is to blame, whether it is known, and if not, its smallest confirmed case."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from difffuzz.backends.client import HANG_SECONDS, PATIENCE_TO_CONFIRM, Backend
from difffuzz.case.model import Case
from difffuzz.case.notation import notation
from difffuzz.findings.entry import Entry, Repeats
from difffuzz.findings.identity import identify
from difffuzz.findings.stored import restore, store
from difffuzz.operators.evaluate import INVALID
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.shrink import cuts
from difffuzz.shrink.sameness import preserved
from difffuzz.shrink.shrinker import Shrinker
from difffuzz.triage.answers import answer, machine
from difffuzz.triage.causes import Trial, diagnose
from difffuzz.triage.examine import Examined, Lab
from difffuzz.triage.recognise import COVERED_GROWTH, id_for, relative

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

    def _fails(self, backend: Backend, case: Case, like: Discrepancy) -> Discrepancy | None:
        return preserved(like, case, self._probe(backend, case, like))

    def _probe(self, backend: Backend, case: Case, like: Discrepancy) -> list[Discrepancy]:
        if case.earlier and not backend.traits.wraps:
            backend.refresh()
        patience = QUICK_PATIENCE if like.kind == "hang" else None
        try:
            return self.lab.examine(backend, case, patience=patience).verdict.discrepancies
        except INVALID:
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
        for plainer in map(self.lab.get, backend.spec.plainer()):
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

    def _recognise(self, backend: Backend, case: Case, failure: Discrepancy) -> Entry | None:
        """A shipped entry saves the shrinking only if its own case fails here too."""
        key = id_for(Trial(self.lab, backend, case, failure), self.known, self.shipped)
        entry = self.shipped.get(key) if self.copies_shipped else None
        if (
            key not in self.known
            and entry
            and self._fails(backend, restore(entry.case, self.lab.catalogue), entry.discrepancy)
        ):
            self.known[key] = entry
        # The first imprecise case that a run meets is seldom the most telling one.
        return None if key in self._own and failure.ulps > COVERED_GROWTH * self._own[key] else self.known.get(key)

    def _confirm(
        self, backend: Backend, cases: list[Case], before: tuple[Case, ...], failure: Discrepancy
    ) -> tuple[Case, Discrepancy, Examined, Repeats]:
        """In a fresh worker, against the reference in arbitrary precision. `cases` start with the smallest."""

        def afresh(case: Case) -> tuple[Case, Discrepancy, Examined] | None:
            backend.refresh()
            examined = self.lab.examine(backend, case, True, HANG_SECONDS if failure.kind == "hang" else None)
            if found := preserved(failure, case, examined.verdict.discrepancies, loosely=True):  # Its kind may change.
                return case, found, examined
            screened = self.lab.judge(backend, References(case), examined.outcome).verdict.discrepancies
            if preserved(failure, case, screened, loosely=True):
                raise Dismissed("arbitrary precision cleared a suspect")
            return None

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
        trial = Trial(self.lab, backend, case, failure, examined.outcome)
        cause, key = diagnose(trial), id_for(trial, self.known, self.shipped)
        answers = [answer(backend, case, failure, examined)]
        answers += [answer(other, case, failure, result) for other, result in self._others(backend, case)]
        entry = Entry(
            id=key,
            group=key if failure.policy else identify(backend.name, case, failure).group(cause.name * cause.shared),
            status="policy" if failure.policy else "open",
            op=case.op,
            backend=backend.name,
            dtype=case.dtype,
            gradient=case.gradient,
            kind=failure.kind,
            cause=cause.name,
            severity=failure.severity,
            elements=case.elements,
            repeats=repeats,
            call=notation(case),
            discrepancy=failure,
            answers=tuple(answers),
            machine=machine(backend),
            case=store(case),
        )
        upstream = self.shipped.get(key) or (None if failure.policy else relative(trial, self.shipped.values()))
        if upstream:
            return replace(entry, status="accepted", note=upstream.note, group=upstream.group)
        return entry

    def _others(self, backend: Backend, case: Case) -> Iterator[tuple[Backend, Examined]]:
        for other in self.backends:
            if other is not backend and other.traits.compile_seconds < 1:
                examined = self.lab.examine(other, case)
                self.leads += [Suspect(other, case, each) for each in examined.verdict.discrepancies]
                yield other, examined


def _ends_in_time(suspect: Suspect) -> bool:
    """Asked first, since a slow compile would pass for a hang at every step of shrinking, and cost seconds at each."""
    return all(each.status != "hang" for each in suspect.backend.run(suspect.case, PATIENCE_TO_CONFIRM))
