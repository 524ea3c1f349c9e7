"""Softmax, normalisation and other composites: right references, and bounds that catch subtly wrong kernels."""

import numpy as np
import pytest

from difffuzz.errors import InputError
from difffuzz.oracle.comparison import References
from tests.conftest import examine
from tests.operators.made_up import (
    ATTENTION,
    MASK,
    QKV,
    accepts,
    call,
    noise,
    plain_attention,
    plain_softmax,
    reference,
    verdict_on,
)


def plain_norm(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


X, MEAN, VARIANCE, WEIGHT, BIAS = noise(3, 4, 2), noise(4, seed=1), noise(4, seed=2) ** 2, noise(4), noise(4, seed=3)


def channels(y, weight, bias):
    return y * weight[:, None] + bias[:, None]


COMPOSITES = [
    ("softmax", (X,), {"axis": 1}, lambda x: plain_softmax(x, 1)),
    ("log_softmax", (X,), {"axis": 0}, lambda x: np.log(plain_softmax(x, 0))),
    ("logsumexp", (X,), {"axis": (0, 2)}, lambda x: np.log(np.exp(x).sum((0, 2)))),
    ("layer_norm", (X, noise(4, 2), noise(4, 2, seed=1)), {}, lambda x, w, b: plain_norm(x, (1, 2)) * w + b),
    ("layer_norm", (X,), {"normalized_shape": 2, "eps": 0.1}, lambda x: plain_norm(x, 2, 0.1)),
    ("rms_norm", (X, noise(2)), {}, lambda x, w: x / np.sqrt((x * x).mean(2, keepdims=True) + 1e-5) * w),
    (
        "group_norm", (X, WEIGHT, BIAS), {"num_groups": 2},
        lambda x, w, b: channels(plain_norm(x.reshape(3, 2, 4), 2).reshape(x.shape), w, b),
    ),
    (
        "batch_norm", (X, MEAN, VARIANCE, WEIGHT, BIAS), {},
        lambda x, m, v, w, b: channels((x - m[:, None]) / np.sqrt(v[:, None] + 1e-5), w, b),
    ),
    (
        "batch_norm", (X, MEAN, VARIANCE, WEIGHT, BIAS), {"inverse_variance": True},
        lambda x, m, v, w, b: channels((x - m[:, None]) * v[:, None], w, b),
    ),
    (
        "batch_norm", (X, MEAN, VARIANCE, WEIGHT, BIAS), {"training": True, "activation": "relu"},
        lambda x, m, v, w, b: np.maximum(channels(plain_norm(x, (0, 2)), w, b), 0),
    ),
    ("batch_norm", (X, None, None), {"training": True, "spatial": False}, lambda x, m, v: plain_norm(x, 0)),
    (ATTENTION, QKV, {"is_causal": True}, lambda *qkv: plain_attention(*qkv, is_causal=True)),
    (ATTENTION, (*QKV, MASK, noise(3, 4)), {"scale": 0.3}, lambda *operands: plain_attention(*operands, scale=0.3)),
]  # fmt: skip


def finite_differences(function, operands, position):
    slopes = np.zeros(operands[position].shape)
    for index in np.ndindex(slopes.shape):
        nudge = np.zeros(slopes.shape)
        nudge[index] = 1e-6
        above, below = (
            function(*operands[:position], operands[position] + step, *operands[position + 1 :])
            for step in (nudge, -nudge)
        )
        slopes[index] = (above - below) / 2e-6
    return slopes


@pytest.mark.parametrize(("op", "operands", "params", "plain"), COMPOSITES)
def test_a_composite_and_its_gradients_match_the_plain_formula(op, operands, params, plain):
    np.testing.assert_allclose(reference(call(op, *operands, **params))[0], plain(*operands), rtol=1e-11)
    cotangent = noise(*plain(*operands).shape, seed=9)
    state = (1, 2) if op == "batch_norm" else ()
    positions = [i for i, each in enumerate(operands) if i not in state and each.dtype == float]
    for position, gradient in zip(
        positions, reference(call(op, *operands, cotangent=cotangent, **params)), strict=True
    ):
        slopes = finite_differences(lambda *args: np.sum(plain(*args) * cotangent), operands, position)
        np.testing.assert_allclose(gradient, slopes, atol=1e-6)


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize(("op", "operands", "params", "plain"), COMPOSITES)
def test_the_frameworks_are_spelt_to_mean_the_same(backend, name, op, operands, params, plain):
    if op == ATTENTION:  # JAX wants values shaped like the keys.
        operands = (*operands[:2], operands[2][..., :2], *operands[3:])
    singles = [each if each is None or each.dtype == bool else each.astype("float32") for each in operands]
    ((_, verdict),) = examine(backend(name), References(call(op, *singles, **params)))
    assert (verdict.nontrivial, verdict.discrepancies) == (1, [])


def training_outputs(x, running_mean, running_var, correction=1):
    y, mean, variance = plain_norm(x, (0, 2)), x.mean((0, 2)), x.var((0, 2))
    blended = 0.9 * running_mean + 0.1 * mean, 0.9 * running_var + 0.1 * x.var((0, 2), ddof=correction)
    return [y, *blended, mean, 1 / np.sqrt(variance + 1e-5)]


def test_every_output_of_training_is_judged():
    operands = [each.astype("float32") for each in (X, MEAN, VARIANCE)]
    case, right = call("batch_norm", *operands, training=True), training_outputs(*operands)
    assert accepts(case, *right)
    assert not accepts(case, *training_outputs(*operands, correction=0))
    for corrupted in range(5):
        assert not accepts(case, *(each * 1.0001 if i == corrupted else each for i, each in enumerate(right)))


def test_the_statistics_of_a_half_input_may_be_float32():
    operands = X.astype("float16"), MEAN.astype("float32"), VARIANCE.astype("float32")
    y, *statistics = training_outputs(*(each.astype("float32") for each in operands))
    assert accepts(call("batch_norm", *operands, training=True), y.astype("float16"), *statistics)


def test_inference_may_fold_the_mean_into_the_shift_but_not_change_it():
    x, mean, variance = 1000 + noise(50, 1, dtype="float32"), np.float32([1000]), np.float32([0.7])
    scale, case = 1 / np.sqrt(variance + 1e-5), call("batch_norm", x, mean, variance)
    assert accepts(case, x * scale - mean * scale, mean, variance)
    assert not accepts(case, (x - mean) * scale, mean + 0.001, variance)


@pytest.mark.parametrize("bias, overflows", [(-3.4e38, True), (-3e38, False)])
def test_the_folded_shift_may_overflow_with_the_bias(bias, overflows):
    x, mean, variance = np.float32([[2]]), np.float32([1]), np.float32([1])
    case = call("batch_norm", x, mean, variance, np.float32([1e37]), np.float32([bias]))
    assert verdict_on(case, np.float32([[-np.inf]]), mean, variance).undecided == overflows


def test_a_result_may_overflow_on_its_way_to_the_activation():
    x, one, weight = np.float16([[3], [1.5]]), np.float16([1]), np.float16([-60000])
    case = call("batch_norm", x, one, one, weight, activation="leaky_relu")
    assert accepts(case, np.float16([[-np.inf], [-300]]), one, one)
    assert not accepts(case, np.float16([[-1200], [-np.inf]]), one, one)


def test_eps_may_be_rounded_to_a_subnormal_float16():
    one, zero, eps = np.float16([1]), np.float16([0]), 1.1e-6
    case = call("batch_norm", one[None], zero, zero, eps=eps)
    assert accepts(case, 1 / np.sqrt(zero[None] + eps), zero, zero)
    assert not accepts(case, 1 / np.sqrt(zero[None] + 1.2 * eps), zero, zero)


def two_pass(x):
    return plain_norm(x.astype("float32"), -1).astype(x.dtype)


def eps_outside_the_root(x):
    return (x - x.mean()) / (x.std() + 1e-5)


def one_pass(x):
    return (x - x.mean()) / np.sqrt((x * x).mean() - x.mean() ** 2 + 1e-5)


def half_sum(x):
    return np.cumsum(x)[-1]


def stable_softmax(x):
    return plain_softmax(x.astype("float32") - x.max()).astype(x.dtype)


@pytest.mark.parametrize(
    ("op", "x", "right", "wrong"),
    [
        ("layer_norm", noise(16, dtype="float32") / 8, two_pass, eps_outside_the_root),
        ("layer_norm", noise(16, dtype="float32") + 1000, two_pass, one_pass),
        ("layer_norm", noise(999, dtype="float32"), two_pass, lambda x: (x - x.mean()) / np.sqrt(x.var(ddof=1) + 1e-5)),
        ("layer_norm", noise(3000, dtype="float16") + 3, two_pass, lambda x: (x - half_sum(x) / len(x)) / x.std()),
        ("softmax", noise(8, dtype="float32") + 100, stable_softmax, plain_softmax),
        ("softmax", noise(3000, dtype="float16") / 8, stable_softmax, lambda x: np.exp(x) / half_sum(np.exp(x))),
        ("softmax", noise(64, dtype="float32"), stable_softmax, lambda x: np.exp(x) / (np.exp(x).sum() + 0.01)),
        ("log_softmax", np.float32([0, -200]), lambda x: x, lambda x: np.log(stable_softmax(x))),
        ("softplus", np.float32([-20]), np.exp, lambda x: np.log(1 + np.exp(x))),
        ("elu", np.float32([-1e-4]), np.expm1, lambda x: np.exp(x) - 1),
    ],
)
def test_a_subtly_wrong_kernel_is_caught(op, x, right, wrong):
    with np.errstate(all="ignore"):
        assert accepts(call(op, x), right(x))
        assert not accepts(call(op, x), wrong(x))


def test_logsumexp_of_infinities_and_of_nothing():
    rows = np.array([[np.inf, 0], [-np.inf, -np.inf], [-np.inf, 3], [np.nan, np.inf]])
    np.testing.assert_array_equal(reference(call("logsumexp", rows, axis=1))[0], [np.inf, -np.inf, 3, np.nan])
    assert reference(call("logsumexp", np.zeros(0)))[0] == -np.inf


@pytest.mark.parametrize(
    ("op", "operands", "params"),
    [
        ("gelu", (X,), {"approximate": "fast"}),
        ("softmax", (X,), {"axis": 3}),
        ("layer_norm", (X, WEIGHT), {}),
        ("group_norm", (X,), {"num_groups": 3}),
        ("batch_norm", (X, None, None), {}),
        ("batch_norm", (X, MEAN, -VARIANCE), {}),
        ("batch_norm", (X[:1, :, :1], MEAN, VARIANCE), {"training": True}),
        (ATTENTION, (*QKV, noise(3, 4)), {}),
        (ATTENTION, (np.ones((70000, 1)),) * 3, {}),
        (ATTENTION, (*QKV[:2], noise(2, 3, 3)), {}),
    ],
)
def test_a_call_that_makes_no_sense_is_refused(op, operands, params):
    with pytest.raises(InputError):
        call(op, *operands, **params)
