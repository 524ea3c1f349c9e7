"""Sets, and tests of membership and of nearness."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import ALL, Array
from difffuzz.case.operator import Law, Operator
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import axes_of, move
from difffuzz.exact.ball import Ball
from difffuzz.operators.reductions import ranking
from difffuzz.operators.reductions.histograms import as_floats
from difffuzz.operators.reductions.ranking import discrete, holds_everywhere, left_to_laws, stable_order, truths, whole
from difffuzz.operators.validate import require


class Groups(NamedTuple):
    """The groups of equal elements, or of equal slices along an axis. No NaN equals another."""

    values: Ball
    indices: Ball  # Of each group's first member.
    inverse_indices: Ball
    counts: Ball


def _groups(x: Ball, axis: int | None = None, sort: bool = True) -> Groups:
    if axis is None:
        rows = x.mid.reshape(-1, 1)
    else:
        require(x.mid.size, "it compares no empty slices")
        require(not sort or np.all(x.mid == x.mid), "slices that hold NaN have no order")
        rows = np.moveaxis(x.mid, axes_of(axis, x.ndim), 0).reshape(x.shape[axis], -1)
    order = np.arange(len(rows))
    if sort:
        for column in rows.T[::-1]:
            order = order[stable_order(column[order])]
    starts, inverse = np.ones(len(rows), bool), np.zeros(len(rows), np.int64)
    starts[1:] = np.any(rows[order[1:]] != rows[order[:-1]], 1)
    inverse[order] = np.cumsum(starts) - 1
    return Groups(
        move(x, lambda a: np.take(a, order[starts], axis)).either_zero(),
        whole(order[starts]),
        whole(inverse.reshape(x.shape) if axis is None else inverse),
        whole(np.diff(np.flatnonzero(starts), append=len(rows))),
    )


def unique(x: Ball, axis: int | None) -> tuple[Ball, Ball, Ball]:
    """Return the sorted values, the inverse and the counts. NaNs come last, in any order."""
    values, _, inverse, counts = _groups(x, axis)
    return values, inverse.undecided(x.mid != x.mid) if axis is None else inverse, counts


def unique_consecutive(x: Ball, axis: int | None) -> tuple[Ball, Ball, Ball]:
    values, _, inverse, counts = _groups(x, axis, sort=False)
    return values, inverse, counts


IN_ORDER = "[np.argsort(values, kind='stable')]"
FOUND = "np.take(values, inverse_indices, mode='clip')"
SET_LAWS = {
    "values": Law("Each value comes once, in any order.", "np.sort(values)"),
    "indices": Law("Each index is that of its value's first occurrence.", "indices" + IN_ORDER),
    "inverse_indices": Law(
        "The inverse indices give the operand back.",
        f"(0 <= inverse_indices) & (inverse_indices < values.size) & {ranking.SAME}({FOUND}, x)",
    ),
    "counts": Law("Each count is that of its value.", "counts" + IN_ORDER),
}


def _in_any_order(name: str, *results: str) -> Operator:
    """Make one of the array API's set functions, which need not sort."""

    def reference(x: Ball) -> tuple[Ball, ...]:
        groups = _groups(x)
        by_law = groups._replace(
            indices=groups.indices.undecided(groups.values.mid != groups.values.mid),
            inverse_indices=holds_everywhere(x.shape),
        )
        return *(left_to_laws(getattr(groups, each)) for each in results), *(getattr(by_law, each) for each in results)

    laws = tuple(SET_LAWS[each] for each in results)
    return discrete(name, "set", "repeating", reference, results=results, laws=laws, **SET)


def _among(values: Array, others: Array) -> Array:
    ranked = np.sort(others[others == others], None)
    if not ranked.size:
        return np.zeros(values.shape, bool)
    return np.asarray(ranked[np.minimum(np.searchsorted(ranked, values), ranked.size - 1)] == values, bool)


def isin(x: Ball, others: Ball, invert: bool) -> Ball:
    return truths(_among(x.mid, others.mid) != invert)


def _combining(keep: Callable[[Array, Array], Array]) -> Callable[..., Ball]:
    """Make a set operation. `keep` decides from whether a value is in the first set and in the second."""

    def reference(x: Ball, y: Ball) -> Ball:
        both = np.append(x.mid, y.mid)
        require(np.all(both == both), "nothing says how many NaNs the result has")
        values = _groups(x.lift(both)).values
        return move(values, lambda a: a[keep(_among(values.mid, x.mid), _among(values.mid, y.mid))])

    return reference


def isclose(x: Ball, y: Ball, rtol: float, atol: float, equal_nan: bool) -> Ball:
    require(rtol >= 0 and atol >= 0, "a tolerance is negative")
    a, b = as_floats(x), as_floats(y)
    close = f.compare(operator.le, f.absolute(a - b), f.absolute(b) * rtol + atol)
    same = np.asarray((x.mid == y.mid) | ((x.mid != x.mid) & (y.mid != y.mid) & equal_nan), bool)
    plain = (same | ~np.isfinite(a.mid) | ~np.isfinite(b.mid)) & (x.spread + y.spread == 0)
    return truths(np.where(plain, same, close.mid != 0)).undecided(~plain & np.isinf(close.rad))


SET: dict[str, Any] = {"result": "kept", "ragged": True, "weight": 0.5}
GROUPED: dict[str, Any] = {**SET, "params": {"axis": None}, "results": ("values", "inverse", "counts"), "weight": 1.5}
COMBINATIONS = {
    "union1d": operator.or_, "intersect1d": operator.and_, "setdiff1d": operator.gt, "setxor1d": operator.xor,
}  # fmt: skip

OPERATORS = [
    discrete("unique", "set", "grouped", unique, **GROUPED),
    discrete("unique_consecutive", "set", "grouped", unique_consecutive, **GROUPED),
    _in_any_order("unique_values", "values"),
    _in_any_order("unique_counts", "values", "counts"),
    _in_any_order("unique_inverse", "values", "inverse_indices"),
    _in_any_order("unique_all", *Groups._fields),
    discrete("isin", "set", "isin", isin, dtypes=ALL, result="bool", params={"invert": False}, weight=2),
    *(discrete(name, "set", "two_sets", _combining(keep), **SET) for name, keep in COMBINATIONS.items()),
    Operator(
        "isclose", "comparison", "isclose", isclose,
        result="bool", params={"rtol": 1e-5, "atol": 1e-8, "equal_nan": False}, elementwise=True, arity=2,
    ),
]  # fmt: skip
