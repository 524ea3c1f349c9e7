"""Converts a case to and from the form in which a corpus keeps it, and checks that a stored case is safe to run."""

import math
from dataclasses import replace
from typing import Any

import msgspec

from difffuzz.case import text
from difffuzz.case.contexts import CONTEXTS
from difffuzz.case.dtypes import FLOATS, FORMATS, KNOWN
from difffuzz.case.edit import equal_rows
from difffuzz.case.model import MOST_ELEMENTS, Call, Case, Data, Transform, View
from difffuzz.case.operator import Catalogue
from difffuzz.findings.schema import StoredBuffer, StoredCall, StoredCase, StoredTransform, StoredView
from difffuzz.operators.validate import MOST_AXES, require, validate_program, validate_transforms
from difffuzz.subject import subject_of

MOST_CALLS = 64
MOST_THREADS = 64
MOST_EARLIER = 4096  # Different calls. Each may be made many times.


def store(case: Case, times: int = 1) -> StoredCase:
    """Convert the first row of a case. An earlier call is stored once, with the number of `times` that it is made."""
    stored = StoredCase(
        buffers=tuple(StoredBuffer(dtype, text.encode(values[0], dtype)) for dtype, values in case.buffers),
        calls=tuple(map(_stored_call, case.calls)),
        gradient=case.gradient,
        earlier=tuple(store(*run) for each in case.earlier for run in equal_rows(each)),
        times=times,
        transforms=tuple(_converted_transform(each, StoredTransform, StoredView) for each in case.transforms),
        returns=case.returns,
        constants=case.constants,
        outside=case.outside,
        threads=case.threads,
        stage=case.stage,
        contexts=case.contexts,
    )
    return subject_of(case).encode(case, stored)


def restore(stored: StoredCase, catalogue: Catalogue) -> Case:
    """Undo `store`, for a case that `validate` has passed."""
    buffers = tuple(Data(b.dtype, text.decode(b.values, b.dtype)[None].repeat(stored.times, 0)) for b in stored.buffers)
    earlier = tuple(restore(each, catalogue) for each in stored.earlier)
    return replace(subject_of(stored).decode(stored, catalogue), buffers=buffers, earlier=earlier)


def without_values(stored: StoredCase, operators: Catalogue) -> Case:
    """Convert all of a stored case but its values and its earlier calls. Subjects build their `decode` on this."""
    return Case(
        buffers=tuple(Data(each.dtype, None) for each in stored.buffers),
        calls=tuple(_restored_call(each, operators) for each in stored.calls),
        transforms=tuple(_converted_transform(each, Transform, View) for each in stored.transforms),
        returns=stored.returns,
        constants=stored.constants,
        outside=stored.outside,
        threads=stored.threads,
        stage=stored.stage,
        contexts=stored.contexts,
    )


def with_upstream(stored: StoredCase) -> StoredCase:
    """Store a gradient as format 1 does: by its order and its cotangent, with no transforms."""
    return msgspec.structs.replace(stored, upstream=stored.transforms[0].seeds[0], transforms=())


def upstream_of(stored: StoredCase) -> View | None:
    """Return the cotangent that `with_upstream` stored."""
    require(not (stored.upstream and stored.transforms), "it has both a gradient and transforms")
    view: View | None = _converted_view(stored.upstream, View)
    return view


def _stored_call(call: Call) -> StoredCall:
    *args, out = (_converted_view(arg, StoredView) for arg in (*call.args, call.out))
    return StoredCall(call.op, tuple(args), dict(call.params), call.form, out, call.operator.updates)


def _restored_call(call: StoredCall, operators: Catalogue) -> Call:
    require(call.op in operators, f"unknown operator {call.op[:100]!r}")
    require(call.updates == operators[call.op].updates, "a call updates the wrong operand")
    *args, out = (_converted_view(arg, View) for arg in (*call.args, call.out))
    params = {name: _lists_as_tuples(value) for name, value in call.params.items()}
    return Call(operators[call.op], tuple(args), params, call.form, out)


def _converted_transform(transform: Transform | StoredTransform, to: type, view_type: type) -> Any:
    over = tuple(_converted_view(view, view_type) for view in transform.over)
    seeds = tuple(_converted_view(view, view_type) for view in transform.seeds)
    return to(transform.kind, over, seeds, transform.axes)


def _converted_view(arg: Any, to: type) -> Any:
    """Convert an argument if it is a view, and not an earlier call's result or None."""
    return arg if isinstance(arg, int | None) else to(arg.buffer, arg.shape, arg.strides, arg.offset, arg.scalar)


def _lists_as_tuples(value: Any) -> Any:
    return tuple(map(_lists_as_tuples, value)) if isinstance(value, list) else value


def validate(stored: StoredCase, catalogue: Catalogue) -> None:
    """Raise ValueError for a case that is unsafe to run, without making any array."""
    require(len(stored.earlier) <= MOST_EARLIER, f"it has more than {MOST_EARLIER} earlier cases")
    require(stored.times == 1 and all(each.times > 0 for each in stored.earlier), "a count of calls is wrong")
    require(not any(each.earlier for each in stored.earlier), "an earlier case has earlier cases")
    require(all(each.subject == stored.subject for each in stored.earlier), "it mixes kinds of case")
    _validate_one(stored, catalogue)
    total = sum(max(_validate_one(each, catalogue), 1) * each.times for each in stored.earlier)
    require(total <= MOST_ELEMENTS, f"its earlier cases hold more than {MOST_ELEMENTS} elements")


def _validate_one(stored: StoredCase, catalogue: Catalogue) -> int:
    """Check a case apart from its earlier calls, and return how many elements its buffers hold."""
    require(all(buffer.dtype in KNOWN for buffer in stored.buffers), "a buffer has an unknown dtype")
    lengths = [text.length(buffer.values, buffer.dtype) for buffer in stored.buffers]
    require(sum(lengths) <= MOST_ELEMENTS, f"its buffers hold more than {MOST_ELEMENTS} elements")
    require(0 < len(stored.calls) <= MOST_CALLS, f"it must have 1 to {MOST_CALLS} calls")
    require(0 < stored.threads <= MOST_THREADS, f"it must have 1 to {MOST_THREADS} threads")
    require(set(stored.contexts) <= CONTEXTS.keys(), "it has an unknown context")
    try:
        case = subject_of(stored).decode(stored, catalogue)
    except IndexError:
        raise ValueError("it names an array that it lacks") from None
    for view in case.views:
        _validate_view(view, lengths)
    used = {view.buffer for view in case.views}
    require(used and used == set(range(len(lengths))), "it has an unused buffer, or none")
    _validate_derivatives(stored, case)
    validate_program(case)
    subject_of(stored).validate(case)
    return sum(lengths)


def _validate_derivatives(stored: StoredCase, case: Case) -> None:
    seeded = all(each.seeds or each.kind == "vmap" for each in stored.transforms)
    require(stored.gradient == case.gradient, "its order is not that of its transforms")
    agrees = case.gradient <= 2 and bool(case.gradient) == bool(stored.upstream or case.seeds)
    require(seeded and agrees and not (case.cotangent and case.seeds[1:]), "its gradient is malformed")
    validate_transforms(case)
    varied = [view for each in case.transforms if each.seeds for view in each.over]
    require(all(case.dtype_of(view) in FORMATS for view in varied), "its gradient is no float")
    require(all(case.dtype_of(view) in FLOATS for view in case.seeds), "its gradient is no float")


def _validate_view(view: View, lengths: list[int]) -> None:
    require(0 <= view.buffer < len(lengths), "a view names a buffer that does not exist")
    require(len(view.shape) == len(view.strides), "a view needs a stride for each axis")
    require(len(view.shape) <= MOST_AXES, f"a view may have at most {MOST_AXES} axes")
    require(min(view.shape, default=0) >= 0, "a view has a negative length")
    require(math.prod(size or 1 for size in view.shape) <= MOST_ELEMENTS, f"a view has over {MOST_ELEMENTS} elements")
    require(max(map(abs, (view.offset, *view.strides))) <= MOST_ELEMENTS, "a view reaches outside its buffer")
    start, stop = view.span()
    require(start >= 0 and stop <= lengths[view.buffer], "a view reaches outside its buffer")
    require(not view.scalar or (not view.shape and lengths[view.buffer] == 1), "a scalar is not a single number")
