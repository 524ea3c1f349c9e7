"""`difffuzz.compare` and `difffuzz.assert_equivalent`."""

import itertools

import numpy as np
import pytest

import difffuzz
from difffuzz.campaign.events import Plan


def test_from_python_with_lambdas_and_nested_arguments(monkeypatch):
    def reference(parts, *, scale):
        return {"sum": (parts["a"] + parts["b"][0]) * scale, "best": parts["a"].argmax()}

    example = {"a": np.linspace(-1, 1, 9, dtype="float32")[::-1], "b": [np.ones(9, "float32")]}, {"scale": 0.3}
    difffuzz.assert_equivalent(
        lambda p, scale: {"sum": p["a"] * scale + p["b"][0] * scale, "best": (-p["a"]).argmin()}, reference, *example
    )
    with pytest.raises(AssertionError, match="`scale` is not the example's"):
        difffuzz.assert_equivalent(lambda p, scale: reference(p, scale=0.3), reference, *example)
    asked = itertools.count()
    monkeypatch.setattr(Plan, "has_time", lambda *_: next(asked) < 100)  # The budget ends by a count, not the clock.
    result = difffuzz.compare(np.abs, lambda x: +x, np.random.default_rng(0).random(5), budget="1h")
    assert not result.passed and result.findings[0].kind == "value" and "negative" in str(result)


def test_a_tiny_result_of_ordinary_inputs_may_cancel_but_one_of_tiny_inputs_may_not():
    x = np.random.default_rng(0).normal(size=30).astype("float32")
    difffuzz.assert_equivalent(lambda x: np.log(1 + np.exp(-abs(x))), lambda x: np.log1p(np.exp(-abs(x))), x)
    with pytest.raises(AssertionError, match="`x` is small"):
        difffuzz.assert_equivalent(lambda x: np.log(1 + abs(x)), lambda x: np.log1p(abs(x)), x)


def test_a_flag_is_flipped_unless_that_makes_the_reference_random():
    def reference(x, flip, noisy):
        return (-x if flip else x) * (np.random.rand() if noisy else 1)

    with pytest.raises(AssertionError, match="`flip` is not the example's True"):
        difffuzz.assert_equivalent(lambda x, flip, noisy: -x, reference, np.arange(4.0), True, False)
    difffuzz.assert_equivalent(reference, reference, np.arange(4.0), True, False, cases=100)
