"""Shrinks an OpInfo call. OpInfo gives no rule for a valid call, so the baseline is asked each time."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import batch_lengths, member
from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, Array, cast
from difffuzz.case.edit import contiguous, relaid, substitute, with_params, with_values
from difffuzz.case.model import Case, Data, View, packed_strides
from difffuzz.case.nesting import with_transforms
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.shrink.history import FEWER_EARLIER_CALLS, NO_EARLIER_CALLS
from difffuzz.shrink.shrinker import Candidates, Pass, Passes
from difffuzz.subjects.measured.subject import still_fails
from difffuzz.subjects.measured.values import FEW, SEED_PATTERNS, counting, plainer_than
from difffuzz.subjects.opinfo.record import (
    arguments_of,
    data_of,
    in_dtype,
    indices_of,
    places_of,
    taken,
    text_of,
    with_operands,
)

UNCHECKED = ("_", "native_")  # torch's inner operators trust their callers, and read past an operand that is too short.


def passes(compiles: bool) -> Passes:
    def essential(candidates: Callable[[Case], Candidates], repeat: bool = False) -> Pass:
        """Make a pass that runs whatever the time, as its id says what a failure needs."""
        return Pass(lambda case, _: candidates(case), repeat, match="wrong-value", always=not compiles)

    shorter = Pass(_shorter, repeat=True)
    return Passes(
        [
            NO_EARLIER_CALLS._replace(always=not compiles),
            essential(_fewer_transforms, repeat=True),
            essential(lambda case: [with_params(case, form="function", out="packed")]),
            essential(lambda case: [with_params(case, out="packed")]),
            essential(lambda case: [with_params(case, conjugated=False)]),
            essential(lambda case: [with_params(case, cotangent="packed")]),
            essential(lambda case: [contiguous(case)]),
            essential(_in_wider_dtypes),
        ],
        [
            FEWER_EARLIER_CALLS,
            Pass(
                lambda case, _, n: [contiguous(case, [case.inputs[n]])], for_each=lambda case: range(len(case.inputs))
            ),
            Pass(fewer_keywords, repeat=True),
            Pass(_fewer_varied, repeat=True),
            shorter,
            Pass(lambda case, _, n: _plainer(case, case.views[n]), for_each=lambda case: range(len(case.views))),
            shorter,
        ],
        still_fails,
    )


def _fewer_transforms(case: Case) -> Iterator[Case]:
    """Drop one transform, the outermost first. A `vmap` leaves one member of its batch, made contiguous."""
    for at, each in reversed([*enumerate(case.transforms)]):
        if each.kind != "vmap":
            yield with_transforms(case, case.transforms[:at] + case.transforms[at + 1 :])
        elif "vmap" not in case.nest[at + 1 :]:
            members = (member(case, number) for number in range(batch_lengths(case)[0]))
            yield from (contiguous(one, [one.views[view.buffer] for view in each.over]) for one in members)


def _fewer_varied(case: Case, _: Discrepancy) -> Iterator[Case]:
    """Take a derivative for one operand alone, or map one array fewer."""
    for at, each in enumerate(case.transforms):
        if len(each.over) < 2:
            continue
        before, after = case.transforms[:at], case.transforms[at + 1 :]
        for i, view in enumerate(each.over):
            if each.kind == "vmap":
                fewer = each._replace(over=each.over[:i] + each.over[i + 1 :], axes=each.axes[:i] + each.axes[i + 1 :])
                first = Data(case.dtype_of(view), case.read(view).take(0, each.axes[i] + 1))
                yield substitute(replace(case, transforms=(*before, fewer, *after)), {view: first})
            else:
                fewer = each._replace(over=(view,), seeds=each.seeds[i : i + 1] if each.kind == "jvp" else each.seeds)
                yield with_transforms(case, (*before, fewer, *after))


def _in_wider_dtypes(case: Case) -> Iterator[Case | None]:
    """Try wider dtypes, so that a failure keeps its own only if it needs it."""
    wider = {"float64": True, "complex128": case.dtype in COMPLEX, "float32": case.dtype in NARROW}
    if case.dtype in map(case.dtype_of, data_of(case)):
        yield from (in_dtype(case, dtype) for dtype, applies in wider.items() if applies)


def fewer_keywords(case: Case, _: Discrepancy) -> Iterator[Case]:
    call = arguments_of(case)
    for dropped in call.keywords:
        kept = [each for each in call.keywords if each is not dropped]
        yield with_params(case, arguments=text_of(ast.Call(call.func, call.args, kept)))


def _shorter(case: Case, _: Discrepancy) -> Iterator[Case | None]:
    """Cut the axes of one length together, and then each alone."""
    checks_shapes = not case.op.startswith(UNCHECKED)
    for length in sorted({n for view in case.inputs for n in view.shape if n > 1}, reverse=True):
        together = places_of(case, length)
        firsts = {view: axes[:1] for view, axes in together.items()}
        lasts = {view: axes[-1:] for view, axes in together.items()}
        alone = [{view: [axis]} for view, axes in together.items() for axis in axes]
        wanted = {1, 2, 3, (length + 1) // 2, length - 1 if length <= FEW else 1}
        for places in filter(None, (together, firsts, lasts, *alone) if checks_shapes else [together]):
            for new in sorted(each for each in wanted if each < length):
                yield from (cut(case, places, start + np.arange(new)) for start in (0, length - new))


def cut(case: Case, places: dict[View, list[int]], kept: Array) -> Case | None:
    """Keep these positions of some axes. Return None if an index might then point outside, which may go unchecked."""
    if any(np.abs(case.read(view)).max(initial=0) >= len(kept) for view in indices_of(case)):
        return None
    operands = {}
    for view, axes in places.items():
        values = taken(case.read(view), axes, kept)
        shape = values.shape[1:]
        layout = View(0, shape, packed_strides(shape)) if view.packed else relaid(view, shape)
        operands[view] = layout, Data(case.dtype_of(view), values)
    return with_operands(case, operands)


def _plainer(case: Case, view: View) -> Iterator[Case]:
    """Give a seed or an operand plainer values."""
    dtype, values = case.dtype_of(view), case.read(view)
    if view in case.seeds and len(view.shape) == 1:
        yield from (substitute(case, {view: Data(dtype, cast([each], dtype))}) for each in SEED_PATTERNS)
    elif view in data_of(case):
        options = [np.ones(values.shape), counting(values)]
        if dtype in FORMATS:
            options += [np.round(values.astype(np.result_type(values, float)), digits) for digits in (0, 1, 2)]
        yield from (with_values(case, view, each) for each in plainer_than(Data(dtype, values), options))
