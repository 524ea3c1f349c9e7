"""Ways to build a case, and to derive one case from another."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, STORAGE, Array, cast
from difffuzz.case.model import Call, Case, Data, Scalar, Shape, View, packed_strides
from difffuzz.case.quick import replace

CANARY = 77  # It fills a buffer's gaps, so that a stray write shows.
GUARD = 256  # At most so many elements follow a strided array, and hold `CANARY` too.


def buffer_for(view: View, data: Data, tail: int = 0) -> Data:
    """Make a buffer in which `view` shows `data`. The gaps, and `tail` more elements, hold canaries."""
    rows = len(data.values)
    if view.packed and not tail:
        return Data(data.dtype, np.ascontiguousarray(data.values).reshape(rows, view.size))
    buffer = np.empty((rows, view.span()[1] + tail), STORAGE[data.dtype])
    buffer.fill(_canary(data.dtype))
    view.over(buffer)[...] = data.values
    return Data(data.dtype, buffer)


def guard_for(view: View) -> int:
    """Return how many canaries follow an array. A kernel that mistakes its strides may write far past its end."""
    return 0 if view.packed else min(view.span()[1] + 4, GUARD)


@functools.cache
def _canary(dtype: str) -> Any:
    return cast(CANARY, dtype)[()]


def with_out(case: Case, view: View, stale: Data) -> Case:
    """Return the case writing its result into a new buffer, where the view holds the one `stale` value beforehand."""
    view = replace(view, buffer=len(case.buffers))
    buffer = stale_buffer(view, stale, case.rows)
    return with_call(replace(case, buffers=(*case.buffers, buffer)), form="out", out=view)


@functools.cache
def stale_value(dtype: str, unusual: bool) -> Data:
    """Return what `out` may hold before a call. NaN shows a kernel that scales it by 0, and 77 one that skips NaNs."""
    value = np.nan if dtype in FORMATS else 0 if dtype == "bool" else CANARY
    return Data(dtype, cast(np.array([value if unusual else CANARY]), dtype))


def stale_buffer(view: View, stale: Data, rows: int) -> Data:
    """Make the buffer of an `out` that holds one value."""
    values = np.empty((rows, *view.shape), STORAGE[stale.dtype])
    values.fill(stale.values.item())
    return buffer_for(view, Data(stale.dtype, values), guard_for(view))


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


def without_unused_buffers(case: Case) -> Case:
    return repoint(case, {})


def rebuffer(case: Case, operands: Mapping[View, tuple[View, Data]]) -> Case:
    """Swap views for others, each on a new buffer."""
    views = {old: replace(view, buffer=len(case.buffers) + i) for i, (old, (view, _)) in enumerate(operands.items())}
    return repoint(replace(case, buffers=(*case.buffers, *(buffer for _, buffer in operands.values()))), views)


def packed_operand(data: Data, buffer: int = 0, scalar: Scalar = "") -> tuple[View, Data]:
    """Return a contiguous view and its buffer, for values of any shape. Only a 0-d one stays a `scalar`."""
    shape = data.values.shape[1:]
    view = View(buffer, shape, packed_strides(shape), scalar="" if shape else scalar)
    return view, buffer_for(view, data)


def substitute(case: Case, operands: Mapping[View, Data]) -> Case:
    """Swap views for contiguous operands with these values, of any shape."""
    return rebuffer(case, {old: packed_operand(data, scalar=old.scalar) for old, data in operands.items()})


def with_input(case: Case, data: Data) -> tuple[Case, View]:
    """Add a buffer with these values, and return its view too. No call uses it yet."""
    view, buffer = packed_operand(data, len(case.buffers))
    return replace(case, buffers=(*case.buffers, buffer)), view


def lone_call(case: Case, call: Call) -> Case:
    """Make a case of just this call, on the buffers of `case`."""
    return without_unused_buffers(Case(case.buffers, (call,), stage=case.stage, contexts=case.contexts))


def contiguous(case: Case, views: Iterable[View] | None = None) -> Case:
    """Give these views, or all, a packed buffer of their own."""
    return substitute(case, {v: Data(case.dtype_of(v), case.read(v)) for v in (case.views if views is None else views)})


def as_function(case: Case) -> Case:
    """Turn the call into a plain function call. A program's writes are a part of it, and stay."""
    return case if case.writes else without_unused_buffers(with_call(case, form="function", out=None))


def with_call(case: Case, **changes: Any) -> Case:
    """Change some fields of the last call."""
    return replace(case, calls=(*case.calls[:-1], replace(case.call, **changes)))


def with_params(case: Case, /, **params: Any) -> Case:
    """Change some parameters of the last call."""
    return with_call(case, params={**case.call.params, **params})


def with_values(case: Case, view: View, values: Array) -> Case:
    """Give a view other values, in the same layout."""
    dtype, old = case.buffers[view.buffer]
    new = old.copy()
    view.over(new)[...] = cast(values, dtype)
    return replace(case, buffers=(*case.buffers[: view.buffer], Data(dtype, new), *case.buffers[view.buffer + 1 :]))


def map_values(case: Case, views: Iterable[View], change: Callable[[Array, str], Array]) -> Case:
    """Give each of these views the values that `change` makes of its values and its dtype."""
    for view in views:
        case = with_values(case, view, change(case.read(view), case.dtype_of(view)))
    return case


def distinct_rows(case: Case) -> Case:
    """Drop the rows that repeat another, as small operands often come out alike."""
    if case.rows == 1 or case.elements > 32:
        return case
    rows = {key: row for row, key in enumerate(map(bytes, _row_bytes(case)))}
    return case if len(rows) == case.rows else case.take(sorted(rows.values()))


def equal_rows(case: Case) -> list[tuple[Case, int]]:
    """Return each run of equal rows as one row, with its length."""
    keys = _row_bytes(case)
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(1))).tolist()
    return [(case.take([start]), count) for start, count in zip(starts, np.diff(starts, append=case.rows).tolist())]


def _row_bytes(case: Case) -> Array:
    return np.concatenate([values.view(np.uint8) for _, values in case.buffers], axis=1)


def with_fixed_scalars(case: Case) -> Case:
    """Give every row the first row's scalars."""
    return map_values(case, [view for view in case.inputs if view.scalar], lambda values, _: values[0])


def retyped(case: Case, old: str, new: str) -> Case:
    """Cast the arrays of one dtype to another."""
    if case.call.operator.creates:
        case = with_params(case, dtype=new)
    numbers = {view.buffer for view in case.views if view.scalar == "python"}
    buffers = tuple(
        Data(new, cast(data.values, new)) if data.dtype == old and i not in numbers else data
        for i, data in enumerate(case.buffers)
    )
    return replace(case, buffers=buffers)


def relaid(view: View, shape: Shape) -> View:
    """Return a view of another shape, with the same order of axes and the same gaps."""
    strides, old, new = [0] * len(shape), 0, 0
    stored = (axis for axis, stride in enumerate(view.strides) if stride)
    for axis in sorted(stored, key=lambda axis: (view.strides[axis], view.shape[axis] > 1, -axis)):
        strides[axis] = new + max(view.strides[axis] - old, 0)
        old, new = view.strides[axis] * view.shape[axis], strides[axis] * shape[axis]
    return replace(view, shape=shape, strides=tuple(strides))


def element_at(case: Case, view: View, index: Shape | None) -> np.generic:
    """Return the element of an operand that goes into an elementwise result at `index`, or its first."""
    aligned = (0,) * len(view.shape) if index is None else index[len(index) - len(view.shape) :]
    element: np.generic = case.read(view)[(0, *(min(at, size - 1) for at, size in zip(aligned, view.shape)))]
    return element


def one_element(case: Case, index: Shape | None, copies: int = 1) -> Case:
    """Cut an elementwise case to one element, or to a flat run of copies of it. Scalars and 0-d operands stay."""
    runs = {view: np.full((1, copies), element_at(case, view, index)) for view in case.views if view.shape}
    return substitute(case, {view: Data(case.dtype_of(view), values) for view, values in runs.items()})
