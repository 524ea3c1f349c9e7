"""Numerical and special functions, products and FFTs: right values, independent references, and wrong kernels."""

import math
import random

import mpmath as mp
import numpy as np
import pytest

from difffuzz.case.dtypes import cast, ulp
from difffuzz.case.model import Data, Outcome
from difffuzz.exact.ball import Arithmetic
from difffuzz.exact.gradient import variable
from difffuzz.exact.pullback import pull_back
from difffuzz.operators import fft
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.elementwise import elementary, gamma, special
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.operators.linalg import norms, products
from difffuzz.operators.linalg.products import EQUATIONS, indices
from difffuzz.operators.operands import build_case
from difffuzz.operators.reductions import statistics
from difffuzz.oracle.comparison import References
from difffuzz.strategies import values
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.template import Template
from tests.conftest import judge

inf, nan = math.inf, math.nan
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def f16(*numbers):
    return np.array(numbers, "float16")


def f32(*numbers):
    return np.array(numbers, "float32")


def i8(*numbers):
    return np.array(numbers, "int8")


def reference(op, *operands, precise=False, **params):
    case = build_case(op, list(operands), params)
    return evaluate(case, Reading(call_dtypes(case)[-1][0], precise=precise))[0].mid[0, ...]


def verdict(op, operands, results, backend="numpy", **params):
    """What the oracle says of a kernel that gives these results."""
    outputs = tuple(Data(r.dtype.name, r[None]) for r in (results if isinstance(results, tuple) else (results,)))
    case = build_case(op, list(operands), params)
    return judge(References(case), Outcome((0,), "returned", outputs=outputs), backend)


def small_cases(op, dtype, count):
    pick, expander = random.Random(op.name).choice, Expander(3)
    while count:
        step = plain_call(pick, op, dtype).steps[0]
        if all(0 < math.prod(slot.shape) <= 60 and slot.dtype == dtype for slot in step.args):
            count -= 1
            yield expander.expand(Template((step,)), 1)


DEFINITIONS = {
    "exp2": lambda x: 2**x,
    "cbrt": mp.cbrt,
    "rsqrt": lambda x: x**-0.5,
    "sinc": lambda x: mp.sin(mp.pi * x) / (mp.pi * x),
    "deg2rad": lambda x: x * mp.pi / 180,
    "rad2deg": lambda x: x * 180 / mp.pi,
    "logaddexp2": lambda x, y: mp.log(2**x + 2**y, 2),
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "erfinv": mp.erfinv,
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)),
    "ndtri": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "gammaln": lambda x: mp.log(abs(mp.gamma(x))),
    "digamma": mp.digamma,
    "polygamma": lambda x: mp.psi(1, x),
    "zeta": mp.zeta,
    "gammainc": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "gammaincc": lambda a, x: mp.gammainc(a, x, regularized=True),
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) / mp.exp(abs(x)),
    "i1e": lambda x: mp.besseli(1, x) / mp.exp(abs(x)),
    "logit": lambda p: mp.log(p) - mp.log(1 - p),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log(1 + y),
    "entr": lambda x: -x * mp.log(x),
}


def in_domain(name):
    if name in ("erfinv", "ndtri", "logit"):
        return [(0.003,), (0.3,), (0.96,)]
    if name in ("logaddexp2", "zeta", "gammainc", "gammaincc", "xlogy", "xlog1py"):
        return [(1.5, 0.25), (7.25, 3.0), (2.5, 45.0), (60.5, 95.0)]
    positive = [(0.3,), (2.75,), (9.3,)]
    return positive if name in ("cbrt", "rsqrt", "entr") else [*positive, (-2.3,), (-0.1,)]


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize("precise", [False, True])
def test_a_function_is_its_definition(name, precise):
    for point in in_domain(name):
        with mp.workdps(50):
            want = float(DEFINITIONS[name](*map(mp.mpf, point)))
        got = float(reference(name, *map(np.array, point), precise=precise))
        assert got == pytest.approx(want, rel=3e-16 if precise else 1e-13, abs=0)


@pytest.mark.parametrize("op", special.OPERATORS + gamma.OPERATORS, ids=lambda op: op.name)
def test_the_screen_bounds_its_own_error_over_the_whole_range(op):
    order = values.ValueRequest(np.random.default_rng(5), random.Random(5).choice, "float64", 1, 30, op.points)
    recipes = (values.special, values.random_bits, values.ordinary, values.positive, *[values.near_points] * 3)
    operands = [np.concatenate([values.make(r, order)[0] for r in recipes]) for _ in in_domain(op.name)[0]]
    fast, exact = (
        op.reference(*map(Arithmetic("float64", precise).exactly, operands), **op.params) for precise in (False, True)
    )
    ours, theirs = cast(fast.mid, "float64"), cast(exact.mid, "float64")
    near = abs(fast.mid - exact.mid) <= fast.rad - exact.rad + ulp(exact.mid, "float64")
    assert (near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)) | np.isinf(fast.rad)).all()


@pytest.mark.parametrize("n", [2, 3, 10])
def test_polygamma_on_both_sides_of_zero(n):
    x = np.array([-3.3, -0.25, 0.01, 4.0, 1e20])
    want = [float(mp.psi(n, each)) for each in x]
    for precise in (False, True):
        np.testing.assert_allclose(reference("polygamma", x, n=n, precise=precise).astype(float), want, rtol=1e-13)


def numpy_answer(name, operands, params):
    if name == "einsum":
        given, wanted = indices(params["equation"])
        return np.einsum(f"{','.join(given)}->{wanted}", *operands)
    if name in ("vector_norm", "matrix_norm", "cond"):
        rest = dict(params)
        order = {"inf": inf, "neg_inf": -inf}.get(rest.pop("ord"), params["ord"])
        return getattr(np.linalg, name)(*operands, **rest, **{"p" if name == "cond" else "ord": order})
    return getattr(np.linalg if name == "trace" else np.fft if "fft" in name else np, name)(*operands, **params)


@pytest.mark.parametrize(
    "op",
    [*products.OPERATORS, *statistics.OPERATORS, *norms.OPERATORS, *fft.OPERATORS],
    ids=lambda op: op.name,
)
def test_an_array_operator_agrees_with_numpy_on_ordinary_values(op):
    rng, dtype = np.random.default_rng(0), "complex128" if "complex128" in op.dtypes else "float64"
    for case in small_cases(op, dtype, 4 * len(EQUATIONS) if op.name == "einsum" else 15):
        operands = [rng.normal(size=(*view.shape, 2)) @ [1, 1j if "complex" in dtype else 0] for view in case.call.args]
        operands = [np.array(np.sort(each) if op.name == "searchsorted" and each.ndim else each) for each in operands]
        if op.name.startswith("nan") and min(operands[0].shape, default=0) > 1:
            operands[0].flat[1] = nan
        got = reference(op.name, *operands, precise=True, **case.call.params)
        want = numpy_answer(op.name, operands, case.call.params)
        assert got.shape == np.shape(want)
        if case.call.params.get("correction", 0) == 0:
            np.testing.assert_allclose(got.astype(complex), want, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "op",
    [op for m in (elementary, special, gamma, statistics, norms, products) for op in m.OPERATORS if op.derivatives],
    ids=lambda op: op.name,
)
def test_a_gradient_matches_finite_differences(op):
    rng, arithmetic = np.random.default_rng(1), Arithmetic("float64")
    exponent = [Arithmetic("int32").exactly(3)] if op.name == "ldexp" else []
    for case in small_cases(op, "float64", 6) if not exponent else [build_case("ldexp", [np.ones(3), 3], {})]:
        points = [rng.uniform(0.1, 0.9, view.shape) for view in case.call.args[: 1 if exponent else None]]
        directions = [rng.normal(size=each.shape) for each in points]
        balls = [variable(arithmetic.exactly(each)) for each in points]
        result = op.reference(*balls, *exponent, **case.call.params)
        cotangent = rng.normal(size=result.shape)
        gradients = pull_back(result, arithmetic.exactly(cotangent), balls)
        ahead, behind = (
            op.reference(
                *(arithmetic.exactly(x + h * d) for x, d in zip(points, directions)), *exponent, **case.call.params
            ).mid
            for h in (1e-6, -1e-6)
        )
        slope = sum(np.sum(g.mid * d) for g, d in zip(gradients, directions))
        assert float(slope) == pytest.approx(float(np.sum((ahead - behind) * cotangent)) / 2e-6, rel=1e-5, abs=1e-7)


# An operator, its operands and parameters, the right result, and what a faulty kernel gives.
KERNELS = [
    ("gcd", [i8(-128), i8(6)], {}, i8(2), i8(-2)),
    ("gcd", [np.uint64([2**64 - 1]), np.uint64([2**32 + 1])], {}, np.uint64([2**32 + 1]), np.uint64([1])),
    ("lcm", [i8(-4, 0), i8(6, 5)], {}, i8(12, 0), i8(-12, 0)),
    ("ldexp", [f32(2.0**-100), np.array([150], "int32")], {}, f32(2.0**50), f32(inf)),
    ("ldexp", [f32(1), np.array([-(2**40)])], {}, f32(0), f32(1)),
    ("ldexp", [3, np.array([20], "int32")], {}, np.array([3.0 * 2**20]), f16(inf)),
    ("frexp", [f32(1e-45)], {}, (f32(0.5), np.array([-148], "int32")), (f32(0.5), np.array([-149], "int32"))),
    ("heaviside", [f32(nan, 0), f32(0.25, 0.25)], {}, f32(nan, 0.25), f32(0.25, 0.25)),
    ("fmax", [f32(nan, 1), f32(2, nan)], {}, f32(2, 1), f32(2, nan)),
    ("nan_to_num", [f16(nan, inf, -inf)], {"posinf": 7}, f16(0, 7, -65504), f16(0, 65504, -65504)),
    ("angle", [np.array([False, True])], {}, np.zeros(2), np.array([nan, 0])),
    ("angle", [np.complex64([complex(-1, -0.0)])], {}, f32(-math.pi), f32(math.pi)),
    ("exp2", [np.complex64([3 + 1j])], {}, np.complex64([2 ** (3 + 1j)]), np.complex64([2 ** (3 - 1j)])),
    ("rsqrt", [np.complex64([-4])], {}, np.complex64([-0.5j]), np.complex64([0.5j])),
    ("sinc", [np.complex64([0, 1j])], {}, np.complex64([1, 3.676078]), np.complex64([nan, 3.676078])),
    ("nan_to_num", [np.complex64([complex(nan, 2)])], {}, np.complex64([2j]), np.complex64([0])),
    ("cbrt", [f32(-8)], {}, f32(-2), f32(nan)),
    ("sinc", [f32(3, 3e38)], {}, f32(-2e-8, 0), f32(-2e-8, nan)),
    ("sinc", [f32(3)], {}, f32(0), f32(1e-6)),
    ("erfcx", [f32(9.2)], {}, f32(0.060968924), f32(0)),
    ("erfinv", [f32(-1, 2)], {}, f32(-inf, nan), f32(-inf, inf)),
    ("ndtr", [f32(-6)], {}, f32(9.865877e-10), f32(0)),
    ("ndtri", [f32(0, 1.5)], {}, f32(-inf, nan), f32(-inf, inf)),
    ("i0", [f32(90, -inf)], {}, f32(5.1392386e37, inf), f32(inf, inf)),
    ("gammaln", [f32(1, 0, -inf)], {}, f32(2e-7, inf, inf), f32(1e-5, inf, inf)),
    ("gammaln", [f32(10)], {}, f32(12.801827), f32(12.80184)),
    ("gammaln", [np.array([2.558012466337603e305])], {}, np.array([1.7963071697253886e308]), np.array([inf])),
    ("polygamma", [f16(-7.5, 4)], {"n": 10}, f16(416, -0.9507), f16(416, -1)),
    ("zeta", [f32(2, nan), f32(1, 0)], {}, f32(math.pi**2 / 6, nan), f32(1.6449, nan)),
    ("logaddexp2", [f32(-1), f32(-1)], {}, f32(-0.0), f32(1e-5)),
    ("xlogy", [f32(0, 0), f32(0, nan)], {}, f32(0, nan), f32(nan, nan)),
    ("entr", [f32(-1, 0)], {}, f32(-inf, 0), f32(nan, 0)),
    ("median", [f32(3e38)], {}, np.float32(3e38), np.float32(inf)),
    ("median", [f32(1, nan, 2)], {}, np.float32(nan), np.float32(2)),
    ("nanmean", [f16(6e4, nan, 6e4)], {}, np.float16(6e4), np.float16(4e4)),
    ("nanmax", [f32(nan, nan)], {}, np.float32(nan), np.float32(-inf)),
    ("diff", [np.array([True, False, False])], {"n": 2}, np.array([True]), np.array([False])),
    ("searchsorted", [f32(1, 2, 2, 3), f32(2)], {"side": "right"}, np.array([3]), np.array([1])),
    ("vector_norm", [f32(3e-30, 4e-30)], {}, np.float32(5e-30), np.float32(0)),
    ("dot", [f32(0), f32(inf, inf).reshape(1, 2)], {}, f32(nan, nan), f32(0, 0)),
    ("dot", [np.ones(70_000, "float32")] * 2, {}, np.float32(70_000), np.float32(69_999)),
    ("irfft", [np.array([4 + 9j, 0, 9j], "complex64")], {}, f32(1, 1, 1, 1), f32(1, 1, 1, 1.0001)),
]  # fmt: skip


@pytest.mark.parametrize(("op", "operands", "params", "right", "wrong"), KERNELS, ids=[row[0] for row in KERNELS])
def test_a_right_kernel_passes_and_a_wrong_one_does_not(op, operands, params, right, wrong):
    passed = verdict(op, operands, right, "other", **params)
    assert passed.values and not passed.discrepancies
    assert verdict(op, operands, wrong, "other", **params).discrepancies


@pytest.mark.parametrize("length", [8, 60, 97, 1024])
def test_a_transform_needs_accurate_twiddle_factors(length):
    x = np.random.default_rng(2).normal(size=length).astype("float32")
    matrix = np.exp(-2j * np.pi * np.outer(range(length), range(length)) / length)
    assert not verdict("fft", [x], np.fft.fft(x)).discrepancies
    assert verdict("fft", [x], (np.round(matrix, 3) @ x).astype("complex64")).discrepancies


@pytest.mark.parametrize(
    ("op", "operands"),
    [("gcd", [i8(-128), i8(0)]), ("lcm", [i8(100), i8(3)]), ("searchsorted", [i8(2, 1), i8(1)]), ("digamma", [f32(0)])],
)
def test_no_answer_is_wrong_where_none_is_defined(op, operands):
    judged = verdict(op, operands, np.full_like(operands[-1], 77))
    assert judged.undefined == 1 and not judged.discrepancies


@pytest.mark.parametrize(
    ("op", "operand", "documented", "other", "policy"),
    [
        ("median", f32(1, 2), 1, 2, "lower-median"),
        ("nanmedian", f32(1, nan, 2), 1, 2, "lower-median"),
        ("angle", np.array(-0.0, "float32"), 0, 1, "angle-of-negative-zero"),
        ("vector_norm", f32(1e20, 1e20), inf, 0, "norm-overflows"),
    ],
)
def test_a_policy_excuses_only_its_backend_and_its_prediction(op, operand, documented, other, policy):
    def policies(result, backend):
        return [each.policy for each in verdict(op, [operand], np.float32(result), backend).discrepancies]

    assert (policies(documented, "torch"), policies(other, "torch"), policies(documented, "jax")) == (
        [policy],
        [""],
        [""],
    )


@pytest.mark.parametrize(
    ("op", "shapes", "params"),
    [
        ("einsum", [(2, 2), (2, 2)], {"equation": "ab_bc_to_ac"}),
        ("einsum", [(2, 2)], {"equation": "ij_jk_to_ik"}),
        ("dot", [(2,), (1,)], {}),
        ("cross", [(2,), (2,)], {}),
        ("irfft", [(1,)], {}),
        ("fft", [(4,)], {"norm": "none"}),
        ("median", [(0,)], {}),
        ("polygamma", [(1,)], {"n": -1}),
    ],
)
def test_a_senseless_call_is_refused(op, shapes, params):
    balls = [Arithmetic("float64").exactly(np.ones(shape)) for shape in shapes]
    with pytest.raises(ValueError):
        BUILT_IN[op].reference(*balls, **{**BUILT_IN[op].params, **params})
