"""The form in which a corpus keeps a case."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from difffuzz.case import text
from difffuzz.case.dtypes import ALL, STORAGE, cast


@given(st.sampled_from([dtype for dtype in ALL if dtype != "bool"]), st.binary(min_size=32, max_size=32))
def test_stored_values_keep_their_exact_bits(dtype, raw):
    values = np.frombuffer(raw, STORAGE[dtype]).repeat(2)
    values = cast(values, dtype)
    assert text.decode(text.encode(values, dtype), dtype).tobytes() == values.tobytes()
