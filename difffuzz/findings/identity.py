"""When two failures are one finding, and when two findings share a root cause."""

import hashlib
from typing import NamedTuple

from difffuzz.case.dtypes import CLASSES
from difffuzz.case.edit import is_strided
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy

# Causes that lie below any one operator.
SHARED_CAUSES = (
    "scalar-wrapped",
    "subnormals-flushed",
    "narrow-accumulator",
    "complex-infinity",
    "complex-signed-zero",
)


class Identity(NamedTuple):
    op: str
    backend: str  # With a mode or device only if the plain backend passes.
    dtype_class: str
    gradient: int
    kind: str
    trigger: str
    needs: tuple[str, ...]
    variant: str = ""  # Sets apart a failure that an accepted entry of the same identity does not cover.

    @property
    def id(self) -> str:
        return _name(f"{self.op}-{self.dtype_class}", self)

    def group(self, cause: str) -> str:
        framework = self.backend.partition(":")[0]
        if cause in SHARED_CAUSES:
            return _name(f"{framework}-{cause}", (self.backend,))
        symptom = "wrong" if self.kind in WRONG_VALUE or self.needs else self.kind
        return _name(f"{framework}-{self.op}", (self.backend, self.gradient, symptom, bool(self.needs)))


def needs(case: Case) -> tuple[str, ...]:
    """What a case has beyond a plain call. Shrinking has removed whatever the failure can do without."""
    return ("layout",) * is_strided(case) + ("out",) * (case.call.target is not None)


def identify(backend: str, case: Case, discrepancy: Discrepancy) -> Identity:
    kind, trigger = discrepancy.kind, discrepancy.trigger
    return Identity(case.op, backend, CLASSES[case.dtype], case.gradient, kind, trigger, needs(case))


def policy_id(policy: str, backend: str) -> str:
    return _name(f"policy-{policy}", (backend.partition(":")[0],))


def _name(words: str, parts: tuple[object, ...]) -> str:
    digest = hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:6]
    return f"{''.join(c if c.isascii() and (c.isalnum() or c in '_+-') else '-' for c in words)[:100]}-{digest}"
