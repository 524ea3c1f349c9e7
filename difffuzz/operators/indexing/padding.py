"""Padding, with an operator for each mode. `widths` has a count before and one after for each of the last axes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, REAL, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import flip, take
from difffuzz.exact.ball import Ball
from difffuzz.operators.indexing import places as p
from difffuzz.operators.reductions import standard, statistics
from difffuzz.operators.rows import unchanged
from difffuzz.operators.validate import require

Fold = Callable[[Array, int], Array]  # From positions on the endless axis, and its length, to positions in it.
Margin = Callable[..., Ball]  # From an array, an axis and a width, what goes before the array.
MOST_TURNS = 8  # Of an odd reflection. Each triples the bound.


def _sides(x: Ball, widths: Shape, negative: bool = False) -> Iterator[tuple[int, int, int]]:
    """Return each padded axis with its two widths."""
    require(len(widths) % 2 == 0 and 0 < len(widths) <= 2 * x.ndim, "each of the last axes needs two widths")
    first = x.ndim - len(widths) // 2
    sides = list(zip(range(first, x.ndim), widths[::2], widths[1::2]))
    require(negative or min(widths) >= 0, "a width is negative")
    p.require_room((*x.shape[:first], *(x.shape[axis] + before + after for axis, before, after in sides)))
    return iter(sides)


def pad(x: Ball, widths: Shape, value: float) -> Ball:
    """Pad with a constant. A negative width cuts."""
    for axis, before, after in _sides(x, widths, negative=True):
        require(x.shape[axis] + min(before, 0) + min(after, 0) >= 0, "it cuts more than there is")
    return pad_interior(x, widths, (0,) * (len(widths) // 2), value)


def pad_interior(x: Ball, widths: Shape, gaps: Shape, value: float) -> Ball:
    """Pad as XLA does: `gaps` go between the elements first, and a negative width then cuts."""
    require(len(widths) == 2 * len(gaps) <= 2 * x.ndim, "each of the last axes needs two widths and a gap")
    places = p.numbered(x.shape)
    for axis, before, after, gap in zip(range(x.ndim - len(gaps), x.ndim), widths[::2], widths[1::2], gaps):
        require(gap >= 0, "a gap is negative")
        length = x.shape[axis]
        total = before + length + gap * max(length - 1, 0) + after
        p.require_room((*places.shape[:axis], total, *places.shape[axis + 1 :]))
        positions, between = np.divmod(np.arange(total) - before, gap + 1)
        positions = p.resolved(np.where(between, -1, positions), length, "fill", from_the_end=False)
        places = np.take(p.with_spare(places, axis), positions, axis)
    return p.picked_or(x, places, p.number(x, value))


def _mirrored(positions: Array, period: int, last: int) -> Array:
    return np.minimum(positions % period, last - positions % period)


FOLDS: dict[str, Fold] = {
    "edge": lambda at, length: np.clip(at, 0, length - 1),
    "reflect": lambda at, length: _mirrored(at, max(2 * length - 2, 1), 2 * length - 2),
    "symmetric": lambda at, length: _mirrored(at, 2 * length, 2 * length - 1),
    "wrap": lambda at, length: at % length,
}


def _folding(fold: Fold) -> Callable[..., Ball]:
    """Make the reference of a mode that pads with copies of elements."""

    def reference(x: Ball, widths: Shape) -> Ball:
        # Nothing says whether a negative width cuts before the other end is padded, or after.
        early = late = p.numbered(x.shape)
        for axis, before, after in _sides(x, widths, negative=True):
            length, skipped = x.shape[axis], max(-before, 0)
            left = length - skipped - max(-after, 0)
            if before or after:
                require(left > 0, "there is nothing to pad with")
                positions = np.arange(-before, length + after)
                early = np.take(early, skipped + fold(positions - skipped, left), axis)
                late = np.take(late, fold(positions, length), axis)
        return p.picked(x, late).undefined_at(early != late)

    return reference


def _computing(margin: Margin, rounds: bool = True) -> Callable[..., Ball]:
    """Make the reference of a mode that computes its margins."""

    def reference(x: Ball, widths: Shape, **params: Any) -> Ball:
        """Pad axis by axis, so a corner is worked out from the margins of the axes before."""
        require(x.math.floating or not rounds, "it pads only floats")
        for axis, before, after in _sides(x, widths):
            require(x.shape[axis] > 0 or not (before or after), "there is nothing to pad with")
            start = [margin(x, axis, before, **params)] if before else []
            end = [flip(margin(flip(x, axis), axis, after, **params), axis)] if after else []
            x = arrays.concatenate([*start, x, *end], axis)
        return x

    return reference


def _statistic(reduce: Callable[[Ball, int, bool], Ball]) -> Margin:
    """Make a margin that repeats a statistic of the first `stat_length` elements."""

    def margin(x: Ball, axis: int, width: int, stat_length: int | None) -> Ball:
        require(stat_length is None or stat_length > 0, "a statistic needs an element")
        value = reduce(take(x, np.arange(x.shape[axis])[:stat_length], axis), axis, True)
        return take(value, np.zeros(width, int), axis)

    return margin


def _median(x: Ball, axis: int, keepdims: bool) -> Ball:
    """Return the median, with the gradient of the one or two elements in the middle."""
    middle = np.arange((x.shape[axis] - 1) // 2, x.shape[axis] // 2 + 1)
    mean = standard.mean(take(standard.sort(x, axis, False, True), middle, axis), axis, keepdims)
    return replace(statistics.median(x.constant(), axis, keepdims), parents=mean.parents)


def _ramp(x: Ball, axis: int, width: int, end: float) -> Ball:
    """Ramp from `end` to the edge, as a weighted mean or as so many steps. A step may have underflowed."""
    edge, start = take(x, np.zeros(1, int), axis), p.number(x, end)
    steps = np.arange(width).reshape(-1, *(1,) * (x.ndim - 1 - axis))
    ramp = start + (edge - start) * f.within(x.lift(steps) / x.math.exactly(width), 4)
    ramp = ramp.widened(4 * x.math.unit * np.abs(start.mid) + width * x.math.tiny)
    return ramp.undecided(~np.isfinite(edge.mid)).either_zero()


def _odd(x: Ball, axis: int, width: int, symmetric: bool) -> Ball:
    """Mirror in the edge's position and value. What is wider than the array is mirrored again, in the new edge."""
    length = x.shape[axis]
    skip = int(not symmetric)
    require(length > 1 and width <= MOST_TURNS * (length - skip), "the axis is too short")
    while (missing := width + length - x.shape[axis]) > 0:
        doubled = arrays.stored(2 * take(x, np.zeros(1, int), axis), x.math)
        mirrored = doubled - take(x, skip + np.arange(min(missing, length - skip))[::-1], axis)
        mirrored = arrays.stored(mirrored, x.math)
        x = arrays.concatenate([mirrored.undecided(~np.isfinite(mirrored.mid)), x], axis)
    return replace(take(x, np.arange(width), axis), signed=False)


def _padding(name: str, reference: Callable[..., Ball], params: dict[str, Any], **fields: Any) -> Operator:
    fields = {"draw": "padded", "row_rule": unchanged, **fields}
    return p.record("padding", name, reference, {"widths": (1, 1), **params}, **fields)


def _by_statistic(name: str, reduce: Callable[[Ball, int, bool], Ball], dtypes: tuple[str, ...]) -> Operator:
    reference = _computing(_statistic(reduce), rounds=dtypes != REAL)
    return _padding(f"pad_{name}", reference, {"stat_length": None}, dtypes=dtypes, weight=1)


OPERATORS = [
    _padding("pad", pad, {"value": 0}, weight=2, aliases=("pad_constant",)),
    _padding("pad_interior", pad_interior, {"gaps": (0,), "value": 0}, draw="pad_interior"),
    _padding("pad_edge", _folding(FOLDS["edge"]), {}, weight=2, aliases=("pad_replicate",)),
    _padding("pad_reflect", _folding(FOLDS["reflect"]), {}, weight=2),
    _padding("pad_symmetric", _folding(FOLDS["symmetric"]), {}, weight=1),
    _padding("pad_wrap", _folding(FOLDS["wrap"]), {}, aliases=("pad_circular",)),
    _padding("pad_odd", _computing(_odd), {"symmetric": False}, dtypes=FLOATS + COMPLEX, weight=1),
    _padding("pad_linear_ramp", _computing(_ramp), {"end": 0}, dtypes=FLOATS, weight=1),
    _by_statistic("maximum", arrays.largest, REAL),
    _by_statistic("minimum", functools.partial(arrays.largest, sign=-1), REAL),
    _by_statistic("mean", standard.mean, FLOATS + COMPLEX),
    _by_statistic("median", _median, FLOATS),
]
