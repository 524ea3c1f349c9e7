"""A policy is behaviour that departs from the reference on purpose. It excuses only the elements that it predicts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from difffuzz.oracle.comparison import Comparison, Masks


@dataclass(frozen=True)
class Policy:
    name: str
    backend: str  # Further modes and devices are covered too.
    behaviour: str
    source: str
    predicts: Callable[[Comparison], Masks]  # It marks the elements that behave so.
    ops: tuple[str, ...] = ()  # Any operator, if empty.
    dtype: bool = False  # It predicts the result's dtype, not its values.
    in_chains: bool = False  # It can predict a chain that has one of `ops` in it.
    only_cpu: bool = False
    works_in: Collection[str] = ()  # The dtypes that the call may work in. Any, if empty.
    gradients: bool = True  # It can predict derivatives too.

    def applies(self, backend: str, comparison: Comparison) -> bool:
        """Say whether it speaks of this backend and this kind of call."""
        case = comparison.case
        if (self.works_in and comparison.dtype not in self.works_in) or (case.gradient and not self.gradients):
            return False
        ops = case.op.split("+") if self.in_chains else [case.op]
        (library, *options), (own, *needed) = backend.split(":"), self.backend.split(":")
        is_covered = library == own and set(needed) <= set(options)
        return is_covered and (not self.ops or any(each in self.ops for each in ops))
