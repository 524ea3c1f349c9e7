"""Ways to build a case, and to derive one case from another."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import STORAGE, Array, cast
from difffuzz.case.model import Case, Data, Shape, View, packed_strides

CANARY = 77


def lay(view: View, data: Data, tail: int = 0) -> Data:
    """A buffer in which `view` shows `data`. The gaps, and `tail` more elements, hold canaries."""
    rows = len(data.values)
    if view.packed and not tail:
        return Data(data.dtype, np.ascontiguousarray(data.values).reshape(rows, view.size))
    buffer = np.full((rows, view.span()[1] + tail), cast(CANARY, data.dtype), STORAGE[data.dtype])
    view.over(buffer)[...] = data.values
    return Data(data.dtype, buffer)


def repoint(case: Case, views: Mapping[View, View]) -> Case:
    """Swap views for others, and drop the buffers that are then unused."""
    new = {old: views.get(old, old) for old in case.views}
    kept = list(dict.fromkeys(view.buffer for view in new.values()))
    moved: dict[Any, View] = {old: replace(view, buffer=kept.index(view.buffer)) for old, view in new.items()}
    calls = tuple(
        replace(call, args=tuple(moved.get(arg, arg) for arg in call.args), out=moved.get(call.out))
        for call in case.calls
    )
    transforms = tuple(
        each._replace(over=tuple(moved[v] for v in each.over), seeds=tuple(moved[v] for v in each.seeds))
        for each in case.transforms
    )
    buffers = tuple(case.buffers[i] for i in kept)
    return replace(case, buffers=buffers, calls=calls, transforms=transforms)


def rebuffer(case: Case, operands: Mapping[View, tuple[View, Data]]) -> Case:
    """Swap views for others, each on a new buffer."""
    views = {old: replace(view, buffer=len(case.buffers) + i) for i, (old, (view, _)) in enumerate(operands.items())}
    return repoint(replace(case, buffers=(*case.buffers, *(buffer for _, buffer in operands.values()))), views)


def substitute(case: Case, operands: Mapping[View, Data]) -> Case:
    """Swap views for contiguous operands with these values, of any shape."""
    swaps = {}
    for old, data in operands.items():
        shape = data.values.shape[1:]
        view = View(0, shape, packed_strides(shape), scalar="" if shape else old.scalar)
        swaps[old] = view, lay(view, data)
    return rebuffer(case, swaps)


def contiguous(case: Case, views: Collection[View] | None = None) -> Case:
    """Give these views, or all, a packed buffer of their own."""
    return substitute(case, {v: Data(case.dtype_of(v), case.read(v)) for v in (case.views if views is None else views)})


def as_function(case: Case) -> Case:
    """A program's writes are a part of it, and stay."""
    return case if case.writes else repoint(with_call(case, form="function", out=None), {})


def with_call(case: Case, **changes: Any) -> Case:
    return replace(case, calls=(*case.calls[:-1], replace(case.call, **changes)))


def with_values(case: Case, view: View, values: Array) -> Case:
    """Other values in the same layout."""
    dtype, old = case.buffers[view.buffer]
    new = old.copy()
    view.over(new)[...] = cast(values, dtype)
    return replace(case, buffers=(*case.buffers[: view.buffer], Data(dtype, new), *case.buffers[view.buffer + 1 :]))


def distinct_rows(case: Case) -> Case:
    """Small operands often come out alike, and a repeated case proves nothing new."""
    if case.rows == 1 or case.elements > 32:
        return case
    rows = {key: row for row, key in enumerate(map(bytes, _row_bytes(case)))}
    return case if len(rows) == case.rows else case.take(sorted(rows.values()))


def equal_rows(case: Case) -> list[tuple[Case, int]]:
    """Each run of equal rows as one row, with its length."""
    keys = _row_bytes(case)
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(1))).tolist()
    return [(case.take([start]), count) for start, count in zip(starts, np.diff(starts, append=case.rows).tolist())]


def _row_bytes(case: Case) -> Array:
    return np.concatenate([values.view(np.uint8) for _, values in case.buffers], axis=1)


def with_fixed_scalars(case: Case) -> Case:
    """Every row takes the first row's scalars."""
    for view in case.inputs:
        case = with_values(case, view, case.read(view)[0]) if view.scalar else case
    return case


def retyped(case: Case, old: str, new: str) -> Case:
    """The arrays of one dtype cast to another."""
    if case.call.operator.creates:
        case = with_call(case, params={**case.call.params, "dtype": new})
    numbers = {view.buffer for view in case.views if view.scalar == "python"}
    buffers = tuple(
        Data(new, cast(data.values, new)) if data.dtype == old and i not in numbers else data
        for i, data in enumerate(case.buffers)
    )
    return replace(case, buffers=buffers)


def relaid(view: View, shape: Shape) -> View:
    """The same order of axes and the same gaps, for another shape."""
    strides, old, new = [0] * len(shape), 0, 0
    stored = (axis for axis, stride in enumerate(view.strides) if stride)
    for axis in sorted(stored, key=lambda axis: (view.strides[axis], view.shape[axis] > 1, -axis)):
        strides[axis] = new + max(view.strides[axis] - old, 0)
        old, new = view.strides[axis] * view.shape[axis], strides[axis] * shape[axis]
    return replace(view, shape=shape, strides=tuple(strides))


def with_params(case: Case, **params: Any) -> Case:
    return replace(case, calls=(replace(case.call, params={**case.call.params, **params}),))


def element_at(case: Case, view: View, index: Shape | None) -> np.generic:
    """The element of an operand that goes into an elementwise result at `index`, or its first."""
    aligned = (0,) * len(view.shape) if index is None else index[len(index) - len(view.shape) :]
    element: np.generic = case.read(view)[(0, *(min(at, size - 1) for at, size in zip(aligned, view.shape)))]
    return element


def one_element(case: Case, index: Shape | None, copies: int = 1) -> Case:
    """An elementwise case cut to one element, or to a flat run of copies of it. Scalars and 0-d operands stay."""
    return substitute(
        case,
        {
            view: Data(case.dtype_of(view), np.full((1, copies), element_at(case, view, index)))
            for view in case.views
            if view.shape
        },
    )
