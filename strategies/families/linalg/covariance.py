"""The draw function for covariance and correlation.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s. A slot's
`domain` maps whatever values it gets later to valid ones.
"""

import numpy as np

from difffuzz.case.dtypes import PARTS, Array
from difffuzz.case.operator import Operator
from difffuzz.strategies import shapes
from difffuzz.strategies.families.linalg import matrices as m
from difffuzz.strategies.template import Pick, Slot, Step, one_in


def observations(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw variables with a number of observations each, and for `cov` perhaps their frequencies and weights."""

    def varied(rng: m.Rng, a: Array, dtype: str) -> Array:
        """Add noise to most constant rows, as a constant has no correlation."""
        return a + rng.standard_normal(a.shape) if np.ptp(np.abs(a)) == 0 and rng.integers(4) else a

    count, rowvar = pick((3, 4, 5, 2, 7, 8, 9, *shapes.VECTOR, 300, 1025, 1)), not one_in(pick, 3)
    shape: tuple[int, ...] = (count,)
    if not one_in(pick, 12):
        variables = pick((2, 3, 2, 3, 2, 3, 1, 4, 4, 5, 8, 17))
        shape = (variables, count) if rowvar else (count, variables)
    x = m.slot(pick, shape, dtype, m.moderate, varied)
    if op.name == "corrcoef":
        return Step(op, (x,), {"rowvar": rowvar})
    counts = Slot((count,), "int64", domain=lambda values: (values + 1) % 4) if one_in(pick, 3) else None
    weighted = dtype not in PARTS and one_in(pick, 3)
    weights = m.slot(pick, (count,), dtype, m.normalized, lambda _, a, __: np.abs(a) + 0.125) if weighted else None
    return Step(op, (x, counts, weights), {"correction": pick((1, 1, 1, 0, 0, 2)), "rowvar": rowvar})
