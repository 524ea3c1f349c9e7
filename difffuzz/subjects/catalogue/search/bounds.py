"""The references of small cases."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from difffuzz.case.model import Shape
from difffuzz.case.quick import cached_property
from difffuzz.operators.evaluate import Expected, Reading, call_dtypes
from difffuzz.oracle.comparison import References


class QuickReferences(References):
    """References that do not try real summation orders to narrow their bounds.

    Those would double the cost of a small call, whose bound is nearly as tight without them.
    """

    def under(self, reading: Reading) -> list[Expected]:
        return super().under(replace(reading, summation_order=0))

    @cached_property
    def of_members(self) -> tuple[References, Shape]:
        members, lengths = References(self.case).of_members
        return QuickReferences(members.case), lengths


def is_undecided_derivative(references: References) -> bool:
    """Return whether a case that has been judged is a derivative with no finite bound on any element."""
    references = references.of_members[0] if "vmap" in references.case.nest else references
    if not references.case.gradient:
        return False
    outputs = references.under(Reading(call_dtypes(references.case)[-1][0]))
    return not any(np.isfinite(each.rad).any() and each.mid.size for each in outputs)
