"""Smaller versions of a case. They run nothing, and some may not be valid calls."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from difffuzz.case.edit import (
    buffer_for,
    contiguous,
    lone_call,
    packed_operand,
    rebuffer,
    repoint,
    with_params,
    with_values,
)
from difffuzz.case.model import Call, Case, Data, View
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.subjects.catalogue.shrink.transforms import refitted

Axis = tuple[View, int]
BASIC = ("multiply", "add")
MOST_TIED_AXES = 5


def narrowed(case: Case, windows: Mapping[Axis, tuple[int, int]]) -> Case | None:
    """Keep only a start and a length of some axes, in the same layout. None if that is no valid call."""
    swaps: dict[View, View] = {}
    for (view, axis), (start, length) in windows.items():
        now = swaps.get(view, view)
        shape = (*now.shape[:axis], length, *now.shape[axis + 1 :])
        swaps[view] = replace(now, shape=shape, offset=now.offset + start * now.strides[axis])
    operands = {
        old: packed_operand(Data(case.dtype_of(new), case.read(new))) if old.packed else (new, case.buffers[new.buffer])
        for old, new in swaps.items()
    }
    return refit(rebuffer(case, operands))


def refit(case: Case) -> Case | None:
    """Cut `out` or the seeds to the result's new shape. None if that is no valid call."""
    if case.needs_transforms:
        return refitted(case)
    try:
        shape = result_of(case)[0]
    except InvalidCall:
        return None
    view = case.call.destination or case.cotangent
    if view is None or view.shape == shape:
        return case
    if view not in case.inputs and len(shape) < len(view.shape):
        fits = (cut for axis in range(len(view.shape)) if (cut := view.without_axis(axis)).shape == shape)
        return next((repoint(case, {view: cut}) for cut in fits), None)
    if view in case.inputs or len(shape) != len(view.shape) or any(np.greater(shape, view.shape)):
        return None
    cut = replace(view, shape=shape)
    if view.packed:
        return rebuffer(case, {view: packed_operand(Data(case.dtype_of(cut), case.read(cut)))})
    return repoint(case, {view: cut})


def tied_axes(case: Case) -> Iterator[tuple[Axis, ...]]:
    """Yield sets of axes that might have to shrink together, as they have one length. The longest come first."""
    axes = [(view, axis) for view in case.inputs for axis, size in enumerate(view.shape) if size > 1]
    for length in sorted({view.shape[axis] for view, axis in axes}, reverse=True):
        alike = tuple((view, axis) for view, axis in axes if view.shape[axis] == length)
        yield alike
        for count in range(1, min(len(alike), MOST_TIED_AXES if len(alike) < 8 else 3)):
            for subset in itertools.combinations(alike, count):
                if len({view for view, _ in subset}) == count:
                    yield subset


def without_unit_axes(case: Case) -> Iterator[Case]:
    """Drop an axis of length 1 from all operands that have it, counting axes from the right."""
    rank = max(len(view.shape) for view in case.inputs)
    call = case.call
    if rank < 2 or len(case.calls) > 1:
        return
    for back in range(rank, 0, -1):
        having = [view for view in case.inputs if len(view.shape) >= back]
        if any(view.shape[-back] != 1 for view in having) or any(len(view.shape) == 1 for view in having):
            continue
        smaller = repoint(case, {view: view.without_axis(-back) for view in having})
        if call.params.get("axis") is not None:
            axes = [each % rank for each in np.atleast_1d(call.params["axis"]).tolist()]
            dropped = rank - back
            kept = [each - 1 if each > dropped else each for each in axes if each != dropped]
            if not kept:
                continue
            smaller = with_params(smaller, axis=kept[0] if isinstance(call.params["axis"], int) else tuple(kept))
        if fitted := refit(smaller):
            yield fitted


def tightened(case: Case, view: View, offset: bool = True, gaps: bool = True) -> Case:
    """Give a view the same sort of layout in the least room: axes keep their order and direction, gaps shrink to 1."""
    strides, extent, before = [0] * len(view.shape), 1, 1
    for axis in sorted(range(len(view.shape)), key=lambda each: (abs(view.strides[each]), view.shape[each] > 1)):
        if step := view.strides[axis]:
            if gaps and abs(step) > before:
                extent += 1
            strides[axis] = extent if step > 0 else -extent
            extent, before = extent * max(view.shape[axis], 1), abs(step) * max(view.shape[axis], 1)
    tight = View(0, view.shape, tuple(strides))
    margin = 1 if offset and view.span()[0] > 0 else 0
    tight = replace(tight, offset=margin - tight.span()[0])
    tail = min(4, case.buffers[view.buffer].values.shape[1] - view.span()[1]) if view == case.call.destination else 0
    return rebuffer(case, {view: (tight, buffer_for(tight, Data(case.dtype_of(view), case.read(view)), tail))})


def default_parameters(case: Case) -> Iterator[Case]:
    """Yield the case with one parameter at a time set back to its default."""
    for name, default in case.call.operator.params.items():
        if case.call.params[name] != default and (fitted := refit(with_params(case, **{name: default}))):
            yield fitted


def smaller_counts(case: Case) -> Iterator[Case | None]:
    """Lower the parameters that are large integers, and the integers that an array is created from."""
    call = case.call
    for name, value in call.params.items():
        if type(value) is int and value != call.operator.params[name]:
            yield from (refit(with_params(case, **{name: smaller})) for smaller in _counts_below(value))
    if call.operator.has_start_and_stop:
        start, stop = (case.read(view).item() for view in case.inputs[:2])
        nearer = (stop - type(stop)((stop - start) / parts) for parts in (1.001, 1.1, 2, 4, 8))
        yield from (refit(with_values(case, case.inputs[1], np.array(each))) for each in nearer if each != stop)
    for view in case.inputs:
        if call.operator.creates and case.dtype_of(view) == "int64":
            yield from (refit(with_values(case, view, each)) for each in _counts_below(int(case.read(view)[0])))


def _counts_below(count: int) -> list[int]:
    """Return every small count, as a rounding error comes and goes with it, and then ever smaller steps down."""
    if count <= 4:
        return []
    return [*range(1, min(count, 13)), *(count - (count >> shift) for shift in range(1, 4) if count >> shift)]


def is_no_larger(candidate: Case, case: Case) -> bool:
    """Check a result whose shape depends on values: plainer ones might ask for all the memory, or not fit `out`."""
    if not candidate.call.operator.ragged:
        return True
    fitted = refit(candidate)
    if fitted is None or (candidate.call.out and fitted is not candidate):
        return False
    return not case.call.operator.creates or math.prod(result_of(candidate)[0]) <= math.prod(result_of(case)[0])


def arithmetic_on_the_layouts(case: Case) -> Iterator[Case]:
    """Yield basic arithmetic on each strided view. Composite kernels and gradients use it, and it may be at fault."""
    if case.op in BASIC and not case.gradient:
        return
    for view in case.views:
        if not view.packed and view != case.call.out:
            broadcast = replace(view, shape=(2, *view.shape), strides=(0, *view.strides))
            # A gradient broadcasts its operands. To assume that of a kernel would blame its own bugs on another.
            for operand, op in itertools.product((view, broadcast) if case.gradient else (view,), BASIC):
                yield lone_call(case, Call(BUILT_IN[op], (operand, operand)))


def one_view_contiguous(case: Case) -> Iterator[Case]:
    return (contiguous(case, [view]) for view in case.views if not view.packed)
