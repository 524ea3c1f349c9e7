"""Names as people type them."""

import pytest

from difffuzz.case.dtypes import named
from difffuzz.config.selection import Selection


@pytest.mark.parametrize("typed, dtype", [("FP32", "float32"), ("bf16", "bfloat16"), (" torch.long", "int64")])
def test_dtypes_are_named_as_people_type_them(typed, dtype):
    assert named(typed) == dtype


def test_narrowing_the_operators_leaves_out_no_entry_of_a_pair():
    chosen = Selection({"add": frozenset(["add"])}, dtypes=("int8",))
    assert chosen.has("in_numpy", "float32", "pair") and chosen.has("add+sum", "int8", "catalogue")
    assert not (chosen.has("add", "float32", "catalogue") or chosen.has("sum", "int8", "catalogue"))
