"""The arrays that a function computes on the way to its result. A port has no submodules, but it has these."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from difffuzz.case.dtypes import FLOATS
from difffuzz.case.model import Data
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.pair.worker import frameworks, trees

Note = Callable[[Any], None]


def intermediates(program: Callable[[Sequence[Any]], Any], arrays: Sequence[Any], sizes: set[int]) -> list[Data]:
    """Run a program, and return each different array of floats in it that has one of these sizes."""
    found: dict[tuple[object, ...], Data] = {}

    def note(value: Any) -> None:
        with contextlib.suppress(Exception):  # Not all that has a shape has values.
            if _size(value) in sizes and (data := unloaded(value)).dtype in FLOATS:
                found[data.values.shape, data.values.tobytes()] = data

    framework = frameworks.framework_of(arrays[0])
    {"torch": _in_torch, "jax": _in_jax}.get(framework, _in_variables)(program, arrays, note)
    return list(found.values())


def _size(value: Any) -> int:
    return int(value.numel() if hasattr(value, "numel") else value.size)


def _in_torch(program: Any, arrays: Sequence[Any], note: Note) -> None:
    class Watching(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            for each in trees.leaves((args, result)):  # A native kernel's result shows only once it is used.
                note(each)
            return result

    with Watching():
        program(arrays)


def _in_jax(program: Any, arrays: Sequence[Any], note: Note) -> None:
    try:
        trace = sys.modules["jax"].make_jaxpr(program)(arrays)
    except TypeError:  # It cannot be traced.
        _in_variables(program, arrays, note)
    else:
        _interpreted(trace, arrays, note)


def _interpreted(trace: Any, inputs: Sequence[Any], note: Note) -> list[Any]:
    calls = importlib.import_module("difffuzz.backends.noise.jax_steps").inner_trace
    jaxpr = getattr(trace, "jaxpr", trace)
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(trace, "consts", ()), *inputs]))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [each.val if hasattr(each, "val") else known[each] for each in variables]

    for step in jaxpr.eqns:
        if inner := calls(step):
            results = _interpreted(inner, read(step.invars), note)
        else:
            results = step.primitive.bind(*read(step.invars), **step.params)
            results = results if step.primitive.multiple_results else [results]
        for each in results:
            note(each)
        known.update(zip(step.outvars, results))
    return read(jaxpr.outvars)


def _in_variables(program: Any, arrays: Sequence[Any], note: Note) -> None:
    """numpy and MLX do not show their steps. Python shows what is given a name, passed on or returned."""

    def trace(frame: Any, event: str, returned: Any) -> Any:
        for each in trees.leaves([*frame.f_locals.values(), returned]):
            note(each)
        return trace

    with _tracing(trace):
        program(arrays)


@contextlib.contextmanager
def _tracing(trace: Any) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)
