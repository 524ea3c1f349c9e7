"""A policy excuses what it explains, and not another bug beside it."""

import functools
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import difffuzz
from difffuzz.backends.spec import parse
from difffuzz.case.dtypes import cast
from difffuzz.case.model import Data, Outcome
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from difffuzz.oracle.policies import DOCUMENTED
from tests.conftest import judge
from tests.oracle import order_policies

f2, f4, c8, inf, nan = np.float16, np.float32, np.complex64, np.inf, np.nan
e4m3 = functools.partial(np.array, dtype=ml_dtypes.float8_e4m3fn)
SQUARE, THIRD = f4([[1, 2], [3, 4]]), np.nextafter(f4([1 / 3]), 1)
CANCELLING = f2([[300, 300], [1, 2]]), f2([[300, -300], [1, 2]])
SPIKE = f4([[[1e4, 1, 1]]]), f4([[[1]]])
# For each policy a call, a result that it excuses, and one that it must not.
EXAMPLES = {
    **order_policies.EXAMPLES,
    "half-sum-stalls numpy": ("sum", [np.ones((4096, 2), f2)], {"axis": 0}, f2([2048] * 2), f2([-2048] * 2)),
    "integer-reciprocal numpy": ("reciprocal", [np.int8([1])], {}, np.int8([1]), np.int16([1])),
    "half-accumulator numpy": ("trace", [np.eye(3, dtype=f2) * f2([6e4, 6e4, -6e4])], {}, f2(inf), f2(5)),
    "nan-half-accumulator numpy": ("nansum", [np.ones(4096, f2)], {}, f2(2048), f2(9000)),
    "scalar-wraps torch": ("less", [np.int8([100, 1]), 300], {}, np.array([False, True]), np.array([False, False])),
    "early-overflow torch": ("cosh", [f4([89, 88])], {}, f4([inf, np.cosh(88)]), f4([inf, inf])),
    "float8-saturates torch": ("astype", [f4([500, -500])], {"dtype": "e4m3"}, e4m3([448, -448]), e4m3([448, 448])),
    "uint8-truth torch": ("any", [np.uint8([2])], {}, np.uint8(1), np.uint8(2)),
    "product-in-place torch": ("matmul", [SQUARE, SQUARE.T], {"out": SQUARE}, SQUARE, np.float64(SQUARE)),
    "autocast torch:autocast": ("exp", [f2([0])], {}, f4([1]), f4([2])),
    "softplus-threshold torch": ("softplus", [np.float64([21, 19])], {}, [21, np.logaddexp(19, 0)], [21.0, 19.0]),
    "lower-median torch": ("median", [f4([1, 2, 4, 8])], {}, f4(2), f4(4)),
    "angle-of-negative-zero torch": ("angle", [f4([-0.0, -1])], {}, f4([0, np.pi]), f4([0, 0])),
    "norm-overflows torch": ("vector_norm", [f4([[3e20, 4e20], [3, 4]])], {"axis": 1}, f4([inf, 5]), f4([inf, inf])),
    "product-overflows torch": ("vecdot", CANCELLING, {}, f2([nan, 5]), f2([nan, nan])),
    "step-overflows torch": ("hardswish", [f4([1e38, -1e38])], {}, f4([inf, -0.0]), f4([inf, nan])),
    "square-overflows torch": ("gelu", [f4([1e20, 100])], {"gradient": 1}, f4([nan, 1]), f4([nan, nan])),
    "complex-quotient-overflows torch": ("reciprocal", [c8([3e38 + 2e38j])], {}, c8([nan]), c8([5])),
    "complex-reciprocal-overflows torch": ("sign", [c8([1e-42])], {}, c8([inf]), c8([-1])),
    "subnormals-flushed jax": ("sqrt", [c8([-4 - 1e-40j])], {}, c8([2j]), c8([12345])),
    "integer-power-overflow jax": ("pow", [np.int8([5, 5]), np.int8([9, 2])], {}, np.int8([0, 25]), np.int8([0, 0])),
    "full-rank-only torch:cuda": ("lstsq", [np.ones((2, 2), f4), f4([1, 1])], {"rtol": 0.01}, f4([0, 1]), f4([[0, 1]])),
    "approximate-division torch:cuda:compile": ("reciprocal", [f4([3])], {}, THIRD, f4([0.33334])),
    "half-subnormals-flushed jax": ("ldexp", [f2([4e-5]), np.int32([1])], {}, f2([0]), f2([4e-5])),
    "subnormals-flushed torch:cuda:compile": ("sqrt", [f4([1e-40])], {}, f4([0]), f4([1e-10])),
    "convolution-by-transform torch:cuda": ("conv1d", SPIKE, {}, f4([[[1e4, 1.001, 1]]]), f4([[[1e4, 1.2, 1]]])),
    "convolution-by-transform jax:gpu": ("conv1d", SPIKE, {}, f4([[[1e4, 1.001, 1]]]), f4([[[1e4, nan, 1]]])),
    "subnormals-flushed array-api": ("abs", [f4([1e-40])], {}, f4([0]), f4([1])),
    "nan-order array-api": ("sort", [f4([2, nan, 1])], {}, f4([nan, 1, 2]), f4([nan, 1, 1])),
}  # fmt: skip


def excuses(backend, op, operands, params, got):
    params, results = dict(params), map(np.asarray, got if isinstance(got, tuple) else [got])
    case = build_case(op, list(operands), params, params.pop("out", None), params.pop("gradient", 0))
    outcome = Outcome(
        (0,), "returned", outputs=tuple(Data(each.dtype.name, cast(each[None], each.dtype.name)) for each in results)
    )
    return {each.policy for each in judge(References(case), outcome, backend).discrepancies}


@pytest.mark.parametrize("policy", DOCUMENTED, ids=lambda each: f"{each.name} {each.backend}")
def test_a_policy_excuses_its_own_result_on_its_own_backend(policy):
    *call, excused, other = EXAMPLES[f"{policy.name} {policy.backend}"]
    assert excuses(policy.backend, *call, excused) == {policy.name}
    assert "" in excuses(policy.backend, *call, other)
    assert "" in excuses("mine", *call, excused)


@pytest.mark.parametrize(
    "backend, op, operand, params, got",
    [
        ("numpy", "sum", np.ones((2, 4096), f2), {"axis": 1}, f2([2048] * 2)),
        ("numpy", "sum", np.ones((2, 4096), f2).T, {"axis": 0}, f2([2048] * 2)),
        ("torch", "cosh", f2([11.5]), {}, f2([inf])),
        ("jax:gpu", "reciprocal", f4([3]), {}, THIRD),
        ("torch", "expm1", f4([-1e38]), {}, f4([nan])),
        ("torch:cuda", "reciprocal", f4([3]), {}, THIRD),
    ],
)
def test_a_policy_stops_where_its_source_does(backend, op, operand, params, got):
    assert excuses(backend, op, [operand], params, got) == {""}


def test_no_documented_policy_covers_a_users_kernel(tmp_path):
    source = "import difffuzz\ndef f(x, axis): return x.sum(0)\nadapter = difffuzz.kernels('numpy', sum=f)"
    (tmp_path / "mine.py").write_text(source)
    result = difffuzz.check("sum", np.ones((4096, 2), f2), axis=0, backends=[str(tmp_path / "mine.py"), "numpy"])
    assert [(each.backend, each.status) for each in result.findings] == [("numpy:kernels", "open")]
    assert [each.backend for each in result.policies] == ["numpy"]


def test_lstsq_on_cuda_is_held_to_a_matrix_of_full_rank():
    assert excuses("torch:cuda", "lstsq", [f4([[2, 1], [1, 1]]), f4([1, 1])], {}, f4([1, 1])) == {""}


def test_a_policy_of_the_cpu_excuses_no_device(pool):
    def names(on_a_device):
        backend = SimpleNamespace(base=parse("jax"), traits=SimpleNamespace(kernels=(), on_a_device=on_a_device))
        return {(each.backend, each.name) for each in pool.policies_for(backend, build_case("exp", [f4([1])], {}))}

    assert names(False) - names(True) == {("jax", "subnormals-flushed"), ("torch", "early-overflow")}
