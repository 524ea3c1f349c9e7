"""A worker runs a case in every layout and call form, and sends back only what differs."""

import math

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.case.edit import with_input
from difffuzz.case.model import Data
from difffuzz.case.nesting import with_gradient
from difffuzz.case.rearrangements import Rearrangements, RearrangeRequest
from difffuzz.operators.operands import build_case

ADAPTER = """
import os
from dataclasses import replace
import numpy as np
from numpy.lib.stride_tricks import as_strided
from difffuzz.backends.adapters.numpy import adapter as numpy, view

from difffuzz.backends import recorder

CALLS = []

def step(x):
    return x.strides[-1] // x.itemsize

def add(x, y, out=None):
    result = np.add(x, y, out=out)
    {fault}
    return result

adapter = replace(numpy(), name="mine", calls={{"add": "add"}}, load="{load}", operators=False)
"""
X, Y = np.arange(12.0).reshape(3, 4), np.ones((3, 4))
CASE = build_case("add", [X, Y], {}).take([0, 0])


def rearranged(backend, case, seed=0, seconds=math.inf):
    """Return how many results came again, and each rearrangement that differed with its outcome."""
    (plain,) = backend.run_rearranged(case, RearrangeRequest(seed, seconds))
    ways = Rearrangements(case, plain.outputs, seed)
    different = [(ways.apply(each, rows), outcome) for each, rows, outcome in plain.rearranged.different]
    return plain.rearranged.repeats, different


@pytest.fixture
def planted(pool, tmp_path):
    def start(fault, load="{data}"):
        (tmp_path / "mine.py").write_text(ADAPTER.format(fault=fault, load=load))
        return pool.get(parse(str(tmp_path / "mine.py")))

    return start


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_a_right_library_sends_nothing_back(backend, name):
    repeats, different = rearranged(backend(name), CASE)
    assert min(repeats) > 30 and not different


def test_each_rearrangement_runs_on_one_row_however_little_time_there_is(backend):
    assert rearranged(backend("numpy"), CASE, seconds=0)[0][0] == rearranged(backend("numpy"), CASE)[0][0]


def test_a_wrong_result_comes_back_once_with_the_layout_that_gave_it(planted):
    mine = planted("result[0, 0] += step(y) == 4")
    _, ((case, outcome),) = rearranged(mine, CASE)
    assert case.inputs[1].strides[-1] == 4 and outcome.outputs[0].values[:, 0, 0].tolist() == [2, 2]
    assert np.array_equal(mine.run(case)[0].outputs[0].values, outcome.outputs[0].values)


@pytest.mark.parametrize("load", ["{data}", "{data}.copy()"])
@pytest.mark.parametrize(
    "fault, buffer",
    [
        ("if step(y) == 2: as_strided(y, (2,), (8,))[1] = 5", 1),
        ("if step(y) == 2: y[0, 0] = 5", 1),
        ("if out is not None and out is not x and step(out) == 2: as_strided(out, (2,), (8,))[1] = 5", 2),
    ],
)
def test_a_stray_write_is_seen_in_the_rearrangement_that_made_it(planted, load, fault, buffer):
    mine = planted(fault, load)
    _, ((case, outcome),) = rearranged(mine, CASE)
    (stray,) = outcome.side_effects
    assert (stray.buffer, stray.after) == (buffer, 5)
    assert mine.run(case)[0].side_effects == outcome.side_effects


def test_a_crash_names_the_rearrangement_that_caused_it(planted):
    mine = planted("result[0, 0] += step(x) == 4; step(y) == 8 and step(x) == 1 and os.abort()")
    _, different = rearranged(mine, CASE)
    (case,) = (case for case, outcome in different if outcome.status == "crash")
    assert any(outcome.outputs and outcome.outputs[0].values[0, 0, 0] == 2 for _, outcome in different)
    assert [view.strides[-1] for view in case.inputs] == [1, 8]


def test_an_exception_comes_back_once(planted):
    _, ((case, outcome),) = rearranged(planted("assert x.flags.c_contiguous"), CASE)
    assert (outcome.status, outcome.message.startswith("AssertionError"), case.strided) == ("raised", True, True)


def test_only_a_row_that_repeats_itself_gets_a_stride_of_0(planted):
    _, ((case, _),) = rearranged(planted("result[0, 0] += 0 in x.strides + y.strides"), CASE)
    assert 0 not in case.inputs[0].strides and 0 in case.inputs[1].strides and case.rows == 1


def test_the_cotangent_gets_each_layout_and_the_call_several_threads(backend):
    case = with_gradient(*with_input(build_case("sin", [X], {}), Data("float64", Y[None])))
    (plain,) = backend("torch").run(case)
    ways = Rearrangements(case, plain.outputs, 0)
    cases = [ways.apply(each, [0]) for each in ways.listed(views=True, negative_strides=False, threads=True)]
    assert len({each.cotangent.strides for each in cases if each.inputs[0].packed}) >= 7
    assert any(each.threads > 1 for each in cases) and rearranged(backend("torch"), case)[0][0] > 20


def test_a_write_far_past_the_end_of_out_harms_nothing(planted):
    mine = planted("if out is not None and out is not x and step(out) == 8: as_strided(out, (900,), (8,))[500:] = 5")
    for seed in range(5):
        assert min(rearranged(mine, CASE, seed)[0]) > 30


def test_a_worker_whose_objects_are_damaged_is_replaced(planted):
    mine = planted("CALLS.append(x); recorder._outcome = recorder._outcome if len(CALLS) < 3 else None")
    assert mine.run(CASE)[0].status == mine.run(build_case("add", [X + 7, Y], {}))[0].status == "returned"
