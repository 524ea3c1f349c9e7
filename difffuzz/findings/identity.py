"""Makes the ids of findings, and of the groups of findings that share a root cause."""

import hashlib
from typing import NamedTuple, get_args

from difffuzz.case.dtypes import CLASSES
from difffuzz.case.model import Case, TransformKind
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy


class Identity(NamedTuple):
    """What names a failure. Ids are stored data and hash these fields, so a new trait goes into `needs`."""

    op: str
    backend: str  # With a mode or device only if the plain backend passes.
    dtype_class: str
    gradient: int
    kind: str
    trigger: str
    needs: tuple[str, ...]
    variant: str = ""  # What else a subject tells its failures apart by.

    @property
    def id(self) -> str:
        return _name(f"{self.op}-{self.dtype_class}", self)

    def group(self, shared_cause: str = "") -> str:
        """Return its group's id. A cause that lies below any one operator makes one group of all that it reaches."""
        framework = self.backend.partition(":")[0]
        if shared_cause:
            return _name(f"{framework}-{shared_cause}", (self.backend,))
        transforms = [each for each in self.needs if each in get_args(TransformKind)]
        laid_out = len(self.needs) > len(transforms)
        symptom = "wrong" if self.kind in WRONG_VALUE or laid_out else self.kind
        return _name(f"{framework}-{self.op}", (self.backend, self.gradient, symptom, laid_out, *transforms))


def identify(backend: str, case: Case, discrepancy: Discrepancy) -> Identity:
    """Return a failure's identity, unless its subject has more to say."""
    kind, trigger = discrepancy.kind, discrepancy.trigger
    return Identity(case.op, backend, CLASSES[case.dtype], case.gradient, kind, trigger, case.needs)


def policy_id(policy: str, backend: str) -> str:
    return _name(f"policy-{policy}", (backend.partition(":")[0],))


def _name(words: str, parts: tuple[object, ...]) -> str:
    digest = hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:6]
    plain = "".join(c if c.isascii() and (c.isalnum() or c in "_+-") else "-" for c in words)
    return f"{plain[:100]}-{digest}".lstrip("+-")  # On a command line it must not look like a flag.
