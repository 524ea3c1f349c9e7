"""A rearrangement has the values of another case, so it is judged by that case's references."""

from collections.abc import Sequence

from difffuzz.case.dtypes import bits
from difffuzz.case.model import Case, Outcome
from difffuzz.operators.evaluate import Expected, Reading
from difffuzz.oracle.bounds import part_of
from difffuzz.oracle.comparison import Masks, References


class SharedReferences(References):
    """The references of a rearrangement of some `rows` of another case."""

    def __init__(self, case: Case, original: References, rows: Sequence[int]) -> None:
        super().__init__(case, original.precise)
        self._original, self._rows = original, list(rows)

    def under(self, reading: Reading) -> list[Expected]:
        return [part_of(each, self._rows) for each in self._original.under(reading)]


def same_bits(outcome: Outcome, original: Outcome, rows: Sequence[int]) -> Masks | None:
    """Mark the results that these rows of the original gave too. None if a dtype or a shape differs."""
    places, pairs = [original.rows.index(rows[row]) for row in outcome.rows], zip(outcome.outputs, original.outputs)
    if len({tuple((dtype, got.shape[1:]) for dtype, got in each.outputs) for each in (outcome, original)}) > 1:
        return None
    return [bits(got) == bits(own[places]) for (_, got), (_, own) in pairs]
