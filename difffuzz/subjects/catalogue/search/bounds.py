"""The references of small calls."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from difffuzz.case.model import Shape
from difffuzz.case.quick import cached_property
from difffuzz.operators.evaluate import Expected, Reading, call_dtypes
from difffuzz.oracle.comparison import References


class Bounds(References):
    """Without witnesses. They would double the cost of a small call, whose bound is nearly as tight."""

    def under(self, reading: Reading) -> list[Expected]:
        return super().under(replace(reading, summation_order=0))

    @cached_property
    def of_members(self) -> tuple[References, Shape]:
        members, lengths = References(self.case).of_members
        return Bounds(members.case), lengths


def leaves_open(references: References) -> bool:
    """Whether it is a derivative of which nothing is decided, once it has been judged."""
    references = references.of_members[0] if "vmap" in references.case.nest else references
    if not references.case.gradient:
        return False
    outputs = references.under(Reading(call_dtypes(references.case)[-1][0]))
    return not any(np.isfinite(each.rad).any() and each.mid.size for each in outputs)
