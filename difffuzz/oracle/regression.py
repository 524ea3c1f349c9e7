"""Which of a backend's wrong elements its baseline gets right, or much less wrong."""

from collections.abc import Sequence

import numpy as np

from difffuzz.case.dtypes import Array, bits, cast
from difffuzz.oracle.comparison import Comparison, Masks, any_of
from difffuzz.oracle.elements import GROWTH, NO_DIGIT_RIGHT, relative_errors
from difffuzz.oracle.policies.record import Policy


def is_much_worse(got: Array, before: Array, want: Array, dtype: str, excused: Array = False) -> Array:
    """Mark the values that are much further from `want` than those `before`, unless those had no digit right.

    Where a policy `excused` the one before, any value is that has come no nearer.
    """

    def errors(values: Array) -> Array:
        values, right = np.asarray(values, complex), np.asarray(want, complex)
        return np.where(np.isfinite(values) & np.isfinite(right), relative_errors(values, right, 0.0, dtype), np.inf)

    now, then = errors(got), errors(before)
    return np.where(excused, now >= np.fmin(then, 1), (now / GROWTH > then) & (then < NO_DIGIT_RIGHT))


def as_in_the_baseline(comparison: Comparison, policies: Sequence[Policy]) -> tuple[Masks, Masks] | None:
    """Mark the elements that have the baseline's bits, and those that it gets about as wrong in other bits.

    None if there is no baseline's result of the same dtypes and shapes.
    """
    if not (baseline := comparison.outcome.baseline):
        return None
    theirs = Comparison(comparison.references, baseline)
    layouts = [[(dtype, values.shape) for dtype, values in each.outcome.outputs] for each in (comparison, theirs)]
    if layouts[0] != layouts[1]:
        return None
    wrong = theirs.wrong
    predicted = [each.predicts(theirs) for each in policies if not each.dtype and any_of(wrong)]
    same, as_wrong = [], []
    for output, (dtype, _) in enumerate(comparison.outcome.outputs):
        got, before, mask = comparison.got[output], theirs.got[output], np.array(wrong[output])
        same.append(bits(got) == bits(before))
        want = cast(comparison.expected()[output].mid[mask], dtype)
        excused = np.any([(wrong[output] & each[output])[mask] for each in predicted], 0)
        mask[wrong[output]] = ~is_much_worse(got[mask], before[mask], want, dtype, excused)
        as_wrong.append(mask & ~same[-1])
    return same, as_wrong
