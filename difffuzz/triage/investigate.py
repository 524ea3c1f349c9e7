"""Turns a suspect into an entry: who is to blame, whether it is known, and if not, its smallest confirmed case."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from difffuzz.backends.client import Backend
from difffuzz.backends.process import KILLED
from difffuzz.case.contexts import with_fields
from difffuzz.case.edit import one_element
from difffuzz.case.model import Case
from difffuzz.findings.entry import Answer, Entry
from difffuzz.findings.identity import policy_id
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, has_own_element
from difffuzz.oracle.elements import Elements, element_of
from difffuzz.subject import subject_of
from difffuzz.triage.answers import machine
from difffuzz.triage.budget import has_time, repeat_briefly, shrinker_for
from difffuzz.triage.causes import INTERMITTENT, SEEN_ONCE
from difffuzz.triage.confirm import KILLED_ONCE, OLD, Dismissed, confirm, is_in_the_baseline_too, is_steady
from difffuzz.triage.entries import draft_entry
from difffuzz.triage.flaky import tries_for
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.replay import scope_on_its_version
from difffuzz.triage.scoping.measure import measured_scope
from difffuzz.triage.suspect import Suspect
from difffuzz.triage.trial import QUICK_PATIENCE, Trial

QUICK_COMPILE = 0.5  # Seconds.
TRIES = 20_000  # For a failure that has not shown again.
FAILURES_FOR_A_RATE = 10
ONLY_SLOW = "a hang suspect was only slow"


@dataclass
class Investigator:
    lab: Lab
    backends: Sequence[Backend]
    deadline: float | None = None  # When the run ends, on the monotonic clock.
    studies_known: bool = False  # A known bug is shrunk too, so that its entry shows the suspect's own case.
    leads: list[Suspect] = field(default_factory=list)  # Other backends that failed on a new finding's case.
    _measured: set[str] = field(default_factory=set)  # The entries without a scope that have been looked at.

    def investigate(self, suspect: Suspect) -> Entry:
        """Return the entry that explains a suspect, known or new. Raises `Dismissed` if it is no failure."""
        suspect = self._with_older_entries_measured(suspect)
        case = suspect.failing_row
        trial = Trial(self.lab, suspect.backend, case, suspect.failure, unshrunk=case)
        if entry := self._known_entry(trial):
            return entry
        if suspect.failure.kind == "hang" and not suspect.confirm_hang():
            if suspect.rerun_seconds > QUICK_PATIENCE or suspect.backend.traits.compile_seconds:
                raise Dismissed(ONLY_SLOW)
            return self._flaky_entry(suspect, trial)
        plainest = replace(trial, backend=_on_plainest_backend(trial).backend)  # Asking that first spares compiles.
        for isolated in _isolate(suspect, plainest):
            part = subject_of(case).located(isolated, functools.partial(has_time, isolated, self.deadline))
            if part is not isolated and (entry := self._entry_of_a_part(suspect, part)):
                return entry
            if entry := self._steady_entry(suspect, isolated):
                return entry
        return self._flaky_entry(suspect, trial)

    def known_after_all(self, suspect: Suspect) -> Entry | Suspect:
        """Return the known bug that a few calls show a suspect to be: an older release's, or a part's.

        Otherwise return the suspect. A compiler's comes back as short as those calls have made it, as they were dear.
        """
        suspect = self._with_older_entries_measured(suspect)
        case, backend = suspect.failing_row, suspect.backend
        if suspect.failure.known:
            return self.lab.known[suspect.failure.known]
        has_parts = len(case.calls) > 1 or (case.transforms and self.lab.known.about(backend, case))
        if not has_parts or suspect.failure.kind in FATAL:
            return suspect
        trial = Trial(self.lab, backend, case, suspect.failure, unshrunk=case)
        trial = _on_the_wrong_element(trial) or trial
        shrinker, passes = shrinker_for(trial, self.deadline), subject_of(case).passes(trial)
        shrinker.shrink(passes.to_a_part or passes.essential)
        if backend.traits.wraps and not backend.upstream and shrinker.case is not case:
            suspect = replace(suspect, case=shrinker.case, failure=shrinker.failure)
        return self._known_entry(replace(trial, case=shrinker.case, failure=shrinker.failure)) or suspect

    def _with_older_entries_measured(self, suspect: Suspect) -> Suspect:
        """Measure the scopes that older releases did not store for this operator, and try the suspect on them."""
        known, backend = self.lab.known, suspect.backend
        if suspect.failure.known or suspect.failure.policy:
            return suspect
        for entry in known.without_a_scope(backend, suspect.case):
            if entry.id not in self._measured:
                self._measured.add(entry.id)
                if scope := scope_on_its_version(self.lab, entry, backend, self.deadline):
                    known.add(replace(entry, scope=scope))
        return replace(suspect, failure=known.recognised(backend, suspect.case, suspect.failure))

    def _entry_of_a_part(self, suspect: Suspect, part: Trial) -> Entry | None:
        """Study a part's failure in place of the suspect's. None if it does not stand, as the whole's still may."""
        with contextlib.suppress(Dismissed):
            return self._steady_entry(replace(suspect, case=part.case, failure=part.failure, before=()), part)
        return None

    def _steady_entry(self, suspect: Suspect, trial: Trial) -> Entry | None:
        """Shrink and confirm a failure, and stop if a part of it is known. None unless it comes every time."""
        shrinker, passes = shrinker_for(trial, self.deadline), subject_of(trial.case).passes(trial)
        shrinker.shrink(passes.essential)
        shrunk = replace(trial, case=shrinker.case, failure=shrinker.failure)
        if entry := self._known_entry(shrunk):
            return entry
        if not is_steady(shrunk):
            return None
        shrinker.shrink([*passes.others, *passes.essential])
        shrunk = _on_plainest_backend(replace(trial, case=shrinker.case, failure=shrinker.failure))
        if trial.backend.is_upstream(shrunk.backend.name):  # Shrinking has slipped to somebody else's bug.
            shrunk = trial
        if entry := self._known_entry(shrunk):
            return entry
        if not (confirmed := confirm(suspect, shrunk, trial.case, self.deadline)):
            return None
        if entry := self._known_entry(confirmed.trial):
            return entry
        seen = element_of(trial.case, trial.failure) if trial.failure.kind in FATAL else suspect.element
        return self._new_entry(*confirmed, seen)

    def _flaky_entry(self, suspect: Suspect, trial: Trial) -> Entry:
        """Study a failure that does not come every time. One that never shows again is saved as it was seen."""
        if trial.failure.policy:
            raise Dismissed("a documented behaviour did not show again, so no example of it was saved")
        repeated = repeat_briefly(trial, TRIES, FAILURES_FOR_A_RATE)
        if not repeated.failure:
            if trial.failure.kind == "hang":
                raise Dismissed(ONLY_SLOW)
            if trial.failure.got == KILLED:  # Some other process may have taken the memory.
                raise Dismissed(KILLED_ONCE)
            if self._known_in_the_baseline(trial):
                raise Dismissed(OLD)
            suspect = replace(suspect, failure=replace(suspect.failure, baseline=None))  # One call shows no regression.
            once = replace(suspect.unstudied().entry(), cause=SEEN_ONCE.name, repeats="flaky", rate=repeated.rate)
            return self._filed(once)
        shrunk = trial = replace(trial, failure=repeated.failure)
        if trial.failure.kind != "hang":  # Each probe of a hang would take many full waits.
            shrinker = shrinker_for(trial, self.deadline, tries_for(repeated.rate) // 2)
            passes = subject_of(trial.case).passes(trial)
            shrinker.shrink([*passes.essential, *passes.others, *passes.essential])
            shrunk = replace(trial, case=shrinker.case, failure=shrinker.failure)
            if entry := self._known_entry(shrunk):
                return entry
        if shrunk.case is not trial.case and (again := repeat_briefly(shrunk, TRIES, 3 * FAILURES_FOR_A_RATE)).failure:
            trial, repeated = replace(shrunk, failure=again.failure), again
        trial = replace(trial, outcome=repeated.examined.outcome)
        return self._new_entry(trial, repeated.examined, suspect.element, repeated.rate)

    def _known_entry(self, trial: Trial) -> Entry | None:
        failure, known = trial.failure, self.lab.known
        if failure.policy:
            return known.get(policy_id(failure.policy, trial.backend.name))
        return known[failure.known] if failure.known and not self.studies_known else None

    def _known_in_the_baseline(self, trial: Trial) -> Entry | None:
        """Return the known bug that a failure would be, if its backend were not held against a baseline."""
        baseline, known = trial.backend.baseline, self.lab.known
        return known.get(known.recognised(baseline, trial.case, trial.failure).known) if baseline else None

    def _new_entry(self, trial: Trial, examined: Examined, seen: Elements, rate: float = 1.0) -> Entry:
        """Find the causes and the scope of a confirmed failure, and make its entry. `seen` is it before shrinking."""
        subject, case, failure = subject_of(trial.case), trial.case, trial.failure
        if is_in_the_baseline_too(trial, rate):
            raise Dismissed(OLD)
        answer = subject.answer(trial.backend, case, failure, examined)
        entry = draft_entry(_through_every_stage(trial), failure, answer, machine(trial.backend))
        if rate < 1:
            entry = replace(entry, repeats="flaky", rate=rate)
        elif case.earlier:
            entry = replace(entry, repeats="after-earlier-calls")
        causes = subject.causes(trial) if rate == 1 else [INTERMITTENT]
        if causes:
            entry = replace(entry, cause=causes[0].name, why=tuple(each.words for each in causes))
        entry = subject.filed(entry, trial, causes)
        is_news = not (failure.policy or failure.known)
        entry = replace(entry, answers=(*entry.answers, *self._other_answers(trial, is_news)))
        if failure.policy:
            name = policy_id(failure.policy, entry.backend)
            return self.lab.known.add(replace(entry, id=name, group=name))
        if is_news:
            scope = measured_scope(trial, [seen], self.deadline, rate)
            entry = replace(entry, scope=scope, answers=(*entry.answers, *_answers_by_stage(trial, answer)))
            if rate == 1 and has_time(trial, self.deadline):
                entry = subject.with_extent(entry, trial)
            if bug := self._known_in_the_baseline(trial):
                entry = replace(entry, extent=(*entry.extent, f"It is the known bug {bug.id}. {bug.note}".strip()))
            elif like := self.lab.known.nearest(trial.backend, case, failure):
                entry = replace(entry, extent=(*entry.extent, like))
        return self._filed(entry)

    def _filed(self, entry: Entry) -> Entry:
        """Make a new entry known. If it is only another case of a known bug, give it that bug's name and status."""
        if not entry.discrepancy.known:
            return self.lab.known.add_new(entry)
        bug = self.lab.known[entry.discrepancy.known]
        return replace(entry, id=bug.id, group=bug.group, status=bug.status, note=bug.note, scope=bug.scope)

    def _other_answers(self, trial: Trial, is_news: bool) -> Iterator[Answer]:
        """Run the case on the run's other backends. Only news is worth a compile, or following up where they fail."""
        subject, longest_compile = subject_of(trial.case), QUICK_COMPILE if is_news else 0
        for other in self.backends:
            takes_it = subject.portable and other.traits.subject == subject.name
            if takes_it and other is not trial.backend and other.traits.compile_seconds <= longest_compile:
                # Earlier calls leave no such state in another library, and thousands may take it minutes.
                case = trial.case if other.traits.name == trial.backend.traits.name else replace(trial.case, earlier=())
                examined = self.lab.examine(other, case)
                if is_news:
                    self.leads += [Suspect(other, case, each) for each in examined.verdict.discrepancies]
                if other.start_baseline:  # Its old bugs are no leads, but its answer is wrong all the same.
                    examined = self.lab.judge_alone(other, References(case), examined.outcome)
                yield subject.answer(other, case, trial.failure, examined)


def _on_plainest_backend(trial: Trial) -> Trial:
    """Blame a mode or a device only if the same framework passes without it."""
    return next(filter(None, map(trial.also_on, trial.lab.running(trial.backend.plainer))), trial)


def _on_the_wrong_element(trial: Trial) -> Trial | None:
    """Try a derivative's wrong element alone. Its reference is slow, and that element mostly fails too."""
    case, failure = trial.case, trial.failure
    if not case.gradient or trial.backend.traits.compile_seconds or not has_own_element(case, failure):
        return None
    found = trial.fails_alike(alone := one_element(case, failure.index))
    return replace(trial, case=alone, failure=found) if found else None


def _isolate(suspect: Suspect, trial: Trial) -> Iterator[Trial]:
    """Yield the row of the suspect's batch that fails: alone, and then after each history of earlier calls."""
    batch, failure, traits = suspect.case, suspect.failure, trial.backend.traits
    rows = range(batch.rows) if failure.kind in FATAL else [failure.row]  # A crash does not say which row it was on.
    alone = [batch.take([row]) for row in rows]
    last = alone[-1]
    if not subject_of(batch).exact:  # With other noisy runs another element is the worst, and its ULP say nothing.
        trial = replace(trial, failure=replace(trial.failure, ulps=0.0))
    if element := _on_the_wrong_element(replace(trial, case=last)):
        yield element
    else:
        failing = (replace(trial, case=case, failure=found) for case in alone if (found := trial.fails_alike(case)))
        yield from itertools.islice(failing, 1)
    if traits.wraps or failure.kind == "hang":
        return
    for history in suspect.histories(last):
        if found := trial.fails_alike(case := replace(last, earlier=(*batch.earlier, *history))):
            yield replace(trial, case=case, failure=found)


def _through_every_stage(trial: Trial) -> Case:
    """Return the case for the whole compiler, unless the stages after its own hide its failure."""
    whole = with_fields(trial.case, stage="")
    found = trial.fails_alike(whole) if trial.case.stage else trial.failure
    return whole if found and found.got == trial.failure.got else trial.case


def _answers_by_stage(trial: Trial, whole: Answer) -> Iterator[Answer]:
    """Stop a compiler after each of its stages, and yield what it gives, up to the first stage that is wrong."""
    backend, case = trial.backend, trial.case
    for stage in backend.traits.stages:
        answer = whole
        if stage != (case.stage or backend.traits.stages[-1]):
            (outcome,) = backend.run(with_fields(case, stage=stage))
            examined = trial.lab.judge(backend, References(case), outcome)
            answer = subject_of(case).answer(backend, case, trial.failure, examined)
            if outcome.status == "raised":  # A stage that refuses the call has not made its crash or its wrong value.
                answer = replace(answer, verdict="wrong" if trial.failure.kind == "error" else "skipped")
        yield replace(answer, stage=stage, remark="")
        if answer.verdict == "wrong":
            return
