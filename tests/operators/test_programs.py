"""The reference of programs that write and alias."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.edit import with_input
from difffuzz.case.model import Call, Case, Data, Outcome, View
from difffuzz.case.nesting import with_gradient
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, Reading, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge

X = View(0, (4,), (1,))


def call(op, *args, form="function", **params):
    return Call(BUILT_IN[op], args, {**BUILT_IN[op].params, **params}, form)


def program(values, *calls, dtype="int32", **more):
    return Case((Data(dtype, np.array([values], dtype)),), calls, **more)


def outputs(case):
    return [each.mid[0].tolist() for each in evaluate(case, Reading(case.dtype))]


def test_a_write_reaches_the_input_and_its_views_but_no_earlier_result():
    head, tail = call("slice", X, stop=-1), call("slice", X, start=1)
    calls = head, tail, call("negative", X), call("copy", 0), call("setitem", 1, 3, form="inplace")
    assert outputs(program([1, 2, 3, 4], *calls, returns=(0, 2))) == [
        [1, 2, 3],
        [1, 1, 2],
        [-1, -2, -3, -4],
        [1, 1, 2, 3],
    ]


def test_a_write_through_another_dtype_changes_the_bits():
    case = program([1, 2, 3, -1], call("view", X, dtype="int16"), call("square", 0, form="inplace"))
    assert outputs(case)[-1] == [1, 4, 9, 65537]


def test_a_write_reaches_an_input_that_overlaps():
    other = replace(X, offset=1)
    case = program([1, 2, 3, 4, 5], call("negative", X, form="inplace"), call("copy", other))
    assert outputs(case)[0] == [-2, -3, -4, 5]


@pytest.mark.parametrize(
    "calls",
    [
        (call("flip", X), call("add", X, 0, form="inplace")),
        (call("reshape", X), call("negative", 0, form="inplace")),
        (call("reshape", X), call("negative", X, form="inplace"), call("copy", 0)),
    ],
)
def test_what_libraries_may_differ_on_is_no_valid_program(calls):
    with pytest.raises(InvalidCall):
        outputs(program([1, 2, 3, 4], *calls))


@pytest.mark.parametrize(("index", "right"), [(0, False), (1, True), (2, True), (3, False), (4, False)])
def test_a_choice_after_an_inexact_step_is_any_that_rounding_allows(index, right):
    case = program([1, 2, 2.0000002, 1.99], call("exp", X), call("argmax", 0), dtype="float32")
    outcome = Outcome((0,), "returned", outputs=(Data("int64", np.array([index])),))
    assert (not judge(References(case), outcome, "numpy").discrepancies) == right


@pytest.mark.parametrize(("index", "right"), [(0, False), (1, True), (2, True), (3, False)])
def test_a_nan_that_a_rounding_may_spare_need_not_be_chosen(index, right):
    """The exponent is 1 once it is rounded to float32."""
    case, exponent = with_input(program([1, -1, 3, 2], dtype="float32"), Data("float64", np.array([1 + 1e-10])))
    case = replace(case, calls=(call("pow", X, replace(exponent, scalar="python")), call("argmax", 0)))
    outcome = Outcome((0,), "returned", outputs=(Data("int64", np.array([index])),))
    assert (not judge(References(case), outcome, "numpy").discrepancies) == right


def test_the_gradient_of_a_special_function_of_an_inexact_operand():
    case = with_gradient(program([1] * 4, call("multiply", X, X), call("ndtr", 0), dtype="float32"), X)
    assert outputs(case)[0] == pytest.approx([2 * 0.24197072] * 4)


def test_a_program_that_makes_its_only_array_has_that_dtype(pool, backend):
    made = build_case("full", [2], {"shape": (3,), "dtype": "bfloat16"})
    case = Case(made.buffers, (*made.calls, Call(BUILT_IN["negative"], (0,))))
    verdict = pool.examine(backend("torch"), case).verdict
    assert verdict.values == 3 and not verdict.discrepancies


def test_an_overwritten_value_may_have_no_gradient_at_a_pole(pool, backend):
    case = build_case("add", [np.float32([0]), np.float32([1])], {})
    (x, y), copy = case.inputs, Call(BUILT_IN["copy"], (1,))
    calls = Call(BUILT_IN["reciprocal"], (x,)), Call(BUILT_IN["add"], (0, y)), copy
    case = Case(case.buffers, (*calls, Call(BUILT_IN["setitem"], (2, y), form="inplace")))
    case = with_gradient(*with_input(case, Data("float32", np.float32([[3]]))))
    verdict = pool.examine(backend("torch"), case).verdict
    assert verdict.cases and not verdict.discrepancies


def test_rows_on_both_sides_of_the_largest_int64_stay_exact():
    case = build_case("add", [np.int64([-3, -555]), 97], {}).take([0, 0])
    case.buffers[0].values[1] = 100
    total = Call(BUILT_IN["sum"], case.call.args[:1], {"axis": None, "keepdims": False, "dtype": "uint64"})
    case = Case(case.buffers, (total, Call(BUILT_IN["subtract"], (0, case.inputs[1]))))
    assert evaluate(case, Reading("uint64"))[0].mid.tolist() == [2**64 - 655, 103]
