"""The public Hypothesis strategies."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from difffuzz import strategies as dst
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.formula import DEFINED
from difffuzz.operators.operands import build_case


@pytest.fixture(autouse=True)
def forgetting_definitions():
    yield
    DEFINED.clear()


def test_arrays_are_strided_and_shrink():
    stepped = find(dst.arrays("float32"), lambda x: x.size > 1 and not x.flags.c_contiguous and x.any())
    assert stepped.size <= 4
    assert find(dst.arrays("int8", 3), lambda x: x.strides[0] < 0).tolist() == [0, 0, 0]
    assert find(dst.arrays("bfloat16", (2, 2)), lambda x: 0 in x.strides).dtype == ml_dtypes.bfloat16


@given(dst.broadcast_shapes(3), dst.dtypes(), st.data())
def test_shapes_broadcast_and_arrays_have_what_was_asked(shapes, dtype, data):
    np.broadcast_shapes(*shapes)
    x = data.draw(dst.arrays(dtype, shapes[0]))
    assert (x.shape, x.dtype.name) == (shapes[0], dtype)
    assert isinstance(data.draw(dst.scalars(dtype)), int | float)


@settings(max_examples=300)
@given(st.sampled_from(sorted(BUILT_IN)).flatmap(dst.operator_calls))
def test_drawn_calls_are_valid(call):
    assert build_case(call.op, list(call.operands), call.params).op == call.op
