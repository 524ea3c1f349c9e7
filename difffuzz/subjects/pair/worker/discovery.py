"""Finds a pair's domain, by asking its reference which changes to the example it accepts."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.dtypes import ALL, FORMATS, Array
from difffuzz.errors import Mistake
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.pair.domain import IN_PLACE_OF_ZERO, VALUE, Argument, Axis, Domain, array_numbers
from difffuzz.subjects.pair.record import Pair
from difffuzz.subjects.pair.worker import frameworks, trees
from difffuzz.subjects.pair.worker.definitions import Definitions, blaming, counterparts, state
from difffuzz.subjects.pair.worker.runner import PairRunner

STEPS = (1, 2, 4, 8, 3, 16, 6, 12, 32, 64, 128)
SMALL = 2**14  # Elements, for a first call of the kernel.
SMALLEST_LENGTH = 5  # A smaller number that equals an axis's length is more likely an axis or a count.
QUICK_CALL = 0.1  # Seconds. A first call that takes so much longer than the second has compiled something.


def discover(runner: PairRunner, isolated: bool = False) -> Traits:
    """Find the pair's domain, and return it in the `details` of the worker's traits. See `Domain` for `isolated`."""
    defined = runner.defined
    with blaming(defined.names, "the example has a value that cannot be tested: {}"):
        domain = _of_example(defined, runner.framework)
    domain = replace(domain, pair=_with_results(runner, domain), isolated=isolated)
    domain = replace(domain, axes=_free_axes(runner, domain))
    domain = replace(domain, args=tuple(_fixed_if_needed(runner, domain, i) for i in range(len(domain.args))))
    advice = "the reference cannot be run in float64: {}. Write it with the framework's own operators"
    with blaming(defined.names, advice):
        small_answer(runner, domain)
    interpreted = "triton" in sys.modules and os.environ.get("TRITON_INTERPRET") == "1"
    if interpreted:
        domain = replace(domain, broken={"bfloat16": "Triton's interpreter computes it wrongly; use float16, or a GPU"})
    may_compile = domain.pair.device != "cpu" or not {"torch._dynamo", "jax"}.isdisjoint(sys.modules)
    return _traits(domain, float(may_compile))


def small_answer(runner: PairRunner, domain: Domain) -> list[Array]:
    """Return the reference's true results for a small part of the example."""
    return [each.truth for each in runner.measured(domain.case(_small(runner, domain)), 0)]


def try_kernel(runner: PairRunner, domain: Domain) -> Traits:
    """Find the framework whose arrays the kernel takes, and whether it compiles. Its results are judged later."""
    operands, seconds = _small(runner, domain), []
    chosen: Any = domain.reference
    candidates: list[Any] = [domain.reference, *(each for each in frameworks.ARRAYS if each in sys.modules), "numpy"]
    for framework in dict.fromkeys(candidates):
        trial = replace(domain, pair=replace(domain.pair, framework=framework))
        case = trial.case(operands)
        with contextlib.suppress(Exception):
            start = time.monotonic()
            results = runner.program(case, "kernel", framework)(runner.loaded(case, framework)[1])
            seconds.append(time.monotonic() - start)
            if len(seconds) == 1 or frameworks.framework_of(results[0]) == framework:
                chosen = framework
            if frameworks.framework_of(results[0]) == framework:
                break
    domain = replace(domain, pair=replace(domain.pair, framework=chosen, bare=runner.was_bare))
    if frameworks.named(chosen).has_compiled():
        domain = replace(domain, params={**domain.params, "empty": "anything"})  # It would trace our `torch.empty`.
    start = time.monotonic()
    runner.run(domain.case(operands))
    extra = max(seconds, default=0) - (time.monotonic() - start)
    return _traits(domain, extra / 10 if extra > QUICK_CALL else 0.0)


def _traits(domain: Domain, compile_seconds: float) -> Traits:
    pair = domain.pair
    name = os.path.basename(pair.file) + ("" if pair.kernel in ("kernel", "ModelNew") else f":{pair.kernel}")
    return Traits(
        name, str(sys.modules[pair.framework].__version__), pair.device, ALL, (), (), (),
        views="jax" not in (pair.framework, domain.reference), negative_strides=False,
        derivatives=int("numpy" not in (pair.framework, domain.reference)), wraps=False,
        compile_seconds=compile_seconds, specializes=False, partial=True, chains=False, forks=False,
        subject="pair", details=domain,
    )  # fmt: skip


def _of_example(defined: Definitions, framework: Any) -> Domain:
    """Guess the domain from the example alone."""
    held, given = state(defined.reference), defined.given
    titles = [*_parameter_names(defined), *sorted(defined.kwargs)]
    branches = [*defined.args, *(defined.kwargs[key] for key in sorted(defined.kwargs))]
    names = [*(name for title, tree in zip(titles, branches) for name in trees.names(tree, title)), *held]
    asks = any(getattr(each, "requires_grad", False) for each in given)
    args = [_argument(name, value, asks) for name, value in zip(names, [*given, *held.values()])]
    axes = list(_axes(args, len(given)))
    args = [_as_indices(arg, axes) if i < len(given) else arg for i, arg in enumerate(args)]
    device = next((str(each.device) for each in given if frameworks.framework_of(each) == "torch"), "cpu")
    file, problem = (
        os.path.relpath(path) if path else "" for path in (defined.names["file"], defined.names["problem"])
    )
    pair = Pair(
        file, problem, defined.names["kernel"], defined.names["reference"], defined.names["example"],
        framework=framework, device=device, names=tuple(names), held=counterparts(defined),
        keywords=tuple(sorted(defined.kwargs)) if all(map(trees.is_leaf, branches)) else None,
        results=(), written=(), init=defined.init,
    )  # fmt: skip
    return Domain(pair, tuple(args), tuple(axes), framework, defined.scaled)


def _parameter_names(defined: Definitions) -> list[str]:
    named: list[str] = []
    with contextlib.suppress(ValueError, TypeError):
        parameters = inspect.signature(getattr(defined.reference, "forward", defined.reference)).parameters.values()
        named = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [named[i] if i < len(named) else f"arg{i}" for i in range(len(defined.args))]


def _argument(name: str, value: Any, gradients: bool) -> Argument:
    dtype, values = unloaded(value)
    strides = value.stride() if hasattr(value, "stride") else getattr(value, "strides", (0,) * values.ndim)
    permuted = all(strides) and min(values.shape, default=0) > 1
    order = sorted(range(values.ndim), key=lambda axis: -abs(strides[axis])) if permuted else range(values.ndim)
    wanted = gradients and bool(getattr(value, "requires_grad", False))
    return Argument(name, dtype, values, tuple(order), not hasattr(value, "shape"), wanted)


def _axes(args: Sequence[Argument], given: int) -> Iterator[Axis]:
    """Group the axes that have one length. A module's own stay as it made them."""
    places: dict[tuple[bool, int], list[tuple[int, int, int]]] = {}
    for i, arg in enumerate(args):
        for number, length in enumerate(arg.example.shape):
            places.setdefault((i >= given, length), []).append((i, number, 1))
    for i, arg in enumerate(args):
        if arg.scalar and arg.dtype == "int64" and arg.example >= SMALLEST_LENGTH:
            places.get((False, int(arg.example)), []).append((i, VALUE, 1))
    for (held, length), where in places.items():
        if length > 1:
            yield Axis(tuple(where), length).fixed() if held else Axis(tuple(where), length)


def _as_indices(arg: Argument, axes: Sequence[Axis]) -> Argument:
    """Mark an argument that looks like indices. Narrow integers, flags and signed data are none."""
    values = arg.example
    if arg.scalar or arg.dtype not in ("int32", "int64") or not values.size or len(np.unique(values[values < 0])) > 1:
        return arg
    if values.max() <= 1 and values.size > 8 and not any(axis.length == 2 for axis in axes):
        return arg
    reaches_a_length = any(axis.length == values.max() and axis.length != len(values) for axis in axes)
    counts = bool(values.min() >= 1 and reaches_a_length)
    holding = sorted((axis.length, n) for n, axis in enumerate(axes) if axis.length + counts > values.max())
    return arg._replace(indexes=tuple(n for _, n in holding), counts=counts)


def _with_results(runner: PairRunner, domain: Domain) -> Pair:
    """Add to the pair the results that the reference gives for the example, and the operands that it writes."""
    defined, case = runner.defined, domain.case(domain.example, example=True)
    advice = "the reference refuses the example: {}. Make `example()` return arguments that it takes"
    with blaming(defined.names, advice):
        (first, holders), (second, _) = runner.plain(case), runner.plain(case)
        ones, others = ([unloaded(each).values for each in results] for results in (first, second))
    if not all(map(_about_equal, ones, others)):
        remedy = "pass its random numbers in as arguments, or put its module in eval mode"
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
    return replace(domain.pair, results=results, written=written, keys=runner.keys)


def _fixed_if_needed(runner: PairRunner, domain: Domain, number: int) -> Argument:
    """Fix a flag or a 0.0 if another value makes the reference random, or changes which results it has."""
    arg = domain.args[number]
    if not (arg.is_zero or (arg.scalar and arg.dtype == "bool")):
        return arg
    other = np.array(max(IN_PLACE_OF_ZERO) if arg.is_zero else not arg.example, arg.example.dtype)
    args = (*domain.args[:number], arg._replace(example=other), *domain.args[number + 1 :])
    with contextlib.suppress(Mistake):
        return arg._replace(fixed=_with_results(runner, replace(domain, args=args)) != domain.pair)
    return arg._replace(fixed=True)


def _about_equal(one: Array, other: Array) -> bool:
    """Compare two runs loosely, as a GPU may add in another order each time."""
    scale = np.abs(one[np.isfinite(one)]).max(initial=0) if str(one.dtype) in FORMATS else 0
    return one.shape == other.shape and bool(np.allclose(one, other, 0, scale / 256, equal_nan=True))


def _accepts(runner: PairRunner, domain: Domain, lengths: Sequence[int]) -> bool:
    with contextlib.suppress(Exception):
        case = domain.case(domain.resized(domain.example, lengths))
        program, side = runner.program(case, "reference", runner.framework), frameworks.named(runner.framework)
        return len(side.dry_run(program, runner.loaded(case, runner.framework)[1])) == len(domain.pair.outputs(()))
    return False


def _free_axes(runner: PairRunner, domain: Domain) -> tuple[Axis, ...]:
    """Find each axis's lengths, and then join or split those that cannot vary as they are.

    The longest is tried first, and each is then left short so that the next is cheap to try.
    """
    axes, lengths = list(domain.axes), [axis.length for axis in domain.axes]
    for n in sorted((n for n, axis in enumerate(axes) if axis.varies), key=lambda n: -lengths[n]):
        axes[n] = _allowed_lengths(runner, domain, lengths, n)
        if (short := axes[n].nearest(9)) < lengths[n] and _accepts(runner, domain, _with(lengths, n, short)):
            lengths[n] = short
    stuck = [n for n, axis in enumerate(axes) if domain.axes[n].varies and not axis.varies]
    for n, other in itertools.permutations(stuck, 2):
        times, rest = divmod(axes[other].length, axes[n].length)
        if not rest and not axes[other].varies and axes[n].places and axes[other].places:
            places = (*axes[n].places, *((arg, number, k * times) for arg, number, k in axes[other].places))
            joined = [*axes]
            joined[n], joined[other] = Axis(places, axes[n].length), axes[other]._replace(places=())
            if (free := _allowed_lengths(runner, replace(domain, axes=tuple(joined)), lengths, n)).varies:
                axes = [*joined[:n], free, *joined[n + 1 :]]
    for n in (n for n in stuck if not axes[n].varies and len(axes[n].places) > 1):
        if parts := _split(runner, replace(domain, axes=tuple(axes)), lengths, n):
            axes[n], axes[len(axes) :], lengths = parts[0], parts[1:], [*lengths, axes[n].length]
    return tuple(axes)


def _split(runner: PairRunner, domain: Domain, lengths: Sequence[int], n: int) -> list[Axis]:
    """Split an axis into the places that must stay, and those that only have their length by chance."""
    axis = domain.axes[n]

    def without(places: Collection[tuple[int, int, int]]) -> list[Axis]:
        rest, taken = (tuple(each for each in axis.places if (each in places) == inside) for inside in (False, True))
        axes = (*domain.axes[:n], axis._replace(places=rest), *domain.axes[n + 1 :], Axis(taken, axis.length))
        return [axes[n], _allowed_lengths(runner, replace(domain, axes=axes), [*lengths, axis.length], len(axes) - 1)]

    numbers = {number for _, number, _ in axis.places} - {VALUE}
    groups = ([each for each in axis.places if each[1] == number] for number in numbers)
    parts = without(free) if (free := [each for group in groups if without(group)[1].varies for each in group]) else []
    return parts if parts and parts[1].varies else []


def _with(lengths: Sequence[int], n: int, length: int) -> list[int]:
    return [*lengths[:n], length, *lengths[n + 1 :]]


def _allowed_lengths(runner: PairRunner, domain: Domain, lengths: Sequence[int], n: int) -> Axis:
    """Find the step and the least length at which the reference accepts axis `n`."""

    def accepts(length: int) -> bool:
        return length > 0 and _accepts(runner, domain, _with(lengths, n, length))

    axis = domain.axes[n]
    for step in (each for each in STEPS if axis.length % each == 0):
        if (grows := accepts(axis.length + step)) or accepts(axis.length - step):
            shorter = (step * k for k in (1, 2, 3, 4, 5, *(2**e for e in range(3, 17))) if step * k < axis.length)
            least = next(filter(accepts, shorter), axis.length if grows else axis.length - step)
            return axis._replace(step=step, least=least, most=max(axis.most, axis.length) if grows else axis.length)
    return axis.fixed()


def _small(runner: PairRunner, domain: Domain) -> list[Any]:
    """Return the example with its longest axes halved, which keeps the multiples that a kernel may ask for."""
    lengths = [axis.length for axis in domain.axes]
    while domain.size(lengths) > SMALL:
        halves = [(n, a.nearest(lengths[n] // 2)) for n, a in enumerate(domain.axes)]
        if not (halves := [(n, half) for n, half in halves if half < lengths[n]]):
            break
        lengths = _with(lengths, *max(halves, key=lambda each: each[1]))
    return domain.resized(domain.example, lengths) if _accepts(runner, domain, lengths) else domain.example
