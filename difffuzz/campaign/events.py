"""What a job is told, and what it reports."""

import time
from dataclasses import dataclass, field

from difffuzz.backends.adapter import Traits
from difffuzz.backends.spec import Spec
from difffuzz.campaign.tally import Tally
from difffuzz.findings.entry import Entry


@dataclass(frozen=True)
class Plan:
    backends: tuple[Spec, ...]  # The defaults, if empty.
    targets: tuple[tuple[str, str], ...]  # Operators, each with a dtype.
    seed: int
    start: float  # On the monotonic clock.
    seconds: float | None
    max_cases: int | None = None
    known: dict[str, Entry] = field(default_factory=dict)
    shipped: dict[str, Entry] = field(default_factory=dict)

    def has_time(self) -> bool:
        return self.seconds is None or time.monotonic() < self.start + self.seconds


@dataclass(frozen=True)
class Ready:
    backends: dict[str, Traits]  # By label.
    absent: dict[str, str]  # Default backends that cannot start, and why.


@dataclass(frozen=True)
class Hit:
    """A job met this finding on this backend for the first time."""

    entry: Entry
    backend: str
    seconds: float


Event = Ready | Hit | Tally
