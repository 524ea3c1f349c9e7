"""Gradients of the core operators, against differences of their values."""

import mpmath as mp
import numpy as np
import pytest

from difffuzz.case.model import Data, Outcome
from difffuzz.exact.gradient import gradients, pointwise, through, variable
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.elementwise import standard
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.balls import accepts, ball, call, decided
from tests.conftest import judge

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BINARY = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "remainder": lambda x, y: x % y,
    "fmod": mp.fmod,
    "pow": mp.power,
    "maximum": max,
    "minimum": min,
    "copysign": lambda x, y: abs(x) * mp.sign(y),
    "atan2": mp.atan2,
    "hypot": mp.hypot,
    "logaddexp": lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
}
UNARY = {
    **{op.name: getattr(mp, op.name, None) for op in standard.OPERATORS if op.family == "function"},
    "log2": lambda x: mp.log(x, 2),
    "abs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
}


def derivatives(name, *operands, order=1, cotangent=1, dtype="float32", **params):
    op, variables = BUILT_IN[name], [variable(ball(x, dtype)) for x in operands]
    result = pointwise(op.reference)(*variables, **op.params) if op.elementwise else call(name, *variables, **params)
    return gradients(result, result.lift(np.broadcast_to(cotangent, result.shape)), variables, order, op.elementwise)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_elementwise_derivatives_are_mpmaths_and_are_tight(name, order):
    point = (1.7, 0.6) if name in BINARY else (1.7,) if name == "acosh" else (0.6,)
    counts = [[(1,)], [(2,)]] if len(point) == 1 else [[(1, 0), (0, 1)], [(2, 0), (1, 1), (1, 1), (0, 2)]]
    found = derivatives(name, *point, order=order, cotangent=3, dtype="float64")
    for result, count in zip(found, counts[order - 1], strict=True):
        with mp.workdps(50):
            right = float(mp.chop(3 * mp.diff((UNARY | BINARY)[name], point, count), 1e-30))
        assert accepts(result, right)
        assert not accepts(result, right + 1e-12)


@pytest.mark.parametrize(
    ("name", "shapes", "params"),
    [
        *((name, [(3, 4)], {"axis": 0}) for name in ("sum", "mean", "prod", "max", "min", "cumulative_sum")),
        ("cumulative_prod", [(3, 4)], {"axis": 1, "include_initial": True}),
        ("var", [(2, 3, 4)], {"axis": (0, 2), "correction": 1}),
        ("std", [(3, 4)], {"axis": -1, "keepdims": True}),
        ("matmul", [(2, 1, 3, 4), (2, 4, 2)], {}),
        ("matmul", [(4,), (4, 3)], {}),
        ("multiply", [(3, 1), (4,)], {}),
        ("clip", [(3, 4), (4,)], {}),
    ],
)
@pytest.mark.parametrize("zeros", [0, 1, 2])
def test_gradients_are_the_finite_differences(name, shapes, params, zeros):
    rng = np.random.default_rng(1)
    operands = [rng.normal(size=shape) for shape in shapes]
    operands[0].flat[1 : 1 + zeros] = 0

    def stepped(which, step):
        moved = [x + step if i == which else x for i, x in enumerate(operands)]
        return (call(name, *(ball(x, "float64") for x in moved), **params).mid * cotangent).sum()

    cotangent = rng.normal(size=call(name, *map(ball, operands), **params).shape)
    for which, result in enumerate(derivatives(name, *operands, cotangent=cotangent, dtype="float64", **params)):
        steps = 1e-6 * np.eye(operands[which].size).reshape(-1, *shapes[which])
        differences = [(stepped(which, step) - stepped(which, -step)) / 2e-6 for step in steps]
        assert np.abs(result.mid.ravel() - differences).max() < 1e-8
        assert result.rad.max() < 1e-12


@pytest.mark.parametrize(
    ("name", "point", "order", "right", "wrong"),
    [
        ("asinh", [1e25], 1, 1e-25, 0),
        ("logaddexp", [0, 900], 2, 0, np.nan),
        ("pow", [-3, 2], 1, -6, 6),
        ("hypot", [3e30, 4e30], 1, 0.6, 0),
    ],
)
def test_a_wrong_derivative_is_rejected(name, point, order, right, wrong):
    result = derivatives(name, *point, order=order)[0]
    assert accepts(result, right)
    assert not accepts(result, wrong)


@pytest.mark.parametrize(
    ("name", "point", "least"),
    [("abs", [0], -1), ("maximum", [2, 2], 0), ("copysign", [0, 1], -1), ("max", [[2, 2]], 0)],
)
def test_any_slope_at_a_kink_is_accepted(name, point, least):
    result = derivatives(name, *point)[0]
    assert all(accepts(result, slope) for slope in (least, 0.5, 1))
    assert not accepts(result, 1.01)


@pytest.mark.parametrize(
    ("name", "point"),
    [("sqrt", [0]), ("log", [-1]), ("asin", [1]), ("hypot", [0, 0]), ("atan", [np.inf]), ("std", [[1, 1]])],
)
def test_where_no_derivative_exists_it_is_undecided(name, point):
    assert not decided(derivatives(name, *point)[0])


def test_a_slope_that_overflows_is_undecided_however_small_the_cotangent():
    assert not decided(derivatives("exp", 12, cotangent=0.01, dtype="float16")[0])


def test_a_nan_affects_only_the_sums_that_it_reaches():
    result = derivatives("multiply", [[1], [2]], [[np.nan, 1], [3, 4]])[0]
    assert np.isfinite(result.rad).ravel().tolist() == [False, True]


def test_either_form_of_tanhs_derivative_is_right():
    x = np.float32(np.geomspace(1e-12, 8, 100))
    t, one = np.tanh(x), np.float32(1)
    first, second = (derivatives("tanh", x, order=order)[0] for order in (1, 2))
    assert accepts(first, one - t * t)
    assert accepts(first, (one - t) * (one + t))
    assert accepts(second, ((one - t) - (one + t)) * (one - t * t))


def test_the_gradient_of_a_mean_may_multiply_by_the_reciprocal_of_the_count():
    (found,) = derivatives("mean", [1] * 97, cotangent=3)
    assert accepts(found, [np.float32(3) * np.float32(1 / 97)] * 97)
    assert not accepts(found, [3.00001 / 97] * 97)


def test_the_cotangent_may_be_rounded_to_a_narrower_operands_dtype():
    x = variable(ball([1, 1]))
    (result,) = gradients(call("cumulative_sum", x), through(ball([-1, 1.003]), "bfloat16"), [x], 1)
    assert accepts(result, [0.003, 1.003])
    assert accepts(result, [0, 1])
    assert not accepts(result, [0.05, 1])


@pytest.mark.parametrize(
    ("name", "point", "order", "cotangent"),
    [("exp2", [11], 1, 40), ("hypot", [30000, 1], 1, 3), ("erf", [60000], 2, 1), ("xlog1py", [0.02, -0.999], 1, 100)],
)
def test_a_gradient_whose_factors_overflow_in_some_order_is_undecided(name, point, order, cotangent):
    assert not decided(derivatives(name, *point, order=order, cotangent=cotangent, dtype="float16")[-1])


@pytest.mark.parametrize(("name", "point", "right"), [("acosh", [500], 0.002), ("divide", [1000, 1000], -0.001)])
def test_a_gradient_that_is_lost_to_a_square_is_wrong(name, point, right):
    result = derivatives(name, *point, dtype="float16")[-1]
    assert accepts(result, right)
    assert not accepts(result, 0)


def test_the_maximum_of_a_nan_has_no_gradient():
    result = derivatives("max", [[np.nan], [1]], axis=0, keepdims=True)[0]
    assert not np.isfinite(result.rad).any()


def test_past_a_zero_a_running_products_gradient_is_zero_unless_the_rest_overflows():
    def is_decided(factor):
        return np.isfinite(derivatives("cumulative_prod", [0, 1, factor, factor], axis=0)[0].rad[1])

    assert is_decided(5) and not is_decided(1e30)


def test_the_derivative_of_a_gradient_that_overflows_is_undecided():
    def is_decided(cotangent):
        return decided(derivatives("hypot", np.zeros(100), [1], order=2, cotangent=cotangent, dtype="float16")[3])

    assert is_decided(1) and not is_decided(1000)


def test_a_norms_gradient_for_a_cotangent_of_ones_need_not_cancel_exactly():
    x = np.float32(np.random.default_rng(0).uniform(0, 50, 63))
    result = derivatives("layer_norm", x)[0]
    scaled = np.full(63, 1 / np.sqrt(x.var() + np.float32(1e-5)))
    assert accepts(result, scaled - np.cumsum(scaled)[-1] / 63)
    assert not accepts(result, 1e-5)


def test_attentions_gradient_may_come_from_its_rounded_result():
    query, key, value = np.float16([[0, 0]]), np.float16([[20, 0], [20, 0]]), np.float16([[3, 3], [3.002, 3.004]])
    cotangent = np.float16([[-2.5, 2.5]])
    result = derivatives(
        "scaled_dot_product_attention", query, key, value, cotangent=cotangent, dtype="float16", scale=1
    )
    stored = value.mean(0, dtype="float32").astype("float16")
    pulls = (value.astype("float32") - stored) @ cotangent[0].astype("float32") / 2
    flash = pulls @ key
    assert abs(flash[0]) > 0.04 and accepts(result[0], flash[None])
    assert not accepts(result[0], [[1, 0]])


def test_attentions_gradient_may_come_from_its_result_in_float32_too():
    key, value, cotangent = np.float32([[1, -9], [1, 0]]), np.float32([[1, 1, 1], [1, 0, 1]]), np.float32([[3, 1, -3]])
    result = derivatives("scaled_dot_product_attention", [[0.0, 1.0]], key, value, cotangent=cotangent, scale=1)
    weights = np.float32([1 / (1 + np.exp(9)), 1 / (1 + np.exp(-9))])
    mean = np.cumsum(cotangent[0] * (weights @ value))[-1]  # 3 + 0.0001 - 3
    flash = (weights * (value @ cotangent[0] - mean)) @ key
    assert abs(flash[0]) > 1e-8 and accepts(result[0], flash[None])
    assert not accepts(result[0], [[1e-5, flash[1]]])


def test_a_subnormal_key_may_be_rounded_once_it_is_scaled():
    tiny, root = float(np.finfo("float32").smallest_subnormal), 0.1
    key, value = np.float32([[24 * tiny], [0]]), np.float32([[0], [-4e20]])
    result = derivatives("scaled_dot_product_attention", [[0.0]], key, value, scale=root**2)[0]
    assert accepts(result, [[1e20 * root * np.rint(24 * root) * tiny]])
    assert not accepts(result, [[0]])


def test_a_cotangent_may_underflow_at_a_gate_before_it_meets_the_rest_of_the_slope():
    x, cotangent = np.float32([-20]), np.float32([2.3e-36])
    case = build_case("silu", [x], {}, gradient=1, cotangent=cotangent)
    gate = 1 / (1 + np.exp(-x))
    for got, wrong in (cotangent * gate * (1 + x * (1 - gate)), 0), (np.float32([-1e-42]), 1):
        outcome = Outcome((0,), "returned", outputs=(Data("float32", got[None]),))
        assert judge(References(case), outcome, "mine").wrong == wrong


def test_the_gradient_of_a_matrix_that_a_stack_shares_may_be_one_long_sum():
    x, stack = np.ones((2, 8), "float32"), np.full((3, 9, 8, 4), 254.001, "float32")
    case = build_case("matmul", [x, stack], {}, gradient=1, cotangent=np.ones((3, 9, 2, 4), "float32"))
    one_by_one = np.cumsum(np.full(108, stack.item(0), "float32"))[-1]
    for total, wrong in (one_by_one, 0), (one_by_one * np.float32(1.0001), 16):
        outputs = Data("float32", np.full((1, 2, 8), total)), Data("float32", np.full((1, *stack.shape), 2, "float32"))
        assert judge(References(case), Outcome((0,), "returned", outputs=outputs), "mine").wrong == wrong


@pytest.mark.parametrize("stack", [(0,), (3, 0), (0, 1, 3)])
def test_a_matrix_that_an_empty_stack_shares_has_a_gradient_of_zeros(stack):
    shared, empty = np.ones((2, 2)), np.ones((*stack, 2, 2))
    of_the_left, _ = derivatives("matmul", shared, empty)
    _, of_the_right = derivatives("matmul", empty, shared)
    assert of_the_left.mid.tolist() == of_the_right.mid.tolist() == [[0, 0], [0, 0]]
