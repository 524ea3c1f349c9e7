"""An OpInfo call shrinks to the smallest that a planted predicate allows."""

from types import SimpleNamespace

import numpy as np
import pytest

from difffuzz.case.edit import with_params
from difffuzz.case.model import Data
from difffuzz.subjects.opinfo.record import Sample, case_for
from tests.subjects.shrinking import first, smallest

X = np.random.default_rng(1).uniform(2, 9, (6, 40))
PACKED, TRANSPOSED = (40, 1), (1, 6)


def call(x=X, strides=(PACKED, PACKED), dtype="float64", name="some"):
    operands = Data(dtype, x.astype(dtype)), Data(dtype, X.astype(dtype))
    sample = Sample("x0, x1, alpha=2, beta=3", operands, strides, (0, 1), (0, 1))
    return case_for(SimpleNamespace(name=name, variant=""), sample)


def test_a_failure_that_needs_nothing_keeps_nothing():
    case = with_params(call(strides=(TRANSPOSED, TRANSPOSED), dtype="float16"), form="out", out="stepped")
    case = smallest(case, lambda _: True)
    assert [case.read(view)[0].tolist() for view in case.inputs] == [[[1]], [[1]]] and not case.strided
    params = case.call.params
    assert (params["arguments"], params["form"], params["out"], case.dtype) == (
        "x0, x1",
        "function",
        "packed",
        "float64",
    )


@pytest.mark.parametrize("length", [2, 3, 7, 9])
def test_axes_that_go_together_are_cut_to_the_least_length_that_fails(length):
    def fails(case):
        x, y = case.inputs
        return x.shape == y.shape and x.shape[1] >= length

    assert [view.shape for view in smallest(call(), fails).inputs] == [(1, length)] * 2


def test_a_long_axis_is_cut_to_less_than_twice_the_least_length_that_fails():
    assert 13 <= first(smallest(call(), lambda each: first(each).shape[1] >= 13)).size < 26


def test_one_value_is_kept_of_many():
    x = X.copy()
    x[4, 23] = 1234.25
    assert first(smallest(call(x), lambda each: (first(each) > 100).any())).tolist() == [[1234]]


def test_only_the_keyword_the_dtype_and_the_layout_that_matter_are_kept():
    def fails(case):
        return "beta" in case.call.params["arguments"] and case.dtype == "float16" and not case.inputs[1].packed

    case = smallest(call(strides=(TRANSPOSED, TRANSPOSED), dtype="float16"), fails)
    assert (case.call.params["arguments"], case.dtype) == ("x0, x1, beta=3", "float16")
    assert first(case).size == 1 and case.elements <= 4


@pytest.mark.parametrize(("name", "shapes"), [("some", [(1, 2), (1, 1)]), ("native_some", [(1, 2), (1, 2)])])
def test_the_operands_of_an_inner_operator_keep_fitting_each_other(name, shapes):
    case = smallest(call(name=name), lambda each: each.inputs[0].shape[1] > 1)
    assert [view.shape for view in case.inputs] == shapes
