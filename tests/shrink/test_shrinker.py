"""The shrinking loop, with made-up passes and failures."""

from dataclasses import replace

import numpy as np

from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.shrink.history import FEWER_EARLIER_CALLS, NO_EARLIER_CALLS
from difffuzz.shrink.shrinker import Pass, Shrinker

WRONG = Discrepancy("precision", ulps=100, bound=1)


def vector(*values):
    return build_case("negative", [np.float32(values)], {})


def values_of(case):
    return case.read(case.inputs[0])[0].tolist()


def without_one(case, _):
    values = values_of(case)
    return (vector(*values[:at], *values[at + 1 :]) for at in range(len(values)))


def offering(*candidates, **options):
    return Pass(lambda *_: candidates, **options)


def shrink(case, *passes, fails=lambda _: WRONG, has_budget=lambda _: True):
    """Return the shrinker once it has run, and each attempt that it made."""
    attempts = []

    def still_fails(attempt):
        attempts.append(attempt)
        return fails(attempt.candidate)

    shrinker = Shrinker(case, WRONG, still_fails, has_budget)
    shrinker.shrink(passes)
    return shrinker, attempts


def fails_with_3_and_5(case):
    return WRONG if {3, 5} <= set(values_of(case)) else None


def test_a_pass_adopts_its_first_failing_candidate_and_goes_on_only_if_it_repeats():
    for repeat, left in (False, [3, 4, 5, 6]), (True, [3, 5]):
        shrinker, _ = shrink(vector(3, 1, 4, 5, 6), Pass(without_one, repeat), fails=fails_with_3_and_5)
        assert values_of(shrinker.case) == left


def test_a_case_stays_as_it_is_if_no_candidate_fails():
    case = vector(1, 2)
    shrinker, attempts = shrink(case, Pass(without_one, repeat=True), fails=lambda _: None)
    assert (shrinker.case, shrinker.failure, len(attempts)) == (case, WRONG, 2)


def test_a_more_complex_candidate_is_never_run_nor_one_that_is_missing():
    _, attempts = shrink(vector(1, 2), offering(None, vector(1, 2, 3), vector(7, 8)))
    assert [values_of(each.candidate) for each in attempts] == [[7, 8]]


def test_no_candidate_is_run_twice_so_a_repeating_pass_cannot_go_round_in_circles():
    step = offering(vector(1), vector(2), vector(2), vector(3), repeat=True)
    _, attempts = shrink(vector(1), step, step)
    assert [values_of(each.candidate) for each in attempts] == [[2], [3]]


def test_a_candidate_is_run_again_when_a_policy_is_looked_for():
    passes = offering(vector(1)), offering(vector(1), match="wrong-value"), offering(vector(1), match="policy")
    _, attempts = shrink(vector(1, 2), *passes, fails=lambda _: None)
    assert [each.match for each in attempts] == ["same", "policy"]


def test_a_pass_runs_for_each_item_and_only_when_its_condition_holds():
    asked = []
    each_element = Pass(lambda case, failure, item: asked.append(item) or [], for_each=values_of)
    shrink(vector(1, 2), each_element, each_element._replace(when=lambda _, failure: failure.kind == "crash"))
    assert asked == [1, 2]


def test_without_budget_only_the_passes_that_must_always_run_do():
    for always, left in (False, [1, 3, 4, 5]), (True, [3, 5]):
        step = Pass(without_one, repeat=True, always=always)
        shrinker, _ = shrink(vector(1, 3, 4, 5), step, fails=fails_with_3_and_5, has_budget=lambda _: False)
        assert values_of(shrinker.case) == left


def test_the_budget_is_told_whether_only_the_values_differ():
    case, told = vector(1, 2), []
    other_values = replace(case, buffers=vector(3, 4).buffers)
    shrink(case, offering(other_values, vector(1)), has_budget=told.append)
    assert told == [True, False]


def test_the_goal_keeps_its_size_of_error_unless_another_failure_is_allowed():
    smaller = replace(WRONG, ulps=60, got="1")
    for match, ulps in ("same", 100), ("wrong-value", 60):
        shrinker, attempts = shrink(vector(1, 2, 3), Pass(without_one, True, match=match), fails=lambda _: smaller)
        assert (attempts[1].goal, shrinker.failure) == (replace(smaller, ulps=ulps), smaller)


def test_only_the_earlier_calls_that_are_needed_stay():
    def fails(case):
        return WRONG if {2, 9} <= {values_of(each)[0] for each in case.earlier} else None

    case = replace(vector(0), earlier=tuple(vector(n).take([0] * 5) for n in range(12)))
    shrinker, _ = shrink(case, NO_EARLIER_CALLS, FEWER_EARLIER_CALLS, fails=fails)
    assert [(values_of(each), each.rows) for each in shrinker.case.earlier] == [([2], 1), ([9], 1)]


def test_a_hang_of_an_earlier_call_becomes_the_case():
    def still_fails(attempt):
        calls = (*attempt.candidate.earlier, attempt.candidate)
        return attempt.goal if any(values_of(each) == [7] for each in calls) else None

    case = replace(vector(0), earlier=(vector(3), vector(7)))
    shrinker = Shrinker(case, Discrepancy("hang"), still_fails, lambda _: True)
    shrinker.shrink([NO_EARLIER_CALLS])
    assert (values_of(shrinker.case), shrinker.case.earlier) == ([7], ())
