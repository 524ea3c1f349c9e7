"""`vmap` is a loop. So a case under it is the case without it, with a row for each member of the batch."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from difffuzz.case.edit import repoint, substitute
from difffuzz.case.model import Case, Data, Outcome, Shape, View


def unbatched(case: Case) -> tuple[Case, Shape]:
    """Return the case without its `vmap`s, and the lengths of the batch axes, the outermost first."""
    lengths = []
    while (at := _outermost_vmap(case)) is not None:
        outer = case.transforms[at]
        axes = dict(zip(outer.over, outer.axes))
        if any(axes.get(view) != 0 for each in case.transforms[at + 1 :] for view in (*each.over, *each.seeds)):
            raise ValueError("a vmap inside a derivative must map all that is varied along its first axis")
        (length,) = {view.shape[axis] for view, axis in axes.items()}
        members = {view: _members(case, view, axes.get(view), length) for view in case.views}
        case = substitute(replace(case, transforms=case.transforms[:at] + case.transforms[at + 1 :]), members)
        lengths.append(length)
    return case, tuple(lengths)


def member(case: Case, number: int) -> Case:
    """Return one of the calls that the outermost `vmap` stands for, in the layout that it has there."""
    at = _outermost_vmap(case)
    assert at is not None
    outer = case.transforms[at]
    views = {
        view: replace(view.without_axis(axis), offset=view.offset + number * view.strides[axis])
        for view, axis in zip(outer.over, outer.axes)
    }
    return repoint(replace(case, transforms=case.transforms[:at] + case.transforms[at + 1 :]), views)


def batch_lengths(case: Case) -> Shape:
    """Return the lengths of the batch axes, the outermost first."""
    if (at := _outermost_vmap(case)) is None:
        return ()
    outer = case.transforms[at]
    return outer.over[0].shape[outer.axes[0]], *batch_lengths(member(case, 0))


def _outermost_vmap(case: Case) -> int | None:
    return max((at for at, each in enumerate(case.transforms) if each.kind == "vmap"), default=None)


def _members(case: Case, view: View, axis: int | None, length: int) -> Data:
    values = case.read(view)
    if axis is None:
        return Data(case.dtype_of(view), values.repeat(length, 0))
    values = np.moveaxis(values, axis + 1, 1)
    return Data(case.dtype_of(view), values.reshape(case.rows * length, *values.shape[2:]))


def member_shape(case: Case, view: View) -> Shape:
    """Return the shape that the call itself sees."""
    shape = list(view.shape)
    for each in reversed(case.transforms):
        if each.kind == "vmap" and view in each.over:
            del shape[each.axes[each.over.index(view)]]
    return tuple(shape)


def unbatched_outcome(outcome: Outcome, lengths: Shape) -> Outcome | None:
    """Return the outcome with a row for each member, or None if a result lacks the batch axes."""
    if any(values.shape[1 : 1 + len(lengths)] != lengths for _, values in outcome.outputs):
        return None
    count = math.prod(lengths)
    rows = tuple(row * count + member for row in outcome.rows for member in range(count))
    outputs = (Data(dtype, got.reshape(len(rows), *got.shape[1 + len(lengths) :])) for dtype, got in outcome.outputs)
    baseline = outcome.baseline and unbatched_outcome(outcome.baseline, lengths)
    return replace(outcome, rows=rows, outputs=tuple(outputs), baseline=baseline)
