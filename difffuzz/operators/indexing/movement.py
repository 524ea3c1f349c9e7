"""Operators that only move elements, so that every bit of the result is prescribed."""

import functools

import numpy as np

from difffuzz.case.model import Shape
from difffuzz.exact import arrays
from difffuzz.exact.arrays import move
from difffuzz.exact.ball import Ball
from difffuzz.operators.indexing.places import record


def sliced(x: Ball, axis: int, start: int | None, stop: int | None, step: int | None) -> Ball:
    (place,) = arrays.axes_of(axis, x.ndim)
    return move(x, lambda a: a[(*[slice(None)] * place, slice(start, stop, step))])


def concat(*parts: Ball, axis: int) -> Ball:
    return arrays.concatenate(parts, axis)


def stack(*parts: Ball, axis: int) -> Ball:
    return arrays.concatenate([move(part, lambda a: np.expand_dims(a, axis)) for part in parts], axis)


def permute_dims(x: Ball, axes: Shape | None) -> Ball:
    return move(x, lambda a: np.transpose(a, axes))


def take(x: Ball, indices: Ball, axis: int | None) -> Ball:
    """Pick elements along an axis. An index out of range has no answer: numpy and torch raise, and JAX fills in."""
    if indices.math.floating or indices.ndim != 1:
        raise ValueError("the indices must be a vector of integers")
    length, places = arrays.count(x, axis), indices.mid.astype(np.int64)
    outside = (places < -length) | (places >= length)
    taken = arrays.take(x, np.where(outside, 0, places), axis)
    along = outside if axis is None else outside.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    return taken.undefined_at(np.broadcast_to(along, taken.shape))


def copy(x: Ball) -> Ball:
    return move(x, np.asarray)


def zeros_like(x: Ball) -> Ball:
    return x.math.exactly(np.zeros(x.shape, x.mid.dtype))


_movement = functools.partial(record, "movement")
OPERATORS = [
    _movement(
        "slice", sliced, {"axis": 0, "start": None, "stop": None, "step": None}, draw="sliced", aliases_input="always",
    ),
    _movement("concat", concat, {"axis": 0}, weight=3, aliases=("concatenate", "cat"), float8=True),
    _movement("stack", stack, {"axis": 0}, weight=2),
    _movement("reshape", arrays.reshape, {"shape": (-1,)}, aliases_input="maybe"),
    _movement("permute_dims", permute_dims, {"axes": None}, weight=1, aliases=("permute",), aliases_input="always"),
    _movement("flip", arrays.flip, {"axis": None}, float8=True, aliases_input="maybe"),
    _movement("take", take, {"axis": None}, weight=2, unpromoted=(1,), aliases=("index_select",), float8=True),
    _movement("copy", copy, {}, draw="unary", arity=1, weight=2, aliases=("clone",), float8=True),
    _movement("zeros_like", zeros_like, {}, draw="unary", arity=1, derivatives=0),
]  # fmt: skip
