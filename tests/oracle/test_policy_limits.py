"""Where each documented policy ends: a result that it excuses, and the nearest that it must not."""

import numpy as np
import pytest

from difffuzz.case.model import Call, Case, Data, Outcome, View
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge
from tests.oracle.verdicts import f16, f32, said, verdict

inf, nan = np.inf, np.nan


def test_a_policy_excuses_only_its_backend_and_the_elements_that_it_predicts():
    operands, flushed_and_wrong = (f32(1e-40, 2), f32(1, 1)), f32(0, 3)
    assert sorted(said(flushed_and_wrong, "multiply", *operands, backend="jax:jit")) == [
        ("subnormals-flushed", "extreme"),
        ("value", "ordinary"),
    ]
    assert sorted(said(flushed_and_wrong, "multiply", *operands)) == [("value", "extreme"), ("value", "ordinary")]
    assert said(f32(0), "remainder", f32(1), f32(-1), backend="jax") == [("special-value", "signed-zero")]


def test_an_overflowing_unsigned_power_is_jaxs_policy():
    two, sixty_four = np.array([2], "uint64"), np.array([64], "uint64")
    assert said(np.array([1], "uint64"), "pow", two, sixty_four, backend="jax")[0][0] == "integer-power-overflow"


def test_numpys_half_accumulator_is_its_policy_inside_a_chain_too():
    case = build_case("cumulative_sum", [np.ones(3000, "float16")], {})
    chain = References(Case(case.buffers, (*case.calls, Call(BUILT_IN["negative"], (0,)))))
    outcome = Outcome(
        (0,), "returned", outputs=(Data("float16", -np.minimum(np.arange(1, 3001), 2048).astype("float16")[None]),)
    )
    assert {each.policy for each in judge(chain, outcome, "numpy").discrepancies} == {"half-accumulator"}
    assert {each.policy for each in judge(chain, outcome, "jax").discrepancies} == {""}


def test_numpys_trace_accumulates_in_the_half_type_as_documented():
    x = np.diag(f16(2048, 1, 1, 1, 1))
    assert said(np.float16(2048), "trace", x, backend="numpy") == [("half-accumulator", "ordinary")]
    assert said(np.float16(2000), "trace", x, backend="numpy") == [("precision", "ordinary")]


def test_only_torch_may_corrupt_a_product_that_overwrites_its_factor():
    def policies(backend, aliased):
        x = np.ones((1, 1))
        case = build_case("matmul", [x, x + 1], {}, out=x if aliased else x + 2)
        outcome = Outcome((0,), "returned", outputs=(Data("float64", np.zeros((1, 1, 1))),))
        return [each.policy for each in judge(References(case), outcome, backend).discrepancies]

    assert policies("torch", aliased=True) == ["product-in-place"]
    assert policies("torch", aliased=False) == policies("numpy", aliased=True) == [""]


def test_torch_may_overflow_only_next_to_the_limit():
    assert said(f32(inf), "hardswish", f32(2e38), backend="torch") == [("step-overflows", "extreme")]
    assert said(f32(inf), "hardswish", f32(2e30), backend="torch") == [("overflow", "extreme")]
    assert said(f32(inf), "gelu", f32(3e38), backend="torch") == [("step-overflows", "extreme")]
    assert said(f32(nan), "gelu", f32(inf), backend="torch") == [("special-value", "special")]
    assert said(f32(inf), "hardswish", f32(2e38)) == [("overflow", "extreme")]


def test_torch_may_lose_an_inner_product_only_if_a_term_overflows():
    assert said(np.float16(nan), "inner", f16(-10, -1000), f16(-7000, 300), backend="torch") == [
        ("product-overflows", "extreme")
    ]
    assert said(np.float16(nan), "inner", f16(-1, -10), f16(-70, 3), backend="torch") == [("special-value", "ordinary")]


def test_a_policy_is_held_against_each_row_that_returned():
    """Row 0 raised. Of the others one is flushed, one right, and one both flushed and wrong."""
    x = np.stack([f32(5, 5), f32(1e-40, 2), f32(1, 2), f32(3, 1e-40)])
    view = View(0, (2,), (1,))
    case = Case((Data("float32", x),), (Call(BUILT_IN["negative"], (view,), {}),))
    got = np.stack([f32(-0.0, -2), f32(-1, -2), f32(7, -0.0)])
    found = judge(References(case), Outcome((1, 2, 3), "returned", outputs=(Data("float32", got),)), "jax")
    assert found.excused[0].tolist() == [[True, False], [False, False], [False, True]]
    assert [(each.row, each.index) for each in found.discrepancies if not each.policy] == [(3, (0,))]


@pytest.mark.parametrize(
    "mean, cotangent, rows, excused", [(2e38, 3, 1, True), (2e38, 1, 2, True), (2e38, 1, 1, False), (1e30, 3, 2, False)]
)
def test_torchs_batch_norm_may_overflow_only_with_the_running_mean_times_the_cotangent(mean, cotangent, rows, excused):
    operands = [np.ones((rows, 1), "float32"), f32(mean), f32(1e4), f32(1), None]
    references = References(build_case("batch_norm", operands, {}, gradient=1, cotangent=cotangent))
    right = (each.mid.astype("float32") for each in references.under(Reading("float32")))
    outputs = Data("float32", next(right)), Data("float32", next(right) * nan)
    (found,) = judge(references, Outcome((0,), "returned", outputs=outputs), "torch").discrepancies
    assert found.policy == ("product-overflows" if excused else "")


@pytest.mark.parametrize("x, got, excused", [(-1e20, nan, True), (-1e18, nan, False), (-1e20, 1, False)])
def test_torchs_derivative_of_gelu_may_be_nan_only_once_the_square_overflows(x, got, excused):
    references = References(build_case("gelu", [f32(x)], {"approximate": "tanh"}, gradient=1))
    outcome = Outcome((0,), "returned", outputs=(Data("float32", f32(got)[None]),))
    (found,) = judge(references, outcome, "torch").discrepancies
    assert found.policy == ("square-overflows" if excused else "")


@pytest.mark.parametrize("part, got, excused", [(3e38, 0, True), (1e38, 0, False), (3e38, 5, False)])
def test_torchs_complex_division_may_be_lost_only_above_half_the_largest_float(part, got, excused):
    z = np.array([complex(part, part)], "complex64")
    for op, operands in ("divide", (z, z)), ("sign", (z,)):
        (found,) = verdict(np.array([got], "complex64"), op, *operands, backend="torch").discrepancies
        assert found.policy == ("complex-quotient-overflows" if excused else "")


@pytest.mark.parametrize("part, got, excused", [(1e-39, nan, True), (1e-38, nan, False), (1e-39, 5, False)])
def test_torchs_complex_division_may_be_nan_only_where_the_reciprocal_overflows(part, got, excused):
    z = np.array([part], "complex64")
    for op, operands in ("divide", (z, z)), ("sign", (z,)):
        (found,) = verdict(np.array([got], "complex64"), op, *operands, backend="torch").discrepancies
        assert found.policy == ("complex-reciprocal-overflows" if excused else "")
