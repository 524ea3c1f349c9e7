"""Shrinks a call from torch's table. The table gives no rule for a valid call, so the twin is asked each time."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, Array, cast
from difffuzz.case.edit import relaid, repoint, with_params, with_values
from difffuzz.case.model import Case, Data, View, packed_strides
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.shrink.history import FEWER_EARLIER_CALLS, NO_EARLIER_CALLS
from difffuzz.shrink.shrinker import Candidates, Pass, Passes
from difffuzz.subjects.measured import FEW, SEED_PATTERNS
from difffuzz.subjects.opinfo.record import arguments_of, data_of, places_of, taken, text_of, with_arrays


def passes(compiles: bool) -> Passes:
    def essential(candidates: Callable[[Case], Candidates], repeat: bool = False) -> Pass:
        """These run whatever the time, or a known bug would pass for a new one."""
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
            essential(lambda case: [packed(case, case.views)]),
            essential(_retyped),
        ],
        [
            FEWER_EARLIER_CALLS,
            Pass(lambda case, _, n: [packed(case, [case.inputs[n]])], for_each=lambda case: range(len(case.inputs))),
            Pass(_fewer_keywords, repeat=True),
            Pass(_fewer_varied, repeat=True),
            shorter,
            Pass(lambda case, _, n: _plainer(case, case.views[n]), for_each=lambda case: range(len(case.views))),
            shorter,
        ],
    )


def packed(case: Case, views: list[View]) -> Case:
    return with_arrays(case, {view: Data(case.dtype_of(view), case.read(view)) for view in views})


def _fewer_transforms(case: Case) -> Iterator[Case]:
    for at, each in reversed([*enumerate(case.transforms)]):
        if each.kind != "vmap":
            yield _without_seeds(case, at, each.seeds)
        for member in range(each.over[0].shape[each.axes[0]]) if each.kind == "vmap" else ():
            arrays = {
                v: Data(case.dtype_of(v), case.read(v).take(member, axis + 1)) for v, axis in zip(each.over, each.axes)
            }
            yield _without_seeds(with_arrays(case, arrays), at, ())


def _without_seeds(case: Case, at: int | None, seeds: tuple[View, ...]) -> Case:
    """And without the transform at that place. A `vmap` forgets the seeds, and goes once it maps nothing."""
    transforms = []
    for number, each in enumerate(case.transforms):
        if each.kind == "vmap":
            axes = {view: axis for view, axis in zip(each.over, each.axes) if view not in seeds}
            each = each._replace(over=tuple(axes), axes=tuple(axes.values()))
        transforms += [each] * (number != at and bool(each.over))
    return repoint(replace(case, transforms=tuple(transforms)), {})


def _fewer_varied(case: Case, _: Discrepancy) -> Iterator[Case]:
    """A derivative for one operand, or a `vmap` of one array fewer."""
    for at, each in enumerate(case.transforms):
        for i, view in enumerate(each.over) if len(each.over) > 1 else ():
            if each.kind == "vmap":
                fewer = each._replace(over=each.over[:i] + each.over[i + 1 :], axes=each.axes[:i] + each.axes[i + 1 :])
            else:
                fewer = each._replace(over=(view,), seeds=each.seeds[i : i + 1] if each.kind == "jvp" else each.seeds)
            made = replace(case, transforms=(*case.transforms[:at], fewer, *case.transforms[at + 1 :]))
            if each.kind == "vmap":
                made = with_arrays(made, {view: Data(case.dtype_of(view), case.read(view).take(0, each.axes[i] + 1))})
            yield _without_seeds(made, None, tuple(set(each.seeds) - set(fewer.seeds)))


def _retyped(case: Case) -> Iterator[Case]:
    """A failure keeps a dtype only if it needs it."""
    views = [view for view in data_of(case) if case.dtype_of(view) == case.dtype]
    wider = ("float64", *["complex128"] * (case.dtype in COMPLEX), *["float32"] * (case.dtype in NARROW))
    for dtype in wider if views else ():
        made = with_arrays(case, {view: Data(dtype, cast(case.read(view), dtype)) for view in views}, views)
        arguments = case.call.params["arguments"].replace(f"torch.{case.dtype}", f"torch.{dtype}")
        yield with_params(made, arguments=arguments)


def _fewer_keywords(case: Case, _: Discrepancy) -> Iterator[Case]:
    call = arguments_of(case)
    for dropped in call.keywords:
        kept = [each for each in call.keywords if each is not dropped]
        yield with_params(case, arguments=text_of(ast.Call(call.func, call.args, kept)))


def _shorter(case: Case, _: Discrepancy) -> Iterator[Case]:
    """Axes of one length together, and then each alone."""
    for length in sorted({n for view in case.inputs for n in view.shape if n > 1}, reverse=True):
        together = places_of(case, length)
        firsts = {view: axes[:1] for view, axes in together.items()}
        lasts = {view: axes[-1:] for view, axes in together.items()}
        alone = [{view: [axis]} for view, axes in together.items() for axis in axes]
        for places in (together, firsts, lasts, *alone) if together else ():
            for new in sorted({1, 2, 3, (length + 1) // 2, *[length - 1] * (length <= FEW)} & set(range(length))):
                yield from filter(None, (cut(case, places, start + np.arange(new)) for start in (0, length - new)))


def cut(case: Case, places: dict[View, list[int]], kept: Array) -> Case | None:
    """None if an index might then point outside, which not every kernel checks."""
    indices = [case.read(v) for v in case.inputs if v not in data_of(case) and case.dtype_of(v) != "bool"]
    if any(np.abs(each).max(initial=0) >= len(kept) for each in indices):
        return None
    arrays = {view: Data(case.dtype_of(view), taken(case.read(view), axes, kept)) for view, axes in places.items()}
    shapes = {view: values.shape[1:] for view, (_, values) in arrays.items()}
    layouts = [View(0, new, packed_strides(new)) if view.packed else relaid(view, new) for view, new in shapes.items()]
    return with_arrays(case, arrays, layouts)


def _plainer(case: Case, view: View) -> Iterator[Case]:
    dtype, values = case.dtype_of(view), case.read(view)
    if view in case.seeds:
        patterns = SEED_PATTERNS if len(view.shape) == 1 else ()
        yield from (with_arrays(case, {view: Data(dtype, cast([each], dtype))}) for each in patterns)
    elif view in data_of(case):
        counting = (np.arange(values.size) % 5 + 1).reshape(values.shape)
        rounded = (
            [np.round(values.astype(np.result_type(values, float)), n) for n in (0, 1, 2)] if dtype in FORMATS else []
        )
        for each in (np.ones(values.shape), counting, *rounded):
            if np.array_equal(cast(each, dtype), values, equal_nan=dtype in FORMATS):
                return
            yield with_values(case, view, each)
