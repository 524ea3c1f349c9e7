"""References at the limits of their integer parameters."""

import numpy as np
import pytest

from difffuzz.errors import InputError
from difffuzz.operators.operands import build_case


@pytest.mark.parametrize("op", ["argsort", "cumulative_prod", "nancumprod"])
def test_the_number_that_numpy_takes_for_none_is_no_axis(op):
    with pytest.raises(InputError, match="no such axis"):
        build_case(op, [np.ones(3, "float32")], {"axis": -(2**31)})
