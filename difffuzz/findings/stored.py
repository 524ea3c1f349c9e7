"""A case to and from the form in which a corpus keeps it, and the checks that make one safe to run."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from difffuzz.case import text
from difffuzz.case.dtypes import FLOATS, FORMATS, KNOWN
from difffuzz.case.edit import equal_rows
from difffuzz.case.model import MOST_ELEMENTS, Call, Case, Data, Transform, View
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Catalogue, operator_of
from difffuzz.findings import format1, format3, format4, format5
from difffuzz.operators.validate import MOST_AXES, require, validate_call, validate_program, validate_transforms
from difffuzz.subjects.opinfo.record import arguments_of, of_the_table, pair_for
from difffuzz.subjects.pair.domain import pair_of, varied, with_varied
from difffuzz.subjects.pair.record import Pair

MOST_CALLS = 64
MOST_EARLIER = 4096  # Different calls. Each may be made many times.


def store(case: Case, times: int = 1) -> format5.Case:
    def kept(arg: Any) -> Any:
        return _view(format1.View, arg)

    buffers = tuple(format1.Buffer(dtype, text.encode(values[0], dtype)) for dtype, values in case.buffers)
    calls = [
        format1.Call(c.op, tuple(map(kept, c.args)), c.params, c.form, kept(c.out), c.operator.updates)
        for c in case.calls
    ]
    earlier = tuple(store(*run) for each in case.earlier for run in equal_rows(each))
    pair = msgspec.convert(case.pair, format3.Pair, from_attributes=True) if case.pair else None
    upstream = case.cotangent
    if case.pair:
        upstream = case.seeds[0] if case.seeds and not of_the_table(case) else None
        calls[0].params = {"wrt": varied(case) if upstream else (), **calls[0].params}
    transforms = () if upstream else _transforms(case.transforms, format4.Transform, format1.View)
    newer = transforms, case.returns, case.constants, case.outside
    return format5.Case(buffers, tuple(calls), case.gradient, kept(upstream), earlier, times, pair, *newer)


def restore(stored: format5.Case, catalogue: Catalogue) -> Case:
    """Takes a case that `validate` has passed."""
    buffers = tuple(Data(b.dtype, text.decode(b.values, b.dtype)[None].repeat(stored.times, 0)) for b in stored.buffers)
    earlier = tuple(restore(each, catalogue) for each in stored.earlier)
    return replace(_outline(stored, catalogue), buffers=buffers, earlier=earlier)


def _outline(stored: format5.Case, catalogue: Catalogue) -> Case:
    transforms = _transforms(stored.transforms, Transform, View)
    newer = transforms, stored.returns, stored.constants, stored.outside
    calls = _calls(stored, catalogue)
    wrt = calls[0].params.pop("wrt") if stored.pair else ()
    case = Case(tuple(Data(each.dtype, None) for each in stored.buffers), calls, (), *newer)
    if not stored.upstream:
        return case
    case = with_gradient(case, _view(View, stored.upstream), stored.gradient)
    return with_varied(case, wrt) if stored.pair else case


def _transforms(transforms: Iterable[Any], kind: type, view: type) -> tuple[Any, ...]:
    def views(some: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(_view(view, each) for each in some)

    return tuple(kind(each.kind, views(each.over), views(each.seeds), each.axes) for each in transforms)


def pair_in(stored: format5.Case) -> Pair | None:
    return Pair(**msgspec.structs.asdict(stored.pair)) if stored.pair else None


def _calls(stored: format5.Case, catalogue: Catalogue) -> tuple[Call, ...]:
    calls = []
    if pair := pair_in(stored):
        catalogue = {operator_of(pair).name: operator_of(pair)}
    for c in stored.calls:
        require(c.op in catalogue, f"unknown operator {c.op[:100]!r}")
        require(c.updates == catalogue[c.op].updates, "a call updates the wrong operand")
        args, params = tuple(_view(View, arg) for arg in c.args), {key: _tuples(v) for key, v in c.params.items()}
        calls.append(Call(catalogue[c.op], args, params, c.form, _view(View, c.out)))
    return tuple(calls)


def _view(kind: type, arg: Any) -> Any:
    return arg if isinstance(arg, int | None) else kind(arg.buffer, arg.shape, arg.strides, arg.offset, arg.scalar)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def validate(stored: format5.Case, catalogue: Catalogue) -> None:
    """Raises ValueError for a case that is unsafe to run, without making any array."""
    require(len(stored.earlier) <= MOST_EARLIER, f"it has more than {MOST_EARLIER} earlier cases")
    require(stored.times == 1 and all(each.times > 0 for each in stored.earlier), "a count of calls is wrong")
    require(not any(each.earlier for each in stored.earlier), "an earlier case has earlier cases")
    require(all(of_the_table(each) == of_the_table(stored) for each in stored.earlier), "it mixes kinds of case")
    _validated(stored, catalogue)
    total = sum(max(_validated(each, catalogue), 1) * each.times for each in stored.earlier)
    require(total <= MOST_ELEMENTS, f"its earlier cases hold more than {MOST_ELEMENTS} elements")


def _validated(stored: format5.Case, catalogue: Catalogue) -> int:
    """How many elements its buffers hold."""
    require(all(buffer.dtype in KNOWN for buffer in stored.buffers), "a buffer has an unknown dtype")
    lengths = [text.length(buffer.values, buffer.dtype) for buffer in stored.buffers]
    require(sum(lengths) <= MOST_ELEMENTS, f"its buffers hold more than {MOST_ELEMENTS} elements")
    require(0 < len(stored.calls) <= MOST_CALLS, f"it must have 1 to {MOST_CALLS} calls")
    if stored.pair:
        msgspec.convert(stored.calls[0].params, format3.TableParams if of_the_table(stored) else format3.Params)
    try:
        case = _outline(stored, catalogue)
    except IndexError:
        raise ValueError("it names an array that it lacks") from None
    require(case.gradient == stored.gradient, "its order is not that of its transforms")
    seeded = bool(stored.upstream or case.seeds)
    require(case.gradient in (0, 1, 2) and bool(case.gradient) == seeded, "its gradient is malformed")
    validate_transforms(case)
    validate_program(case)
    for number, call in enumerate(case.calls):
        _validate_pair(case) if case.pair else validate_call(call, number)
    for view in case.views:
        _validate_view(view, lengths)
    require(
        {view.buffer for view in case.views} == set(range(len(lengths))) != set(), "it has an unused buffer, or none"
    )
    differentiated = [view for each in case.transforms if each.seeds for view in (*each.over, *each.seeds)]
    floats = case.seeds if case.cotangent or (case.pair and not of_the_table(case)) else differentiated
    allowed = FORMATS if of_the_table(case) else FLOATS
    require(all(stored.buffers[view.buffer].dtype in allowed for view in floats), "its gradient is no float")
    return sum(lengths)


def _validate_pair(case: Case) -> None:
    call, pair = case.call, pair_of(case)
    wrt = () if of_the_table(case) else varied(case)
    require(len(case.calls) == 1 and call.form == "function" and not call.out, "a pair has one plain call")
    numbers = [arg.buffer if isinstance(arg, View) else None for arg in call.args]
    require(numbers == list(range(len(pair.names))) != [], "its operands are not those that it names")
    arrays = {view.buffer for view in case.inputs if not view.scalar}
    require({*wrt, *pair.written} <= arrays, "it names an array that it lacks")
    require(bool(wrt) == bool(case.seeds) or of_the_table(case), "its gradient is of no array")
    if of_the_table(case):
        require(re.fullmatch(r"[\w.]{1,100}", case.op, re.ASCII), "its operator has no plain name")
        require(pair == pair_for(case.op, len(arrays)) and not wrt, "it is no call from torch's table")
        require({*call.params["data"]} <= arrays, "it names an array that it lacks")
        arguments_of(case)


def _validate_view(view: View, lengths: list[int]) -> None:
    require(0 <= view.buffer < len(lengths), "a view names a buffer that does not exist")
    require(
        len(view.shape) == len(view.strides) <= MOST_AXES, f"a view needs a stride for each of at most {MOST_AXES} axes"
    )
    require(min(view.shape, default=0) >= 0, "a view has a negative length")
    require(math.prod(size or 1 for size in view.shape) <= MOST_ELEMENTS, f"a view has over {MOST_ELEMENTS} elements")
    require(max(map(abs, (view.offset, *view.strides))) <= MOST_ELEMENTS, "a view reaches outside its buffer")
    start, stop = view.span()
    require(start >= 0 and stop <= lengths[view.buffer], "a view reaches outside its buffer")
    require(not view.scalar or (not view.shape and lengths[view.buffer] == 1), "a scalar is not a single number")
