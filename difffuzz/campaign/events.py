"""What a job is told, and the events that it reports. A job is a process that makes, runs and judges cases."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from difffuzz.backends.adapter import Traits
from difffuzz.backends.spec import Spec
from difffuzz.campaign.ledger import Ledger
from difffuzz.campaign.tally import Tally
from difffuzz.config.selection import Selection
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import shipped
from difffuzz.findings.entry import Entry

DEVICE_JOBS = 4


@dataclass(frozen=True)
class Plan:
    """What a run, or one job of it, is to do."""

    backends: tuple[Spec, ...]  # The defaults, if empty.
    cells: tuple[tuple[str, str], ...]  # Operators, each with a dtype.
    seed: int
    start: float  # On the monotonic clock.
    seconds: float | None  # The budget.
    max_cases: int | None = None
    known: dict[str, Entry] = field(default_factory=dict)  # The corpus, by id.
    knows_shipped: bool = False  # Whether the upstream bugs that come with difffuzz count as known.
    project: Project = field(default_factory=Project)
    ledger: Ledger = field(default_factory=dict)  # What earlier runs have covered.
    selection: Selection = field(default_factory=Selection)  # What is asked of subjects other than the catalogue.
    building: float = 0.0  # Seconds by which the end is put off.
    job: tuple[int, int] = (0, 1)  # Which of all the run's jobs. The selection's counts only those with its backends.
    device_jobs: int = DEVICE_JOBS  # The most that may use a device.
    on_devices: frozenset[Spec] = frozenset()  # The backends that are known to be on one, before the job starts any.
    baselines: tuple[Spec, ...] = ()  # Other builds of some backends. With any, only a regression fails the run.

    @property
    def shipped(self) -> Mapping[str, Entry]:
        """The shipped bugs that count as known. Each job reads them itself, which is quicker than being sent them."""
        return shipped() if self.knows_shipped else {}

    @property
    def keeps_a_ledger(self) -> bool:
        """A counted run must repeat exactly. Against a baseline the build is new, and old bugs go unjudged."""
        return self.max_cases is None and not self.baselines

    @property
    def deadline(self) -> float | None:
        return None if self.seconds is None else self.start + self.building + self.seconds

    def has_time(self, grace: float = 0.0) -> bool:
        """Say whether the budget, with so many seconds more, is not yet spent."""
        return self.deadline is None or time.monotonic() < self.deadline + grace

    def after_building(self, backends: Iterable[Traits]) -> "Plan":
        return replace(self, building=max(self.building, sum(each.building for each in backends)))


@dataclass(frozen=True)
class Ready:
    """A job has started its backends. They are keyed by their labels."""

    backends: dict[str, Traits]
    specs: dict[str, Spec]
    absent: dict[str, str]  # Default backends that cannot start, and why.
    listed: dict[str, dict[str, str]] = field(default_factory=dict)  # As a `Search` has it.
    notices: tuple[str, ...] = ()  # To be shown at once.
    baselines: dict[str, Traits] = field(default_factory=dict)  # By the label of the backend that has one.


@dataclass(frozen=True)
class Hit:
    """A job met this finding on this backend for the first time."""

    entry: Entry
    backend: str
    seconds: float  # Since the run's start.
    versions: dict[str, str]  # Where several versions of that backend run, how its case replays on each.


@dataclass(frozen=True)
class Sighted:
    """A job has seen a suspect. It is saved as it is, unless it is settled before the run ends."""

    token: str
    pickled: bytes  # An `Unstudied`, whose operators have lost their references.
    backend: str
    seconds: float


@dataclass(frozen=True)
class Settled:
    """The `Sighted` suspect with this token has been explained or dismissed."""

    token: str


@dataclass
class Accuracy:
    """What a sweep measured, on one chunk or on all so far."""

    op: str
    dtype: str
    backend: str
    exhaustive: bool
    inputs: int = 0  # Those that were judged.
    skipped: int = 0
    reason: str = ""
    correct: int = 0  # Correctly rounded.
    wrong: int = 0  # Outside the budget.
    max_ulp: float = 0.0
    at: tuple[float, ...] = ()
    curve: dict[int, tuple[float, float]] = field(default_factory=dict)  # By part of the range: worst error, input.

    def merge(self, other: "Accuracy") -> None:
        for name in ("inputs", "skipped", "correct", "wrong"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        if other.max_ulp > self.max_ulp or not self.at:
            self.max_ulp, self.at = other.max_ulp, other.at
        self.reason = self.reason or other.reason
        self.curve |= {key: max(point, self.curve.get(key, point)) for key, point in other.curve.items()}


Event = Ready | Hit | Sighted | Settled | Tally | Accuracy
