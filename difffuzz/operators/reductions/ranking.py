"""What the operators that rank, match and count elements share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact.ball import ZERO, Arithmetic, Ball
from difffuzz.operators.validate import require

SAME = "(lambda a, b: (a == b) | (a != a) & (b != b))"  # For the source of a law.


def whole(values: Array) -> Ball:
    """Make an exact ball of positions or counts."""
    return Ball(np.asarray(values, np.int64), ZERO, Arithmetic("int64"))


def truths(values: Array) -> Ball:
    return Arithmetic("bool").exactly(values)


def holds_everywhere(shape: Shape) -> Ball:
    """Return what is expected of a law that is a test: true at each element."""
    return truths(np.ones(shape, bool))


def left_to_laws(x: Ball) -> Ball:
    """Leave a whole result undecided, so that only its operator's laws judge it."""
    return x.undecided(np.ones(x.shape, bool))


def stable_order(values: Array, axis: int = -1) -> Array:
    """Return the indices of a stable sort, in which NaN comes last."""
    return np.argsort(values, axis, kind="stable")


def tied(values: Array, axis: int) -> Array:
    """Mark the elements that have an equal along the axis. One NaN ties with another."""
    rows = np.moveaxis(values, axis, -1)
    order = stable_order(rows)
    ranked = np.take_along_axis(rows, order, -1)
    same = (ranked[..., 1:] == ranked[..., :-1]) | (ranked[..., :-1] != ranked[..., :-1])
    marks, found = np.zeros(rows.shape, bool), np.zeros(rows.shape, bool)
    marks[..., 1:] = same
    marks[..., :-1] |= same
    np.put_along_axis(found, order, marks, -1)
    return np.moveaxis(found, -1, axis)


def kinked(x: Ball, where: Array) -> Ball:
    """Return the same values, whose derivatives are undecided in these places."""
    if x.parents is None or not x.math.branches_on(where):
        return x
    return replace(x, parents=(x * x.lift(np.ones(x.shape)).undecided(where)).parents)


def discrete(name: str, family: str, draw: str, reference: Callable[..., Any], **fields: Any) -> Operator:
    """Make an operator that branches on its operands' values, and so is undecided once an earlier call rounds them."""

    def guarded(*operands: Ball | None, **params: Any) -> Any:
        answer = reference(*operands, **params)
        if not any(np.any(x.spread) for x in operands if x):
            return answer
        require(not fields.get("ragged"), "the shape of its result would be uncertain")
        return tuple(map(left_to_laws, answer)) if isinstance(answer, tuple) else left_to_laws(answer)

    return Operator(name, family, draw, guarded, **fields)
