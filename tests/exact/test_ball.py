"""Balls hold every correctly computed result and little else."""

import math
from fractions import Fraction

import numpy as np
import pytest

from difffuzz.case.dtypes import cast
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Arithmetic
from tests.balls import accepts, ball, call, decided

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random(dtype, *shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_a_lone_step_must_be_correctly_rounded(name, dtype):
    for x, y in random(dtype, 50, 2):
        right, result = getattr(np, name)(x, y), call(name, ball(x, dtype), ball(y, dtype))
        assert accepts(result, right)
        assert not accepts(result, np.nextafter(right, np.inf, dtype=dtype))


def test_a_formula_holds_the_same_steps_in_the_dtype_and_is_still_tight():
    x, y = random("float32", 2, 2000)
    result = f.sqrt(ball(x) * ball(x) + 1) / f.exp(ball(y))
    computed = np.sqrt(x * x + 1) / np.exp(y)
    assert accepts(result, computed)
    assert (result.rad < 3e-6 * computed).all()


def test_a_sum_holds_any_order_but_not_a_half_accumulator():
    x = np.abs(random("float16", 3000))
    result = arrays.total(ball(x, "float16"))
    assert all(accepts(result, np.cumsum(order, dtype="float32")[-1]) for order in (x, np.sort(x), np.sort(x)[::-1]))
    assert not accepts(result, np.cumsum(x)[-1])
    assert accepts(arrays.total(ball(x, "float16", narrow=True)), np.cumsum(x)[-1])


def test_one_dropped_term_shows_in_a_long_sum_of_integers():
    result = arrays.total(ball(np.ones(65537)))
    assert accepts(result, 65537)
    assert not accepts(result, 65536)


def test_what_overflows_in_some_order_is_undecided():
    assert not decided(arrays.total(ball([3e38, 3e38, -3e38])))
    assert not decided(call("prod", ball([1e30, 1e30, 1e-30])))


def test_a_step_that_may_cross_a_pole_or_a_jump_is_not_pinned_down():
    about_zero = ball(0.1) * ball(3) - ball(0.3)
    assert not decided(1 / about_zero)
    assert accepts(f.floor(about_zero), 0)
    assert accepts(f.floor(about_zero), -1)


def test_the_sign_of_zero_counts_only_where_it_is_prescribed():
    assert not accepts(call("negative", ball(0.0)), 0.0)
    assert accepts(call("maximum", ball(0.0), ball(-0.0)), -0.0)


def test_a_product_of_python_integers_stays_small_and_keeps_its_low_bits():
    factors = [-3, *range(1, 4001, 2)]
    product = call("prod", Arithmetic("int64", precise=True).exactly(factors)).mid.item()
    assert -(2**70) < product < -(2**64)
    assert product % 2**64 == math.prod(factors) % 2**64


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("decimals", [-2, -1, 1, 2, 5])
def test_round_takes_the_exact_answer_and_the_scaled_one(decimals, dtype):
    x = np.append(random(dtype, 200) * 300, np.array([16.055, 0.125, 250], dtype))
    result = call("round", ball(x, dtype), decimals=decimals)
    assert decided(result)
    assert accepts(result, [float(round(Fraction(float(each)), decimals)) for each in x])
    assert accepts(result, np.round(x, decimals))


def test_round_rejects_a_wrong_digit():
    result = call("round", ball(1.237), decimals=2)
    assert accepts(result, 1.24)
    assert not any(accepts(result, wrong) for wrong in (1.23, 1.237, 1.2))


def test_round_is_undecided_where_scaling_overflows():
    assert not decided(call("round", ball(10000, "float16"), decimals=3))
    assert not decided(call("round", ball(1.5), decimals=-(2**31)))
    assert call("round", ball(15, "int32"), decimals=-(2**31)).mid == 0


def test_integers_round_to_the_even_multiple():
    result = call("round", ball([15, 25, -35, 14, 127], "int8"), decimals=-1)
    assert cast(result.mid, "int8").tolist()[:4] == [20, 20, -40, 10]
    assert result.undefined.tolist() == [False] * 4 + [True]
