"""A policy is behaviour that departs from the reference on purpose. It excuses only the elements that it predicts."""

from collections.abc import Callable
from dataclasses import dataclass

from difffuzz.oracle.comparison import Comparison, Masks


@dataclass(frozen=True)
class Policy:
    name: str
    backend: str  # Its modes are covered too.
    behaviour: str
    source: str
    predicts: Callable[[Comparison], Masks]
    ops: tuple[str, ...] = ()  # Any operator, if empty.
    dtype: bool = False  # It predicts the result's dtype, not its values.

    def applies(self, backend: str, op: str) -> bool:
        return f"{backend}:".startswith(f"{self.backend}:") and (not self.ops or op in self.ops)
