"""A half type's sum has the range of its accumulator, so a result that overflows is an infinity and no NaN."""

import numpy as np
import pytest

from difffuzz.case.model import Data, Outcome
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge


def is_right(case, values):
    outcome = Outcome((0,), "returned", "", (Data("float16", np.float16(values).reshape(1, 1, 1, -1)),))
    return not judge(References(case), outcome, "mine").discrepancies


@pytest.mark.parametrize("bias", [[], [np.float16([3])]])
def test_a_transposed_convolution_whose_taps_overflow_to_both_sides(bias):
    case = build_case("conv_transpose1d", [np.float16([[[30, -10]]]), np.float16([[[9990, 9990]]]), *bias], {})
    assert is_right(case, [np.inf, np.inf, -np.inf])
    assert not is_right(case, [np.inf, np.nan, -np.inf]) and not is_right(case, [np.inf, -np.inf, -np.inf])


def test_a_product_may_overflow_before_its_bias_brings_it_back():
    case = build_case("conv_transpose1d", [np.float16([[[8]]]), np.float16([[[9000]]]), np.float16([-9000])], {})
    assert is_right(case, [63000]) and is_right(case, [np.inf])
