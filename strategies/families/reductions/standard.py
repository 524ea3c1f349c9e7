"""Draw functions for reductions, scans, sorting and searching.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s. A slot's
`domain` maps whatever values it gets later to valid ones.
"""

from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import accumulator, extreme, reduction, scalar_for
from difffuzz.strategies.template import Draw, Pick, Slot, Step, one_in


def scan(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a cumulative sum or product."""
    shape = shapes.shape(pick, shapes.RANKS)
    params = {"axis": shapes.axis(pick, len(shape)), **accumulator(pick, op, dtype)}
    return Step(op, (Slot(shape, dtype),), {**params, "include_initial": one_in(pick, 6)})


def sort(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    params = {"axis": shapes.axis(pick, len(shape)), "descending": one_in(pick, 3), "stable": not one_in(pick, 2)}
    return Step(op, (Slot(shape, dtype),), params)


def _with_nans(draw: Draw) -> Draw:
    """Wrap a draw function so that its operands get many NaNs, up to whole slices. Few recipes give more than one."""

    def draw_with_nans(pick: Pick, op: Operator, dtype: str) -> Step:
        step, share, seed = draw(pick, op, dtype), pick((0, 0.02, 0.3, 0.3, 0.9)), pick(range(64))

        def domain(values: Array) -> Array:
            return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)

        args = tuple(replace(arg, domain=domain) for arg in step.args if isinstance(arg, Slot))
        return Step(op, args, {name: step.params[name] for name in op.params})

    return draw_with_nans


def diff(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    return Step(op, (Slot(shape, dtype),), {"n": pick((1, 1, 1, 2, 3, 0, 5)), "axis": shapes.axis(pick, len(shape))})


def searchsorted(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, (1,))
    haystack = Slot(shape, dtype, domain=lambda values: np.sort(np.where(values == values, values, 0)))
    needles = scalar_for(pick, op, dtype) if one_in(pick, 5) else Slot(shapes.shape(pick, most=1000), dtype)
    return Step(op, (haystack, needles), {"side": pick(("left", "right"))})


nan_reduction, nan_extreme, nan_scan = map(_with_nans, (reduction, extreme, scan))
