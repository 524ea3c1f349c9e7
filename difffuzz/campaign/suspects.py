"""Decides which of a job's suspects are investigated, and reports each finding once."""

import contextlib
import math
import time
import traceback
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from difffuzz.backends import wire
from difffuzz.backends.client import Backend
from difffuzz.campaign.backoff import Backoff
from difffuzz.campaign.events import Event, Hit, Plan, Settled, Sighted
from difffuzz.campaign.tally import UNFINISHED, Tally, cell_of
from difffuzz.case.model import Case
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS
from difffuzz.subject import subject_of
from difffuzz.triage.confirm import OLD, Dismissed, is_in_the_baseline_too, is_steady
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.lab import Lab
from difffuzz.triage.replay import replay_on
from difffuzz.triage.suspect import Likeness, Suspect
from difffuzz.triage.trial import Trial

RARE = 0.25  # A failure of this rate does not look steady by chance.
RAREST = 1e-3  # The rate of an old bug that repeating the baseline is still sure to show.
UPSTREAM = "{0} alone fails in the same way, which `-b {0}` reports"
OVERTIME = 0.5  # Seconds past the budget in which a suspect may still be taken up.


@dataclass
class Suspects:
    plan: Plan
    investigator: Investigator
    searched: Sequence[Backend]  # The investigator may have more, which it asks for their answers.
    tally: Tally = field(default_factory=Tally)  # What has been counted and not yet reported.
    on_explained: Callable[[Suspect, Entry], None] = lambda suspect, entry: None
    _backoff: Backoff = field(default_factory=Backoff)
    _waiting: dict[str, Suspect] = field(default_factory=dict)  # By token, the oldest first.
    _seconds: float = 0.0  # Spent on studying.
    _reported: set[tuple[str, str]] = field(default_factory=set)

    @property
    def lab(self) -> Lab:
        return self.investigator.lab

    def take_tally(self) -> Tally:
        taken, self.tally = self.tally, Tally()
        return taken

    def follow(self, suspects: list[Suspect], most_seconds: float = math.inf) -> Iterator[Event]:
        """Investigate suspects, and the leads that they give on other backends, while the run has time.

        Each is announced as `Sighted` before it is studied, so that it is saved however the run ends. Once the job has
        studied for `most_seconds` in all, the rest wait for a later call.
        """
        while True:
            for suspect in _one_for_each_program(list(self._with_those_behind_known_crashes(suspects))):
                self._count(suspect)
                if suspect.failure.known:
                    yield from self._explained(suspect, self.lab.known[suspect.failure.known])
                else:
                    yield from self._take_up(suspect, self._is_behind(most_seconds))
            if not (self.plan.has_time(OVERTIME) and (token := self._next_to_study(most_seconds))):
                return
            yield self.take_tally()
            start = time.monotonic()
            with self.counting_faults():
                yield from self._settle(token, self._waiting.pop(token))
            self._seconds += time.monotonic() - start
            yield self.take_tally()
            suspects, self.investigator.leads = self.investigator.leads, []

    def _is_behind(self, most_seconds: float) -> bool:
        """Say whether a new suspect might have to wait for long."""
        return self._seconds > most_seconds or (most_seconds < math.inf and bool(self._waiting))

    def _take_up(self, suspect: Suspect, is_behind: bool) -> Iterator[Event]:
        """Let a suspect wait to be studied. One that may wait for ever must not be a known bug in disguise."""
        if not self._is_due(suspect, is_behind):
            return
        if theirs := suspect.upstream(self.lab):
            self.tally.dismissed[UPSTREAM.format(theirs.backend.name)] += 1
            if theirs.backend in self.investigator.backends:
                yield from self._take_up(theirs, is_behind)
            return
        if suspect.is_refused_upstream(self.lab):
            self.tally.dismissed["the plain backend raises on that call too"] += 1
            return
        if suspect.is_documented_upstream(self.lab):
            self.tally.dismissed["the plain backend gives the same result, under a documented policy"] += 1
            return
        if suspect.failure.baseline:  # The run may end before it is studied, so both sides are repeated now.
            trial = Trial(self.lab, suspect.backend, suspect.failing_row, suspect.failure)
            comes_again = is_steady(trial)
            if is_in_the_baseline_too(trial, 1 if comes_again else RAREST):
                self.tally.dismissed[OLD] += 1
                return
            if not comes_again:
                suspect = replace(suspect, failure=replace(suspect.failure, baseline=None))
        self._waiting[token := uuid.uuid4().hex] = suspect
        yield from self._announce(token, suspect)
        if is_behind:
            with self.counting_faults():
                found = self.investigator.known_after_all(suspect)
                if isinstance(found, Entry):
                    del self._waiting[token]
                    yield from self._explained(suspect, found)
                    yield Settled(token)
                elif found.case is not suspect.case:
                    self._waiting[token] = found
                    yield from self._announce(token, found)
                elif alone := suspect.on_its_wrong_element(self.lab):  # The run may end before it is shrunk.
                    yield from self._announce(token, alone)

    def _next_to_study(self, most_seconds: float) -> str:
        """Return the token of the suspect that has waited longest. A hang cannot wait: it would be met again."""
        in_time = self._seconds <= most_seconds
        return next((token for token, each in self._waiting.items() if in_time or each.failure.kind == "hang"), "")

    @contextlib.contextmanager
    def counting_faults(self) -> Iterator[None]:
        """Count an exception of difffuzz itself and go on. It fails the run at its end, without costing the night."""
        try:
            yield
        except InputError:
            raise
        except Exception:
            self.tally.faults[traceback.format_exc()] += 1

    def _with_those_behind_known_crashes(self, suspects: Iterable[Suspect]) -> Iterator[Suspect]:
        """Recognise suspects. A known crash ends a whole batch, so the rows outside its scope are run again."""
        for suspect in map(self._recognised, suspects):
            yield suspect
            backend, failure = suspect.backend, suspect.failure
            if not (failure.known and failure.kind in FATAL):
                continue
            if rows := self.lab.known.rows_left_open(backend, suspect.case, failure):
                references = References(rest := suspect.case.take(rows))
                verdicts = (self.lab.judge(backend, references, each).verdict for each in backend.run(rest))
                behind = [replace(suspect, case=rest, failure=each) for v in verdicts for each in v.discrepancies]
                yield from self._with_those_behind_known_crashes(behind)

    def _recognised(self, suspect: Suspect) -> Suspect:
        """Mark a suspect with the entry that covers it, and forget each that turns out to be of another bug."""
        known, failure = self.lab.known, suspect.failure
        while key := (failure := known.recognised(suspect.backend, suspect.case, failure)).known:
            if not self._is_of_another_bug(known[key], replace(suspect, failure=failure)):
                break
            known.forget(key)
            failure = replace(failure, known="")
        return replace(suspect, failure=failure)

    def _is_of_another_bug(self, entry: Entry, suspect: Suspect) -> bool:
        """Look at what no scope can say: whether a rare failure has become steady, or an open entry is fixed."""
        met = entry.id, suspect.backend.label
        if entry.rate < RARE:
            is_old = entry.id in self.plan.known or entry.id in self.plan.shipped  # This run's own was of this build.
            if not (is_old and self._backoff.is_due(Likeness(met, backoff=2))):
                return False
            suspect.backend.refresh()  # In a used worker, a read past an array's end finds garbage every time.
            return is_steady(Trial(self.lab, suspect.backend, suspect.failing_row, suspect.failure))
        if met in self._reported:
            return False
        would_fail = entry.status == "open" or suspect.backend.start_baseline
        was_open = bool(would_fail) and entry.id in self.plan.known and entry.repeats == "always"
        return was_open and replay_on(self.lab, entry, suspect.backend).result != "reproduces"

    def _count(self, suspect: Suspect) -> None:
        label, case, policy = suspect.backend.label, suspect.case, suspect.failure.policy
        self.tally.add(label, case, "policy" if policy else "finding", 1)
        if policy:
            self.tally.policies[policy, label] += 1
        else:
            self.tally.suspected.add((_rough_id(suspect), cell_of(label, case)))

    def _is_due(self, suspect: Suspect, is_behind: bool) -> bool:
        """Say whether to study a suspect. While studying `is_behind`, one that is like a waiting one adds nothing."""
        likeness = _likeness(suspect)
        if is_behind and any(_likeness(each).key == likeness.key for each in self._waiting_in(suspect.case.op)):
            return False
        return self._backoff.is_due(likeness)

    def _waiting_in(self, op: str) -> Iterator[Suspect]:
        return (each for each in self._waiting.values() if each.case.op == op)

    def _announce(self, token: str, suspect: Suspect) -> Iterator[Sighted]:
        if suspect.failure.kind == "hang":  # It may be merely slow, so it is only counted until it has been timed.
            self.tally.dismissed[UNFINISHED] += 1
        elif not suspect.failure.policy:
            yield self._sighted(token, suspect)

    def _sighted(self, token: str, suspect: Suspect) -> Sighted:
        seconds = time.monotonic() - self.plan.start
        return Sighted(token, bytes(wire.pickled(suspect.unstudied())), suspect.backend.label, seconds)

    def _settle(self, token: str, suspect: Suspect) -> Iterator[Event]:
        """Investigate one suspect, and take back its announcement."""
        if suspect.failure.kind == "hang":
            if suspect.confirm_hang():
                yield self._sighted(token, suspect)
            yield Tally(dismissed=Counter({UNFINISHED: -1}))
        seconds = time.monotonic() - self.plan.start
        try:
            entry = self.investigator.investigate(suspect)
        except Dismissed as reason:
            self.tally.dismissed[str(reason)] += 1
        else:
            yield from self._explained(suspect, entry, seconds)
        yield Settled(token)

    def _explained(self, suspect: Suspect, entry: Entry, seconds: float | None = None) -> Iterator[Hit]:
        """Report that an entry explains a suspect, if it is the first on its backend."""
        backend = suspect.backend
        self.on_explained(suspect, entry)
        if entry.status == "open" and backend.is_upstream(entry.backend):
            self.tally.dismissed[UPSTREAM.format(entry.backend)] += 1
            return
        self.tally.explained.add((_rough_id(suspect), entry.id))
        if (news := (entry.id, backend.label)) not in self._reported:
            self._reported.add(news)
            seconds = seconds or time.monotonic() - self.plan.start
            yield Hit(entry, backend.label, seconds, self._across_versions(entry, backend))

    def _across_versions(self, entry: Entry, backend: Backend) -> dict[str, str]:
        """Replay an entry on each version of its backend, if the run has several."""
        versions = [each for each in self.investigator.backends if each.name == backend.name]
        if len(versions) < 2:
            return {}
        return {each.label: replay_on(self.lab, entry, each).result for each in versions}


def _likeness(suspect: Suspect) -> Likeness:
    if suspect.failure.policy:
        return Likeness((suspect.backend.spec, suspect.failure.policy))
    return subject_of(suspect.case).likeness(suspect)


def _rough_id(suspect: Suspect) -> str:
    """Return an id for a suspect as it is. It links those that are not investigated to the entry of one that was."""
    identity = subject_of(suspect.case).identity(suspect.backend.label, suspect.case, suspect.failure)
    return suspect.failure.known or identity.id


def _one_for_each_program(suspects: list[Suspect]) -> Iterator[Suspect]:
    """Of a program's suspects on one backend, keep the one with the most ordinary inputs.

    A miscompiled program is mostly wrong in many ways at once, and each investigation costs many compiles.
    """

    def order(suspect: Suspect) -> int:
        return TRIGGERS.index(suspect.failure.trigger) if len(suspect.case.calls) > 1 else 0

    seen: set[tuple[Backend, Case]] = set()
    for each in sorted(suspects, key=order):
        if each.failure.policy or each.failure.known or len(each.case.calls) == 1:
            yield each
        elif (each.backend, each.case) not in seen:
            seen.add((each.backend, each.case))
            yield each
