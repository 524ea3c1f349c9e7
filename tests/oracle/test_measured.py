"""Judging against a measured reference."""

import numpy as np
import pytest

from difffuzz.case.measured import Measured
from difffuzz.case.model import Data, Outcome
from difffuzz.operators.operands import build_case
from difffuzz.oracle.measured import Rules, judge_measured

TRUTH = np.ones(8)
NOISE = 1e-3


def searched(error, noise_after_24_runs):
    """Judge a result with one element off. Return whether it is a suspect, and the most noisy runs that it took."""
    asked = []

    def measure(_, samples):
        asked.append(samples)
        spread = np.full(8, noise_after_24_runs if samples > 24 else NOISE if samples else 0)
        return [Measured("float32", TRUTH, TRUTH, spread, TRUTH, TRUTH, False)]

    got = (TRUTH + np.eye(8)[0] * error).astype(np.float32)
    outcome = Outcome((0,), "returned", outputs=(Data("float32", got[None]),))
    verdict = judge_measured(build_case("abs", [got], {}), outcome, measure, "search", Rules())
    return bool(verdict.discrepancies), max(asked)


@pytest.mark.parametrize(
    ("error", "later_noise", "expected"),
    [(30 * NOISE, 2 * NOISE, (False, 64)), (30 * NOISE, NOISE, (True, 64)), (500 * NOISE, NOISE, (True, 24))],
)
def test_a_near_miss_is_no_suspect_until_it_has_had_every_noisy_run(error, later_noise, expected):
    assert searched(error, later_noise) == expected


def test_an_error_at_zero_keeps_its_ratio_to_the_bound():
    zeros = np.zeros(1)
    measured = [Measured("float64", zeros, zeros, zeros + 1e-9, zeros, zeros, False)]
    outcome = Outcome((0,), "returned", outputs=(Data("float64", np.ones((1, 1))),))
    verdict = judge_measured(build_case("abs", [zeros], {}), outcome, lambda *_: measured, "search", Rules())
    assert [each.ulps / each.bound for each in verdict.discrepancies] == [pytest.approx(1 / 24e-9)]


@pytest.mark.parametrize(("last", "counts"), [(np.inf, (0, 2)), (1e10, (1, 0))])
def test_a_nan_is_undecided_only_where_the_reference_itself_overflows(last, counts):
    truth, plain = np.array([1, 1e50 if last == np.inf else last]), np.array([1, last])
    measured = [Measured("float32", plain, truth, truth * 1e-7, truth, truth, False)]
    got = np.array([np.nan, last], np.float32)
    outcome, rules = Outcome((0,), "returned", outputs=(Data("float32", got[None]),)), Rules(any_formula=True)
    verdict = judge_measured(build_case("abs", [got], {}), outcome, lambda *_: measured, "search", rules)
    assert (len(verdict.discrepancies), verdict.undecided) == counts


@pytest.mark.parametrize("fill", [-1e4, -1e9, -3e38])
def test_masked_logits_do_not_hide_an_error_in_the_others(fill):
    truth = np.array([1, 2, fill, fill], np.float32).astype(float)
    measured = [Measured("float32", truth, truth, truth * 0, truth, truth, False)]
    got = (truth * [1.0001, 1, 1, 1]).astype(np.float32)
    outcome = Outcome((0,), "returned", outputs=(Data("float32", got[None]),))
    verdict = judge_measured(build_case("abs", [got], {}), outcome, lambda *_: measured, "search", Rules())
    assert [each.index for each in verdict.discrepancies] == [(0,)]


def test_a_nan_is_wrong_for_an_ordinary_result_however_noisy_that_is():
    measured = [Measured("float32", TRUTH, TRUTH, TRUTH * 1e30, TRUTH, TRUTH, False)]
    got = np.full(8, np.nan, np.float32)
    outcome = Outcome((0,), "returned", outputs=(Data("float32", got[None]),))
    assert judge_measured(build_case("abs", [got], {}), outcome, lambda *_: measured, "search", Rules()).discrepancies
