"""Operators that write to indices or under a mask, or combine values with what is there."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FLOATS, NUMBERS, REAL, Array
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact.ball import ZERO, Arithmetic, Ball
from difffuzz.operators.indexing import places as p
from difffuzz.operators.indexing.updates import combined, fitted, flat, identity, untied, written
from difffuzz.operators.rows import along_axis
from difffuzz.operators.validate import require

Sent = tuple[Array, Ball]  # Places, and a value for each.
Route = Callable[..., Sent]  # From an operator's operands and parameters.


def _along_a_corner(x: Ball, index: Ball, source: Ball, axis: int) -> Sent:
    """Route as torch's `scatter` does. A source that is longer than the index has a gradient of 0 in the rest."""
    return p.along_a_corner(x.shape, index, axis), p.picked(source, p.leading(source.shape, index.shape))


def _along(x: Ball, index: Ball, source: Ball, axis: int) -> Sent:
    """Route as `put_along_axis` does."""
    places = p.along(x.shape, index, axis, "raise")
    require(places.shape == index.shape or not source.ndim, "an index that broadcasts takes one value")
    return places, fitted(source, places)


def _slices(x: Ball, index: Ball, source: Ball, axis: int) -> Sent:
    """Route whole slices, as `index_copy` does."""
    require(index.ndim == 1, "the index must be a vector")
    return p.taken(x.shape, index, axis, "raise", from_the_end=False), source


def _subscripted(x: Ball, source: Ball, *index: Ball, pattern: str, mode: str, unique: bool) -> Sent:
    """Route as an assignment to a subscript does."""
    places = p.subscripted(x.shape, index, pattern, mode, unique)
    return places, fitted(source, places)


def _flattened(x: Ball, index: Ball, source: Ball, mode: str) -> Sent:
    """Route as `put` does, into the flattened array. A source that is too short starts again."""
    require(mode in ("raise", "clip", "wrap") and (source.mid.size > 0 or not index.mid.size), "nothing can be put")
    places = p.taken(x.shape, flat(index), None, mode, from_the_end=mode != "clip")
    return places, p.picked(source, np.arange(places.size) % max(source.mid.size, 1))


def _writing(name: str, route: Route, params: dict[str, Any], **fields: Any) -> Operator:
    """Make an operator that overwrites the places which `route` gives."""

    def reference(x: Ball, *operands: Ball, **params: Any) -> Ball:
        return written(x, *route(x, *operands, **params))

    def untie(got: Array, *operands: Array, **params: Any) -> Array:
        balls = [Ball(np.asarray(each), ZERO, Arithmetic(each.dtype.name)) for each in operands]
        places, source = route(*balls, **params)
        return untied(np.asarray(got), places, source.mid)

    return _scatter(name, reference, params, untie=untie, **fields)


def _combining(name: str, route: Route, reduction: str, params: dict[str, Any], **fields: Any) -> Operator:
    """Make an operator that reduces its values into the places which `route` gives."""

    def reference(x: Ball, *operands: Ball, include_self: bool = True, **params: Any) -> Ball:
        return combined(x, *route(x, *operands, **params), reduction, include_self)

    return _scatter(name, reference, params, **{**TRAITS[reduction], **fields})


def index_add(x: Ball, index: Ball, source: Ball, axis: int, alpha: float) -> Ball:
    scaled = source if alpha == 1 else arrays.stored(source * p.number(x, alpha), x.math)
    return combined(x, *_slices(x, index, scaled, axis), "sum")


def index_reduce(x: Ball, index: Ball, source: Ball, axis: int, reduce: str, include_self: bool) -> Ball:
    require(reduce != "sum", "index_add makes sums")
    return combined(x, *_slices(x, index, source, axis), reduce, include_self)


def _fill(x: Ball, where: Array, source: Ball | None, value: float) -> Ball:
    """Fill places with a number, or with an array that has no axes."""
    require(source is None or not (source.ndim or value), "it fills with one value")
    return arrays.where(where, p.number(x, value) if source is None else source, x)


def _among(x: Ball, places: Array) -> Array:
    return np.isin(p.numbered(x.shape), places)


def scatter_value(x: Ball, index: Ball, axis: int, value: float) -> Ball:
    return _fill(x, _among(x, p.along_a_corner(x.shape, index, axis)), None, value)


def index_fill(x: Ball, index: Ball, source: Ball | None = None, *, axis: int, value: float) -> Ball:
    require(index.ndim == 1, "the index must be a vector")
    return _fill(x, _among(x, p.taken(x.shape, index, axis, "raise", from_the_end=True)), source, value)


def masked_fill(x: Ball, mask: Ball, source: Ball | None = None, *, value: float) -> Ball:
    return _fill(x, np.broadcast_to(p.truths(mask), x.shape), source, value)


def masked_scatter(x: Ball, mask: Ball, source: Ball) -> Ball:
    places = np.flatnonzero(np.broadcast_to(p.truths(mask), x.shape))
    return written(x, places, arrays.move(source, lambda a: np.ravel(a)[: len(places)]))


def dynamic_update_slice(x: Ball, source: Ball, starts: Ball) -> Ball:
    return written(x, p.window(x.shape, starts, source.shape), source)


def slice_scatter(x: Ball, source: Ball, axis: int, start: int | None, stop: int | None, step: int) -> Ball:
    return written(x, p.numbered(x.shape)[*[slice(None)] * p.one_axis(axis, x.ndim), start:stop:step], source)


def select_scatter(x: Ball, source: Ball, axis: int, index: int) -> Ball:
    position = p.resolved(np.asarray(index), x.shape[axis])
    return written(x, np.asarray(np.take(p.numbered(x.shape), position, axis)), source)


def diagonal_scatter(x: Ball, source: Ball, offset: int, axis1: int, axis2: int) -> Ball:
    return written(x, np.diagonal(p.numbered(x.shape), offset, axis1, axis2), source)


def _segment(reduction: str) -> Operator:
    def reference(x: Ball, ids: Ball, segments: int, ordered: bool, bucket_size: int | None) -> Ball:
        # Ids that are out of range are dropped, and so are negative ones.
        require(x.ndim > 0 and ids.shape == x.shape[:1], "each row needs an id")
        require(not ordered or bool(np.all(ids.mid[1:] >= ids.mid[:-1])), "the ids are not in order")
        require(bucket_size is None or bucket_size > 0, "a bucket must hold something")
        p.require_room(shape := (segments, *x.shape[1:]))
        places = p.taken(shape, ids, 0, "drop", from_the_end=False)
        return combined(arrays.broadcast(identity(x, reduction), shape), places, x, reduction, include_self=False)

    params = {"segments": 3, "ordered": False, "bucket_size": None}
    fields = {**TRAITS[reduction], "weight": 1.5}
    if reduction in ("sum", "prod"):  # JAX does not add or multiply bool here.
        fields["dtypes"] = NUMBERS + COMPLEX
    return _scatter(f"segment_{reduction}", reference, params, draw="segmented", **fields)


_scatter = functools.partial(p.record, "scattering", unpromoted=(1,), weight=2)
TRAITS: dict[str, dict[str, Any]] = {
    "sum": {"dtypes": ALL},
    "prod": {"dtypes": ALL, "points": (1, -1)},
    "mean": {"dtypes": FLOATS + COMPLEX},  # Nothing says how a mean of integers is rounded.
    "max": {"dtypes": REAL},
    "min": {"dtypes": REAL},
}
REDUCING = {"axis": 0, "include_self": True}
SUBSCRIPT = {"pattern": "i", "mode": "raise", "unique": False}
ALONG: dict[str, Any] = {"draw": "scatter_along", "row_rule": along_axis}
AT: dict[str, Any] = {"draw": "index_put", "unpromoted": (2, 3, 4)}

OPERATORS = [
    _writing("scatter", _along_a_corner, {"axis": 0}, **ALONG),
    _scatter("scatter_value", scatter_value, {"axis": 0, "value": 0}, weight=1, row_rule=along_axis),
    _combining("scatter_add", _along_a_corner, "sum", {"axis": 0}, **ALONG),
    *(_combining(f"scatter_{each}", _along_a_corner, each, REDUCING, **ALONG) for each in TRAITS),
    _writing("put_along_axis", _along, {"axis": -1}),
    _writing("put", _flattened, {"mode": "raise"}, weight=1.5),
    _writing("index_copy", _slices, {"axis": 0}, draw="index_slices", weight=1.5),
    _scatter("index_add", index_add, {"axis": 0, "alpha": 1}, draw="index_slices"),
    _scatter("index_reduce", index_reduce, {**REDUCING, "reduce": "prod"}, draw="index_slices", dtypes=REAL),
    _scatter("index_fill", index_fill, {"axis": 0, "value": 0}, weight=1),
    _writing("index_put", _subscripted, SUBSCRIPT, weight=3, aliases=("setitem",), **AT),
    _combining("index_put_add", _subscripted, "sum", SUBSCRIPT, weight=3, **AT),
    _combining("index_put_multiply", _subscripted, "prod", SUBSCRIPT, **AT),
    _combining("index_put_max", _subscripted, "max", SUBSCRIPT, **AT),
    _combining("index_put_min", _subscripted, "min", SUBSCRIPT, **AT),
    _scatter("masked_fill", masked_fill, {"value": 0}, weight=1),
    _scatter("masked_scatter", masked_scatter, {}, weight=1, aliases=("place",)),
    _scatter("dynamic_update_slice", dynamic_update_slice, {}, unpromoted=(2,), weight=1.5),
    _scatter("slice_scatter", slice_scatter, {"axis": 0, "start": None, "stop": None, "step": 1}, unpromoted=()),
    _scatter("select_scatter", select_scatter, {"axis": 0, "index": 0}, unpromoted=(), weight=1),
    _scatter("diagonal_scatter", diagonal_scatter, {"offset": 0, "axis1": 0, "axis2": 1}, unpromoted=(), weight=1),
    *map(_segment, ("sum", "prod", "max", "min")),
]
