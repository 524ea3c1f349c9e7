"""A catalogue case shrinks to the smallest that a planted predicate allows."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.model import Call
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.shrink.simplicity import complexity
from tests.conftest import shrunk
from tests.subjects.shrinking import first, smallest

f4, i8 = np.float32, np.int64
RNG = np.random.default_rng(1)
X, Y = RNG.uniform(2, 9, (2, 6, 40)).astype(f4)
WITH_NAN = np.where(np.arange(40) == 23, np.nan, X)


def test_a_failure_that_needs_nothing_keeps_nothing():
    case = smallest(build_case("add", [X.T, Y.T[::-1]], {}, gradient=1), lambda _: True)
    assert (case.elements, case.gradient, case.strided, case.call.form) == (1, 0, False, "function")
    assert all(np.isin(case.read(view), (0, 1)).all() for view in case.inputs)


def test_one_value_is_kept_of_many():
    case = smallest(build_case("sum", [WITH_NAN], {"axis": 1}), lambda each: np.isnan(first(each)).any())
    assert first(case).size == 1 and np.isnan(first(case)).all()


@pytest.mark.parametrize("length", [2, 5, 17, 33])
def test_an_axis_is_cut_to_the_least_length_that_fails(length):
    case = smallest(build_case("cumsum", [X], {"axis": 1}), lambda each: max(first(each).shape, default=1) >= length)
    assert first(case).size == length


def test_axes_that_go_together_are_cut_together():
    case = smallest(build_case("matmul", [X, Y.T], {}), lambda each: first(each).shape[-1] >= 3)
    assert [view.size for view in case.inputs] == [3, 3]


def test_only_the_operand_whose_layout_matters_keeps_it():
    case = smallest(build_case("add", [X[0, ::2], Y[0, ::2]], {}), lambda each: each.inputs[1].strides[-1:] == (2,))
    assert case.elements <= 2 and [view.packed for view in case.inputs] == [True, False]


def test_only_the_parameter_that_matters_is_kept():
    case = build_case("var", [X], {"axis": 1, "keepdims": True, "correction": 2})
    case = smallest(case, lambda each: each.call.params.get("keepdims"))
    assert complexity(case).parameters == 1 and case.elements == 1


def test_a_chain_is_cut_to_the_call_that_fails():
    case = build_case("sin", [X], {})
    calls = (*case.calls, *(Call(BUILT_IN[name], (at,)) for at, name in enumerate(["exp", "cos", "negative"])))
    case = smallest(replace(case, calls=calls), lambda each: any(call.op == "exp" for call in each.calls))
    assert (case.op, case.elements) == ("exp", 1)


def test_a_crash_is_not_shrunk_into_an_invalid_call():
    case = smallest(build_case("gather", [i8([5, 6, 7, 8])[::2], i8([1])], {}), lambda each: each.strided)
    assert case.dtype_of(case.inputs[1]) == "int64"


def test_copies_of_the_wrong_element_are_not_cut_again():
    """Each shape would cost a compile."""
    lengths = set()

    def probe(case):
        lengths.add(case.elements)
        return [Discrepancy("value", index=(0,) * len(case.inputs[0].shape))] if case.elements >= 64 else []

    case = build_case("add", [X, Y], {})
    assert shrunk(case, probe(case)[0], probe).elements == 64
    assert lengths == {X.size, 1, 2, 4, 8, 16, 17, 32, 33, 64}
