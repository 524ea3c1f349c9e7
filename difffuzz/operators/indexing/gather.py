"""Operators that read elements at indices or under a mask, and that find or encode indices."""

import functools
from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import FLOATS, INTEGERS, Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.ball import Ball, link
from difffuzz.operators.indexing import places as p
from difffuzz.operators.indexing.updates import combined, flat
from difffuzz.operators.reductions.standard import indices, share
from difffuzz.operators.validate import require


def _filled(x: Ball, places: Array, mode: str, fill: float | None) -> Ball:
    """Pick elements, with `fill` for an index out of range."""
    # Without one, JAX gives NaN, or the end of the dtype's range that is furthest from zero.
    require(fill is None or mode == "fill", "only the mode fill has a fill")
    if fill is not None:
        return p.picked_or(x, places, p.number(x, fill))
    return p.picked_or(x, places, x.math.exactly(np.nan if x.math.floating else max(limits(x.math.dtype), key=abs)))


def gather(x: Ball, index: Ball, axis: int) -> Ball:
    return p.picked(x, p.along_a_corner(x.shape, index, axis))


def take_along_axis(x: Ball, index: Ball, axis: int | None, mode: str, fill: float | None) -> Ball:
    require(mode != "wrap", "there is no mode wrap")
    return _filled(x, p.along(x.shape, index, axis, mode), mode, fill)


def _take(mode: str) -> Callable[..., Ball]:
    def reference(x: Ball, index: Ball, axis: int | None, fill: float | None = None) -> Ball:
        return _filled(x, p.taken(x.shape, index, axis, mode, from_the_end=mode != "clip"), mode, fill)

    return reference


def getitem(x: Ball, *index: Ball, pattern: str, mode: str, fill: float | None, unique: bool) -> Ball:
    return _filled(x, p.subscripted(x.shape, index, pattern, mode, unique), mode, fill)


def getitem_mask(x: Ball, mask: Ball) -> Ball:
    require(mask.ndim > 0 and mask.shape == x.shape[: mask.ndim], "the mask must have the array's first axes")
    return arrays.move(x, lambda a: a[p.truths(mask)])


def masked_select(x: Ball, mask: Ball) -> Ball:
    places, chosen = np.broadcast_arrays(p.numbered(x.shape), p.truths(mask))
    return p.picked(x, places[chosen])


def dynamic_slice(x: Ball, starts: Ball, sizes: Shape) -> Ball:
    return p.picked(x, p.window(x.shape, starts, sizes))


def _is_padding(weight: Ball, index: Ball, padding_idx: int | None) -> Array:
    require(weight.ndim == 2, "the weight must be a matrix")
    return p.integers(index) == (-1 if padding_idx is None else p.resolved(np.asarray(padding_idx), weight.shape[0]))


def embedding(weight: Ball, index: Ball, padding_idx: int | None, scale_grad_by_freq: bool) -> Ball:
    """Pick rows of the weight."""
    # Both parameters change only what flows back. That is then no derivative, and says nothing of forward mode.
    padding, positions = _is_padding(weight, index, padding_idx)[..., None], p.integers(index)
    rows = p.picked(weight, p.taken(weight.shape, index, 0, "raise", from_the_end=False))
    counts = np.bincount(positions.ravel())[positions][..., None] if scale_grad_by_freq else np.asarray(1)

    def back(g: Ball) -> Ball:
        scaled = share(g.constant(), counts) if scale_grad_by_freq else g.constant()
        kept = arrays.where(padding, g.lift(0), scaled)
        return replace(kept, parents=link((g, lambda h: p.unsure_at(h, padding | (counts > 1)))))

    return replace(rows, parents=link((rows, back)))


def embedding_bag(
    weight: Ball, index: Ball, offsets: Ball | None = None, scales: Ball | None = None, *,
    mode: str, include_last_offset: bool, padding_idx: int | None, scale_grad_by_freq: bool,
) -> Ball:  # fmt: skip
    """Reduce the rows of an embedding bag by bag. Padding is left out, and an empty bag gives zeros."""
    require(mode in ("sum", "mean", "max"), f"there is no mode {mode}")
    require(scales is None or (mode == "sum" and scales.shape == index.shape), "only a sum has a weight for each index")
    require(not (scale_grad_by_freq and mode == "max"), "a maximum's gradient is not scaled")
    bags, count = _bags(index, offsets, include_last_offset)
    rows = embedding(weight, flat(index), None, scale_grad_by_freq)
    rows = rows if scales is None else rows * arrays.reshape(scales, (index.mid.size, 1))
    kept = ~_is_padding(weight, flat(index), padding_idx)
    rows, places = arrays.move(rows, lambda a: a[kept]), p.numbered((count, weight.shape[1]))[bags[kept]]
    if mode == "max":
        return combined(weight.lift(np.zeros((count, weight.shape[1]))), places, rows, "max", include_self=False)
    sums = arrays.reshape(arrays.scattered(rows, places, count * weight.shape[1]), (count, weight.shape[1]))
    return sums if mode == "sum" else share(sums, np.maximum(np.bincount(bags[kept], minlength=count), 1)[:, None])


def _bags(index: Ball, offsets: Ball | None, include_last_offset: bool) -> tuple[Array, int]:
    """Return the bag of each index, and how many bags there are."""
    if offsets is None:
        require(index.ndim == 2 and not include_last_offset, "without offsets, each row of the index is a bag")
        return np.repeat(np.arange(index.shape[0]), index.shape[1]), index.shape[0]
    require(index.ndim == offsets.ndim == 1, "the index and the offsets must be vectors")
    edges = p.integers(offsets) if include_last_offset else np.append(p.integers(offsets), index.shape[0])
    require(len(edges) > 1 and (edges[0], edges[-1]) == (0, index.shape[0]), "the bags must hold every index")
    return np.repeat(np.arange(len(edges) - 1), np.diff(edges)), len(edges) - 1


def one_hot(x: Ball, classes: int, axis: int, mode: str) -> Ball:
    require(classes > 0 and mode in ("raise", "fill"), "it needs a class, and the mode raise or fill")
    p.require_room((*x.shape, classes))
    hot = p.resolved(p.integers(x), classes, mode, from_the_end=False)[..., None] == np.arange(classes)
    return indices(np.moveaxis(hot, -1, axis).astype(np.int64), x)


def argwhere(x: Ball) -> Ball:
    return indices(np.argwhere(x.mid != 0), x)


def nonzero_static(x: Ball, size: int, fill: int) -> Ball:
    require(x.ndim > 0, "the array has no axes")
    p.require_room((size, x.ndim))
    found = np.argwhere(x.mid != 0)[:size]
    return indices(np.pad(found, ((0, size - len(found)), (0, 0)), constant_values=fill), x)


_gather = functools.partial(p.record, "gathering", unpromoted=(1,))
_finding = functools.partial(p.record, "gathering", result="index", derivatives=0, weight=1)
OUTSIDE = {"mode": "raise", "fill": None}
EMBEDDING = {"padding_idx": None, "scale_grad_by_freq": False}

OPERATORS = [
    _gather("gather", gather, {"axis": 0}, weight=2),
    _gather("take_along_axis", take_along_axis, {"axis": -1, **OUTSIDE}, weight=2, aliases=("take_along_dim",)),
    _gather("take_clip", _take("clip"), {"axis": None}, draw="take_outside", weight=1),
    _gather("take_wrap", _take("wrap"), {"axis": None}, draw="take_outside", weight=1),
    _gather("take_fill", _take("fill"), {"axis": None, "fill": None}, draw="take_outside", weight=1),
    _gather(
        "getitem", getitem, {"pattern": "i", **OUTSIDE, "unique": False}, unpromoted=(1, 2, 3), weight=3,
        aliases_input="maybe",
    ),
    _gather("getitem_mask", getitem_mask, {}, ragged=True, weight=1),
    _gather("masked_select", masked_select, {}, ragged=True, weight=1),
    _gather("dynamic_slice", dynamic_slice, {"sizes": (1,)}, aliases_input="maybe"),
    _gather("embedding", embedding, EMBEDDING, weight=2),
    _gather(
        "embedding_bag", embedding_bag, {"mode": "mean", "include_last_offset": False, **EMBEDDING},
        dtypes=FLOATS, unpromoted=(1, 2), weight=4,
    ),
    _finding("one_hot", one_hot, {"classes": 10, "axis": -1, "mode": "raise"}, dtypes=INTEGERS),
    _finding("argwhere", argwhere, {}, draw="sparse", ragged=True, aliases=("nonzero",)),
    _finding("nonzero_static", nonzero_static, {"size": 1, "fill": -1}),
]  # fmt: skip
