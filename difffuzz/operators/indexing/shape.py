"""Operators that repeat, turn, cut or mask an array."""

import functools
from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Shape
from difffuzz.exact import arrays
from difffuzz.exact.arrays import Axes, move
from difffuzz.exact.ball import Ball
from difffuzz.operators.indexing import places as p
from difffuzz.operators.indexing.updates import flat, written
from difffuzz.operators.validate import require

PARTS = ("first", "second", "third")


def roll(x: Ball, shift: int | Shape, axis: Axes) -> Ball:
    require(x.ndim > 0 or axis is None, "the array has no axes")
    require(axis is not None or isinstance(shift, int), "several shifts need their axes")
    return move(x, lambda a: np.roll(a, shift, axis))


def _repeated(x: Ball, counts: Array, axis: int | None) -> Ball:
    x, axis = (flat(x), 0) if axis is None else (x, p.one_axis(axis, x.ndim))
    require(counts.ndim < 2 and bool(np.all(counts >= 0)), "the counts must be a vector, with none negative")
    length = sum(np.broadcast_to(counts, x.shape[axis]).tolist())
    p.require_room((*x.shape[:axis], length, *x.shape[axis + 1 :]))
    return move(x, lambda a: np.repeat(a, counts, axis))


def repeat(x: Ball, repeats: int, axis: int | None) -> Ball:
    return _repeated(x, np.asarray(repeats), axis)


def repeat_each(x: Ball, counts: Ball, axis: int | None) -> Ball:
    return _repeated(x, p.integers(counts), axis)


def tile(x: Ball, repetitions: Shape) -> Ball:
    p.require_room((*x.shape, *repetitions))
    return move(x, lambda a: np.tile(a, repetitions))


def resize(x: Ball, shape: Shape) -> Ball:
    p.require_room(shape)
    require(x.mid.size > 0, "there is nothing to repeat")
    return p.picked(x, p.numbered(shape) % x.mid.size)


def broadcast_to(x: Ball, shape: Shape) -> Ball:
    p.require_room(shape)
    return arrays.broadcast(x, shape)


def _triangle(keeps: np.ufunc) -> Callable[..., Ball]:
    def reference(x: Ball, k: int) -> Ball:
        rows, columns = map(np.arange, x.shape[-2:])
        return arrays.where(keeps(columns - rows[:, None], k), x, x.lift(0))

    return reference


def diagonal(x: Ball, offset: int, axis1: int, axis2: int) -> Ball:
    return move(x, lambda a: np.diagonal(a, offset, axis1, axis2))


def diag_embed(x: Ball, offset: int, axis1: int, axis2: int) -> Ball:
    side = x.shape[-1] + abs(offset)
    p.require_room(shape := (*x.shape[:-1], side, side))
    matrices = written(x.lift(np.zeros(shape)), np.diagonal(p.numbered(shape), offset, -2, -1), x)
    return move(matrices, lambda a: np.moveaxis(a, (-2, -1), (axis1, axis2)))


def diagflat(x: Ball, k: int) -> Ball:
    return diag_embed(flat(x), k, 0, 1)


def diag(x: Ball, k: int) -> Ball:
    require(x.ndim in (1, 2), "it takes a vector or a matrix")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k, 0, 1)


def rot90(x: Ball, k: int, axes: tuple[int, int]) -> Ball:
    return move(x, lambda a: np.rot90(a, k, axes))


def moveaxis(x: Ball, source: int | Shape, destination: int | Shape) -> Ball:
    require(isinstance(source, int) == isinstance(destination, int), "both must be numbers, or both lists")
    return move(x, lambda a: np.moveaxis(a, source, destination))


def split(x: Ball, cuts: Shape | None, axis: int) -> tuple[Ball, ...]:
    """Split in three: at two cuts, or as evenly as can be."""
    require(cuts is None or len(cuts) == len(PARTS) - 1, "it makes two cuts")
    parts = np.array_split(p.numbered(x.shape), len(PARTS) if cuts is None else cuts, axis)
    return tuple(p.picked(x, part) for part in parts)


def sliding_window_view(x: Ball, size: int, step: int, axis: int) -> Ball:
    axis = p.one_axis(axis, x.ndim)
    require(0 < size <= x.shape[axis] and step > 0, "the window must fit, and move")
    starts = np.arange(0, x.shape[axis] - size + 1, step)
    p.require_room((*x.shape[:axis], len(starts), *x.shape[axis + 1 :], size))
    return move(x, lambda a: np.moveaxis(np.take(a, starts[:, None] + np.arange(size), axis), axis + 1, -1))


def kron(a: Ball, b: Ball) -> Ball:
    p.require_room((*a.shape, *b.shape))
    sides = list(zip(*((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))))
    blocks = arrays.reshape(a, tuple(n for outer, _ in sides for n in (outer, 1)))
    within = arrays.reshape(b, tuple(n for _, inner in sides for n in (1, inner)))
    # It may be formed as a matrix product, which adds each term to a zero.
    return arrays.reshape(blocks * within, tuple(outer * inner for outer, inner in sides)).either_zero()


_shape = functools.partial(p.record, "shape", weight=1)
PLANE = {"offset": 0, "axis1": -2, "axis2": -1}

OPERATORS = [
    _shape("roll", roll, {"shift": 1, "axis": None}, weight=1.5),
    _shape("repeat", repeat, {"repeats": 2, "axis": None}),
    _shape("repeat_each", repeat_each, {"axis": None}, unpromoted=(1,), ragged=True, aliases=("repeat_interleave",)),
    _shape("tile", tile, {"repetitions": (2,)}),
    _shape("resize", resize, {"shape": (3,)}),
    _shape("broadcast_to", broadcast_to, {"shape": (1,)}, aliases=("expand",), aliases_input="maybe"),
    _shape("tril", _triangle(np.less_equal), {"k": 0}, draw="triangle", weight=1.5),
    _shape("triu", _triangle(np.greater_equal), {"k": 0}, draw="triangle", weight=1.5),
    _shape("diagonal", diagonal, PLANE, aliases_input="maybe"),
    _shape("diag_embed", diag_embed, PLANE),
    _shape("diag", diag, {"k": 0}, aliases_input="maybe"),
    _shape("diagflat", diagflat, {"k": 0}),
    _shape("rot90", rot90, {"k": 1, "axes": (0, 1)}, aliases_input="maybe"),
    _shape("moveaxis", moveaxis, {"source": 0, "destination": -1}, aliases=("movedim",), aliases_input="always"),
    _shape(
        "split", split, {"cuts": None, "axis": 0},
        results=PARTS, aliases=("array_split", "tensor_split"), aliases_input="maybe",
    ),
    _shape(
        "sliding_window_view", sliding_window_view, {"size": 1, "step": 1, "axis": -1}, weight=1.5,
        aliases_input="maybe",
    ),
    _shape("kron", kron, {}, weight=1.5),
]  # fmt: skip
