"""What difffuzz can test, and all that the engine asks of it.

A subject makes cases, judges their results and explains their failures. The engine does the rest, in the same way for
each: it runs the cases, shrinks and confirms what fails, saves it and reports it. A subject's folder under `subjects/`
has its `Subject` in `subject.py`, and its half of the worker process in `worker`.
"""

from __future__ import annotations

import functools
import importlib
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from difffuzz.backends.adapter import Traits
    from difffuzz.backends.client import Backend
    from difffuzz.backends.pool import Pool
    from difffuzz.backends.spec import Spec
    from difffuzz.campaign.run import Run
    from difffuzz.campaign.source import Search, Source
    from difffuzz.case.model import Case, Outcome
    from difffuzz.case.operator import Catalogue
    from difffuzz.findings.entry import Answer, Entry
    from difffuzz.findings.identity import Identity
    from difffuzz.findings.schema import StoredCase
    from difffuzz.oracle.comparison import References
    from difffuzz.oracle.discrepancy import Discrepancy, Severity
    from difffuzz.reports.script import ScriptParts
    from difffuzz.shrink.shrinker import Passes
    from difffuzz.triage.causes import Cause
    from difffuzz.triage.lab import Examined, Lab
    from difffuzz.triage.scoping.variations import Variations
    from difffuzz.triage.suspect import Likeness, Suspect
    from difffuzz.triage.trial import Trial

SUBJECTS = ("catalogue", "pair", "opinfo")

# Why a result is judged: it came up in the search, it belongs to an experiment, or it decides whether a finding stands.
Purpose = Literal["search", "probe", "confirm"]


class Description(NamedTuple):
    """What reports say of an entry, beyond its stored fields."""

    function: str  # What its users call the operator.
    family: str
    why: Sequence[str]  # Its causes, in words.
    outputs: Sequence[str] = ()  # A name for each, if they have names.
    operands: Sequence[str] = ()  # Likewise.


class Section(NamedTuple):
    """A subject's part of the summary of a run."""

    text: str
    data: Mapping[str, Any]  # Fields of the JSON.


class CannotReplay(Exception):
    """This backend cannot run this saved case. The message says why."""


class Subject(ABC):
    """The methods come in the order in which a case meets them."""

    name: str
    exact = False  # Its reference is exact. Otherwise it is a run in float64, with a measured tolerance.
    portable = False  # Any of its backends can be given any of its cases.
    costly = False  # A case may take seconds and still be no hang.
    must_answer = False  # A backend fails if it raises for most of its cases, and not only for nearly all.
    why_not_shrunk_later = ""  # Set if an entry alone does not say which smaller cases are valid.
    announces_suspects = False  # Studying one may take so long that the first is printed as soon as it is seen.
    requirement = ""  # If `--op NAME` selects this subject, the backend that it needs, in words.

    def lists_operators_on(self, spec: Spec) -> bool:
        """Say whether `--op` may select this subject's own operators on that backend."""
        return False

    def words(self) -> Mapping[str, Sequence[str]]:
        """Return the words of `--op` for parts of it that its own name leaves out, each with its globs."""
        return {}

    def may_list(self, name: str, spec: Spec) -> bool:
        """Return False if it is plain, without starting that backend, that this subject has no such operator."""
        return True

    def connected(self, backend: Backend, traits: Traits) -> Traits:
        """Check or complete what a worker has just said of itself."""
        return traits

    def further_patience(self, case: Case) -> float:
        """Return the seconds that a worker needs for a case beyond the usual."""
        return 0

    @abstractmethod
    def sources(self, search: Search) -> Sequence[Source]:
        """Return the streams of cases for one job of a run."""

    @abstractmethod
    def judge(self, lab: Lab, backend: Backend, references: References, outcome: Outcome, purpose: Purpose) -> Examined:
        """Judge what a backend made of `references.case`."""

    @abstractmethod
    def identity(self, backend: str, case: Case, failure: Discrepancy) -> Identity:
        """Name a failure by what can be seen of it without any experiment."""

    @abstractmethod
    def likeness(self, suspect: Suspect) -> Likeness:
        """Say which suspects are so alike that only some of them need investigating."""

    def settings(self, case: Case) -> Mapping[str, str]:
        """Name what a call sets beyond its operands, where that is not the default. A scope may be about these."""
        return {}

    def transforms_of(self, case: Case, output: int) -> Sequence[str]:
        """Return the transforms that one of a case's outputs has gone through, from the inside out."""
        return case.nest

    def output_name(self, case: Case, output: int) -> str:
        """Name one of a case's outputs, alike in every case of its operator. "" if it is the only one there can be."""
        return ""

    def located(self, trial: Trial, has_time: Callable[[], bool]) -> Trial:
        """Return the failure of the smallest part of what was run that fails by itself, as a case of its own."""
        return trial

    @abstractmethod
    def passes(self, trial: Trial) -> Passes:
        """Return the ways to make the failing case simpler, and the test of whether it still fails alike."""

    def causes(self, trial: Trial) -> Sequence[Cause]:
        """Find by experiment what a shrunk failure needs. The first is its entry's `cause`."""
        return ()

    @abstractmethod
    def severity(self, case: Case, failure: Discrepancy) -> Severity:
        """Rank the harm that a failure does."""

    @abstractmethod
    def answer(self, backend: Backend, case: Case, failure: Discrepancy, examined: Examined) -> Answer:
        """Say what a backend gave at the element in question."""

    def filed(self, draft: Entry, trial: Trial, causes: Sequence[Cause]) -> Entry:
        """Give a new entry its id and its group."""
        return draft

    def is_a_stand_in(self, case: Case) -> bool:
        """Say whether the worker makes its own operands for a case, so that nothing can be read from the case's."""
        return False

    def variations(self, trial: Trial) -> Variations | None:
        """Return the changes by which a shrunk failure's scope is measured. Without any, it gets a narrow one."""
        return None

    def with_extent(self, entry: Entry, trial: Trial) -> Entry:
        """Measure how far a new failure reaches. It is asked only while the run has time."""
        return entry

    @abstractmethod
    def encode(self, case: Case, stored: StoredCase) -> StoredCase:
        """Complete the form in which a corpus keeps the case. `StoredCase.subject` must then name this subject."""

    @abstractmethod
    def decode(self, stored: StoredCase, catalogue: Catalogue) -> Case:
        """Undo `encode`. The case gets its values later."""

    @abstractmethod
    def validate(self, case: Case) -> None:
        """Raise ValueError if a decoded case is unsafe to run or to write as source."""

    @abstractmethod
    def for_replay(self, lab: Lab, backend: Backend, entry: Entry, case: Case) -> tuple[Backend, Case]:
        """Return the worker and the case with which an entry is replayed on a backend, or raise `CannotReplay`."""

    @abstractmethod
    def reproduces(self, entry: Entry, failure: Discrepancy) -> bool:
        """Say whether a failure of an entry's own case is of the entry's kind."""

    def may_give_any_value(self, entry: Entry, trial: Trial) -> bool:
        """Say whether another wrong value is still the entry's bug, as it is where the wrong memory is read."""
        return entry.cause in ("layout", "out-argument")

    @abstractmethod
    def notation(self, case: Case) -> str:
        """Write a case in one line, for people to read."""

    @abstractmethod
    def describe(self, entry: Entry) -> Description:
        """Return what reports say of an entry."""

    @abstractmethod
    def script(self, entry: Entry, case: Case, pool: Pool, specs: Sequence[Spec], asked: Spec | None) -> ScriptParts:
        """Return the parts of a reproducer. `specs` are the user's backends, and `asked` is one that `-b` names."""

    def doubts(self, run: Run) -> Iterable[str]:
        """Say in sentences what a run had to judge of this subject, and did not. Any of them prevents a pass."""
        return ()

    def summary(self, run: Run) -> Section:
        """Return what a run's summary says of this subject, beyond its findings and counts."""
        return Section("", {})


@functools.cache
def subject_named(name: str) -> Subject:
    """Load a subject. They are loaded by name, as each is built on the engine that calls it."""
    subject: Subject = importlib.import_module(f"difffuzz.subjects.{name}.subject").SUBJECT
    return subject


def subject_of(case: Case | StoredCase) -> Subject:
    return subject_named(case.subject)


def all_subjects() -> list[Subject]:
    return [subject_named(name) for name in SUBJECTS]
