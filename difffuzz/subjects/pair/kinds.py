"""Kinds of value that an example shows, such as unit rows or a permutation. Cases vary an argument within its kinds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, INTEGERS, Array, cast

FEWEST = 3  # Elements in a row. A shorter one is of most kinds by chance.


class Kind(NamedTuple):
    name: str
    shows: Callable[[Array], bool]  # Whether an example is large and varied enough for it to be no accident.
    fit: Callable[[Array, Array], Array]  # Makes values of this kind, given the example. Such values stay as they are.
    dtypes: tuple[str, ...] = (*FLOATS, *INTEGERS, "bool")
    square: bool = False  # The last two axes must stay equal.


def kinds_of(example: Array, dtype: str) -> tuple[str, ...]:
    """Name the kinds that an example is of."""
    possible = (each for each in KINDS.values() if dtype in each.dtypes and example.size and each.shows(example))
    return tuple(each.name for each in possible if _is_near(each.fit(example, example), example, dtype))


def fitted(values: Array, kinds: tuple[str, ...], example: Array, dtype: str) -> Array:
    """Make values of these kinds. Those that already are, but for rounding, keep their bits."""
    for name in kinds if values.size else ():
        if not _is_near(made := KINDS[name].fit(values, example), values, dtype):
            values = cast(made, dtype)
    return values


def _is_near(one: Array, other: Array, dtype: str) -> bool:
    slack = 4 * FORMATS[dtype].unit + 1e-5 if dtype in FORMATS else 0
    return bool(np.allclose(one, other, slack, 0))


def _has_rows(example: Array) -> bool:
    return bool(example.ndim and example.shape[-1] >= FEWEST)


def _is_square(example: Array) -> bool:
    return example.ndim > 1 and _has_rows(example) and example.shape[-2] == example.shape[-1] and _varies(example)


def _varies(values: Array) -> bool:
    return bool((values != values.flat[0]).any())


def _may_be_sorted(example: Array) -> bool:
    """Few values rise by chance, but hardly from 0, as offsets do."""
    return example.ndim == 1 and _has_rows(example) and (example.size > 5 or example[0] == 0) and _varies(example)


def _sorted(values: Array, example: Array) -> Array:
    made = np.sort(values)
    return np.where(np.arange(made.size), made, 0) if example[0] == 0 and example.dtype.kind in "iu" else made


def _normalized(values: Array, power: int) -> Array:
    values = np.where(np.isfinite(values), values, 0).astype(float)
    values = values + ~np.any(values, -1, keepdims=True)
    return values / np.linalg.norm(values, power, -1, keepdims=True)


def _one_hot(values: Array, _: Array) -> Array:
    return np.arange(values.shape[-1]) == values.argmax(-1)[..., None]


def _ranks(values: Array, _: Array) -> Array:
    return values.argsort(-1, kind="stable").argsort(-1)


def _triangles(length: int) -> Iterator[Array]:
    """Mark what lies below the diagonal, on it and above it."""
    side = np.sign(np.arange(length) - np.arange(length)[:, None])
    return (side == each for each in (-1, 0, 1))


def _has_a_constant_triangle(example: Array) -> bool:
    return _is_square(example) and not all(_varies(example[..., each]) for each in _triangles(example.shape[-1]))


def _triangular(values: Array, example: Array) -> Array:
    for ours, theirs in zip(_triangles(values.shape[-1]), _triangles(example.shape[-1])):
        values = values if _varies(part := example[..., theirs]) else np.where(ours, part.flat[0], values)
    return values


def _symmetric(values: Array, _: Array) -> Array:
    return np.where(np.tri(values.shape[-1], dtype=bool), values, values.swapaxes(-1, -2))


def _definiteness(matrices: Array) -> Array:
    """Return the least eigenvalue of each symmetric matrix, as a share of the largest magnitude among them."""
    eigenvalues = np.linalg.eigvalsh(np.nan_to_num(matrices.astype(float), posinf=0, neginf=0))
    return eigenvalues[..., 0] / np.maximum(np.abs(eigenvalues).max(-1), 1e-300)


def _positive_definite(values: Array, example: Array) -> Array:
    """Raise the diagonal above the rest of its row, unless the matrices are about as definite as the example's."""
    if _definiteness(values).min() > _definiteness(example).min() / 16:
        return values
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    shift = 2 * np.abs(values).sum(-1).max(-1)[..., None, None]
    return _symmetric(values, example) + np.eye(values.shape[-1]) * np.where(shift, shift, 1)


def _is_positive_definite(example: Array) -> bool:
    return _is_square(example) and np.allclose(example, example.swapaxes(-1, -2)) and _definiteness(example).min() > 0


_KINDS = (
    Kind("permutations", _has_rows, _ranks, ("int32", "int64")),
    Kind("sorted", _may_be_sorted, _sorted),
    Kind("one-hot rows", lambda x: _has_rows(x) and x.ndim > 1, _one_hot),
    Kind("triangular", _has_a_constant_triangle, _triangular, square=True),
    Kind("symmetric", _is_square, _symmetric, square=True),
    Kind("positive definite", _is_positive_definite, _positive_definite, tuple(FLOATS), square=True),
    Kind("rows that add up to 1", _has_rows, lambda x, _: _normalized(np.abs(x), 1), tuple(FLOATS)),
    Kind("rows of length 1", _has_rows, lambda x, _: _normalized(x, 2), tuple(FLOATS)),
)
KINDS = {each.name: each for each in _KINDS}


def levels_of(example: Array, name: str) -> tuple[float, float] | None:
    """Return a mask's two values: the one that hides, and the one that keeps. None for any other array."""
    values, is_called_so = np.unique(example.ravel()[:4096]), "mask" in name.lower()
    if values.size > 2 or example.dtype.kind == "c" or not (example.size > 8 or is_called_so):
        return None
    values = np.unique(example)
    if is_called_so and values.tolist() == [1]:  # As a tokenizer gives it for one sentence.
        return 0, 1
    return (values[0], values[1]) if values.size == 2 else None


def as_a_mask(values: Array, levels: tuple[float, float], example: Array) -> Array:
    """Give each element one of a mask's values. If no row of the example is all hidden, neither is one of these."""
    hides, keeps = levels
    kept = values != hides
    if values.ndim > 1 and values.size and example.dtype != bool and (example != hides).any(-1).all():
        kept[..., -1] |= ~kept.any(-1)
    return np.where(kept, keeps, hides)


def as_offsets(values: Array, end: int, example: Array) -> Array:
    """Make sorted values end at `end`. They rise at each step if the example's do, so no sequence is empty."""
    steps = np.arange(values.size) + (example[0] > 0) if (np.diff(example) > 0).all() else np.zeros(values.size, int)
    room = np.maximum.accumulate(np.clip(values - steps, 0, end - steps[-1]))
    return np.append((room + steps)[:-1], end)
