"""An entry is a finding as a corpus keeps it: the failing case, what each backend gave, and its status."""

import re
from dataclasses import dataclass, field
from typing import Literal, get_args

from difffuzz.backends.spec import is_or_extends
from difffuzz.findings.schema import StoredCase
from difffuzz.oracle.discrepancy import Discrepancy, Kind, Severity
from difffuzz.scopes.scope import Scope
from difffuzz.subject import Description, subject_of

Status = Literal["open", "accepted", "policy"]
Repeats = Literal["always", "after-earlier-calls", "flaky"]
ANY_PROGRAM = "programs"  # In `also_in`.
BASELINE = "the baseline"  # The remark on its answer.


@dataclass(frozen=True)
class Answer:
    """What one backend gave at the element in question."""

    backend: str
    version: str
    gave: str
    verdict: Literal["right", "wrong", "policy", "undefined", "skipped"]
    remark: str = ""
    stage: str = ""  # The one after which its compiler was stopped.

    @property
    def name(self) -> str:
        return f"{self.backend} up to {self.stage}" if self.stage else self.backend


@dataclass(frozen=True)
class Releases:
    """What replaying an entry on the releases of its library showed. The entry has the one that fixed it."""

    last_good: str  # Empty if the oldest that could be judged is bad.
    first_bad: str
    newest: str  # That could be judged.


@dataclass(frozen=True, kw_only=True)
class Entry:
    id: str
    group: str
    status: Status
    note: str = ""
    fixed_in: str = ""  # From this version of the backend on, the entry excuses nothing.
    releases: Releases | None = None
    also_in: tuple[str, ...] = ()  # Other operators that the bug reaches, as globs, or `ANY_PROGRAM`.
    op: str
    backend: str
    dtype: str
    gradient: int
    kind: Kind
    cause: str
    severity: Severity
    elements: int
    repeats: Repeats = "always"
    extent: tuple[str, ...] = ()  # What experiments showed of its reach, in sentences.
    where: str = ""  # The innermost submodule of a model at which it goes wrong.
    scope: Scope | None = None  # Which failures are this bug. Policies have none, nor have entries of older releases.
    call: str  # For people to read. Nothing runs it.
    discrepancy: Discrepancy
    answers: tuple[Answer, ...]
    machine: dict[str, str] = field(default_factory=dict)
    case: StoredCase  # `restore` makes its arrays, which most commands never need.
    rate: float = 1.0  # The share of calls that fail, where that has been measured.
    why: tuple[str, ...] = ()  # Its causes in words, unless the first says all.

    @property
    def description(self) -> Description:
        return subject_of(self.case).describe(self)

    @property
    def transforms(self) -> tuple[str, ...]:
        """The kinds of its transforms, from the inside out."""
        return tuple(each.kind for each in self.case.transforms) or ("vjp",) * min(self.gradient, 2)

    @property
    def stage(self) -> str:
        """The first of a compiler's stages that is wrong, if it has any."""
        return next((each.stage for each in self.answers if each.stage and each.verdict == "wrong"), "")

    @property
    def is_a_regression(self) -> bool:
        """Whether it was found against a baseline that did better."""
        return any(each.remark == BASELINE for each in self.answers)

    @property
    def rank(self) -> tuple[int, int, float, str]:
        """A key that sorts the worst first, so that a group is shown by the entry furthest outside its bound."""
        excess = self.discrepancy.ulps / (self.discrepancy.bound or 1)
        return get_args(Severity).index(self.severity), get_args(Kind).index(self.kind), -excess, self.id

    def failed_on(self, backend: str, version: str) -> bool:
        """Say whether it was found on this very release, of this backend or of the plain one that it builds on."""
        same_version = any(each.version == version for each in self.answers[:1])
        return same_version and is_or_extends(backend, self.backend)

    def is_in_its_range(self, backend: str, version: str) -> bool:
        """Like `failed_on`, for every release that bisecting has shown to be bad."""
        found = self.releases
        is_bad = found and release(found.first_bad) <= release(version) <= release(found.newest)
        is_bad = is_bad and not self.is_fixed_in(version) and is_or_extends(backend, self.backend)
        return bool(is_bad) or self.failed_on(backend, version)

    def came_after(self, version: str) -> bool:
        """Say whether it was found in a later release than this one."""
        return any(release(version) < release(each.version) for each in self.answers[:1])

    def is_fixed_in(self, version: str) -> bool:
        return bool(self.fixed_in) and release(version) >= release(self.fixed_in)

    def is_open(self, strict: bool, fail_on: Severity = "low") -> bool:
        return self.is_at_least(fail_on) and (self.status == "open" or (strict and self.status == "policy"))

    def fails_if_broken(self, strict: bool, fail_on: Severity) -> bool:
        """Say whether it fails a command where another build is right. To be accepted is then no excuse."""
        return self.is_at_least(fail_on) and (strict or self.status != "policy")

    def is_at_least(self, severity: Severity) -> bool:
        return get_args(Severity).index(self.severity) <= get_args(Severity).index(severity)


def release(version: str) -> list[int]:
    """Return the numbers by which versions are ordered. A nightly build or a candidate counts as its release."""
    found = re.search(r"\d+(\.\d+){0,3}", version)
    numbers = [int(part) for part in found[0].split(".")] if found else []
    return numbers + [0] * (4 - len(numbers))
