"""The order in which a catalogue case is simplified, and when a simpler case counts as the same failure."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from difffuzz.case.contexts import with_fields
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import as_function, contiguous, one_element, with_values
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy, has_own_element
from difffuzz.shrink.history import FEWER_EARLIER_CALLS, NO_EARLIER_CALLS
from difffuzz.shrink.sameness import preserved, preserves
from difffuzz.shrink.shrinker import Attempt, Candidates, Pass, Passes, Probe
from difffuzz.subjects.catalogue.shrink import cuts, parts, programs, transforms, values

LENGTHS = (1, 2, 4, 8, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257)  # Where vector loops begin.


def passes(compiles_programs: bool, stages: Sequence[str] = ()) -> Passes:
    """Return the passes. A backend that `compiles_programs` may go wrong on several calls though each is right."""

    def blames_one_call(case: Case, failure: Discrepancy) -> bool:
        return _is_a_bug(case, failure) and (case.needs_transforms or not compiles_programs)

    def runs_calls_apart(case: Case, failure: Discrepancy) -> bool:
        return _is_a_bug(case, failure) and not compiles_programs

    def part(candidates: Callable[[Case, Discrepancy], Candidates]) -> Pass:
        """Make a pass that tries parts of a program or a gradient. If one fails, the finding is that part's.

        It runs whatever the time, if it can, or a known bug in a part would pass for a new one.
        """
        return Pass(candidates, repeat=True, when=_is_a_bug, match="wrong-value", always=not compiles_programs)

    def earlier_stages(case: Case, _: Discrepancy) -> Candidates:
        """Each later candidate is then compiled far sooner."""
        return (with_fields(case, stage=each) for each in itertools.takewhile(case.stage.__ne__, stages[:-1]))

    to_a_part = [
        Pass(earlier_stages, match="wrong-value"),
        NO_EARLIER_CALLS,
        Pass(_fewer_contexts, repeat=True, match="wrong-value"),
        Pass(lambda case, _: [replace(case, threads=1)], when=lambda case, _: case.threads > 1, match="wrong-value"),
        _repeated(transforms.members),
        part(_lower_orders),
        Pass(parts.lone_calls, when=blames_one_call, match="wrong-value", always=not compiles_programs),
        part(programs.shorter),
        part(parts.runs_of_calls),
        part(programs.plainer),
        Pass(_fewer_contexts, repeat=True, match="wrong-value", always=True),  # One that no longer suits it must go.
        # A program is no finding if one of its calls only does what its library documents.
        Pass(parts.lone_calls, when=runs_calls_apart, match="policy", always=True),
    ]
    essential = [
        *to_a_part,
        Pass(lambda case, _: [contiguous(as_function(case)), as_function(case), contiguous(case)]),
        Pass(values.in_the_results_dtype, when=lambda case, _: case.dtype not in FORMATS),
        Pass(lambda case, _: cuts.arithmetic_on_the_layouts(case), when=_is_a_wrong_value, match="wrong-value"),
        Pass(values.more_ordinary, when=_is_a_wrong_value),
    ]
    smaller_and_plainer = [
        _repeated(cuts.smaller_counts),
        Pass(_all_axes_short, when=_may_lose_elements),
        Pass(_shorter_axes, repeat=True, when=_may_lose_elements),
        _repeated(cuts.default_parameters),
        _repeated(cuts.without_unit_axes),
        Pass(values.regular, for_each=_each_array),
        Pass(values.more_ones, repeat=True, for_each=values.ever_finer_shares),
        Pass(values.ones_and_twos, for_each=values.irregular_arrays),
    ]
    others = [
        FEWER_EARLIER_CALLS,
        _repeated(cuts.one_view_contiguous),
        _repeated(transforms.narrower),
        Pass(lambda case, _, seed: [with_values(case, seed, np.array(1))], for_each=lambda case: case.seeds),
        Pass(_only_the_wrong_element, when=has_own_element),
        *smaller_and_plainer,
        *smaller_and_plainer,  # Plainer values often let more elements go.
        _repeated(cuts.one_view_contiguous),
        Pass(_tighter_layouts, for_each=_each_array),
        _repeated(cuts.without_unit_axes),
        Pass(values.in_the_results_dtype),
        Pass(values.in_float32),
        Pass(values.modest_integers),
        Pass(values.plainer_number, for_each=values.places_of_each_value),
    ]
    return Passes(essential, others, partial(_still_fails, compiles_programs=compiles_programs), to_a_part)


def _still_fails(attempt: Attempt, probe: Probe, compiles_programs: bool) -> Discrepancy | None:
    """Return a candidate's failure, if it is a valid call that fails as the case does."""
    case, candidate, goal, match = attempt
    if match == "policy":
        return next((each for each in probe(candidate) if each.policy), None)
    if not cuts.is_no_larger(candidate, case):
        return None
    found, loosely = probe(candidate), match == "wrong-value"
    if loosely and (compiles_programs or len(case.calls) == 1):
        # A zero's sign is too slight to stand for a failure, unless nothing but that can have led to it.
        found = [each for each in found if each.trigger != "signed-zero" or preserves(goal, each)]
    failure = preserved(goal, candidate, found, loosely)
    if not failure:
        return None
    # The reference has not met a call that gave no result, so nothing has shown yet that it is valid.
    if failure.kind in (*FATAL, "error") and not transforms.if_valid(candidate, thorough=True):
        return None
    return failure if compiles_programs or not _breaks_the_call(attempt, probe) else None


def _breaks_the_call(attempt: Attempt, probe: Probe) -> bool:
    """Say whether a derivative's bug has become a bug of the call itself, as it may once all its terms are equal."""
    case, candidate, goal, _ = attempt
    same_derivative = candidate.gradient == case.gradient > 0 and len(case.calls) == 1
    if not same_derivative or candidate.elementwise or goal.kind not in WRONG_VALUE:
        return False
    return any(not each.policy for each in probe(transforms.without_derivatives(candidate)))


def _repeated(candidates: Callable[[Case], Candidates]) -> Pass:
    return Pass(lambda case, _: candidates(case), repeat=True)


def _is_a_bug(_: Case, failure: Discrepancy) -> bool:
    return not failure.policy


def _is_a_wrong_value(_: Case, failure: Discrepancy) -> bool:
    return failure.kind in WRONG_VALUE and not failure.policy


def _may_lose_elements(case: Case, failure: Discrepancy) -> bool:
    """Say whether to cut axes. Copies of the wrong element are as few as `LENGTHS` allows, and each cut may compile."""
    copies = all(len(view.shape) <= 1 and len(np.unique(case.read(view))) <= 1 for view in case.inputs)
    return not (has_own_element(case, failure) and copies and case.elements in LENGTHS)


def _each_array(case: Case) -> range:
    return range(len(case.views))


def _fewer_contexts(case: Case, _: Discrepancy) -> Iterator[Case]:
    for dropped in case.contexts:
        yield with_fields(case, contexts=tuple(each for each in case.contexts if each != dropped))


def _lower_orders(case: Case, _: Discrepancy) -> Iterator[Case]:
    if case.gradient:
        yield transforms.without_derivatives(case)
        yield from [replace(case, transforms=case.transforms[:1])] if case.cotangent else transforms.simpler(case)


def _only_the_wrong_element(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Try the wrong element alone, and then in ever longer runs of copies."""
    longest = max(view.size for view in case.views)
    return (one_element(case, failure.index, length) for length in (*LENGTHS, longest) if length <= longest)


def _all_axes_short(case: Case, _: Discrepancy) -> Iterator[Case | None]:
    if long := [(view, axis) for view in case.inputs for axis, size in enumerate(view.shape) if size > 2]:
        yield cuts.narrowed(case, dict.fromkeys(long, (0, 2)))


def _shorter_axes(case: Case, failure: Discrepancy) -> Iterator[Case | None]:
    """Cut each set of axes that may go together."""
    for axes in cuts.tied_axes(case):
        view, axis = axes[0]
        size, from_the_end = view.shape[axis], len(view.shape) - axis
        has_a_place = failure.kind in WRONG_VALUE and from_the_end <= len(failure.index)
        for window in _windows(size, min(failure.index[-from_the_end], size - 1) if has_a_place else 0):
            candidate = cuts.narrowed(case, dict.fromkeys(axes, window))
            if candidate is None and window == (0, size - 1):  # These axes cannot be cut at all.
                break
            yield candidate


def _windows(size: int, wrong: int) -> list[tuple[int, int]]:
    """Return starts and lengths of parts of an axis, the boldest first. The wrong element may be at `wrong`."""
    half = 1 << (size - 1).bit_length() - 1  # The largest power of two below the size.
    windows = [(wrong, 1), (min(wrong, size - 2), 2)]
    windows += [(start, length) for length in (half, half + 1) for start in (0, size - length)]
    if size <= 8:
        windows += [(0, size - 1), (1, size - 1)]
    return [each for each in dict.fromkeys(windows) if each[1] < size]


def _tighter_layouts(case: Case, _: Discrepancy, number: int) -> Iterator[Case]:
    if not (view := case.views[number]).packed:
        yield from (cuts.tightened(case, view, offset, gaps) for gaps in (False, True) for offset in (False, True))
