"""Parts of a program, each cut out with the values that it meets there. Like other cuts, they run nothing."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.dtypes import FLOATS, Array, cast
from difffuzz.case.edit import lone_call, substitute, with_input, without_unused_buffers
from difffuzz.case.model import Call, Case, Data, Ref, Shape
from difffuzz.case.nesting import batched, differentiated, with_gradient
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate, result_of
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy


def lone_calls(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Yield each call alone, under the same kinds of transform. A plain gradient has `runs_of_calls` instead."""
    if len(case.calls) < 2 or case.cotangent:
        return
    members, lengths = unbatched(case)
    place = failure.index[: len(lengths)] if failure.kind in WRONG_VALUE else ()
    row = int(np.ravel_multi_index(place, lengths)) if place else 0
    plain = without_unused_buffers(replace(members.take([row]), transforms=(), earlier=()))
    for number, call in enumerate(plain.calls):
        with contextlib.suppress(InvalidCall):
            part = _cut_out(plain, number, number + 1)
            lone = lone_call(part, replace(part.call, form="function") if call.targets else part.call)
            yield from transformed_like(replace(lone, constants=case.constants), case)


def transformed_like(lone: Case, model: Case) -> Iterator[Case]:
    """Yield a plain call under the same kinds of transform as `model`, if it has such derivatives."""
    shape, dtype, _ = result_of(lone, thorough=True)
    if model.gradient and not (lone.variables and dtype in FLOATS and lone.call.operator.derivatives >= model.gradient):
        return
    for kind in (each.kind for each in model.transforms if each.kind != "vmap"):
        lone = differentiated(lone, kind, lone.variables, shape, lambda wanted: np.resize([1, 2, 3], (1, *wanted)))
    for at in (at for at, kind in enumerate(model.nest) if kind == "vmap"):
        lone = batched(lone, at, {view: 0 for view in lone.inputs if not view.scalar}, 2)
    yield replace(lone, outside=model.outside)


def runs_of_calls(case: Case, _: Discrepancy) -> Iterator[Case]:
    """Yield a plain gradient of each call alone, and then of ever longer runs of calls."""
    if not case.cotangent or case.writes:
        return
    count = len(case.calls)
    for length in range(1, count):
        for stop in range(length, count + 1):
            part = _gradient_of(case, stop - length, stop)
            if stop == count:
                yield part
            elif part.variables and (result := result_of(part))[1] in FLOATS:
                for cotangent in _cotangents(case, stop, result[0]):
                    yield substitute(part, {part.seeds[0]: Data(result[1], cast(cotangent, result[1]))})


def _cotangents(chain: Case, stop: int, shape: Shape) -> Iterator[Array]:
    """Yield cotangents for the calls before `stop`: plain numbers, then what the rest of the chain sends back."""
    yield np.arange(math.prod(shape)).reshape(1, *shape) % 7 / 3 + 1
    rest = _gradient_of(replace(chain, transforms=chain.transforms[:1]), stop, len(chain.calls))
    first_use = chain.calls[stop].args
    if stop - 1 in first_use and (handed := rest.calls[0].args[first_use.index(stop - 1)]) in rest.variables:
        yield evaluate(rest, Reading(call_dtypes(rest)[-1][1]))[rest.variables.index(handed)].mid


def _gradient_of(case: Case, start: int, stop: int) -> Case:
    return without_unused_buffers(with_gradient(_cut_out(case, start, stop), case.seeds[0], case.gradient))


def _cut_out(case: Case, start: int, stop: int) -> Case:
    """Keep the calls from `start` to `stop`. The earlier results and written inputs that they use become inputs."""
    calls, grown = case.calls[start:stop], case
    moved: dict[Ref | None, Ref] = {number: number - start for number in range(start, stop)}
    outside: list[Ref] = [*range(start), *case.written]
    for ref in outside:
        if any(ref in call.args for call in calls):
            grown, moved[ref] = with_input(grown, value_of(case, ref, start))
    return replace(grown, calls=tuple(replace(call, args=tuple(moved.get(a, a) for a in call.args)) for call in calls))


def value_of(case: Case, ref: Ref, before: int) -> Data:
    """Return the value of an input or a result, as it is when the call numbered `before` is made."""
    reading = Case(case.buffers, (*case.calls[:before], Call(BUILT_IN["copy"], (ref,))))
    working, dtype = call_dtypes(reading)[-1]
    with np.errstate(all="ignore"):
        return Data(dtype, cast(evaluate(reading, Reading(working))[0].mid, dtype))
