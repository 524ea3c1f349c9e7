"""Shrinking a case of the catalogue."""

import numpy as np

from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from tests.conftest import shrunk

f4, i1, i8, nan = np.float32, np.int8, np.int64, np.nan


def test_a_crash_is_not_shrunk_into_an_invalid_call():
    case, crash = build_case("gather", [i8([5, 6, 7, 8])[::2], i8([1])], {}), Discrepancy("crash")
    case = shrunk(case, crash, lambda each: [crash] * each.strided)
    assert case.dtype_of(case.inputs[1]) == "int64"
