"""Judges rearrangements: the elements of a flat, plain call, in another place, layout or call form.

They must give what they gave there, up to rounding, so they need no reference of their own.
"""

from dataclasses import dataclass

import numpy as np

from difffuzz.case.dtypes import Array, bits
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.exact.ball import ZERO
from difffuzz.operators.evaluate import Expected
from difffuzz.oracle.bounds import part_of, radii_of, rejected
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.consistency import disagreements
from difffuzz.oracle.discrepancy import Verdict


@dataclass
class PlainResult:
    """What one backend gave for a plain call that has been judged. An `index` has each element's place in that call."""

    outputs: tuple[Data, ...]
    expected: list[Expected]  # Of its only row.
    decided: Masks
    nontrivial: Array
    settled: Masks  # The results that need no judging where they come again.

    def same_bits(self, outcome: Outcome, index: Array) -> Masks | None:
        """Mark the settled results that have the very bits of the plain call's. None if a dtype or a shape differs."""
        if [(dtype, got.shape) for dtype, got in outcome.outputs] != [(d, index.shape) for d, _ in self.outputs]:
            return None
        outputs = zip(outcome.outputs, self.outputs, self.settled)
        return [(bits(got) == bits(own[0])[index]) & settled[index] for (_, got), (_, own), settled in outputs]

    def judge(self, case: Case, outcome: Outcome, index: Array, same: Masks) -> Verdict | None:
        """Return the verdict, or None if a result differs from the plain call's and is outside the bound as well."""
        nontrivial = self.nontrivial[index].reshape(case.rows, -1 if index.size else 0).any(1)
        verdict = Verdict(cases=case.rows, nontrivial=int(nontrivial.sum()))
        for output, ((dtype, got), expected) in enumerate(zip(outcome.outputs, self.expected)):
            if not same[output].all():
                differs = ~same[output]
                with np.errstate(all="ignore"):
                    if rejected(got[differs], part_of(expected, index[differs]), dtype).any():
                        return None
                if case.gradient:
                    plain = self.outputs[output].values[0][index]
                    verdict.discrepancies += disagreements(case, outcome, output, plain, radii_of(expected)[index])
            decided = index.size if expected.rad is ZERO else int(np.count_nonzero(self.decided[output][index]))
            undefined = 0 if expected.undefined is None else int(np.count_nonzero(expected.undefined[index]))
            verdict.values += decided
            verdict.undefined += undefined
            verdict.undecided += index.size - decided - undefined
        return verdict


def plain_result(references: References, outcome: Outcome, excused: Masks | None = None) -> PlainResult:
    """Keep what a plain call gave, to judge its rearrangements by.

    If `excused` is given, the other wrong results are judged again in each rearrangement.
    """
    comparison = Comparison(references, outcome)
    expected = [part_of(each, 0) for each in comparison.expected()]
    decided = [np.isfinite(radii_of(each)) for each in expected]
    with np.errstate(all="ignore"):
        settled = [np.ones(got.shape[1:], bool) for _, got in outcome.outputs]
        if excused:
            settled = [(right | also)[0] for right, also in zip(comparison.right, excused)]
        size = np.abs(expected[0].mid)
        nontrivial = (size > radii_of(expected[0])) & (size < np.inf)
    return PlainResult(outcome.outputs, expected, decided, np.asarray(nontrivial, bool), settled)
