"""Operands that are typed on the command line."""

from hypothesis import given, settings
from hypothesis import strategies as st

from difffuzz.case.dtypes import ALL
from difffuzz.errors import InputError
from difffuzz.operators.operands import build_case, parse_operand


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from([*"[](),-*:.ej019 ", "nan", "int8:", "f16:", "bool:", "c64:", "True", "9" * 30, "'a'"])
    ).map("".join)
)
def test_the_operand_parser_gives_a_case_or_an_input_error(written):
    try:
        case = build_case("abs", [parse_operand(written)], {})
    except InputError:
        return
    assert case.dtype in ALL
