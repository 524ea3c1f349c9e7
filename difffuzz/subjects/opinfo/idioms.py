"""An OpInfo call as a person would write it, with its tangents and cotangents as operands of their own."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, cast
from difffuzz.case.edit import CANARY
from difffuzz.case.model import Case, Data, Shape, View
from difffuzz.reports import idioms
from difffuzz.reports.idioms import Idioms
from difffuzz.subjects.opinfo.record import ResultTypes, arguments_of, text_of
from difffuzz.subjects.opinfo.spelling import NOT_UNIQUE, compiling, names_of, structured


class NoIdiom(Exception):
    """The call needs the worker's own functions."""


class Term(NamedTuple):
    """An expression of a script, with the dtypes and shapes of what it gives."""

    source: str
    types: ResultTypes
    setup: list[str]  # The lines that must come first.


def idiomatic(case: Case, function: str, types: ResultTypes | None, xp: Idioms, compiler: str) -> Term:
    """Write a case with torch's own functions only, or raise `NoIdiom`."""
    params, names = case.call.params, dict(zip(case.views, names_of(case)))
    unusual = case.earlier or case.op in NOT_UNIQUE or params["conjugated"] or params["cotangent"] != "packed"
    if not types or unusual or case.nest.count("vmap") > 1 or (params["form"] != "function" and case.transforms):
        raise NoIdiom
    term = _call(case, function, types, xp)
    # The compiler has a backward pass of its own for autograd to call.
    term = _compiled(term, names, compiler) if compiler and case.nest == ("vjp",) else term
    for at, kind in enumerate(case.nest):
        term = _mapped(term, case, at, names) if kind == "vmap" else _derived(_floats(term), case, at, names, xp)
    term = _compiled(term, names, compiler) if compiler and case.nest != ("vjp",) else term
    used = [view for view in case.inputs if _uses(term, names[view])]
    operands = [line for view in used for line in _operand(xp, case, view, names[view])]
    return term._replace(setup=[*operands, *term.setup])


def _call(case: Case, function: str, types: ResultTypes, xp: Idioms) -> Term:
    form, setup = case.call.params["form"], []
    if form == "out":
        outs = [_out_tensor(xp, *each, case.call.params["out"]) for each in types.results]
        setup = [f"out = {_tuple(outs) if types.several else outs[0]}"]
    function = f"torch.Tensor.{function.rpartition('.')[2]}_" if form == "method" else function
    keyword = {"out": ", out=out", "keyword": ", inplace=True"}.get(form, "")
    source = f"{function}({text_of(arguments_of(case))}{keyword})"
    for name, _, formula in (line.partition(" = ") for line in structured(case)):
        source = f"(lambda {name}: {source})({formula})"
    return Term(source, types, setup)


def _compiled(term: Term, names: dict[View, str], compiler: str) -> Term:
    passed = ", ".join(name for name in (*names.values(), "out") if _uses(term, name))
    return term._replace(source=f"{compiling(f'lambda {passed}: {term.source}', compiler)}({passed})")


def _mapped(term: Term, case: Case, at: int, names: dict[View, str]) -> Term:
    _, over, _, own = case.transforms[at]
    axes = {view: axis if view in case.inputs else 0 for view, axis in zip(over, own)}  # Seeds have their batch first.
    used = {names[view]: axis for view, axis in axes.items() if _uses(term, names[view])}
    if not used:
        raise NoIdiom
    passed, dims = ", ".join(used), f", {tuple(used.values())}" if any(used.values()) else ""
    results = [(dtype, (over[0].shape[own[0]], *shape)) for dtype, shape in term.types.results]
    source = f"torch.func.vmap(lambda {passed}: {term.source}{dims})({passed})"
    return Term(source, term.types._replace(results=results), term.setup)


def _floats(term: Term) -> Term:
    """Select the results that are floats, as only those have derivatives."""
    results, several = term.types
    floats = [each for each in results if each[0] in FORMATS]
    if not floats or floats != results[: len(floats)]:
        raise NoIdiom
    chosen = f"[:{len(floats)}]" if floats[1:] else "[0]"
    return Term(term.source + chosen if several else term.source, ResultTypes(floats, len(floats) > 1), term.setup)


def _derived(term: Term, case: Case, at: int, names: dict[View, str], xp: Idioms) -> Term:
    """Put an expression under the `vjp` or `jvp` at that place among the case's transforms."""
    (kind, over, seeds, _), (results, several) = case.transforms[at], term.types
    varied, passed = [(case.dtype_of(view), _inside(case, at, view).shape) for view in over], [names[v] for v in over]
    function = f"lambda {', '.join(passed)}: {term.source}"
    if kind == "jvp":
        setup = [line for seed, like in zip(seeds, varied) for line in _seed(xp, case, at, seed, names[seed], *like)]
        source = f"torch.func.jvp({function}, {_tuple(passed)}, {_tuple([names[seed] for seed in seeds])})[1]"
        return Term(source, term.types, [*term.setup, *setup])
    mapped = _inside(case, at, seeds[0]) != seeds[0]
    if several and (mapped or case.nest == ("vjp",)):
        raise NoIdiom
    if case.nest[1:] and not (several or mapped or results[0][0] in COMPLEX) and np.all(case.read(seeds[0]) == 1):
        source = f"torch.func.grad({function}.sum(), {tuple(range(len(over)))})({', '.join(passed)})"
        return Term(source, ResultTypes(varied, True), term.setup)
    labels = [f"{names[seeds[0]]}_{number}" for number in range(len(results))] if several else [names[seeds[0]]]
    setup = [line for label, like in zip(labels, results) for line in _seed(xp, case, at, seeds[0], label, *like)]
    if case.nest == ("vjp",):
        source = f"torch.autograd.grad({term.source}, [{', '.join(passed)}], {labels[0]}, materialize_grads=True)"
    else:
        source = f"torch.func.vjp({function}, {', '.join(passed)})[1]({_tuple(labels) if several else labels[0]})"
    return Term(source, ResultTypes(varied, True), [*term.setup, *setup])


def _operand(xp: Idioms, case: Case, view: View, name: str) -> list[str]:
    buffer, steps = case.buffers[view.buffer], ""
    length = buffer.values.shape[1]
    if not (view.packed and view.size == length):
        steps = idioms.view(xp, "", view, length) or f".as_strided{view.shape, view.strides, view.offset}"
    lines = idioms.array(xp, name, buffer, (length,) if steps else view.shape)
    if case.nest == ("vjp",) and view in case.transforms[0].over:
        steps += ".requires_grad_()"
    return [*lines, f"{name} = {name}{steps}"] if steps and lines[1:] else [*lines[:-1], lines[-1] + steps]


def _seed(xp: Idioms, case: Case, at: int, seed: View, name: str, dtype: str, shape: Shape) -> list[str]:
    """Write a seed, repeated to fill a shape as in the worker. One that a later vmap maps has its batch first."""
    axis, values = next(_later_axes(case, at, seed), None), case.read(seed)[0]
    rows = values[None] if axis is None else np.moveaxis(values, axis, 0)
    rows = rows + 0.5j * np.roll(rows, 1, 1) if dtype in COMPLEX else rows
    filled = Data(dtype, cast(np.stack([np.resize(row, shape) for row in rows]), dtype).reshape(1, -1))
    return idioms.array(xp, name, filled, shape if axis is None else (len(rows), *shape))


def _later_axes(case: Case, at: int, view: View) -> Iterator[int]:
    return (axis for each in case.transforms[at:] for mapped, axis in zip(each.over, each.axes) if mapped == view)


def _inside(case: Case, at: int, view: View) -> View:
    """Return a view as the transform at that place sees it."""
    return next(map(view.without_axis, _later_axes(case, at, view)), view)


def _out_tensor(xp: Idioms, dtype: str, shape: Shape, layout: str) -> str:
    steps = ""
    if layout == "stepped":
        shape, steps = (*shape, 2), "[..., 0]"
    elif layout == "transposed" and len(shape) > 1:
        shape, steps = (*shape[:-2], shape[-1], shape[-2]), ".mT"
    return f"torch.full({shape}, {CANARY}, dtype=torch.{dtype}){xp.device}{steps}"


def _tuple(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _uses(term: Term, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(ast.parse(term.source)))
