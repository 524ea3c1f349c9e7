"""Smaller versions of a case. They run nothing, and some may not be valid calls."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, Array, cast
from difffuzz.case.edit import as_function, contiguous, lay, rebuffer, repoint, substitute, with_call, with_values
from difffuzz.case.model import Call, Case, Data, Ref, Shape, View, packed_strides
from difffuzz.case.nesting import with_gradient
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate, result_of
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
    data = {old: Data(case.dtype_of(new), case.read(new)) for old, new in swaps.items() if old.packed}
    strided = {old: new for old, new in swaps.items() if not old.packed}
    return _refit(_swap(case, data, strided))


def _swap(case: Case, packed: Mapping[View, Data], strided: Mapping[View, View]) -> Case:
    operands = {old: (new, case.buffers[new.buffer]) for old, new in strided.items()}
    for old, data in packed.items():
        view = View(0, data.values.shape[1:], packed_strides(data.values.shape[1:]))
        operands[old] = view, lay(view, data)
    return rebuffer(case, operands)


def _refit(case: Case) -> Case | None:
    """Cut `out` or the cotangent to the result's new shape."""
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
    return (
        _swap(case, {view: Data(case.dtype_of(cut), case.read(cut))}, {}) if view.packed else repoint(case, {view: cut})
    )


def tied_axes(case: Case) -> Iterator[tuple[Axis, ...]]:
    """Sets of axes that might have to shrink together, as they have one length. The longest come first."""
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
    for back in range(rank, 0, -1) if rank > 1 and len(case.calls) == 1 else ():
        having = [view for view in case.inputs if len(view.shape) >= back]
        if any(view.shape[-back] != 1 for view in having) or any(len(view.shape) == 1 for view in having):
            continue
        smaller = repoint(case, {view: view.without_axis(-back) for view in having})
        if call.params.get("axis") is not None:
            axes = [each % rank for each in np.atleast_1d(call.params["axis"]).tolist()]
            kept = [each - (each > rank - back) for each in axes if each != rank - back]
            if not kept:
                continue
            axis = kept[0] if isinstance(call.params["axis"], int) else tuple(kept)
            smaller = with_call(smaller, params={**call.params, "axis": axis})
        if fitted := _refit(smaller):
            yield fitted


def tightened(case: Case, view: View, offset: bool = True, gaps: bool = True) -> Case:
    """The same sort of layout in the least room: axes keep their order and direction, and gaps shrink to 1."""
    strides, extent, before = [0] * len(view.shape), 1, 1
    for axis in sorted(range(len(view.shape)), key=lambda each: (abs(view.strides[each]), view.shape[each] > 1)):
        if step := view.strides[axis]:
            extent += gaps and abs(step) > before
            strides[axis] = extent if step > 0 else -extent
            extent, before = extent * max(view.shape[axis], 1), abs(step) * max(view.shape[axis], 1)
    tight = View(0, view.shape, tuple(strides))
    tight = replace(tight, offset=(offset and view.span()[0] > 0) - tight.span()[0])
    tail = min(4, case.buffers[view.buffer].values.shape[1] - view.span()[1]) if view == case.call.destination else 0
    return rebuffer(case, {view: (tight, lay(tight, Data(case.dtype_of(view), case.read(view)), tail))})


def default_parameters(case: Case) -> Iterator[Case]:
    call = case.call
    for name, default in call.operator.params.items():
        if call.params[name] != default and (fitted := _refit(with_call(case, params={**call.params, name: default}))):
            yield fitted


def smaller_counts(case: Case) -> Iterator[Case | None]:
    """Of the parameters that are large integers, and of the integers that an array is created from."""
    call = case.call
    for name, value in call.params.items():
        for smaller in _counts_below(value) if type(value) is int and value != call.operator.params[name] else ():
            yield _refit(with_call(case, params={**call.params, name: smaller}))
    if call.operator.has_start_and_stop:
        start, stop = (case.read(view).item() for view in case.inputs[:2])
        nearer = (stop - type(stop)((stop - start) / parts) for parts in (1.001, 1.1, 2, 4, 8))
        yield from (_refit(with_values(case, case.inputs[1], np.array(each))) for each in nearer if each != stop)
    for view in case.inputs if call.operator.creates else ():
        for smaller in _counts_below(int(case.read(view)[0])) if case.dtype_of(view) == "int64" else ():
            yield _refit(with_values(case, view, np.array(smaller)))


def _counts_below(count: int) -> list[int]:
    return [1, 2, 3, *(count - (count >> shift) for shift in range(1, 4) if count >> shift)] if count > 4 else []


def is_no_larger(candidate: Case, case: Case) -> bool:
    """Where values set the result's shape, a plainer one might ask for all the memory, or not fit `out`."""
    if not candidate.call.operator.ragged:
        return True
    fitted = _refit(candidate)
    if fitted is None or (candidate.call.out and fitted is not candidate):
        return False
    return not case.call.operator.creates or math.prod(result_of(candidate)[0]) <= math.prod(result_of(case)[0])


def parts_of_chain(case: Case) -> Iterator[Case]:
    """For a gradient: each call alone, then each shorter run of calls. Results from outside the run become inputs."""
    count = len(case.calls) if case.cotangent else 0
    for length in range(1, count):
        for start in range(count - length + 1):
            part = _run_of_calls(case, start, start + length)
            if start + length == count:
                yield part
            elif part.variables and (result := result_of(part))[1] in FLOATS:
                for cotangent in _cotangents(case, start + length, result[0]):
                    data = Data(result[1], cast(cotangent, result[1]))
                    yield substitute(part, {part.cotangent: data} if part.cotangent else {})


def _cotangents(chain: Case, stop: int, shape: Shape) -> Iterator[Array]:
    """For the calls before `stop`: plain numbers, then what the rest of the chain sends back to them."""
    yield np.arange(math.prod(shape)).reshape(1, *shape) % 7 / 3 + 1
    rest = _run_of_calls(replace(chain, transforms=chain.transforms[:1]), stop, len(chain.calls))
    first_use = chain.calls[stop].args
    if stop - 1 in first_use and (handed := rest.calls[0].args[first_use.index(stop - 1)]) in rest.variables:
        yield evaluate(rest, Reading(call_dtypes(rest)[-1][1]))[rest.variables.index(handed)].mid


def value_of(case: Case, ref: Ref, before: int) -> Data:
    """As it is when that call is made."""
    reading = Case(case.buffers, (*case.calls[:before], Call(BUILT_IN["copy"], (ref,))))
    working, dtype = call_dtypes(reading)[-1]
    with np.errstate(all="ignore"):
        return Data(dtype, cast(evaluate(reading, Reading(working))[0].mid, dtype))


def with_input(case: Case, data: Data) -> tuple[Case, View]:
    view = View(len(case.buffers), data.values.shape[1:], packed_strides(data.values.shape[1:]))
    return replace(case, buffers=(*case.buffers, lay(view, data))), view


def _run_of_calls(case: Case, start: int, stop: int) -> Case:
    views = {}
    for number in sorted({a for call in case.calls[start:stop] for a in call.args if isinstance(a, int) and a < start}):
        case, views[number] = with_input(case, value_of(case, number, number + 1))

    def renumbered(call: Call) -> Call:
        return replace(call, args=tuple(views.get(a, a - start) if isinstance(a, int) else a for a in call.args))

    part = replace(case, calls=tuple(map(renumbered, case.calls[start:stop])))
    return repoint(with_gradient(part, case.seeds[0], case.gradient), {})


def arithmetic_on_the_layouts(case: Case) -> Iterator[Case]:
    """Composite kernels and gradients are built from basic arithmetic, which may be what misreads a layout."""
    for view in case.views if case.gradient or case.op not in BASIC else ():
        if not view.packed and view != case.call.out:
            broadcast = replace(view, shape=(2, *view.shape), strides=(0, *view.strides))
            # A gradient broadcasts its operands. To assume that of a kernel would blame its own bugs on another.
            for operand, op in itertools.product((view, broadcast) if case.gradient else (view,), BASIC):
                yield repoint(Case(case.buffers, (Call(BUILT_IN[op], (operand, operand)),)), {})


def control(case: Case, scale: float = 1) -> Case:
    """The same call at its most harmless: small, packed, with default parameters, on `scale` times 1 to 2."""
    case = contiguous(as_function(replace(case, earlier=())))
    for view in indices_of(case):
        case = _within_the_array(case, view)
    while plainer := next(default_parameters(case), None):
        case = plainer
    while smaller := next(filter(None, (narrowed(case, dict.fromkeys(a, (0, 3))) for a in _long_axes(case))), None):
        case = smaller
    for number, view in enumerate(case.views):
        if view not in indices_of(case):
            values = (np.arange(view.size).reshape(view.shape) * 3 + number + 1) % 5 / 4 + 1
            values = values * (scale if case.dtype_of(view) in FORMATS else 1)
            case = with_values(case, view, values + 0.5j * (not view.scalar))  # Only a complex dtype keeps that part.
    return case


def indices_of(case: Case) -> list[View]:
    """With masks, counts and the like."""
    indexing = (call for call in case.calls if not call.operator.elementwise)
    special = [arg for call in indexing for i, arg in enumerate(call.args) if i in call.operator.unpromoted]
    return [view for view in case.inputs if view in special and case.dtype_of(view) not in FORMATS]


def _within_the_array(case: Case, indices: View) -> Case:
    """With 0 for each that is negative or past every axis, if the call takes that."""
    values, longest = case.read(indices), max(max(view.shape, default=1) for view in case.inputs)
    wild = (values < 0) | (values >= longest)
    if case.dtype_of(indices) != "bool" and wild.any():
        with contextlib.suppress(InvalidCall):
            result_of(tame := with_values(case, indices, np.where(wild, 0, values)), thorough=True)
            return tame
    return case


def _long_axes(case: Case) -> Iterator[tuple[Axis, ...]]:
    return (axes for axes in tied_axes(case) if axes[0][0].shape[axes[0][1]] > 3)


def one_view_contiguous(case: Case) -> Iterator[Case]:
    return (contiguous(case, [view]) for view in case.views if not view.packed)
