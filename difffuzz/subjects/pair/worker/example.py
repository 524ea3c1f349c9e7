"""Guesses a pair's domain from its example, and from what the reference gives for that."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import FLOATS
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.pair.domain import VALUE, Argument, Axis, Domain, array_numbers
from difffuzz.subjects.pair.kinds import kinds_of, levels_of
from difffuzz.subjects.pair.record import Pair
from difffuzz.subjects.pair.worker import trees
from difffuzz.subjects.pair.worker.definitions import Definitions, blaming
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.spread import about_equal
from difffuzz.subjects.pair.worker.state import is_module, state

SMALLEST_LENGTH = 5  # A smaller number that equals an axis's length is more likely an axis or a count.


def as_it_is(runner: PairRunner) -> Domain:
    """Return the domain that holds the example alone. Its pair has no results yet."""
    defined = runner.defined
    given, own = defined.given, state(defined.reference)
    titles = [*_parameter_names(defined), *sorted(defined.kwargs)]
    branches = [*defined.args, *(defined.kwargs[key] for key in sorted(defined.kwargs))]
    names = [*(name for title, tree in zip(titles, branches) for name in trees.names(tree, title)), *defined.held]
    with blaming(defined.names, "the example has a value that cannot be tested: {}"):
        args = [*map(_argument, names, [*given, *(own[name] for name in defined.held)])]
    device = defined.target.device if defined.target and defined.target.device != "cpu" else defined.device
    file, problem = (
        os.path.relpath(path) if path else "" for path in (defined.names["file"], defined.names["problem"])
    )
    pair = Pair(
        file, problem, defined.names["kernel"], defined.names["reference"], defined.names["example"],
        framework=runner.framework, device=device, names=tuple(names), held=tuple(defined.held.values()),
        keywords=tuple(sorted(defined.kwargs)) if all(map(trees.is_leaf, branches)) else None,
        results=(), written=(), init=defined.init, module=is_module(defined.kernel), part=defined.part,
        skeleton=defined.skeleton, on=defined.names["on"], cast=defined.cast, seeded=defined.seeded,
        moved=defined.moved,
    )  # fmt: skip
    advice = "Call eval() on the model" if pair.on else "The kernel needs a small one of that name"
    unjudged = (
        f"The reference of {{}} writes its buffer `{x}`, which was not judged. {advice}." for x in defined.unjudged
    )
    drawn, doubts = defined.inputs is not None, tuple(unjudged)[:1]
    return Domain(pair, tuple(args), (), runner.framework, defined.scaled, drawn=drawn, doubts=doubts)


def with_relations(domain: Domain, reference: Any) -> Domain:
    """Let the arguments vary, within the relations that the example shows among them."""
    given = len(domain.args) - len(domain.pair.held)
    args = [_with_kinds(arg._replace(fixed=False)) for arg in domain.args[:given]]
    # Indices may point into a module's own arrays, as those of an embedding do.
    own = sorted({length for each in state(reference).values() for length in each.shape if length > 1})
    axes = [*_axes(args), *(Axis((), length).fixed() for length in own)]
    args = [_as_offsets(arg, i, axes) or _as_indices(arg, axes) for i, arg in enumerate(args)]
    args = [_as_the_longest_step(arg, args) for arg in args]
    return replace(domain, args=(*args, *map(_with_a_history, domain.args[given:])), axes=tuple(axes))


def _with_a_history(buffer: Argument) -> Argument:
    """Let running statistics that are all 0 or all 1 vary. A kernel that forgets their past is right for those."""
    level = buffer.example.flat[0] if buffer.dtype in FLOATS and buffer.example.size else None
    is_fresh = level in (0, 1) and (buffer.example == level).all()
    return buffer._replace(fixed=False, span=(0.0, 2.0)) if is_fresh else buffer


def _parameter_names(defined: Definitions) -> list[str]:
    named: list[str] = []
    with contextlib.suppress(ValueError, TypeError):
        parameters = inspect.signature(getattr(defined.reference, "forward", defined.reference)).parameters.values()
        named = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [named[i] if i < len(named) else f"arg{i}" for i in range(len(defined.args))]


def _argument(name: str, value: Any) -> Argument:
    dtype, values = unloaded(value)
    strides = value.stride() if hasattr(value, "stride") else getattr(value, "strides", (0,) * values.ndim)
    permuted = all(strides) and min(values.shape, default=0) > 1
    order = sorted(range(values.ndim), key=lambda axis: -abs(strides[axis])) if permuted else range(values.ndim)
    gradient = bool(getattr(value, "requires_grad", False))
    return Argument(name, dtype, values, tuple(order), not hasattr(value, "shape"), gradient, fixed=True)


def _with_kinds(arg: Argument) -> Argument:
    if not arg.example.ndim:
        return arg
    levels, kinds = levels_of(arg.example, arg.name), kinds_of(arg.example, arg.dtype)
    if "permutations" in kinds and "pos" not in arg.name:  # Only positions are meant to stay 0, 1, 2 and so on.
        kinds = tuple(each for each in kinds if each != "sorted")
    # A vector of padding is sorted only because of the side that it is on.
    return arg._replace(levels=levels, kinds=tuple(each for each in kinds if not (levels and each == "sorted")))


def _axes(args: Sequence[Argument]) -> Iterator[Axis]:
    """Group the axes that have one length."""
    places: dict[int, list[tuple[int, int, int]]] = {}
    for i, arg in enumerate(args):
        for number, length in enumerate(arg.example.shape):
            places.setdefault(length, []).append((i, number, 1))
    for i, arg in enumerate(args):
        if arg.scalar and arg.dtype == "int64" and arg.example >= SMALLEST_LENGTH:
            places.get(int(arg.example), []).append((i, VALUE, 1))
    return (Axis(tuple(where), length) for length, where in places.items() if length > 1)


def _as_offsets(arg: Argument, number: int, axes: Sequence[Axis]) -> Argument | None:
    """Mark a vector of integers that rises to the length of another argument's axis."""
    values = arg.example
    if arg.dtype not in ("int32", "int64") or values.ndim != 1 or values.size < 2 or arg.levels:
        return None
    if values[0] < 0 or (np.diff(values) < 0).any() or values[0] == values[-1]:
        return None
    others = (n for n, axis in enumerate(axes) if axis.places and all(i != number for i, _, _ in axis.places))
    ends = next((n for n in others if axes[n].length == values[-1]), None)
    return None if ends is None else arg._replace(ends=ends, kinds=("sorted",))


def _as_the_longest_step(arg: Argument, args: Sequence[Argument]) -> Argument:
    """Mark a number that is the length of the longest sequence, as `max_seqlen` is."""
    steps = {i: np.diff(each.example).max() for i, each in enumerate(args) if each.ends is not None}
    is_a_count = arg.scalar and arg.dtype == "int64"
    longest = next((i for i, step in steps.items() if is_a_count and step == arg.example), None)
    return arg if longest is None else arg._replace(longest=longest, fixed=True)


def _as_indices(arg: Argument, axes: Sequence[Axis]) -> Argument:
    """Mark an argument that looks like indices. Narrow integers, flags and signed data are none."""
    values = arg.example
    if arg.scalar or arg.dtype not in ("int32", "int64") or not values.size or len(np.unique(values[values < 0])) > 1:
        return arg
    if values.max() <= 1 and (values.size > 8 or arg.levels):
        return arg
    reaches_a_length = any(axis.length == values.max() and axis.length != len(values) for axis in axes if axis.places)
    counts = bool(values.min() >= 1 and reaches_a_length)
    holding = sorted((axis.length, n) for n, axis in enumerate(axes) if axis.length + counts > values.max())
    return arg._replace(indexes=tuple(n for _, n in holding), counts=counts, levels=None)


def with_results(runner: PairRunner, domain: Domain) -> Domain:
    """Add to the pair the results that the reference gives for the example, and the operands that it writes."""
    defined, pair = runner.defined, replace(domain.pair, results=(), written=())
    case = replace(domain, pair=pair).case(domain.example, example=True)
    advice = "the reference refuses the example: {}. Make `example()` return arguments that it takes"
    with blaming(defined.names, advice):
        (first, holders), (second, _) = runner.plain(case), runner.plain(case)
        ones, others = ([unloaded(each).values for each in results] for results in (first, second))
        is_steady = all(map(about_equal, ones, others)) or all(map(about_equal, runner.truth(case), runner.truth(case)))
    if not is_steady:  # A device may add in another order each time, but that does not show in float64.
        remedy = "seed its random numbers at each call, pass them in as arguments, or put its module in eval mode"
        raise defined.mistake(defined.reference, f"the reference gives another result each time; {remedy}")
    written = tuple(
        i
        for i, holder in zip(array_numbers(case), holders)
        if holder is not None and unloaded(holder).values.tobytes() != case.buffers[i].values.tobytes()
    )
    if not ones and not written:
        raise defined.mistake(
            defined.reference, "the reference returns no array and writes none; return a tuple of them"
        )
    results = ("the result",) if len(ones) == 1 else tuple(f"result {i}" for i in range(len(ones)))
    return replace(domain, pair=replace(pair, results=results, written=written, keys=runner.keys))
