"""Rounding and spacing in each dtype."""

import ml_dtypes
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from difffuzz.case.dtypes import cast, ulp


def f32(*values):
    return np.array(values, "float32")


@given(st.floats(width=32))
def test_bfloat16_rounds_as_ml_dtypes_does(value):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(cast(f32(value), "bfloat16"), f32(value).astype(ml_dtypes.bfloat16).astype("f4"))


@given(st.floats(-(2.0**100), 2.0**100, width=32))
def test_ulp_is_the_spacing(value):
    assert ulp(np.float64(value), "float32") == np.spacing(np.float32(abs(value)))


def test_the_real_parts_of_complex_numbers_are_contiguous():
    assert cast(np.ones((1, 4), "complex64"), "float32").flags.c_contiguous
