"""A case as it is kept in a corpus, and the checks that make one safe to run."""

import math
import re
from dataclasses import dataclass
from typing import Any

from difffuzz.case import text
from difffuzz.case.dtypes import ALL, FLOATS
from difffuzz.case.model import MOST_ELEMENTS, SYMBOLS, Call, Case, Data, View
from difffuzz.operators import CATALOGUE

MOST_AXES = 16
MOST_CALLS = 64


@dataclass(frozen=True)
class StoredBuffer:
    dtype: str
    values: str


@dataclass(frozen=True)
class StoredCase:
    buffers: tuple[StoredBuffer, ...]
    calls: tuple[Call, ...]
    gradient: int = 0
    upstream: View | None = None
    earlier: tuple["StoredCase", ...] = ()


def store(case: Case) -> StoredCase:
    buffers = tuple(StoredBuffer(dtype, text.encode(values[0], dtype)) for dtype, values in case.buffers)
    return StoredCase(buffers, case.calls, case.gradient, case.upstream, tuple(map(store, case.earlier)))


def restore(stored: StoredCase) -> Case:
    """Takes a case that `validate` has passed."""
    buffers = tuple(Data(each.dtype, text.decode(each.values, each.dtype)[None]) for each in stored.buffers)
    calls = tuple(
        Call(c.op, c.args, {key: _tuples(value) for key, value in c.params.items()}, c.form, c.out, c.updates)
        for c in stored.calls
    )
    return Case(buffers, calls, stored.gradient, stored.upstream, tuple(map(restore, stored.earlier)))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def validate(stored: StoredCase, room: int = MOST_ELEMENTS) -> None:
    """Raises ValueError for a case that is unsafe to run, without making any array."""
    _require(all(buffer.dtype in ALL for buffer in stored.buffers), "a buffer has an unknown dtype")
    lengths = [text.length(buffer.values, buffer.dtype) for buffer in stored.buffers]
    _require(sum(lengths) <= room, f"its buffers hold more than {room} elements")
    _require(0 < len(stored.calls) <= MOST_CALLS >= len(stored.earlier), f"it must have 1 to {MOST_CALLS} calls")
    _require(
        stored.gradient in (0, 1, 2) and bool(stored.gradient) == bool(stored.upstream), "its gradient is malformed"
    )
    for number, call in enumerate(stored.calls):
        validate_call(call, number, last=number == len(stored.calls) - 1)
    views = Case((), stored.calls, upstream=stored.upstream).views
    for view in views:
        _validate_view(view, lengths)
    _require({view.buffer for view in views} == set(range(len(lengths))) != set(), "it has an unused buffer, or none")
    _require(not stored.upstream or stored.buffers[stored.upstream.buffer].dtype in FLOATS, "its gradient is no float")
    for earlier in stored.earlier:
        _require(not earlier.earlier, "an earlier case has earlier cases")
        validate(earlier, MOST_ELEMENTS // len(stored.earlier))


def validate_call(call: Call, number: int = 0, last: bool = True) -> None:
    _require(call.op in CATALOGUE, f"unknown operator {call.op[:100]!r}")
    op = CATALOGUE[call.op]
    _require(call.params.keys() == op.params.keys(), f"{op.name} has the parameters {', '.join(op.params) or '(none)'}")
    for name, value in call.params.items():
        _require(is_plain(value), f"the parameter {name} must be a number, a word, or a list of numbers")
    _require(call.params.get("dtype") in (None, *ALL), "its dtype parameter is unknown")
    _require(any(arg is not None for arg in call.args), "a call has no operand")
    _require(all(0 <= arg < number for arg in call.args if isinstance(arg, int)), "a call uses a later call's result")
    _require(
        call.updates == op.updates and len(call.args) > max(op.updates, default=0), "a call updates the wrong operand"
    )
    _require((call.form == "out") == (call.out is not None), "a call's form and its `out` disagree")
    _require(
        call.form != "operator" or (call.op in SYMBOLS and len(call.args) <= 2), f"{op.name} has no Python operator"
    )
    _require(call.form in ("function", "operator") or (last and call.target is not None), "a call has nowhere to write")


def is_plain(value: Any) -> bool:
    """Parameters are written into source text, so nothing else may pass."""
    if isinstance(value, list | tuple):
        return len(value) <= MOST_AXES and all(map(is_plain, value))
    if isinstance(value, str):
        return re.fullmatch(r"[a-z0-9_]{1,32}", value) is not None
    return value is None or (type(value) in (bool, int, float) and abs(value) < math.inf)


def _validate_view(view: View, lengths: list[int]) -> None:
    _require(0 <= view.buffer < len(lengths), "a view names a buffer that does not exist")
    _require(
        len(view.shape) == len(view.strides) <= MOST_AXES, f"a view needs a stride for each of at most {MOST_AXES} axes"
    )
    _require(min(view.shape, default=0) >= 0, "a view has a negative length")
    _require(math.prod(size or 1 for size in view.shape) <= MOST_ELEMENTS, f"a view has over {MOST_ELEMENTS} elements")
    _require(max(map(abs, (view.offset, *view.strides))) <= MOST_ELEMENTS, "a view reaches outside its buffer")
    start, stop = view.span()
    _require(start >= 0 and stop <= lengths[view.buffer], "a view reaches outside its buffer")
    _require(not view.scalar or (not view.shape and lengths[view.buffer] == 1), "a scalar is not a single number")


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
