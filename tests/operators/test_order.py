"""Order statistics, sets, histograms and creation: right values, and the answers that may differ."""

import numpy as np
import pytest

from difffuzz.case.model import Data, Outcome
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, Reading, evaluate
from difffuzz.operators.operands import assemble, build_case
from difffuzz.operators.reductions.quantiles import METHODS
from difffuzz.oracle.comparison import References
from difffuzz.strategies.calls import CallSupport
from tests.cases import small_cases
from tests.conftest import examine, judge

f2, f4, f8, i1, inf, nan = np.float16, np.float32, np.float64, np.int8, np.inf, np.nan
TIED, TOP, COUNTED = f4([3, 1, 3, 2]), f4([3, 3]), {"bins": 4, "range": (0, 4)}


def passes(op, operands, params, got, backend="mine"):
    results = map(np.asarray, got if isinstance(got, tuple) else [got])
    outcome = Outcome((0,), "returned", outputs=tuple(Data(each.dtype.name, each[None]) for each in results))
    verdict = judge(References(build_case(op, list(operands), params)), outcome, backend)
    return all(each.policy for each in verdict.discrepancies)


@pytest.mark.parametrize(
    "op, operands, params, right, wrong",
    [
        ("topk", [TIED], {"k": 2}, [(TOP, [0, 2]), (TOP, [2, 0])], [(TOP, [0, 0]), (TOP, [0, 6])]),
        ("topk", [TIED], {"k": 3, "sorted": False}, [(f4([2, 3, 3]), [3, 2, 0])], [(f4([1, 3, 3]), [1, 2, 0])]),
        ("kthvalue", [TIED], {"k": 3}, [(f4(3), 0), (f4(3), 2)], [(f4(3), 3), (f4(3), -2)]),
        ("mode", [i1([1, 2, 2, 1, 5])], {}, [(i1(1), 0), (i1(2), 2)], [(i1(5), 4), (i1(1), 1)]),
        ("partition", [i1([4, 1, 3, 2])], {"kth": 1}, [i1([1, 2, 4, 3])], [i1([3, 2, 4, 1]), i1([1, 2, 4, 4])]),
        ("argpartition", [TIED], {"kth": -2}, [[3, 1, 2, 0]], [[3, 1, 2, 2], [0, 1, 2, 3]]),
        ("cummax", [f4([1, nan, 5])], {}, [f4([1, nan, nan])], [f4([1, nan, 5])]),
        ("quantile", [i1([-128, 127])], {}, [f8(-0.5)], [f8(127.5)]),
        ("quantile", [f4([1, 2, inf])], {}, [f4(2)], [f4(nan)]),
        ("quantile", [f4([1, 2])], {"method": "nearest"}, [f4(1), f4(2)], [f4(3)]),
        ("quantile", [f4([-1e-20, 1])], {"method": "nearest"}, [f4(-1e-20), f4(1)], [f4(-1e-9)]),
        ("quantile", [np.arange(11.0)], {"q": 0.3, "method": "lower"}, [2.0, 3.0], [4.0]),
        ("quantile", [np.arange(9.0)], {"q": 0.25, "method": "lower"}, [2.0], [1.0]),
        ("interp", [f4([-1, 350]), f4([0, 180]), f4([0, 180])], {"period": 360}, [f4([1, 10])], [f4([0, 180])]),
        ("quantile", [f4([3e38])], {"method": "midpoint"}, [f4(3e38), f4(inf)], []),
        ("interp", [f4([nan]), f4([1, 1]), f4([2, 2])], {}, [f4([nan]), f4([2])], []),
        ("interp", [f2([inf]), f2([-8e-4, 0, 1]), f2([1, 1, 1])], {"period": 2.5}, [f2([nan]), f2([1])], []),
        ("gradient", [f2([-inf, -3e4, 1])], {"spacing": 0.1, "edge_order": 2}, [f2([nan, inf, -inf])], []),
        ("trapezoid", [i1([100, 100])], {}, [100.0], [-28.0]),
        ("trapezoid", [f2([6e4, 6e4])], {}, [f2(6e4), f2(inf)], []),
        ("trapezoid", [f4([1e4, -1e4, 1e4, -1e4])], {"dx": 0.1}, [f4(0), f4(1e-4)], [f4(1)]),
        ("logcumsumexp", [f4([-inf, -inf, 1000])], {}, [f4([-inf, -inf, 1000])], [f4([-inf, nan, 1000])]),
        ("unique_counts", [TIED], {}, [(f4([3, 1, 2]), [2, 1, 1])], [(f4([3, 1, 2]), [1, 1, 2])]),
        ("unique_inverse", [TIED], {}, [(f4([3, 1, 2]), [0, 1, 0, 2])], [(f4([3, 1, 2]), [2, 0, 2, 1])]),
        ("isin", [f4([nan, -0.0]), f4([nan, 0])], {}, [[False, True]], [[True, True], [False, False]]),
        ("isclose", [i1([127]), i1([-128])], {"atol": 2}, [[False]], [[True]]),
        ("histogram", [f4([0, 1, 4, 5, nan])], COUNTED, [[1, 1, 0, 1], f4([1, 1, 0, 1])], [[2, 0, 0, 1], [1, 1, 0, 0]]),
        ("histc", [f4([-1e-30])], {"bins": 2, "range": (-3, 3)}, [f4([1, 0]), f4([0, 1])], []),
        ("digitize", [f4([2]), f4([3, 2, 1])], {}, [[1]], [[2]]),
        ("arange", [2**62, 2**62 + 2, 1], {"dtype": "int64"}, [[2**62, 2**62 + 1]], [[2**62] * 2, [2**62]]),
        ("logspace", [-2.5, 3], {"num": 2, "base": 1.0, "dtype": "int8"}, [i1([1, 1])], [i1([0, 1])]),
        ("linspace", [-1, 5], {"num": 5, "dtype": "int32"}, [np.int32([-1, 0, 2, 3, 5])], [np.int32([-1, 1, 2, 4, 5])]),
        ("linspace", [0.1, 0.7], {"num": 2}, [f4([0.1, 0.7])], [f4([0.1, 0.70000005])]),
    ],
)  # fmt: skip
def test_every_right_answer_passes_and_no_wrong_one(op, operands, params, right, wrong):
    assert [passes(op, operands, params, got) for got in right + wrong] == [True] * len(right) + [False] * len(wrong)


def test_a_range_of_halves_may_round_each_term_but_not_the_base_of_a_block():
    call, index = ("arange", [100, 96.85, -0.1], {"dtype": "float16"}), np.arange(32)
    assert passes(*call, f2(100 - 0.1 * index)) and passes(*call, f2(100) + f2(index) * f2(-0.1))
    assert not passes(*call, f2(f2(100 - 0.1 * (index - index % 16)) - 0.1 * (index % 16)))


@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_quantile_is_decided_and_is_numpys(method):
    x, q = f8([8, 1, 32, 4, 2, 16, 64, 128]), (0.0, 0.0625, 0.1875, 0.25, 0.3, 0.45, 0.75, 1.0)
    (expected,) = evaluate(build_case("quantile", [x], {"q": q, "method": method}), Reading("float64"))
    np.testing.assert_allclose(expected.mid[0].astype(float), np.quantile(x, q, method=method), rtol=1e-12)
    assert expected.rad.max() < 1e-12


def test_only_a_library_that_flushes_may_count_a_subnormal_as_zero():
    call = "unique_values", [f4([0, 1e-40, 1])], {}
    assert passes(*call, f4([0, 1]), "jax") and not passes(*call, f4([0, 1]), "torch")
    assert not passes(*call, f4([1]), "jax")


@pytest.mark.parametrize(
    "op, operands, params",
    [
        ("topk", [TIED], {"k": 5}),
        ("kthvalue", [TIED], {"k": 0}),
        ("partition", [TIED], {"kth": -5}),
        ("bincount", [i1([-1])], {}),
        ("bincount", [np.int64([2**40])], {}),
        ("arange", [0, 5, 0], {}),
        ("arange", [0, 2**40, 1], {}),
        ("geomspace", [-1.0, 1.0], {}),
    ],
)
def test_a_call_that_shrinking_could_make_is_refused(op, operands, params):
    with pytest.raises(InvalidCall):
        evaluate(assemble(op, operands, params, None, BUILT_IN), Reading("float32"))


def test_every_operator_of_the_standard_is_judged_through_it(backend):
    pytest.importorskip("array_api_strict")
    strict = backend("array-api:array_api_strict")

    def is_judged(op):
        cases = small_cases(op, op.dtypes[:6], CallSupport(views=False), 40)
        return any(examine(strict, References(case))[0].verdict.values for case in cases)

    ops = [BUILT_IN[name] for name in strict.traits.ops if not BUILT_IN[name].elementwise]
    assert {"eigh", "unique_all", "arange", "argwhere"} <= {op.name for op in ops}
    assert [op for op in ops if not is_judged(op)] == []
