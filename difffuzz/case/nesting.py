"""Puts a call under transforms, and takes them off again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import Array, cast
from difffuzz.case.edit import buffer_for, substitute, without_unused_buffers
from difffuzz.case.model import Case, Data, Shape, Transform, TransformKind, View, packed_strides

Seeds = Callable[[Shape], Array]  # The values of a tangent or a cotangent, for each row.


def with_transforms(case: Case, transforms: Sequence[Transform]) -> Case:
    return without_unused_buffers(replace(case, transforms=mapping_what_is_left(case, transforms)))


def mapping_what_is_left(case: Case, transforms: Sequence[Transform]) -> tuple[Transform, ...]:
    """Return the transforms without the mapped views that are gone, and without any `vmap` that then maps none."""
    views = {*case.inputs, *(seed for each in transforms for seed in each.seeds)}
    kept = []
    for at, each in enumerate(transforms):
        axes = {view: axis for view, axis in zip(each.over, each.axes) if view in views}
        if each.kind != "vmap":
            kept.append(each)
        elif axes.keys() - later_seeds(transforms, at):
            kept.append(mapping(axes))
    return tuple(kept)


def mapping(axes: Mapping[View, int]) -> Transform:
    """Make a `vmap` over one axis of each of these views."""
    return Transform("vmap", tuple(axes), (), tuple(axes.values()))


def later_seeds(transforms: Sequence[Transform], at: int) -> list[View]:
    """Return the seeds of the transforms outside the one at this place in the nest."""
    return [seed for each in transforms[at + 1 :] for seed in each.seeds]


def differentiated(case: Case, kind: TransformKind, over: Sequence[View], result: Shape, seeds: Seeds) -> Case:
    """Take one more derivative of a case without `vmap`, whose plain call gives the shape `result`."""
    for each in case.transforms:
        if each.kind == "vjp":
            result = each.over[0].shape
    dtype, views = case.dtype_of(over[0]), []
    for shape in [view.shape for view in over] if kind == "jvp" else [result]:
        views.append(View(len(case.buffers), shape, packed_strides(shape)))
        case = replace(case, buffers=(*case.buffers, buffer_for(views[-1], Data(dtype, cast(seeds(shape), dtype)))))
    return with_transforms(case, (*case.transforms, Transform(kind, tuple(over), tuple(views))))


def batched(case: Case, at: int, axes: Mapping[View, int], length: int) -> Case:
    """Put a `vmap` at this place in the nest. Each run of `length` rows becomes the members of one batch."""
    outer = [view for each in case.transforms[at:] for view in (*each.over, *each.seeds)]
    axes = {**axes, **dict.fromkeys(outer, 0)}
    rows = np.arange(-(-case.rows // length) * length).reshape(-1, length) % case.rows
    data = {v: Data(case.dtype_of(v), np.moveaxis(case.read(v)[rows], 1, axis + 1)) for v, axis in axes.items()}
    transforms = (*case.transforms[:at], mapping(axes), *case.transforms[at:])
    return substitute(replace(case.take(rows[:, 0].tolist()), transforms=transforms), data)


def with_gradient(case: Case, cotangent: View, order: int = 1) -> Case:
    """Ask for the plain first or second gradient, for all variables, in place of the case's own transforms."""
    over = tuple(case.variables)
    return replace(case, transforms=(Transform("vjp", over, (cotangent,)), Transform("vjp", over))[:order])
