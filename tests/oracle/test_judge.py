"""The verdicts on results that are made up, so that each rule is seen to pass one and fail another."""

import numpy as np
import pytest

import difffuzz
from difffuzz.case.model import Call, Case, Data, Outcome, View
from difffuzz.case.nesting import with_gradient
from difffuzz.operators import conversions
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge
from tests.oracle.verdicts import f16, f32, i8, said, verdict

inf, nan = np.inf, np.nan


def up(x, steps):
    return (x.view(f"i{x.itemsize}") + steps).view(x.dtype)


@pytest.mark.parametrize(
    "op, operands, right, wrong, kind",
    [
        ("add", (i8(127), i8(1)), i8(-128), i8(127), "overflow"),
        ("add", (np.array([2**63 - 1]), 1), np.array([-(2**63)]), np.array([2**63 - 1]), "overflow"),
        ("add", (f32(0.1), f32(0.2)), f32(0.1) + f32(0.2), up(f32(0.1) + f32(0.2), 1), "precision"),
        ("add", (np.array([0.1]), np.array([0.7])), np.array([0.1 + 0.7]), np.array([0.8]), "precision"),
        ("exp", (f32(1),), up(f32(np.e), 7), up(f32(np.e), 10), "precision"),
        ("exp", (f32(-90),), f32(8.194e-40), f32(0), "value"),
        ("multiply", (f32(3e38), f32(2)), f32(inf), f32(3.4028235e38), "overflow"),
        ("hypot", (f32(2e38), f32(1e38)), f32(2.236068e38), f32(inf), "overflow"),
        ("minimum", (f32(1), f32(nan)), f32(nan), f32(1), "special-value"),
        ("fmod", (f32(3e38), f32(0.5)), f32(0), f32(nan), "special-value"),
        ("remainder", (f32(1), f32(-1)), f32(-0.0), f32(0), "special-value"),
        ("floor_divide", (f32(6), f32(3)), f32(2), f32(1), "value"),
        ("trunc_divide", (i8(-7), i8(2)), i8(-3), i8(-4), "value"),
        ("less", (i8(100), 300), np.array([True]), np.array([False]), "value"),
        ("less", (np.array([2**63 - 1]), np.array([2**63], "uint64")), np.array([True]), np.array([False]), "value"),
        ("bitwise_right_shift", (np.array([1000]), np.array([65])), np.array([0]), np.array([500]), "value"),
        ("nextafter", (f16(1), f16(0)), f16(0.9995), f16(0.999), "precision"),
        ("sum", (np.ones(3000, "float16"),), np.array(3000, "float16"), np.array(2048, "float16"), "value"),
        ("sum", (np.ones(65537, "float32"),), np.array(65537, "float32"), np.array(65536, "float32"), "precision"),
        ("mean", (np.full(128, 1024, "float16"),), np.array(1024, "float16"), np.array(inf, "float16"), "overflow"),
        ("argmax", (f32(1, 5, 5),), np.array(1), np.array(2), "value"),
        ("sqrt", (np.array([2.0]),), np.sqrt([2.0]), np.sqrt(f32(2)), "dtype"),
        ("sqrt", (f32(4, 9),), f32(2, 3), f32(2, 3)[None], "shape"),
    ],
)
def test_the_right_answer_passes_and_the_wrong_one_is_named(op, operands, right, wrong, kind):
    assert said(right, op, *operands) == []
    assert [name for name, _ in said(wrong, op, *operands)] == [kind]


@pytest.mark.parametrize(
    "op, operands, answers",
    [
        ("multiply", (f16(0.5), 1e5), [f16(inf), f16(5e4)]),
        ("floor_divide", (f16(1), 0.1), [f16(9), f16(10)]),
        ("maximum", (f32(0), f32(-0.0)), [f32(0), f32(-0.0)]),
        ("divide", (f32(49), 49.0), [f32(1), up(f32(1), -1)]),
        ("add", (np.array([70000], "int32"), f16(1)), [np.array([70001.0]), f16(inf)]),
        ("sum", (f32(1e8, 1, -1e8),), [np.array(0, "float32"), np.array(1, "float32")]),
        ("equal", (-2e-308, f32(0)), [np.array([True]), np.array([False])]),
    ],
)
def test_each_allowed_answer_passes(op, operands, answers):
    assert [said(got, op, *operands) for got in answers] == [[], []]


def test_only_an_unstable_sort_may_reorder_ties():
    swapped = np.array([1, 0, 2])
    assert said(swapped, "argsort", i8(0, 0, 1), stable=False) == []
    assert said(swapped, "argsort", i8(0, 0, 1), stable=True)
    assert said(np.array([0, 0, 2]), "argsort", i8(0, 0, 1), stable=False)


def test_an_index_is_not_wrapped_into_the_operands_dtype():
    x = np.eye(200, dtype="int8")[136]
    case = build_case("argmax", [x], {}, out=np.array(0))
    outcome = Outcome((0,), "returned", outputs=(Data("int64", np.array([136])),))
    assert judge(References(case), outcome, "other").discrepancies == []


def test_what_cannot_be_judged_is_counted():
    by_zero = verdict(i8(9, 3), "floor_divide", i8(7, 7), i8(0, 2))
    assert (by_zero.values, by_zero.undefined, by_zero.discrepancies) == (1, 1, [])
    overflowing = verdict(np.array(inf, "float32"), "sum", f32(3e38, 3e38, -3e38))
    assert (overflowing.values, overflowing.undecided, overflowing.discrepancies) == (0, 1, [])


def test_a_dtype_must_follow_the_frameworks_own_rule():
    assert said(np.array([2.0]), "add", f32(1), f16(1), promoted="float32") == [("dtype", "ordinary")]


def test_a_precision_finding_gives_its_size_against_the_bound():
    (failure,) = verdict(up(f32(1), 40), "cos", f32(0)).discrepancies
    assert (failure.ulps, failure.bound) == (40, 8)


def test_a_negative_base_to_an_inexact_power_is_undecided():
    case = build_case("multiply", [f16(-38.6), f16(20)], {})
    chain = Case(case.buffers, (*case.calls, Call(BUILT_IN["pow"], (0, 0))))
    outcome = Outcome((0,), "returned", outputs=(Data("float16", f16(0)[None]),))
    assert judge(References(chain), outcome, "other").undecided == 1


@pytest.mark.parametrize("term, wrong", [(1e-4, False), (0.5, True)])
def test_a_sum_to_the_power_nan_may_be_one_only_if_the_sum_may_round_to_one(term, wrong):
    case = build_case("clip", [f16(1), f16(term), f16(nan)], {})
    one, small, exponent = case.inputs
    chain = Case(case.buffers, (Call(BUILT_IN["add"], (one, small)), Call(BUILT_IN["pow"], (0, exponent))))
    found = judge(References(chain), Outcome((0,), "returned", outputs=(Data("float16", f16(1)[None]),)), "other")
    assert (len(found.discrepancies), found.undecided) == (wrong, not wrong)


def test_a_scalar_may_be_wrapped_first_only_where_the_true_answer_does_not_fit():
    one = np.array([1], "uint8")
    assert said(one, "minimum", one, -1) == []
    assert said(np.array([255], "uint8"), "maximum", one, -1) == [("value", "extreme")]


def test_a_chain_that_ends_in_a_function_of_booleans_may_choose_its_float():
    case = build_case("less", [f32(2), f32(1)], {})
    chain = Case(case.buffers, (*case.calls, Call(BUILT_IN["exp"], (0,))))
    outcome = Outcome((0,), "returned", outputs=(Data("float16", f16(1)[None]),))
    assert judge(References(chain), outcome, "other").discrepancies == []


def test_the_zero_of_a_sum_has_either_sign_further_down_a_chain():
    case = build_case("sum", [f32(-0.0)], {"keepdims": True})
    chain = References(Case(case.buffers, (*case.calls, Call(BUILT_IN["copy"], (0,)))))
    for zero in f32(0.0), f32(-0.0):
        assert judge(chain, Outcome((0,), "returned", outputs=(Data("float32", zero[None]),)), "x").discrepancies == []


def test_a_half_accumulator_that_was_asked_for_is_no_finding():
    stalled = np.array(2048, "float16")
    assert said(stalled, "sum", np.ones(3000, "int32"), dtype="float16") == []


def test_the_folded_terms_of_a_norm_may_each_round_among_the_subnormals():
    operands = (f32(-9.062156e-12)[None], f32(-9.7353e-14), f32(9.325031), f32(1.2362403e-28))
    outputs = tuple(Data("float32", each[None]) for each in (f32(-3.62925e-40)[None], *operands[1:3]))
    outcome = Outcome((0,), "returned", outputs=outputs)
    assert judge(References(build_case("batch_norm", list(operands), {})), outcome, "other").discrepancies == []


def test_the_gradient_of_an_operand_used_thrice_may_be_added_in_any_order():
    x, cotangent = View(0, (1,), (1,)), View(1, (3,), (1,))
    buffers = (Data("float32", f32(1)[None]), Data("float32", f32(1, -1, 1e-9)[None]))
    references = References(
        with_gradient(Case(buffers, (Call(BUILT_IN["concat"], (x, x, x), {"axis": 0}),)), cotangent)
    )
    for got, failures in (f32(1e-9), 0), (f32(0), 0), (f32(1e-5), 1):
        outcome = Outcome((0,), "returned", outputs=(Data("float32", got[None]),))
        assert len(judge(references, outcome, "other").discrepancies) == failures


def test_an_integer_result_for_a_float_operand_is_a_wrong_dtype():
    assert said(i8(0), "add", i8(1), f32(-0.5)) == [("dtype", "ordinary")]


def test_a_higher_difference_may_overflow_between_its_steps():
    assert verdict(f16(-inf), "diff", f16(-60000, 10000, 60000), n=2).undecided == 1
    assert said(f16(-inf), "diff", f16(-30000, 10000, 30000), n=2) == [("overflow", "extreme")]


def test_a_complex_part_is_flushed_beside_an_infinite_one():
    x, y, got = (np.array([each], "complex64") for each in (2.2e-38, complex(1.2e-38, -inf), complex(0, inf)))
    assert said(got, "subtract", x, y, backend="jax") == [("subnormals-flushed", "special")]


@pytest.mark.parametrize("exponent", [sign * 2.0**bits for sign in (1, -1) for bits in (31, 32, 53, 62, 63, 64)])
def test_special_bases_to_huge_powers_are_those_of_c(exponent):
    bases = np.array([-inf, inf, -1, 1, -0.0, 0, nan])
    with np.errstate(divide="ignore"):
        assert said(np.power(bases, exponent), "pow", bases, exponent) == []


def test_a_power_of_one_half_is_no_square_root():
    assert said(f32(inf, 0), "pow", f32(-inf, -0.0), 0.5) == []
    assert said(f32(nan, -0.0), "pow", f32(-inf, -0.0), 0.5) == [
        ("special-value", "special"),
        ("special-value", "signed-zero"),
    ]


def test_a_subnormal_may_be_flushed_between_the_calls_of_a_chain():
    operands = np.array([True]), f32(-1e-40), f32(1)
    assert said(f32(-0.0), "where+floor", *operands, backend="jax") == [("subnormals-flushed", "extreme")]
    assert said(f32(-5), "where+floor", *operands, backend="jax") == [("value", "extreme")]


def test_xlog1py_may_magnify_the_rounding_of_a_subnormal_logarithm():
    assert said(f32(0), "xlog1py", f32(1000), f32(1e-45)) == []
    assert said(f32(0), "xlog1py", f32(1000), f32(1e-40)) == [("value", "extreme")]


def test_a_cross_products_terms_may_overflow_a_half_type():
    assert said(f16(10, 0, inf), "cross", f16(-1000, -30, 1), f16(-2000, -70, 2)) == []
    assert said(f16(10, 0, inf), "cross", f16(-100, -30, 1), f16(-200, -70, 2)) == [("overflow", "ordinary")]


def test_a_subnormal_that_two_calls_use_may_be_flushed_in_one_of_them():
    case = build_case("reciprocal", [f32(1e-38)], {})
    chain = Case(case.buffers, (case.call, Call(BUILT_IN["pow"], (0, *case.inputs))))
    outcome = Outcome((0,), "returned", outputs=(Data("float32", f32(inf)[None]),))
    for backend, policy in ("jax", "subnormals-flushed"), ("other", ""):
        assert [each.policy for each in judge(References(chain), outcome, backend).discrepancies] == [policy]


def test_subnormals_that_are_flushed_tie_in_an_unstable_sort():
    x, call = f32(0, 1, -1e-45), {"descending": True, "stable": False}
    assert said(np.array([1, 2, 0]), "argsort", x, backend="jax", **call) == [("subnormals-flushed", "extreme")]
    assert said(np.array([1, 2, 0]), "argsort", x, **call) == [("value", "extreme")]
    assert ("value", "extreme") in said(np.array([2, 1, 0]), "argsort", x, backend="jax", **call)


def test_a_norms_gradient_may_take_a_scale_that_has_underflowed():
    operands = [np.ones((1, 1)), np.ones(1), np.array([2.0]), np.array([5e-324])]
    case = build_case("batch_norm", operands, {}, gradient=1, cotangent=100.0)

    def wrong(slope):
        outputs = Data("float64", np.full((1, 1, 1), slope)), Data("float64", np.zeros((1, 1)))
        return bool(judge(References(case), Outcome((0,), "returned", outputs=outputs), "other").discrepancies)

    assert [wrong(each * 5e-324) for each in (71, 100, 0, 300)] == [False, False, False, True]


def test_a_chain_may_skip_an_overflow_that_is_past_even_the_references_range():
    def kinds(x, got):
        outcome = Outcome((0,), "returned", outputs=(Data("float64", np.array([[got]])),))
        case = build_case("exp+log", [np.array([x])], {})
        return [each.kind for each in judge(References(case), outcome, "other").discrepancies]

    assert (kinds(1e10, 1e10), kinds(1e10, inf), kinds(inf, 1e10)) == ([], [], ["special-value"])


def test_a_comparison_may_be_written_into_a_float_operand():
    x = f32(1, 5)
    case = build_case("less", [x, f32(2, 2)], {}, out=x)
    for precise in False, True:
        outcomes = (Outcome((0,), "returned", outputs=(Data("float32", f32(1, n)[None]),)) for n in (0, 1))
        found = [judge(References(case, precise), each, "other").discrepancies for each in outcomes]
        assert [[each.kind for each in some] for some in found] == [[], ["value"]]


def test_a_narrow_long_double_blames_nobody(monkeypatch):
    monkeypatch.setattr(conversions, "LONG_UNIT", 2.0**-53)
    with pytest.warns(match="1 undecided"):
        difffuzz.assert_correct("sign", np.array([-5e-324j, 2j]), got=np.array([-1j, 1j]))


def test_integers_past_a_doubles_digits_may_be_subtracted_exactly():
    x = np.array([2**62, 2**62 + 1])
    difffuzz.assert_correct("gradient", x, got=np.ones(2, "float32"))
    with pytest.raises(AssertionError):
        difffuzz.assert_correct("gradient", x, got=np.full(2, 1e6, "float32"))


def test_a_huge_integer_exponent_may_stay_odd():
    difffuzz.assert_correct("pow", np.float32([-2, -1]), 2**53 + 1, got=np.float32([-np.inf, -1]))
    with pytest.raises(AssertionError):
        difffuzz.assert_correct("pow", np.float32([-2, -1]), 2**20 + 1, got=np.float32([np.inf, 1]))


def test_no_dtype_is_due_that_the_operator_does_not_take():
    assert said(i8(2), "bitwise_left_shift", np.bool_(True), i8(1), promoted="float32") == []
    assert said(i8(2), "bitwise_left_shift", i8(1), i8(1), promoted="int16") == [("dtype", "ordinary")]
