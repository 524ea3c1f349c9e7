"""Judges calls on the elements of a value grid, in any shape, by the call on the whole grid, which has a reference."""

from dataclasses import dataclass

import numpy as np

from difffuzz.case.dtypes import Array, bits
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.operators.evaluate import Expected
from difffuzz.oracle.bounds import part_of, radii_of, rejected
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.consistency import disagreements
from difffuzz.oracle.discrepancy import Verdict

NONTRIVIAL, UNDECIDED, UNDEFINED = 1, 2, 4  # Flags of an element.


@dataclass
class GridResult:
    """What one backend gave for a whole grid, once judged. An `index` has each element's place in the grid."""

    outputs: tuple[Data, ...]
    expected: list[Expected]  # Of its only row.
    flags: list[Array]
    settled: Masks  # The results that need no judging where they come again.

    def same_bits(self, outcome: Outcome, index: Array) -> Masks | None:
        """Mark the settled results that have the very bits of the grid's. None if a dtype or a shape differs."""
        if [(dtype, got.shape) for dtype, got in outcome.outputs] != [(d, index.shape) for d, _ in self.outputs]:
            return None
        outputs = zip(outcome.outputs, self.outputs, self.settled)
        return [(bits(got) == bits(own[0])[index]) & settled[index] for (_, got), (_, own), settled in outputs]

    def judge(self, case: Case, outcome: Outcome, index: Array, same: Masks) -> Verdict | None:
        """Return the verdict, or None if a result differs from the grid's and is outside the bound as well."""
        verdict = Verdict()
        for output, ((dtype, got), expected) in enumerate(zip(outcome.outputs, self.expected)):
            if not same[output].all():
                differs = ~same[output]
                with np.errstate(all="ignore"):
                    if rejected(got[differs], part_of(expected, index[differs]), dtype).any():
                        return None
                if case.gradient:
                    plain = self.outputs[output].values[0][index]
                    verdict.discrepancies += disagreements(case, outcome, output, plain, radii_of(expected)[index])
        flags = np.concatenate([each[index.reshape(len(index), index[0].size)] for each in self.flags], 1)
        undecided, undefined = ((flags == each).sum(1) for each in (UNDECIDED, UNDEFINED))
        verdict.count_rows(flags.shape[1] - undecided - undefined, (flags == NONTRIVIAL).any(1), undecided, undefined)
        return verdict


def grid_result(references: References, outcome: Outcome, excused: Masks | None = None) -> GridResult:
    """Keep what the call on a whole grid gave.

    If `excused` is given, the other wrong results are judged again wherever they come.
    """
    comparison = Comparison(references, outcome)
    expected = [part_of(each, 0) for each in comparison.expected()]
    with np.errstate(all="ignore"):
        settled = [np.ones(got.shape[1:], bool) for _, got in outcome.outputs]
        if excused:
            settled = [(right | also)[0] for right, also in zip(comparison.right, excused)]
        return GridResult(outcome.outputs, expected, [*map(_flags, expected)], settled)


def _flags(expected: Expected) -> Array:
    size, radii = np.abs(expected.mid), radii_of(expected)
    flags = np.where(np.isfinite(radii), np.asarray((size > radii) & (size < np.inf), np.uint8), np.uint8(UNDECIDED))
    return flags if expected.undefined is None else np.where(expected.undefined, np.uint8(UNDEFINED), flags)
