"""Activations: right references, and bounds that catch subtly wrong kernels."""

import mpmath as mp
import numpy as np
import pytest

from tests.operators.made_up import accepts, call, reference, verdict_on

ACTIVATIONS = [
    ("relu", {}, lambda x: max(x, 0)),
    ("sigmoid", {}, lambda x: 1 / (1 + mp.exp(-x))),
    ("silu", {}, lambda x: x / (1 + mp.exp(-x))),
    ("gelu", {}, lambda x: x * mp.ncdf(x)),
    ("gelu", {"approximate": "tanh"}, lambda x: x / (1 + mp.exp(-mp.sqrt(8 / mp.pi) * (x + 0.044715 * x**3)))),
    ("softplus", {}, lambda x: mp.log(1 + mp.exp(x))),
    ("softplus", {"beta": 0.3}, lambda x: mp.log(1 + mp.exp(0.3 * x)) / 0.3),
    ("elu", {"alpha": 1.5}, lambda x: x if x > 0 else 1.5 * mp.expm1(x)),
    ("leaky_relu", {}, lambda x: x if x > 0 else 0.01 * x),
    ("hardtanh", {"min_val": -2}, lambda x: min(max(x, -2), 1)),
    ("hardswish", {}, lambda x: 0 if x < -3 else x if x > 3 else x * (x + 3) / 6),
]


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize(("op", "params", "definition"), ACTIVATIONS)
def test_an_activation_and_its_derivatives_are_what_mpmath_gives(op, params, definition, order):
    x = np.array([-50, -7.5, -2.25, -0.5, 0.125, 0.75, 2.5, 6, 50])
    with mp.workprec(200):
        right = np.array([float(mp.diff(definition, mp.mpf(each), order)) for each in x])
    case = call(op, x, cotangent=np.ones(9) if order else None, order=order, **params)
    np.testing.assert_allclose(reference(case)[0], right, rtol=1e-13, atol=1e-14)
    assert accepts(case, right)
    assert not accepts(case, right + 1e-11)


@pytest.mark.parametrize(
    ("op", "params", "kink", "low", "high"),
    [
        ("relu", {}, 0, 0, 1),
        ("leaky_relu", {"negative_slope": 0.25}, 0, 0.25, 1),
        ("elu", {"alpha": 2}, 0, 1, 2),
        ("hardtanh", {}, -1, 0, 1),
        ("hardswish", {}, -3, -0.5, 0),
        ("hardswish", {}, 3, 1, 1.5),
    ],
)
def test_every_subgradient_of_a_kink_is_right_and_nothing_else(op, params, kink, low, high):
    case = call(op, np.float32([kink]), cotangent=np.float32([1]), **params)
    slopes = (low - 0.01, low, (low + high) / 2, high, high + 0.01)
    assert [accepts(case, np.float32([slope])) for slope in slopes] == [False, True, True, True, False]


def test_the_two_forms_of_gelu_are_told_apart():
    x = np.float32([-3])
    assert accepts(call("gelu", x), np.float32([-0.0040497]))
    assert not accepts(call("gelu", x), np.float32([-0.0036373]))
    assert accepts(call("gelu", x, approximate="tanh"), np.float32([-0.0036373]))


def test_only_a_subnormal_sigmoid_may_be_zero():
    assert accepts(call("sigmoid", np.float32([-95])), np.float32([0]))
    assert not accepts(call("sigmoid", np.float32([-80])), np.float32([0]))


def test_the_softplus_threshold_excuses_torch_alone_and_only_above_it():
    def policies(value, backend):
        x = np.array([value])
        return [each.policy for each in verdict_on(call("softplus", x), x, backend=backend).discrepancies]

    assert policies(20.5, "torch") == ["softplus-threshold"]
    assert policies(20.5, "jax") == policies(19.5, "torch") == [""]
