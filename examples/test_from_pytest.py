import numpy as np
from hypothesis import given, settings

import difffuzz
from difffuzz import strategies as dst


@np.errstate(over="ignore")
def my_hypot(x, y):
    return np.hypot(x.astype("float64"), y.astype("float64")).astype(x.dtype)


@given(dst.arrays("float32", (3, 17)), dst.arrays("float32", 17))
def test_my_function(x, y):
    difffuzz.assert_correct("hypot", x, y, got=my_hypot(x, y))


@settings(deadline=None)  # The first example starts the backend.
@given(dst.operator_calls("maximum", "float64"))
def test_a_backend(call):
    difffuzz.assert_correct(call.op, *call.operands, **call.params, backends=["numpy"])
