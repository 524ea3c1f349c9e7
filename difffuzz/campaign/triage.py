"""Decides which suspects are worth investigating, and reports each finding once."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from difffuzz.backends.client import Backend
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import Spec
from difffuzz.campaign.events import Hit, Plan, Ready
from difffuzz.campaign.investigate import Dismissed, Investigator, Suspect
from difffuzz.campaign.replay import replay_on
from difffuzz.campaign.settings import install
from difffuzz.campaign.tally import Tally
from difffuzz.case.dtypes import CLASSES
from difffuzz.case.model import Case
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import needs
from difffuzz.findings.known import error_band
from difffuzz.findings.stored import restore
from difffuzz.operators import CATALOGUE
from difffuzz.oracle.classify import case_trigger
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS, Trigger

# A failure like one already explained is looked into ever more rarely, since it may yet have another cause.
SECOND_LOOKS = frozenset(4**n for n in range(20))
CHEAP_SECOND_LOOKS = frozenset(int(1.5**n) for n in range(70))
UNFINISHED = "a suspect was still being examined when the run ended"


@dataclass
class Triage:
    plan: Plan
    investigator: Investigator
    tally: Tally = field(default_factory=Tally)
    _sightings: Counter[int] = field(default_factory=Counter)
    _reported: set[tuple[str, float, str]] = field(default_factory=set)
    _hangs: dict[tuple[Spec, str, str], list[tuple[dict[str, Any], Trigger]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A hang that was accepted on this very version is not provoked even once. Replay watches over it."""
        for entry in (*self.plan.shipped.values(), *self.plan.known.values()):
            for backend in self.investigator.backends if entry.kind == "hang" and entry.status == "accepted" else ():
                if entry.failed_on(backend.name, backend.traits.version):
                    self._avoid(backend, restore(entry.case), entry.discrepancy.trigger)

    def take_tally(self) -> Tally:
        taken, self.tally = self.tally, Tally()
        return taken

    def deserves_a_look(self, *likeness: object, cheap: bool = False) -> bool:
        key = hash(likeness)  # A long run meets very many.
        self._sightings[key] += 1
        return self._sightings[key] in (CHEAP_SECOND_LOOKS if cheap else SECOND_LOOKS)

    def would_hang(self, backend: Backend, case: Case) -> list[int]:
        """The rows whose values are as wild as those of a known hang, if the case has its parameters."""
        defaults = CATALOGUE[case.call.op].params
        risky = {
            wilder
            for params, trigger in self._hangs.get((backend.spec, case.op, CLASSES[case.dtype]), ())
            if all(value in (defaults.get(name), case.call.params.get(name)) for name, value in params.items())
            for wilder in TRIGGERS[TRIGGERS.index(trigger) :]
        }
        return [row for row in range(case.rows) if case_trigger(case, row) in risky] if risky else []

    def _avoid(self, backend: Backend, case: Case, trigger: Trigger) -> None:
        kind = CLASSES[case.dtype]
        for each in {kind, "half" if kind == "float" else kind}:  # The half types mostly run the float kernel.
            known = self._hangs.setdefault((backend.spec, case.op, each), [])
            if (case.call.params, trigger) not in known:
                known.append((case.call.params, trigger))

    def follow(self, suspects: list[Suspect]) -> Iterator[Hit | Tally]:
        while suspects and self.plan.has_time():
            if self._is_worth_it(suspect := suspects.pop(0)):
                self.tally.dismissed[UNFINISHED] += 1  # Taken back below, unless the run ends first.
                yield self.take_tally()
                hits = list(self._investigate(suspect))
                self.tally.dismissed[UNFINISHED] -= 1
                yield from hits
                yield self.take_tally()
            suspects += self.investigator.leads
            self.investigator.leads.clear()

    def _is_worth_it(self, suspect: Suspect) -> bool:
        backend, case, failure = suspect.backend, suspect.case, suspect.failure
        self.tally.add(backend.label, case, "policy" if failure.policy else "finding", 1)
        if failure.policy:
            self.tally.policies[failure.policy, backend.label] += 1
            return self.deserves_a_look(backend.spec, failure.policy)
        # Where each look costs seconds of compiling, a worse error has to wait for a second look.
        symptom = (failure.kind, failure.trigger, backend.traits.specializes or error_band(failure))
        call = (case.op, CLASSES[case.dtype], case.gradient, needs(case))
        cheap = not backend.traits.compile_seconds and failure.kind not in FATAL and case.gradient < 2
        return self.deserves_a_look(backend.spec, call, symptom, cheap=cheap)

    def _investigate(self, suspect: Suspect) -> Iterator[Hit]:
        backend, seen_at = suspect.backend, time.monotonic()
        try:
            entry = self.investigator.investigate(suspect)
        except Dismissed as reason:
            self.tally.dismissed[str(reason)] += 1
            return
        if entry.kind == "hang":
            for case in restore(entry.case), suspect.case:  # A known entry may have other parameters than the suspect.
                self._avoid(backend, case, entry.discrepancy.trigger)
        if (news := (entry.id, entry.discrepancy.ulps, backend.label)) not in self._reported:
            self._reported.add(news)
            yield Hit(entry, backend.label, seen_at - self.plan.start, self._across_versions(entry, backend))

    def _across_versions(self, entry: Entry, backend: Backend) -> dict[str, str]:
        versions = [each for each in self.investigator.backends if each.name == backend.name]
        if len(versions) < 2:
            return {}
        return {each.label: replay_on(self.investigator.pool, entry, each).result for each in versions}


@contextlib.contextmanager
def started(plan: Plan) -> Iterator[tuple[Triage, Ready]]:
    """A job's backends, running."""
    install(plan.project)
    with Pool() as pool:
        backends, absent = pool.open(plan.backends)
        ready = Ready(
            {each.label: each.traits for each in backends}, {each.label: each.spec for each in backends}, absent
        )
        yield (
            Triage(
                plan,
                Investigator(
                    pool, backends, dict(plan.known), plan.shipped, plan.seconds and plan.start + plan.seconds
                ),
            ),
            ready,
        )
