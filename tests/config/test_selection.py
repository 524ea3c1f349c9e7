"""Names as people type them."""

import pytest

from difffuzz.case.dtypes import named


@pytest.mark.parametrize("typed, dtype", [("FP32", "float32"), ("bf16", "bfloat16"), (" torch.long", "int64")])
def test_dtypes_are_named_as_people_type_them(typed, dtype):
    assert named(typed) == dtype
