"""Where the reference leaves an elementwise gradient open, it must still be what that element gives in a long array."""

from collections.abc import Iterator

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.edit import as_function, substitute
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.discrepancy import Discrepancy, wrong_element

WHOLE_VECTORS = 128
APART = 1 / 8  # Of the larger of two gradients and their cotangent. No rounding comes near it.


def can_be_checked(case: Case) -> bool:
    """Say whether it is the plain gradient of one elementwise call on operands of one shape."""
    alike = len({(view.shape, view.scalar) for view in case.views}) == 1
    return bool(case.cotangent and case.elementwise and len(case.calls) == 1 and alike and case.elements)


def in_whole_vectors(case: Case) -> Case:
    """Return the same elements, flat and packed, and repeated until none is in a vector loop's tail."""
    length = -(-case.elements // WHOLE_VECTORS) * WHOLE_VECTORS
    flat = {view: Data(case.dtype_of(view), np.resize(case.read(view), (1, length))) for view in case.views}
    return substitute(as_function(case), flat)


def left_open(case: Case, radii: Array) -> Array:
    """Mark the elements that the reference leaves open: those at a NaN, an infinity or a kink.

    Extreme operands are left out, since two valid orders of the same steps may then overflow differently.
    """
    assert case.cotangent
    weights = case.read(case.cotangent)
    moderate = trigger_levels(weights, case.dtype_of(case.cotangent)) == 0
    special = np.zeros(weights.shape, bool)
    for view in case.inputs:
        moderate = moderate & (trigger_levels(case.read(view), case.dtype_of(view)) != 1)
        special = special | ~np.isfinite(case.read(view))
    kink = np.isfinite(radii) & (radii > APART * np.abs(weights)) & (case.gradient == 1)
    return moderate & (kink | (special & ~np.isfinite(radii)))


def disagreements(case: Case, outcome: Outcome, output: int, other: Array, radii: Array) -> Iterator[Discrepancy]:
    """Yield the first element that is left open, and that plainly differs from the `other` result for it."""
    assert case.cotangent
    dtype, got = outcome.outputs[output]
    with np.errstate(all="ignore"):
        size = np.maximum(np.maximum(np.abs(got), np.abs(other)), np.abs(case.read(case.cotangent)))
        near = (np.abs(got - other) <= APART * size) & np.isfinite(size)
        close = near | (got == other) | (np.isnan(got) & np.isnan(other))
        wrong = ~close if close.all() else ~close & left_open(case, radii)
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        trigger = "ordinary" if np.isfinite(radii[place]) else "special"
        facts = {"trigger": trigger, "row": place[0], "output": output, "index": place[1:], "inconsistent": True}
        yield wrong_element("value", dtype, got[place], other[place], wrong[place[0]], **facts)
