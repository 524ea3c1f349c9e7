"""Linear layers, convolution, pooling and data movement: the references against plain loops, and wrong kernels."""

import itertools
import math
import random

import numpy as np
import pytest

from difffuzz.case.model import Data, Outcome
from difffuzz.errors import InputError
from difffuzz.exact.ball import Arithmetic
from difffuzz.exact.gradient import variable
from difffuzz.exact.pullback import pull_back
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.indexing import movement
from difffuzz.operators.linalg import blas
from difffuzz.operators.nn import convolution, pooling
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.template import Template
from tests.conftest import examine, judge

NAN, INF = math.nan, math.inf

LAYERS = [op for module in (movement, blas, convolution, pooling) for op in module.OPERATORS]


def each(*families):
    ops = [op for op in LAYERS if not families or op.family in families]
    return pytest.mark.parametrize("op", ops, ids=[op.name for op in ops])


def small_steps(op, count, dtype="float64", most=60):
    pick = random.Random(op.name).choice
    steps = (plain_call(pick, op, dtype).steps[0] for _ in itertools.count())
    return itertools.islice((s for s in steps if all(0 < math.prod(a.shape) <= most for a in s.args if a)), count)


def small_calls(op, count):
    """Operands with no ties, and parameters."""
    rng = np.random.default_rng(0)

    def operand(slot):
        return slot.domain(rng.integers(99, size=slot.shape)) if slot.domain else rng.normal(size=slot.shape)

    return [([a and operand(a) for a in step.args], {**op.params, **step.params}) for step in small_steps(op, count)]


def reference(name, *operands, **params):
    case = build_case(name, list(operands), params)
    return evaluate(case, Reading(case.dtype))[0].mid[0].astype(float)


def accepts(got, name, *operands, **params):
    case = build_case(name, list(operands), params)
    outcome = Outcome((0,), "returned", outputs=(Data(case.dtype, np.asarray(got, case.dtype)[None]),))
    return not judge(References(case), outcome, "plain").discrepancies


def f32(*values):
    return np.array(values, np.float32)


def looped_convolution(x, w, bias, shape, stride, padding, dilation, groups, output_padding=None):
    """Every weight joins one coarse element to one fine one. The transpose only sends the product the other way."""
    kernel, result = np.array(w.shape[2:]), np.zeros(shape)
    coarse, fine = (result, x) if output_padding is None else (x, result)
    before = np.multiply(dilation, kernel - 1) // 2 if padding == "same" else padding
    for (i, j, *tap), place in itertools.product(np.ndindex(w.shape), np.ndindex(coarse.shape[2:])):
        at = np.multiply(place, stride) + np.multiply(tap, dilation) - before
        if np.all((at >= 0) & (at < fine.shape[2:])):
            ends = (slice(None), i, *place), (slice(None), i // (len(w) // groups) * w.shape[1] + j, *at)
            target, source = ends if output_padding is None else ends[::-1]
            result[target] += w[(i, j, *tap)] * x[source]
    return result if bias is None else result + bias.reshape(-1, *[1] * len(kernel))


def looped_pool(name, x, shape, kernel_size=0, stride=None, padding=0, dilation=1, count_include_pad=False, **rest):
    rank, result = int(name[-2]), np.zeros(shape)
    sizes, counts = np.array(x.shape[-rank:]), np.array(shape[-rank:])
    for place in map(np.array, np.ndindex(*counts)):
        if "output_size" in rest:
            starts, stops = place * sizes // counts, np.ceil((place + 1) * sizes / counts).astype(int)
        else:
            starts = place * (stride or kernel_size) - padding
            stops = np.minimum(starts + np.multiply(dilation, kernel_size), sizes + padding)
        taps = list(itertools.product(*map(range, starts, stops, np.broadcast_to(dilation, rank))))
        inside = [x[(..., *tap)] for tap in taps if min(tap) >= 0 and np.all(tap < sizes)]
        count = len(taps if count_include_pad else inside)
        result[(..., *place)] = np.max(inside, 0) if "max" in name else np.sum(inside, 0) / count
    return result


def as_a_plain_convolution(x, w, padding, input_dilation, **params):
    """Spread the input of a padded convolution out. The loop needs only the padding before each axis."""
    gaps = np.broadcast_to(input_dilation, w.ndim - 2)
    spread = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * gaps + 1)))
    spread[(..., *(slice(None, None, gap) for gap in gaps))] = x
    return spread, {**params, "padding": [before for before, _ in padding]}


@each("convolution")
def test_convolutions_match_a_loop(op):
    for (x, w, *bias), params in small_calls(op, 6):
        got = reference(op.name, x, w, *bias, **params)
        x, got = (x, got) if x.ndim == w.ndim else (x[None], got[None])
        if op.draw == "padded_conv":
            if isinstance(params["padding"], str):  # `test_wider_calls.py` has those.
                continue
            (x, params), bias = as_a_plain_convolution(x, w, **params), [None]
        np.testing.assert_allclose(got, looped_convolution(x, w, *bias, got.shape, **params), atol=1e-12)


@each("pooling")
def test_pooling_matches_a_loop(op):
    for (x,), params in small_calls(op, 10):
        got = reference(op.name, x, **params)
        np.testing.assert_allclose(got, looped_pool(op.name, x, got.shape, **params), atol=1e-12)


@each()
def test_gradients_match_finite_differences(op):
    rng = np.random.default_rng(1)

    def balls(operands):
        return [None if a is None else variable(Arithmetic(a.dtype.name).exactly(a)) for a in operands]

    for operands, params in small_calls(op, 4):
        inputs = balls(operands)
        with np.errstate(all="ignore"):
            result = op.reference(*inputs, **params)
            cotangent = rng.normal(size=result.shape)
            for i in (i for i, a in enumerate(operands) if a is not None and i not in op.unpromoted):
                (gradient,) = pull_back(result, result.lift(np.asarray(cotangent)), [inputs[i]])
                nudge = 1e-7 * rng.normal(size=operands[i].shape)
                moved = op.reference(*balls([*operands[:i], operands[i] + nudge, *operands[i + 1 :]]), **params)
                change = np.sum((moved.mid - result.mid) * cotangent)
                assert float(np.sum(gradient.mid * nudge)) == pytest.approx(float(change), abs=1e-12)


@each()
def test_a_library_takes_the_drawn_calls_and_agrees(backend, op):
    library = backend("torch" if backend("torch").traits.spells(op.name) else "jax")
    for step in small_steps(op, 8, "float32", 300):
        if (step.params.get("step") or 1) > 0:
            ((outcome, verdict),) = examine(library, References(Expander(2).expand(Template((step,)), 1)))
            assert (outcome.status, verdict.discrepancies) == ("returned", [])


ROW = f32([[1, 2, 3, 4, 5]])
A, B = f32([1, 2], [3, 4]), f32([5, 6], [7, 8])
# The operator, its operands and parameters, the right result, and what a plausibly wrong kernel gives.
KNOWN = [
    ("op_tensor", (A, f32([2], [3]), B), {"operation": "maximum", "alpha2": 1.5, "beta": 2},
     [[13, 15], [18.5, 20.5]], [[13, 16.5], [17, 20.5]]),
    ("op_tensor", (f32(1), f32(2), f32(NAN)), {}, [3], [NAN]),
    ("linear", (A, B, f32(1, 2)), {}, [[18, 25], [40, 55]], [[20, 24], [44, 52]]),
    ("addmm", (f32(NAN), A, B), {"beta": 0, "alpha": 2}, [[38, 44], [86, 100]], [[NAN] * 2] * 2),
    ("addmv", (f32(1, 2), A, f32(1, 1)), {"beta": 3, "alpha": 0}, [3, 6], [1, 2]),
    ("addbmm", (f32(1), np.stack([A, B]), np.stack([B, A])), {}, [[43, 57], [75, 97]], [[44, 58], [76, 98]]),
    ("baddbmm", (f32(1), A[None], B[None]), {"alpha": 2}, [[[39, 45], [87, 101]]], [[[40, 46], [88, 102]]]),
    ("conv1d", (ROW, f32([[1, 10]])), {"padding": "same"}, [[[21, 32, 43, 54, 5]]], [[[10, 21, 32, 43, 54]]]),
    ("conv_transpose1d", (f32([1, 2]), f32([[1, 10]])), {"stride": 2, "output_padding": 1},
     [[1, 10, 2, 20, 0]], [[10, 1, 20, 2, 0]]),
    ("avg_pool1d", (ROW,), {"kernel_size": 3, "ceil_mode": True}, [[[2, 4.5]]], [[[2, 3]]]),
    ("avg_pool1d", (ROW,), {"padding": 1, "count_include_pad": False}, [[[1, 2.5, 4.5]]], [[[0.5, 2.5, 4.5]]]),
    ("max_pool1d", (-ROW,), {"padding": 1, "ceil_mode": True}, [[[-1, -2, -4]]], [[[0, -2, -4]]]),
    ("max_pool1d", (f32([1, NAN]),), {}, [[NAN]], [[1]]),
    ("adaptive_max_pool1d", (ROW,), {"output_size": 3}, [[[2, 4, 5]]], [[[1, 3, 5]]]),
    ("adaptive_avg_pool1d", (np.ones((1, 4096), np.float16),), {}, [[1]], [[0.5]]),
    ("slice", (A,), {"axis": -1, "step": -1}, [[2, 1], [4, 3]], A),
    ("stack", (f32(1, 2), f32(3, 4)), {"axis": -1}, [[1, 3], [2, 4]], A),
    ("take", (A, np.array([1, 1, -2])), {"axis": 1}, [[2, 2, 1], [4, 4, 3]], [[2, 2, 2], [4, 4, 4]]),
    ("copy", (f32(-0.0),), {}, [-0.0], [0.0]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "operands", "params", "right", "wrong"), KNOWN, ids=[row[0] for row in KNOWN])
def test_known_results_pass_and_wrong_kernels_do_not(name, operands, params, right, wrong):
    assert accepts(right, name, *operands, **params)
    assert not accepts(wrong, name, *operands, **params)


def test_a_sum_may_start_at_the_bias():
    bias, ones = f32(2**24), np.ones((1, 64), np.float32)
    assert accepts([bias], "linear", ones, ones, bias)
    assert not accepts([f32(64)], "linear", ones, ones, f32(1))


@pytest.mark.parametrize(("a", "alpha", "scaled_first"), [(3e38, 3, INF), (1e-45, 0.5, 0)])
def test_alpha_may_scale_a_matrix_before_the_product(a, alpha, scaled_first):
    b = 1e-3 if a > 1 else 1e30
    assert accepts([[scaled_first]], "addmm", f32(0), f32([a]), f32([b]), alpha=alpha)
    assert not accepts([[scaled_first]], "addmm", f32(0), f32([1]), f32([b]), alpha=alpha)


@np.errstate(all="ignore")
def test_a_gradient_may_overflow_before_it_is_scaled():
    half = Arithmetic("float16")
    c, a, b = (variable(half.exactly([[value]])) for value in (0, 1, 1000))
    result = BUILT_IN["addmm"].reference(c, a, b, beta=1, alpha=0.5)
    fits, overflows = (pull_back(result, half.exactly([[cotangent]]), [a])[0] for cotangent in (10, 100))
    assert fits.mid == 5000 and fits.spread < 20 and overflows.spread == INF


def test_a_transpose_may_store_each_tap_but_not_its_running_sum():
    x, w = np.full((1, 1, 600), 0.1, np.float16), np.full((1, 1, 600), 0.3, np.float16)
    products = x[0, 0] * w[0, 0]
    assert accepts([[[products.sum(dtype=np.float32)]]], "conv_transpose1d", x, w, padding=599)
    assert not accepts([[[np.cumsum(products)[-1]]]], "conv_transpose1d", x, w, padding=599)


@pytest.mark.parametrize("edge", [NAN, 1])
def test_an_infinite_weight_may_or_may_not_meet_the_padding(edge):
    assert accepts([[edge, INF, INF]], "conv1d", f32([1, 1]), f32([[INF, 1]]), padding=1)
    assert not accepts([[edge, NAN, INF]], "conv1d", f32([1, 1]), f32([[INF, 1]]), padding=1)


@pytest.mark.parametrize(
    ("name", "shapes", "params"),
    [
        ("op_tensor", [(1,), (2,), (1,)], {}),
        ("linear", [(2, 3), (4, 3), (1,)], {}),
        ("addmm", [(3, 2), (1, 2), (2, 2)], {}),
        ("baddbmm", [(1,), (1, 2, 2), (2, 2, 2)], {}),
        ("conv1d", [(1, 2, 4), (1, 1, 2)], {}),
        ("conv1d", [(1, 1, 2), (1, 1, 3)], {}),
        ("conv1d", [(1, 2, 4), (3, 1, 2)], {"groups": 2}),
        ("conv2d", [(1, 1, 4, 4), (1, 1, 2, 2)], {"stride": 0}),
        ("conv_transpose1d", [(1, 1, 2), (1, 1, 2)], {"output_padding": 1}),
        ("conv_transpose1d", [(1, 1, 2), (1, 1, 2)], {"stride": 10**9}),
        ("conv1d", [(1, 1, 2), (999, 1, 2)], {"padding": 10**5}),
        ("adaptive_max_pool2d", [(1, 2, 2)], {"output_size": 10**9}),
        ("max_pool1d", [(1, 1)], {"padding": 1, "dilation": 2}),
        ("avg_pool2d", [(1, 4, 4)], {"padding": 2}),
        ("adaptive_avg_pool2d", [(4, 4)], {}),
    ],
)
def test_calls_that_make_no_sense_are_refused(name, shapes, params):
    with pytest.raises(InputError, match=f"cannot call {name}"):
        build_case(name, [np.ones(shape, np.float32) for shape in shapes], params)


def test_op_tensor_writes_into_c_and_leaves_its_padding(backend):
    (step,) = itertools.islice((s for s in small_steps(BUILT_IN["op_tensor"], 30) if len(s.into.shape) == 3), 1)
    case = Expander(3).expand(Template((step,), layouts=("padded",) * 3), 2)
    assert case.call.out == case.call.args[2] and not case.call.out.packed
    for name in ("numpy", "torch"):
        ((outcome, verdict),) = examine(backend(name), References(case))
        assert (outcome.status, outcome.side_effects, verdict.discrepancies) == ("returned", (), [])
