"""Operators that choose elements by rank. Ties may be broken in any way, so laws judge the positions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import NUMBERS, REAL, Array
from difffuzz.case.operator import Law, Operator, Part
from difffuzz.exact import arrays
from difffuzz.exact.arrays import Axes, axes_of, move
from difffuzz.exact.ball import Ball
from difffuzz.operators.reductions import ranking
from difffuzz.operators.reductions.ranking import discrete, holds_everywhere, kinked, stable_order, tied, whole
from difffuzz.operators.rows import along_axis
from difffuzz.operators.validate import require


def _along(x: Ball, places: Array, axis: int) -> Ball:
    return move(x, lambda a: np.take_along_axis(a, places, axis)).either_zero()


def _chosen(x: Ball, places: Array, axis: int) -> tuple[Ball, Ball]:
    """Return values and positions. An equal element may stand in for a chosen one, and then takes its gradient."""
    ties, values = tied(x.mid, axis), np.take_along_axis(x.mid, places, axis)
    if x.parents is not None and values.size:
        x = kinked(x, ties & ~(x.mid < values.min(axis, keepdims=True)) & ~(x.mid > values.max(axis, keepdims=True)))
    return _along(x, places, axis), whole(places).undecided(np.take_along_axis(ties, places, axis))


def _squeezed(x: Ball, axis: int, keepdims: bool) -> Ball:
    return x if keepdims else move(x, lambda a: np.squeeze(a, axis))


def topk(x: Ball, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Ball, ...]:
    require(0 <= k <= arrays.count(x, axis), "k must be from 0 to the length of the axis")
    order = stable_order(x.mid, axis)
    values, indices = _chosen(x, np.take(np.flip(order, axis) if largest else order, np.arange(k), axis), axis)
    ascending = arrays.flip(values, axis) if largest else values
    if not sorted and k > 1:
        values, indices = ranking.left_to_laws(values), ranking.left_to_laws(indices)
    true = holds_everywhere(values.shape)
    return values, indices, ascending, true, true


def kthvalue(x: Ball, k: int, axis: int, keepdims: bool) -> tuple[Ball, ...]:
    require(1 <= k <= arrays.count(x, axis), "k must be from 1 to the length of the axis")
    values, indices = _chosen(x, np.take(stable_order(x.mid, axis), [k - 1], axis), axis)
    return _squeezed(values, axis, keepdims), _squeezed(indices, axis, keepdims), holds_everywhere(values.shape)


def mode(x: Ball, axis: int, keepdims: bool) -> tuple[Ball, ...]:
    """Return any of the commonest values. Nothing says whether NaNs count as one value."""
    require(arrays.count(x, axis), "no elements have no mode")
    order = np.moveaxis(stable_order(x.mid, axis), axis, -1)
    ranked, steps = np.take_along_axis(np.moveaxis(x.mid, axis, -1), order, -1), np.arange(order.shape[-1])
    starts = np.where(ranked != np.roll(ranked, 1, -1), steps, 0)
    so_far = np.moveaxis(steps + 1 - np.maximum.accumulate(starts, -1), -1, axis)  # Each element's number in its run.
    most, has_nan = so_far.max(axis, keepdims=True), np.any(x.mid != x.mid, axis, keepdims=True)
    places = np.take_along_axis(np.moveaxis(order, -1, axis), so_far.argmax(axis, keepdims=True), axis)
    rivals = np.sum(so_far == most, axis, keepdims=True) > 1
    values, indices = (_squeezed(each.undecided(rivals | has_nan), axis, keepdims) for each in _chosen(x, places, axis))
    return values, indices, holds_everywhere(places.shape).undefined_at(has_nan), whole(most).undefined_at(has_nan)


def _pivots(x: Ball, kth: int | tuple[int, ...], axis: int) -> Array:
    """Mark the places that must hold what a sort would put there."""
    length, places = arrays.count(x, axis), np.atleast_1d(kth)
    require(np.all((-length <= places) & (places < length)), "kth must be a position on the axis")
    pivots = np.isin(np.arange(length), places % length)
    return np.broadcast_to(pivots.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)), x.shape)


def partition(x: Ball, kth: int | tuple[int, ...], axis: int) -> tuple[Ball, Ball]:
    ranked = _along(x, stable_order(x.mid, axis), axis)
    return ranked.undecided(~_pivots(x, kth, axis)), ranked


def argpartition(x: Ball, kth: int | tuple[int, ...], axis: int) -> tuple[Ball, Ball, Ball]:
    ranked, indices = _chosen(x, stable_order(x.mid, axis), axis)
    return indices.undecided(~_pivots(x, kth, axis)), whole(np.sort(indices.mid, axis)), ranked


def lexsort(keys: Ball, axis: int) -> Ball:
    """Order by several keys, of which the last decides first."""
    require(keys.ndim > 1 and len(keys.mid), "it takes a stack of keys")
    order = stable_order(keys.mid[0], axis)
    for key in keys.mid[1:]:
        order = np.take_along_axis(order, stable_order(np.take_along_axis(key, order, axis), axis), axis)
    return whole(order)


def _running_extreme(extreme: np.ufunc) -> Callable[..., Ball]:
    def reference(x: Ball, axis: int, reverse: bool) -> Ball:
        if reverse:
            return arrays.flip(reference(arrays.flip(x, axis), axis, False), axis)
        (along,) = axes_of(axis, x.ndim)
        leads = (x.mid == extreme.accumulate(x.mid, along)) | (x.mid != x.mid)
        places = np.maximum.accumulate(np.where(leads, np.indices(x.shape, sparse=True)[along], 0), along)
        return _along(x if x.parents is None else kinked(x, leads & tied(x.mid, along)), places, along)

    return reference


def aminmax(x: Ball, axis: int | None, keepdims: bool) -> tuple[Ball, Ball]:
    return arrays.largest(x, axis, keepdims, -1), arrays.largest(x, axis, keepdims)


def ptp(x: Ball, axis: Axes, keepdims: bool) -> Ball:
    """Return the maximum less the minimum. Integers wrap, as in any subtraction."""
    return arrays.largest(x, axis, keepdims) - arrays.largest(x, axis, keepdims, -1)


def _at(indices: str) -> str:
    """Spell the elements at some positions. A law must not raise, even for a position that is out of range."""
    return f"np.take_along_axis(x, np.clip({indices}, 0, x.shape[{{axis}}] - 1), {{axis}})"


def _points_to(indices: str, values: str) -> Law:
    found, inside = _at(indices), f"(0 <= {indices}) & ({indices} < x.shape[{{axis}}])"
    return Law("Each index points to its value.", f"{inside} & {ranking.SAME}({found}, {values})")


def _partitioned(values: str) -> Law:
    parts = f"np.split({values}, np.sort(np.atleast_1d({{kth}}) % x.shape[{{axis}}]), {{axis}})"
    source = f"np.concatenate([np.sort(part, {{axis}}) for part in {parts}], {{axis}})"
    return Law("Sorting each side of kth sorts the whole.", source)


KEPT_INDICES, KEPT_VALUES = (f"np.expand_dims({a}, () if {{keepdims}} else {{axis}})" for a in ("indices", "values"))
POINTS_TO_IT = _points_to(KEPT_INDICES, KEPT_VALUES)
TOPK_LAWS = (
    Law("The values are the right ones, in some order.", "np.sort(values, {axis})"),
    _points_to("indices", "values"),
    Law("No index comes twice.", "np.diff(np.sort(indices, {axis}), axis={axis}, prepend=-1) > 0"),
)
MODE_LAWS = (POINTS_TO_IT, Law("No value is commoner.", f"np.sum(x == {KEPT_VALUES}, {{axis}}, keepdims=True)"))
PARTITION_LAWS = (_partitioned("result"),)
POSITION_LAWS = (Law("Each index comes once.", "np.sort(result, {axis})"), _partitioned(_at("result")))
PAIR: dict[str, Any] = {"result": "kept", "results": ("values", "indices"), "weight": 1.5, "row_rule": along_axis}
ONE_AXIS = {"axis": -1, "keepdims": False}
ANY_AXES = {"axis": None, "keepdims": False}
PIVOT: dict[str, Any] = {"params": {"kth": 0, "axis": -1}, "row_rule": along_axis}

OPERATORS = [
    discrete(
        "topk", "sorting", "topk", topk, params={"k": 1, "axis": -1, "largest": True, "sorted": True},
        laws=TOPK_LAWS, derivatives=2, aliases=("top_k",), **PAIR,
    ),
    discrete(
        "kthvalue", "sorting", "kthvalue", kthvalue,
        dtypes=NUMBERS, params={"k": 1, **ONE_AXIS}, laws=(POINTS_TO_IT,), derivatives=2, **PAIR,
    ),
    discrete("mode", "sorting", "mode", mode, params=ONE_AXIS, laws=MODE_LAWS, **PAIR),
    discrete("partition", "sorting", "partition", partition, result="kept", laws=PARTITION_LAWS, **PIVOT),
    discrete("argpartition", "sorting", "partition", argpartition, result="index", laws=POSITION_LAWS, **PIVOT),
    discrete("lexsort", "sorting", "lexsort", lexsort, result="index", params={"axis": -1}),
    *(
        discrete(
            name, "scan", "running", _running_extreme(extreme),
            result="kept", params={"axis": -1, "reverse": False}, arity=1, derivatives=2, row_rule=along_axis,
        )
        for name, extreme in (("cummax", np.maximum), ("cummin", np.minimum))
    ),
    Operator(
        "aminmax", "reduction", "aminmax", aminmax, REAL, "kept", ANY_AXES, arity=1, results=("min", "max"),
        built_on=(Part("max"),), row_rule=along_axis,
    ),
    Operator(
        "ptp", "reduction", "extreme", ptp, NUMBERS, params=ANY_AXES, arity=1, derivatives=2, built_on=(Part("max"),),
        row_rule=along_axis,
    ),
]  # fmt: skip
