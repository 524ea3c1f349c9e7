"""Decides which suspects are worth investigating, and reports each finding once."""

import contextlib
import math
import time
import traceback
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from difffuzz.backends import wire
from difffuzz.backends.client import Backend
from difffuzz.backends.spec import Spec
from difffuzz.campaign.events import Event, Hit, Plan, Ready, Settled, Sighted
from difffuzz.campaign.tally import Tally, cell_of
from difffuzz.case.dtypes import CLASSES
from difffuzz.case.model import Case
from difffuzz.errors import InputError
from difffuzz.findings.corpus import of_one_kind
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import identify
from difffuzz.findings.stored import restore
from difffuzz.oracle.classify import case_trigger
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS, TWIN, Trigger
from difffuzz.subjects.catalogue.recognise import COVERED_GROWTH
from difffuzz.subjects.opinfo.listing import Table, tables
from difffuzz.subjects.opinfo.subject import TableInvestigator
from difffuzz.subjects.pair.subject import PairInvestigator
from difffuzz.triage.examine import Lab
from difffuzz.triage.investigate import Dismissed, Investigator
from difffuzz.triage.replay import replay_on
from difffuzz.triage.suspect import Suspect

# A failure like one already explained is looked into ever more rarely, since it may yet have another cause.
RARE_LOOKS, LOOKS, CHEAP_LOOKS = (frozenset(int(factor**n) for n in range(70)) for factor in (32, 4, 1.5))
UNFINISHED = "the run ended before a slow call was known to hang"
LONG_RUN = 600  # Seconds.
LAST_LOOKS = 0.5  # Seconds past the budget in which a suspect may still be taken up.


@dataclass
class Suspects:
    plan: Plan
    investigator: Investigator
    tables: Sequence[Table] = ()
    tally: Tally = field(default_factory=Tally)
    _sightings: Counter[int] = field(default_factory=Counter)
    _reported: set[tuple[str, float, str]] = field(default_factory=set)
    _hangs: dict[tuple[Spec, str, str], list[tuple[dict[str, Any], Trigger]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A short run does not provoke a hang that was accepted on this very version. A long one does, once."""
        long = (self.plan.seconds or 0) >= LONG_RUN
        for entry in () if long else (*self.plan.shipped.values(), *self.plan.known.values()):
            for backend in self.investigator.backends if entry.kind == "hang" and entry.status == "accepted" else ():
                own = backend.spec.built_in or entry.backend == backend.name
                if own and not entry.case.pair and entry.failed_on(backend.name, backend.traits.version):
                    case = restore(entry.case, self.lab.catalogue)
                    self._avoid(backend, case, entry.discrepancy.trigger, entry.also_in)

    @property
    def lab(self) -> Lab:
        return self.investigator.lab

    def take_tally(self) -> Tally:
        taken, self.tally = self.tally, Tally()
        return taken

    def deserves_a_look(self, *likeness: object, looks: frozenset[int] = LOOKS) -> bool:
        key = hash(likeness)  # A long run meets very many.
        self._sightings[key] += 1
        return self._sightings[key] in looks

    def would_hang(self, backend: Backend, case: Case) -> list[int]:
        """The rows whose values are as wild as those of a known hang, if the case has its parameters."""
        defaults = case.call.operator.params
        risky = {
            wilder
            for params, trigger in self._hangs.get((backend.spec, case.op, CLASSES[case.dtype]), ())
            if all(value in (defaults.get(name), case.call.params.get(name)) for name, value in params.items())
            for wilder in TRIGGERS[TRIGGERS.index(trigger) :]
        }
        return [row for row in range(case.rows) if case_trigger(case, row) in risky] if risky else []

    def _avoid(self, backend: Backend, case: Case, trigger: Trigger, also_in: Sequence[str] = ()) -> None:
        kind = CLASSES[case.dtype]
        for each in {kind, "half" if kind == "float" else kind}:  # The half types mostly run the float kernel.
            for op, params in {**{name: {} for name in also_in}, case.op: case.call.params}.items():
                known = self._hangs.setdefault((backend.spec, op, each), [])
                if (params, trigger) not in known:
                    known.append((params, trigger))

    def follow(self, suspects: list[Suspect]) -> Iterator[Event]:
        """Each is announced before it is studied, so that it is saved however that ends."""
        waiting: deque[tuple[str, Suspect]] = deque()
        while True:
            for suspect in filter(self._is_worth_it, _one_for_each_program(suspects)):
                waiting.append((token := uuid.uuid4().hex, suspect))
                if suspect.failure.kind == "hang":
                    self.tally.dismissed[UNFINISHED] += 1  # Taken back once it has been timed.
                elif not (suspect.failure.policy or suspect.failure.familiar):
                    yield self._sighted(token, suspect)
            if not (waiting and self.plan.has_time(LAST_LOOKS)):
                return
            token, suspect = waiting.popleft()
            yield self.take_tally()
            with self.carrying_on():
                if suspect.failure.kind == "hang":
                    yield from [self._sighted(token, suspect)] * suspect.hangs_again
                    yield Tally(dismissed=Counter({UNFINISHED: -1}))
                yield from self._investigate(suspect)
                yield Settled(token)
            yield self.take_tally()
            suspects, self.investigator.leads = self.investigator.leads, []

    def _sighted(self, token: str, suspect: Suspect) -> Sighted:
        seconds = time.monotonic() - self.plan.start
        return Sighted(token, bytes(wire.pickled(suspect.seen())), suspect.backend.label, seconds)

    @contextlib.contextmanager
    def carrying_on(self) -> Iterator[None]:
        """A fault of our own fails the run at its end, without costing the rest of the night."""
        try:
            yield
        except InputError:
            raise
        except Exception:
            self.tally.faults[traceback.format_exc()] += 1

    def _is_worth_it(self, suspect: Suspect) -> bool:
        backend, case, failure = suspect.backend, suspect.case, suspect.failure
        self.tally.add(backend.label, case, "policy" if failure.policy else "finding", 1)
        if failure.policy:
            self.tally.policies[failure.policy, backend.label] += 1
            return self.deserves_a_look(backend.spec, failure.policy)
        identity = identify(backend.label, case, failure)
        self.tally.suspected.add((_likeness(suspect), cell_of(backend.label, case)))
        if case.pair:  # Each look costs runs of the user's code.
            params = map(case.call.params.get, ("cotangent", "form", "variant"))
            return self.deserves_a_look(identity, failure.kind == "memory" and failure.want, *params)
        if failure.familiar:  # Its region explains it already. One look finds the entry to report.
            return self.deserves_a_look(identity._replace(needs=()), looks=RARE_LOOKS)
        # A much larger error is looked into at once, unless each look costs seconds of compiling.
        graded = failure.kind == "precision" and not backend.traits.specializes
        size = int(math.log(failure.ulps + 1, COVERED_GROWTH)) if graded else 0
        cheap = not backend.traits.compile_seconds and failure.kind not in FATAL and case.gradient < 2
        return self.deserves_a_look(identity, size, failure.exact == TWIN, looks=CHEAP_LOOKS if cheap else LOOKS)

    def _investigate(self, suspect: Suspect) -> Iterator[Hit]:
        backend, seen_at = suspect.backend, time.monotonic()
        investigator = PairInvestigator(**vars(self.investigator)) if suspect.case.pair else self.investigator
        if backend.spec.table:
            shipped = of_one_kind(self.plan.shipped, table=True)
            investigator = replace(TableInvestigator(**vars(self.investigator)), shipped=shipped)
        try:
            entry = investigator.investigate(suspect)
        except Dismissed as reason:
            self.tally.dismissed[str(reason)] += 1
            return
        if entry.kind == "hang" and not suspect.case.pair:  # All of a pair's cases would be avoided.
            # A known entry may have other parameters than the suspect.
            for case in restore(entry.case, self.lab.catalogue), suspect.case:
                self._avoid(backend, case, entry.discrepancy.trigger)
        self.tally.explained.add((_likeness(suspect), entry.id))
        if (news := (entry.id, entry.discrepancy.ulps, backend.label)) not in self._reported:
            self._reported.add(news)
            yield Hit(entry, backend.label, seen_at - self.plan.start, self._across_versions(entry, backend))

    def _across_versions(self, entry: Entry, backend: Backend) -> dict[str, str]:
        versions = [each for each in self.investigator.backends if each.name == backend.name]
        if len(versions) < 2:
            return {}
        return {each.label: replay_on(self.lab, entry, each).result for each in versions}


def _likeness(suspect: Suspect) -> str:
    identity = identify(suspect.backend.label, suspect.case, suspect.failure)
    return (identity._replace(needs=()) if suspect.failure.familiar else identity).id


def _one_for_each_program(suspects: list[Suspect]) -> Iterator[Suspect]:
    """A miscompiled program is mostly wrong in many ways at once, and each look at it costs many compiles."""
    seen: set[tuple[Backend, Case]] = set()
    for each in sorted(suspects, key=lambda s: TRIGGERS.index(s.failure.trigger) * (len(s.case.calls) > 1)):
        if each.failure.policy or len(each.case.calls) == 1 or (each.backend, each.case) not in seen:
            seen.update([(each.backend, each.case)] * (not each.failure.policy))
            yield each


@contextlib.contextmanager
def started(plan: Plan) -> Iterator[tuple[Suspects, Ready]]:
    """A job's backends, running."""
    with plan.project.lab() as lab:
        backends, absent = lab.open(plan.backends)
        ends = plan.seconds and plan.start + plan.seconds
        read, unread = tables(lab, backends, plan.table)
        chosen = {each.backend.label: each.chosen for each in read}
        ready = Ready(
            {b.label: b.traits for b in backends}, {b.label: b.spec for b in backends}, absent | unread, chosen
        )
        investigator = Investigator(lab, backends, dict(plan.known), of_one_kind(plan.shipped, table=False), ends)
        yield Suspects(plan, investigator, read), ready
