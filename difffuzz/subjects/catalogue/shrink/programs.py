"""Programs with fewer calls. Like other cuts, they run nothing on a backend."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from difffuzz.case.edit import lone_call, with_input, without_unused_buffers
from difffuzz.case.model import Call, Case, Data, Ref, Transform
from difffuzz.case.nesting import mapping_what_is_left, with_gradient
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, call_dtypes, result_of
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subjects.catalogue.shrink.parts import transformed_like, value_of
from difffuzz.subjects.catalogue.shrink.transforms import refitted

PLAINER = {"rot90": "flip", "roll": "flip", "moveaxis": "permute_dims"}


def shorter(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Yield valid programs with fewer or plainer calls, the boldest first."""
    last = len(case.calls) - 1
    if not (last or case.writes):
        return
    cuts: list[tuple[Callable[[Case, int], Case | None], int]] = []
    has_a_wrong_output = failure.kind in WRONG_VALUE and not case.nest and failure.output < len(case.outputs)
    if has_a_wrong_output and isinstance(wrong := case.outputs[failure.output], int):
        cuts += [(_alone, wrong), (_only_result, wrong)]
    cuts.append((_only_result, last))
    cuts += [(_given_as_input, n) for n in reversed(range(last))] + [(_ending_at, n) for n in reversed(range(last))]
    cuts += [(_not_returned, n) for n in case.returns] + [(_bypassed, n) for n in range(last)]
    cuts += [(_not_in_place, n) for n, call in enumerate(case.calls) if call.targets]
    cuts += [(_plain_step, n) for n in range(last + 1)]
    for cut, number in cuts:
        with contextlib.suppress(InvalidCall):
            if candidate := cut(case, number):
                result_of(candidate, thorough=True)
                # Earlier calls of the same function are cut alike, so that it stays the same.
                earlier = (cut(each, number) if each.op == case.op else each for each in case.earlier)
                yield replace(candidate, earlier=tuple(filter(None, earlier)))


def plainer(case: Case, _: Discrepancy) -> Iterator[Case]:
    """Pass the numbers as arguments, and compile the transforms with the call."""
    if case.constants:
        yield replace(case, constants=False)
    if case.outside:
        yield replace(case, outside=False)
    if case.outside and case.nest == ("jvp",) and case.op != "multiply":  # It may go wrong whatever is compiled.
        x = case.transforms[0].over[0]
        yield from transformed_like(lone_call(case, Call(BUILT_IN["multiply"], (x, x))), case)


def _given_as_input(case: Case, number: int) -> Case | None:
    """Put an input in place of this result."""
    if "vmap" in case.nest or case.calls[number].targets:
        return None
    grown, view = with_input(case, value_of(case, number, number + 1))
    return _rewired(grown, {number: view})


def _bypassed(case: Case, number: int) -> Case | None:
    """Put a call's first argument in place of its result."""
    shorter = _rewired(case, {number: case.calls[number].first})
    return shorter if shorter and call_dtypes(shorter)[-1] == call_dtypes(case)[-1] else None


def _ending_at(case: Case, number: int) -> Case | None:
    if case.cotangent:  # `runs_of_calls` knows which cotangent that call gets.
        return None
    return _rewired(replace(case, calls=case.calls[: number + 1]), {})


def _only_result(case: Case, number: int) -> Case | None:
    """Return no result but this one. The writes stay, wherever they are."""
    end = max([number, *(n for n, call in enumerate(case.calls) if call.targets)])
    return _ending_at(replace(case, returns=(number,)), end)


def _alone(case: Case, number: int) -> Case | None:
    return _ending_at(replace(case, returns=()), number)


def _not_returned(case: Case, number: int) -> Case | None:
    return _rewired(replace(case, returns=tuple(each for each in case.returns if each != number)), {})


def _not_in_place(case: Case, number: int) -> Case | None:
    """Turn a write into a function call. One with two pairs of operands loses the second first."""
    call = case.calls[number]
    plain = replace(call, args=call.args[:2]) if call.targets[1:] else replace(call, form="function")
    return _with_call_at(case, number, plain)


def _plain_step(case: Case, number: int) -> Case | None:
    """Let one write stand for all, and one elementwise step for all, so that a compiler's bug has few names."""
    call = case.calls[number]
    if call.op in PLAINER and not case.nest:
        op = BUILT_IN[PLAINER[call.op]]
        return _with_call_at(case, number, Call(op, call.args, dict(op.params)))
    keeps_its_dtype = len(set(call_dtypes(case)[number])) == 1 and not call.params.get("dtype")
    if not (call.targets or call.operator.elementwise) or not keeps_its_dtype or case.nest:
        return None
    grown, two = with_input(case, Data("int64", np.array([2])))
    args = call.args if len(call.args) == 2 else (call.first, replace(two, scalar="python"))
    plain = Call(BUILT_IN["setitem"], args, form="inplace") if call.targets else Call(BUILT_IN["multiply"], args)
    return _with_call_at(grown, number, plain)


def _with_call_at(case: Case, number: int, call: Call) -> Case | None:
    return _rewired(replace(case, calls=(*case.calls[:number], call, *case.calls[number + 1 :])), {})


def _rewired(case: Case, swaps: Mapping[int, Ref]) -> Case | None:
    """Put other values in place of some results, and drop the calls that then lead to nothing."""
    last = len(case.calls) - 1
    returns = [each for each in case.returns if each < last and each not in swaps]
    needed: set[Ref | None] = {last, *returns, *(n for n, c in enumerate(case.calls) if c.targets and n not in swaps)}
    for number in reversed(range(last + 1)):
        needed |= {swaps.get(a, a) if isinstance(a, int) else a for a in case.calls[number].args if number in needed}
    kept = [number for number in range(last + 1) if number in needed]

    def moved(arg: Ref | None) -> Ref | None:
        arg = swaps.get(arg, arg) if isinstance(arg, int) else arg
        return kept.index(arg) if isinstance(arg, int) else arg

    calls = tuple(replace(case.calls[n], args=tuple(map(moved, case.calls[n].args))) for n in kept)
    cut = replace(case, calls=calls, returns=tuple(map(kept.index, returns)), earlier=())
    if case.cotangent:
        cut = without_unused_buffers(with_gradient(cut, case.cotangent, case.gradient))
        return cut if cut.variables and result_of(cut)[0] == case.cotangent.shape else None
    if not (transforms := _still_there(cut)) and case.transforms:
        return None
    cut = without_unused_buffers(replace(cut, transforms=transforms))
    return refitted(cut) if transforms else cut


def _still_there(case: Case) -> tuple[Transform, ...]:
    """Return the transforms, over the inputs that are left. None at all, if one would be over nothing."""

    def trimmed(each: Transform) -> Transform:
        over = tuple(view for view in each.over if view in case.inputs)
        seeds = tuple(s for view, s in zip(each.over, each.seeds) if view in over) if each.kind == "jvp" else each.seeds
        return each if each.kind == "vmap" else each._replace(over=over, seeds=seeds)

    kept = mapping_what_is_left(case, [*map(trimmed, case.transforms)])
    return kept if len(kept) == len(case.transforms) and all(each.over for each in kept) else ()
