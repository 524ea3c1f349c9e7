"""Programs with fewer calls. Like other cuts, they run nothing on a backend."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.dtypes import FLOATS
from difffuzz.case.edit import repoint
from difffuzz.case.model import Call, Case, Data, Ref, Transform, View
from difffuzz.case.nesting import batched, differentiated, mapping_what_is_left, with_gradient
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, call_dtypes, result_of
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subjects.catalogue.shrink.cuts import value_of, with_input
from difffuzz.subjects.catalogue.shrink.transforms import refitted

PLAINER = {"rot90": "flip", "roll": "flip", "moveaxis": "permute_dims"}


def shorter(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """The boldest first. Each is a valid program."""
    last = len(case.calls) - 1
    wrong = case.outputs[failure.output :][:1] if failure.kind in WRONG_VALUE and not case.nest else []
    cuts: list[tuple[Callable[[Case, int], Case | None], int]] = [(_alone, n) for n in wrong if isinstance(n, int)]
    cuts += [(_only_result, n) for n in wrong if isinstance(n, int)] + [(_only_result, last)]
    cuts += [(_given, n) for n in reversed(range(last))] + [(_ending_at, n) for n in reversed(range(last))]
    cuts += [(_not_returned, n) for n in case.returns] + [(_bypassed, n) for n in range(last)]
    cuts += [(_not_in_place, n) for n, call in enumerate(case.calls) if call.targets]
    cuts += [(_plain_step, n) for n in range(last + 1)]
    for cut, number in cuts if last or case.writes else ():
        with contextlib.suppress(InvalidCall):
            if candidate := cut(case, number):
                result_of(candidate, thorough=True)
                yield candidate


def plainer(case: Case) -> Iterator[Case]:
    """Numbers as arguments, and transforms compiled with the call."""
    yield from [replace(case, constants=False)] * case.constants
    yield from [replace(case, outside=False)] * case.outside
    if case.outside and case.nest == ("jvp",) and case.op != "multiply":  # It may go wrong whatever is compiled.
        x = case.transforms[0].over[0]
        square = Case(case.buffers, (Call(BUILT_IN["multiply"], (x, x)),))
        yield from _under(repoint(square, {}), case)


def lone_calls(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Each call on the values that it meets, under the same kinds of transform."""
    if len(case.calls) < 2 or case.cotangent:
        return
    members, lengths = unbatched(case)
    place = failure.index[: len(lengths)] if failure.kind in WRONG_VALUE else ()
    row = int(np.ravel_multi_index(place, lengths)) if place else 0
    plain = repoint(replace(members.take([row]), transforms=(), earlier=()), {})
    for number, call in enumerate(plain.calls):
        with contextlib.suppress(InvalidCall):
            grown = plain
            given: dict[Ref | None, View] = {}
            changing: list[Ref] = [*range(number), *plain.written]
            for arg in (each for each in changing if each in call.args):
                grown, given[arg] = with_input(grown, value_of(plain, arg, number))
            lone = replace(call, args=tuple(given.get(arg, arg) for arg in call.args))
            lone = replace(lone, form="function") if call.targets else lone
            yield from _under(repoint(Case(grown.buffers, (lone,), constants=case.constants), {}), case)


def _under(lone: Case, model: Case) -> Iterator[Case]:
    shape, dtype, _ = result_of(lone, thorough=True)
    if model.gradient and not (lone.variables and dtype in FLOATS and lone.call.operator.derivatives >= model.gradient):
        return
    for kind in (each.kind for each in model.transforms if each.kind != "vmap"):
        lone = differentiated(lone, kind, lone.variables, shape, lambda wanted: np.resize([1, 2, 3], (1, *wanted)))
    for at in (at for at, kind in enumerate(model.nest) if kind == "vmap"):
        lone = batched(lone, at, {view: 0 for view in lone.inputs if not view.scalar}, 2)
    yield replace(lone, outside=model.outside)


def _given(case: Case, number: int) -> Case | None:
    """With an input in place of this result."""
    if "vmap" in case.nest or case.calls[number].targets:
        return None
    grown, view = with_input(case, value_of(case, number, number + 1))
    return _rewired(grown, {number: view})


def _bypassed(case: Case, number: int) -> Case | None:
    first = case.calls[number].first
    shorter = _rewired(case, {number: first})
    return shorter if shorter and call_dtypes(shorter)[-1] == call_dtypes(case)[-1] else None


def _ending_at(case: Case, number: int) -> Case | None:
    if case.cotangent:  # `parts_of_chain` knows which cotangent that call gets.
        return None
    return _rewired(replace(case, calls=case.calls[: number + 1]), {})


def _only_result(case: Case, number: int) -> Case | None:
    """The writes stay, wherever they are."""
    end = max([number, *(n for n, call in enumerate(case.calls) if call.targets)])
    return _ending_at(replace(case, returns=(number,)), end)


def _alone(case: Case, number: int) -> Case | None:
    return _ending_at(replace(case, returns=()), number)


def _not_returned(case: Case, number: int) -> Case | None:
    return _rewired(replace(case, returns=tuple(each for each in case.returns if each != number)), {})


def _not_in_place(case: Case, number: int) -> Case | None:
    """A call with two pairs loses the second first."""
    call = case.calls[number]
    plain = replace(call, args=call.args[:2]) if call.targets[1:] else replace(call, form="function")
    return _rewired(replace(case, calls=(*case.calls[:number], plain, *case.calls[number + 1 :])), {})


def _plain_step(case: Case, number: int) -> Case | None:
    """One write stands for all, and one elementwise step for all, so that a compiler's bug has few names."""
    call = case.calls[number]
    if call.op in PLAINER and not case.nest:
        moved = Call(op := BUILT_IN[PLAINER[call.op]], call.args, dict(op.params))
        return _rewired(replace(case, calls=(*case.calls[:number], moved, *case.calls[number + 1 :])), {})
    keeps_its_dtype = len(set(call_dtypes(case)[number])) == 1 and not call.params.get("dtype")
    if not (call.targets or call.operator.elementwise) or not keeps_its_dtype or case.nest:
        return None
    grown, two = with_input(case, Data("int64", np.array([2])))
    args = call.args if len(call.args) == 2 else (call.first, replace(two, scalar="python"))
    plain = Call(BUILT_IN["setitem"], args, form="inplace") if call.targets else Call(BUILT_IN["multiply"], args)
    return _rewired(replace(grown, calls=(*case.calls[:number], plain, *case.calls[number + 1 :])), {})


def _rewired(case: Case, swaps: Mapping[int, Ref]) -> Case | None:
    """With other values in place of some results, and without the calls that then lead to nothing."""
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
        cut = repoint(with_gradient(cut, case.cotangent, case.gradient), {})
        return cut if cut.variables and result_of(cut)[0] == case.cotangent.shape else None
    if not (transforms := _still_there(cut)) and case.transforms:
        return None
    cut = repoint(replace(cut, transforms=transforms), {})
    return refitted(cut) if transforms else cut


def _still_there(case: Case) -> tuple[Transform, ...]:
    """Its transforms, over the inputs that are left. None at all, if one would be over nothing."""

    def trimmed(each: Transform) -> Transform:
        over = tuple(view for view in each.over if view in case.inputs)
        seeds = tuple(s for view, s in zip(each.over, each.seeds) if view in over) if each.kind == "jvp" else each.seeds
        return each if each.kind == "vmap" else each._replace(over=over, seeds=seeds)

    kept = mapping_what_is_left(case, [*map(trimmed, case.transforms)])
    return kept if len(kept) == len(case.transforms) and all(each.over for each in kept) else ()
