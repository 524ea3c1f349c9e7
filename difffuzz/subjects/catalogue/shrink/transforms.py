"""Simpler transforms for a case. Like other cuts, they run nothing, and some may not be valid."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import batch_lengths, member, member_shape
from difffuzz.case.edit import repoint, substitute
from difffuzz.case.model import Case, Data, Shape, Transform, TransformKind, View
from difffuzz.case.nesting import differentiated, with_gradient, with_transforms
from difffuzz.operators.evaluate import InvalidCall, result_of


def if_valid(case: Case, thorough: bool = False) -> Case | None:
    """Return the case, or None if the reference makes no sense of it."""
    try:
        result_of(case, thorough)
    except InvalidCall:
        return None
    return case


def members(case: Case) -> Iterator[Case]:
    """Yield each call that the outermost `vmap` stands for."""
    if lengths := batch_lengths(case):
        yield from (member(case, number) for number in range(lengths[0]))


def without_derivatives(case: Case) -> Case:
    return with_transforms(case, [each for each in case.transforms if each.kind == "vmap"])


def simpler(case: Case) -> Iterator[Case]:
    """Yield simpler forms of a derivative: fewer steps, or reverse mode for all variables, as most findings have."""
    steps = case.transforms
    if "vmap" in case.nest:
        for at in (at for at, each in enumerate(steps) if each.kind != "vmap"):
            yield from filter(None, [refitted(with_transforms(case, steps[:at] + steps[at + 1 :]))])
        return
    options: list[Sequence[tuple[TransformKind, Sequence[View]]]] = [[("vjp", case.variables)]]
    if len(steps) > 1:
        options += [[(each.kind, each.over)] for each in steps]
        for at in (at for at, kind in enumerate(case.nest) if kind == "jvp"):
            options.append([("vjp" if i == at else each.kind, each.over) for i, each in enumerate(steps)])
    with contextlib.suppress(InvalidCall):
        plain = with_transforms(case, ())
        shape, values = result_of(plain)[0], itertools.cycle([case.read(seed) for seed in case.seeds])
        for option in options:
            new = plain
            for kind, over in option:
                own = [new.inputs[case.inputs.index(view)] for view in over]
                new = differentiated(new, kind, own, shape, lambda wanted: _resized(next(values), wanted))
            yield new
            if option is options[0] and len(steps) == 2 and case.elementwise:
                yield with_gradient(new, new.seeds[0], 2)


def narrower(case: Case) -> Iterator[Case | None]:
    """Yield the case with one operand fewer varied or mapped."""
    steps = case.transforms
    for at, each in enumerate(steps):
        if case.cotangent or len(each.over) < 2:
            continue
        for number, view in enumerate(each.over):
            fewer = without_views(each, {view})
            if each.kind != "vmap":
                yield refitted(with_transforms(case, (*steps[:at], fewer, *steps[at + 1 :])))
            elif at == len(steps) - 1 and view.shape[each.axes[number]]:
                shared = Data(case.dtype_of(view), case.read(view).take(0, each.axes[number] + 1))
                yield substitute(replace(case, transforms=(*steps[:at], fewer)), {view: shared})


def without_views(transform: Transform, views: Collection[object]) -> Transform:
    """Return a transform that no longer varies or maps these views."""
    kind, over, seeds, axes = transform
    kept = [view not in views for view in over]
    if kind == "jvp":
        seeds = tuple(itertools.compress(seeds, kept))
    return Transform(kind, tuple(itertools.compress(over, kept)), seeds, tuple(itertools.compress(axes, kept)))


def refitted(case: Case) -> Case | None:
    """Resize the tangents and cotangents to the shapes that they need. None if that is no valid call."""
    try:
        lengths = batch_lengths(case)
        plain = case
        for _ in lengths:
            plain = member(plain, 0)
        shape = result_of(with_transforms(plain, ()))[0]
    except (ValueError, IndexError):
        return None
    wanted: dict[View, Shape] = {}
    for each in (each for each in case.transforms if each.kind != "vmap"):
        varied = [member_shape(case, view) for view in each.over]
        wanted |= zip(each.seeds, varied if each.kind == "jvp" else [shape])
        shape = shape if each.kind == "jvp" else varied[0]
    for each, length in zip((each for each in case.transforms if each.kind == "vmap"), reversed(lengths)):
        for view, axis in zip(each.over, each.axes):
            if view in wanted:
                wanted[view] = (*wanted[view][:axis], length, *wanted[view][axis:])
    changed = {view: shape for view, shape in wanted.items() if shape != view.shape}
    cut = {v: replace(v, shape=shape) for v, shape in changed.items() if not v.packed and _fits(shape, v.shape)}
    if cut and cut.keys() == changed.keys():  # In the same layout.
        case = repoint(case, cut)
    else:
        case = substitute(case, {v: Data(case.dtype_of(v), _resized(case.read(v), s)) for v, s in changed.items()})
    return if_valid(case)


def _fits(shape: Shape, inside: Shape) -> bool:
    return len(shape) == len(inside) and all(np.less_equal(shape, inside))


def _resized(row: np.ndarray, shape: Shape) -> np.ndarray:
    if _fits(shape, row.shape[1:]):
        return row[:, *map(slice, shape)]
    return np.resize(row if row.size else np.ones(1, row.dtype), (1, *shape))
