"""Draw functions for sets, counts and histograms.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s. A slot's
`domain` maps whatever values it gets later to valid ones.
"""

from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, Array, limits
from difffuzz.case.operator import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import pair
from difffuzz.strategies.families.reductions.order import ascending, repeats, without_nan
from difffuzz.strategies.template import Domain, Pick, Slot, Step, one_in

BINS = (10, 1, 2, 3, 4, 7, 8, 16, 64, 100, 256, 1000)
RANGES = (None, None, None, (0, 1), (-1, 1), (-4, 4), (0, 10), (-3, 3), (0.1, 0.7), (-128, 128), (0, 255), (99, 101))
MOST_IN_A_SLICE = 40


def _numbers_only(domain: Domain | None) -> Domain:
    return lambda values: without_nan(domain(values) if domain else values)


def repeating(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw one array, often with repeated values, as for `unique`."""
    return Step(op, (Slot(shapes.shape(pick), dtype, domain=repeats(pick)),))


def grouped(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an array whose equal elements, or equal slices along an axis, are to be grouped."""
    if not one_in(pick, 3):
        return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype, domain=repeats(pick)),), {"axis": None})
    shape = tuple(size or 1 for size in shapes.shape(pick, (1, 2, 2, 2, 3), most=5000))
    axis = shapes.axis(pick, len(shape))
    shape = tuple(size if i == axis % len(shape) else min(size, MOST_IN_A_SLICE) for i, size in enumerate(shape))
    return Step(op, (Slot(shape, dtype, domain=_numbers_only(repeats(pick))),), {"axis": axis})


def _few_or_many(pick: Pick, dtype: str, domain: Domain | None = None) -> Slot:
    """Draw a set to look values up in. A kernel compares with each of a few, and sorts or hashes many."""
    return Slot(pick(((3,), (1,), (0,), (9,), (17,), (2, 5), (70,), (300,), (1025,))), dtype, domain=domain)


def isin(pick: Pick, op: Operator, dtype: str) -> Step:
    x = Slot(shapes.shape(pick, most=20_000), dtype, domain=repeats(pick))
    others = _few_or_many(pick, pick(op.dtypes) if one_in(pick, 6) else dtype)
    return Step(op, (x, x if x.shape[1:] == () and one_in(pick, 12) else others), {"invert": one_in(pick, 3)})


def two_sets(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the operands of a union, an intersection or a difference."""
    x = Slot(shapes.shape(pick, (1, 1, 1, 2), most=5000), dtype, domain=_numbers_only(repeats(pick)))
    y = _few_or_many(pick, dtype, without_nan)
    return Step(op, pick(((x, y), (x, y), (y, x))))


def isclose(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two operands. Random ones are seldom close, so some are brought to within a few tolerances of one number."""
    rtol, atol = pick((1e-5, 1e-5, 0.0, 1e-3, 0.1, 0.5, 2.0)), pick((1e-8, 1e-8, 0.0, 1e-3, 0.5, 1, 100))
    slots, centre = pair(pick, op, dtype, shapes.shape(pick)), pick((None, None, 0, 1, -100))
    if centre is not None and dtype in FORMATS:
        near = {s: replace(s, domain=lambda v: centre + v * (atol + rtol * abs(centre))) for s in slots}
        slots = near[slots[0]], near[slots[1]]
    return Step(op, slots, {"rtol": rtol, "atol": atol, "equal_nan": one_in(pick, 3)})


def binned(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw an array, a number of equal bins, and their range."""
    return Step(op, (Slot(shapes.shape(pick, shapes.RANKS), dtype),), {"bins": pick(BINS), "range": pick(RANGES)})


def histogram(pick: Pick, op: Operator, dtype: str) -> Step:
    x, density = Slot(shapes.shape(pick, shapes.RANKS), dtype), one_in(pick, 4)
    weights = Slot(x.shape, dtype) if dtype in FORMATS and one_in(pick, 3) else None
    if one_in(pick, 3):
        return Step(op, (x, Slot((pick(BINS) + 1,), dtype, domain=ascending), weights), {"density": density})
    return Step(op, (x, None, weights), {"bins": pick(BINS), "range": pick(RANGES), "density": density})


def bincount(pick: Pick, op: Operator, dtype: str) -> Step:
    count = min(pick((2, 5, 10, 128, 256, 1000, 2**15, 2**16)), limits(dtype)[1] + 1)

    def domain(values: Array) -> Array:
        return values.astype(np.int64) % count

    x = Slot(shapes.shape(pick, (1,)), dtype, domain=domain)
    weights = Slot(x.shape, pick(FLOATS)) if one_in(pick, 2) else None
    return Step(op, (x, weights), {"minlength": pick((0, 0, 0, 1, 7, count, count + 1, 300))})


def buckets(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw values, and the sorted edges of the buckets that they fall into."""
    falling = op.name == "digitize" and one_in(pick, 3)
    count = pick((3, 1, 0, 2, 8, 17, 100, 1025))
    edges = Slot((count,), dtype, domain=(lambda values: ascending(values)[:, ::-1]) if falling else ascending)
    return Step(op, (Slot(shapes.shape(pick), dtype), edges), {"right": one_in(pick, 2)})
