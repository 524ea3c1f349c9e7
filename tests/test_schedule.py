"""What a short run reaches."""

import random

import numpy as np

from difffuzz.campaign.search import schedule
from difffuzz.campaign.search.coverage import Rota
from difffuzz.campaign.search.lane import EAGER, LARGE, LARGE_ROWS
from difffuzz.case.dtypes import CLASSES
from difffuzz.config import selection
from difffuzz.operators.catalogue import BUILT_IN, CHAIN
from difffuzz.strategies.census import SLOPES


def test_each_class_of_dtype_comes_before_most_other_cells():
    everything = [each for each in selection.cells([], [], BUILT_IN) if each[0] != CHAIN]
    rota = Rota(everything, EAGER.priorities._replace(chains=0, hurry=1), random.Random(1), BUILT_IN)
    early = {(op, CLASSES[dtype]) for op, dtype in (rota.next_cell() for _ in range(len(everything) * 2 // 3))}
    assert {(op, CLASSES[dtype]) for op, dtype in everything if CLASSES[dtype] in ("float", "complex")} <= early


def test_an_eager_lane_starts_with_the_cheaper_float():
    def first(seed):
        return Rota(
            [("add", "float32"), ("add", "float64")], EAGER.priorities, random.Random(seed), BUILT_IN
        ).next_cell()[1]

    assert [*map(first, range(100))].count("float32") > 90


def test_an_operator_with_axes_is_hurried_only_at_first():
    rota = Rota([("sum", "float32"), ("add", "float32")], EAGER.priorities, random.Random(1), BUILT_IN)
    turns = [rota.next_cell()[0] for _ in range(4000)]
    assert turns[:20].count("sum") >= 16
    weights = BUILT_IN["sum"].weight, BUILT_IN["add"].weight
    assert abs(turns[2000:].count("sum") / 2000 - weights[0] / sum(weights)) < 0.01


def test_a_compiling_backends_census_has_mixed_pairs_and_keeps_second_derivatives_for_later(backend):
    (lane,) = schedule.lanes([backend("jax")], [("multiply", "float32")], 1, BUILT_IN)
    cases = [case for _ in range(9) for case in lane.next_cases()]
    assert [case.gradient for case in cases[:2]] == [0, 1]
    assert [case.buffers[1].dtype for case in cases[2:4]] == ["bool", "int32"]
    assert (2, SLOPES) in [(case.gradient, case.elements) for case in cases[4:]]


def test_without_a_census_a_compiling_backends_first_visit_still_checks_many_results(backend):
    for seed in range(12):
        (lane,) = schedule.lanes([backend("jax")], [("ldexp", "float32")], seed, BUILT_IN)
        (case,) = lane.next_cases()
        assert not case.gradient and all(view.shape for view in case.inputs)
        assert case.rows * case.elements > 100


def test_a_census_asks_for_each_other_kind_of_result(backend):
    (lane,) = schedule.lanes([backend("jax")], [("cumulative_sum", "int32")], 1, BUILT_IN)
    assert [lane.next_cases()[0].call.params["dtype"] for _ in range(3)] == [None, "bool", "float32"]


def test_an_unsigned_census_does_not_stand_for_the_signed_types(backend):
    (lane,) = schedule.lanes([backend("jax")], [("cumulative_sum", "uint8"), ("cumulative_sum", "int8")], 1, BUILT_IN)
    cases = [case for _ in range(12) for case in lane.next_cases()]
    assert {case.dtype for case in cases if case.call.params["dtype"] == "bool"} == {"uint8", "int8"}


def test_a_census_tries_each_fast_path_on_a_negative_zero(backend):
    (lane,) = schedule.lanes([backend("numpy")], [("pow", "float32")], 1, BUILT_IN)
    met = set()
    for case in (case for _ in range(8) for case in lane.next_cases() if case.inputs[-1].scalar):
        bases, exponents = map(case.read, case.inputs)
        met |= set(exponents[((bases == 0) & np.signbit(bases)).any(1)])
    assert {0.5, -0.5, 2, -1} <= met


def test_beside_its_eager_backend_jit_spends_more_on_chains(backend):
    def chains(*names):
        lane = schedule.lanes([*map(backend, names)], [("negative", "int8"), (CHAIN, "int8")], 1, BUILT_IN)[0]
        return sum(len(case.calls) > 1 for _ in range(150) for case in lane.next_cases())

    assert chains("jax:jit", "jax") > chains("jax:jit") > 75


def test_a_large_program_is_compiled_once_and_for_few_rows(backend):
    (lane,) = schedule.lanes([backend("jax:jit")], [(CHAIN, "float32")], 1, BUILT_IN)
    cases = [case for _ in range(60) for case in lane.next_cases()]
    large = [case for case in cases if max(view.size for view in case.inputs) > 2 * LARGE]
    assert large and all(case.rows <= LARGE_ROWS and not case.earlier for case in large)
    assert any(len(case.earlier) == 2 for case in cases)
