"""Padding that differs at the two ends or cuts, and operators on bool and integers."""

import numpy as np
import pytest

import difffuzz
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import examine

T, F = True, False
SIGNAL, KERNEL = np.array([[1.0, 2, 3, 4]]), np.array([[[1.0, 10]]])


def expected(name, *operands, gradient=0, **params):
    case = build_case(name, list(operands), params, gradient=gradient)
    return evaluate(case, Reading(call_dtypes(case)[-1][0]))[0].mid[0].tolist()


@pytest.mark.parametrize(
    ("params", "result", "gradient"),
    [
        ({"padding": [(0, 2)]}, [21, 32, 43, 4, 0], [1, 11, 11, 11]),
        ({"padding": [(-1, 1)]}, [32, 43, 4], [0, 1, 11, 11]),
        ({"padding": [(1, -2)]}, [10, 21], [11, 10, 0, 0]),
        ({"padding": "same"}, [21, 32, 43, 4], [1, 11, 11, 11]),
        ({"padding": "same_lower"}, [10, 21, 32, 43], [11, 11, 11, 10]),
        ({"padding": [(-1, 0)], "input_dilation": 2, "stride": 2}, [20, 30, 40], [0, 10, 10, 10]),
    ],
)
def test_a_padded_convolution_spreads_its_input_and_then_pads_or_cuts_it(params, result, gradient):
    assert expected("padded_conv1d", SIGNAL, KERNEL, **params) == [result]
    assert expected("padded_conv1d", SIGNAL, KERNEL, gradient=1, **params) == [gradient]


@pytest.mark.parametrize(
    ("name", "operands", "result"),
    [
        ("square", [[T, F]], [1, 0]),
        ("pow", [[F, F], [F, T]], [1, 0]),
        ("heaviside", [[T, F, F], [F, T, F]], [1, 1, 0]),
        ("var", [[T, F]], 0.25),
        ("nanmean", [[T, F, F, F]], 0.25),
        ("nanargmin", [[T, F, F]], 1),
        ("trapezoid", [[T, T]], 1),
        ("det", [[[F, T], [T, T]]], -1),
    ],
)
def test_bool_counts_as_0_and_1(name, operands, result):
    assert "bool" in BUILT_IN[name].dtypes
    assert expected(name, *map(np.array, operands)) == result


@pytest.mark.parametrize(
    ("library", "name", "operands"),
    [
        ("numpy", "matmul", [np.ones((2, 256), bool), np.ones((256, 2), bool)]),  # It gives bool, and does not wrap.
        ("numpy", "reciprocal", [np.array([T])]),  # int8, by its policy for integers.
        ("numpy", "cov", [np.array([[1, 2, 4], [0, 1, 0]], "int32")]),
        ("numpy", "eigvals", [np.array([[-(2**31), 1], [0, 3]], "int32")]),
        ("numpy", "nanmax", [np.array([-128, -128], "int8")]),
        *((library, "heaviside", [np.array([-2, 0, 3]), np.array([5, 5, 5])]) for library in ("numpy", "torch")),
        ("torch", "addmv", [np.array([complex(np.nan, 1), 2]), np.eye(2) * 1j, np.ones(2, complex)]),
        ("jax", "conv1d", [np.array([[1]], "int32"), np.array([[[1]]], "int32"), np.array([2**24 + 2], "int32")]),
    ],
)
def test_each_library_may_follow_its_own_rule(backend, library, name, operands):
    ((outcome, verdict),) = examine(backend(library), References(build_case(name, operands, {})))
    assert outcome.status == "returned"
    assert [each for each in verdict.discrepancies if not each.policy] == []


def test_a_complex_convolution_may_overflow_in_three_real_products():
    x = np.array([[2e38 + 2e38j, 1e30 + 1e30j]], "complex64")
    (result,) = evaluate(build_case("conv1d", [x, np.ones((1, 1, 1), "complex64")], {}), Reading("complex64"))
    assert np.isfinite(result.rad).ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("library", "name", "params"), [("torch", "lu", {}), ("numpy", "sigmoid", {}), ("jax", "vector_norm", {"ord": 1})]
)
def test_a_spelling_that_would_keep_integers_is_skipped(backend, library, name, params):
    (outcome,) = backend(library).run(build_case(name, [np.ones((0, 2), "int32")], params))
    assert outcome.status == "skipped"


def test_a_constant_array_is_not_wrong_at_a_huge_coordinate():
    x, coordinates = np.float32([1]), np.float32([[-3e18, 0.5]])
    difffuzz.assert_correct("map_coordinates", x, coordinates, mode="reflect", got=np.float32([1, 1]))
