"""A source is a stream of cases for some backends. The fuzzing loop runs its batches, and tells it how they fared."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.tally import Tally
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Entry
from difffuzz.oracle.comparison import References
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.suspect import Suspect

CATCHING_UP = 3  # A source gets so many times its share of the clock until it has tried every operator.


@dataclass
class Batch:
    """A case with any number of rows."""

    case: Case
    references: References | None = None  # Where it shares them with other batches.
    only_on: frozenset[Backend] | None = None  # The backends that are to run it, unless all of the source's are.
    # The loop fills in the rest once the batch has run.
    judged: frozenset[Backend] = frozenset()
    refused: frozenset[Backend] = frozenset()  # Those that were asked, and gave nothing to judge.
    raised: bool = False
    fatal: bool = False  # It crashed or hung a backend, or would have.


class Source(ABC):
    """Only `batches` is required. The other methods let a source run, judge or follow up its cases in its own way."""

    share = 1.0  # Of the clock, relative to the job's other sources.
    batch_seconds = 0.002  # What a batch is taken to cost in a run of `--max-cases`, which must not read the clock.

    def __init__(self, backends: Sequence[Backend]) -> None:
        self.backends = backends
        self.searched = 0.0  # The seconds that its batches have taken to make, run and judge.
        self.tally = Tally()  # What it has counted since the loop last took this.
        self._batches = self.batches()

    @abstractmethod
    def batches(self) -> Iterator[Sequence[Batch]]:
        """Yield for ever: one batch, or several that go to a worker together. They have run by the next step."""

    def next_batches(self) -> Sequence[Batch]:
        try:
            return next(self._batches)
        except Exception:  # It has ended the generator, but need not end the run.
            self._batches = self.batches()
            raise

    @property
    def has_untried(self) -> bool:
        """Whether an operator still waits for its first call."""
        return False

    @property
    def has_unvisited(self) -> bool:
        """Whether an operator still waits for its first call in some dtype, or under some transform."""
        return False

    @property
    def is_exhausted(self) -> bool:
        """Whether it has no case left to offer."""
        return False

    def take_tally(self) -> Tally:
        taken, self.tally = self.tally, Tally()
        return taken

    def lacks(self, backend: Backend, case: Case) -> str:
        """Say why a backend cannot run a case, where that is known without asking its worker."""
        return ""

    def run(self, backend: Backend, batches: Sequence[Batch]) -> dict[Case, list[Outcome]]:
        cases = [batch.case for batch in batches]
        return dict(zip(cases, backend.run_together(cases)))

    def judge(self, lab: Lab, backend: Backend, batch: Batch, references: References, outcome: Outcome) -> Examined:
        return lab.judge(backend, references, outcome)

    def judge_rearrangements(
        self, lab: Lab, backend: Backend, batch: Batch, references: References, original: Examined
    ) -> Iterator[tuple[Case, Examined]]:
        """Yield each rearrangement of an outcome that gave another result, with its verdict."""
        return iter(())

    def explained(self, suspect: Suspect, entry: Entry) -> None:  # noqa: B027
        """Hear that an entry explains a suspect on one of its backends."""

    def after_suspects(self) -> None:  # noqa: B027
        """Hear that the suspects of its last batches have been dealt with."""


@dataclass
class Search:
    """What subjects make a job's sources from, and where they note what they could not start."""

    lab: Lab
    backends: Sequence[Backend]
    plan: Plan
    sources: list[Source] = field(default_factory=list)  # Those of the subjects that were asked before.
    absent: dict[str, str] = field(default_factory=dict)  # What cannot run, and why.
    # By backend, the chosen operators that only a worker could list, each with the reason if it is left out.
    listed: dict[str, dict[str, str]] = field(default_factory=dict)

    def backends_of(self, subject: str) -> list[Backend]:
        return [each for each in self.backends if each.traits.subject == subject]
