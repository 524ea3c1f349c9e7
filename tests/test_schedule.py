"""What a short run reaches."""

import random

from difffuzz.campaign import schedule, targets
from difffuzz.campaign.coverage import Rota
from difffuzz.case.dtypes import CLASSES
from difffuzz.operators import CHAIN


def test_each_class_of_dtype_comes_before_most_other_targets():
    everything = [each for each in targets.calls([], []) if each[0] != CHAIN]
    rota = Rota(everything, 0, 1, random.Random(1))
    early = {(op, CLASSES[dtype]) for op, dtype in (rota.next_target() for _ in range(len(everything) * 2 // 3))}
    assert {(op, CLASSES[dtype]) for op, dtype in everything if CLASSES[dtype] in ("float", "complex")} <= early


def test_a_compiling_backends_first_visit_has_the_derivatives_and_mixed_pairs(backend):
    (lane,) = schedule.lanes([backend("jax")], [("multiply", "float32")], 1)
    cases = [case for _ in range(5) for case in lane.next_cases()]
    assert [case.gradient for case in cases[:3]] == [0, 1, 2]
    assert [case.buffers[1].dtype for case in cases[3:]] == ["bool", "int32"]


def test_a_census_asks_for_each_other_kind_of_result(backend):
    (lane,) = schedule.lanes([backend("jax")], [("cumulative_sum", "int32")], 1)
    assert [lane.next_cases()[0].call.params["dtype"] for _ in range(3)] == [None, "bool", "float32"]
