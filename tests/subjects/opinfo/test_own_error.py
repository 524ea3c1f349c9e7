"""The plain call's own error is noise only where rounding can explain it."""

import numpy as np
import pytest

from difffuzz.case.model import Data
from difffuzz.subjects.opinfo.worker.own_error import with_own_error


@pytest.mark.parametrize(("lost", "kept"), [(0, []), (2, [0, 1]), (3, [0, 1, 2, 3])])
def test_a_large_error_is_noise_where_no_digit_is_left_and_throughout_a_result_that_is_mostly_so(lost, kept):
    truth, spread = np.ones(4), np.where(np.arange(4) < lost, 1.0, 1e-6)
    plain = Data("float32", np.full(4, 500, "float32"))
    measured = with_own_error(plain, False, False, truth, spread, truth - spread, truth + spread)
    assert np.flatnonzero(measured.plain == 500).tolist() == kept


def test_elements_whose_noise_is_unknown_excuse_no_others():
    truth, spread = np.ones(4), np.array([np.inf, np.inf, np.inf, 1e-6])
    measured = with_own_error(Data("float32", np.full(4, 0.5, "float32")), False, False, truth, spread, truth, truth)
    assert measured.plain[3] == 1
