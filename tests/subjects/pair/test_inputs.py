"""Inputs as people have them: from their own strategy, with a seeded dropout, for an FFT, or in MLX."""

import functools

import numpy as np
import pytest
from hypothesis import strategies as st

import difffuzz
from tests.subjects.pair.helpers import compared, script_fails

DRAWN = """
import numpy as np
from hypothesis import strategies as st

@st.composite
def inputs(draw, longest=9):
    odd = draw(st.lists(st.integers(0, 40).map(lambda n: 2 * n + 1), min_size=1, max_size=longest))
    return np.array(odd), draw(st.sampled_from(["sum", "max"]))

def reference(x, how):
    assert (x % 2).all()
    return getattr(x, how)(keepdims=True)

def kernel(x, how):
    return getattr(x[:{most}] if how == "max" else x, how)(keepdims=True)
"""
DROPOUT = """
import torch
def reference(x):
    torch.manual_seed(1)
    return torch.nn.functional.dropout(x, 0.25)
def kernel(x):
    return reference(x) * {factor}
def example():
    return torch.randn(4, 9)
"""
MLX = """
import mlx.core as mx
import torch
def reference(x):
    return torch.softmax(x, -1)
def kernel(x):
    return mx.softmax(x, axis={axis})
def example():
    return torch.randn(4, 9, requires_grad=True)
"""


@pytest.fixture
def compare(cli, tmp_path):
    return functools.partial(compared, cli, tmp_path, cases=30)


def test_a_strategy_takes_the_place_of_the_example(compare):
    code, report = compare(DRAWN.format(most=9))
    assert code == 0 and report["backends"][0]["skipped"] == 0


def test_a_draw_is_shrunk_within_its_strategy(cli, compare):
    code, report = compare(DRAWN.format(most=3), cases=200)
    finding = report["findings"][0]
    assert code == 1 and "[1 ×3, 3]" in cli("show", finding["id"]).stdout
    assert script_fails(cli, finding) and cli("replay", "-b", "pair.py").returncode == 1


def test_limits_are_refused_beside_a_strategy(cli, tmp_path):
    (tmp_path / "pair.py").write_text(DRAWN.format(most=9))
    done = cli("compare", "pair.py", "--size", "1..3")
    assert done.returncode == 2 and "in that strategy" in done.stderr


def test_from_python_a_strategy_needs_no_example():
    inputs = st.integers(1, 9).map(lambda n: np.arange(n) + 0.5)
    assert difffuzz.compare(lambda x: x + x, lambda x: 2 * x, inputs=inputs, cases=20)
    assert not difffuzz.compare(lambda x: np.minimum(2 * x, 9), lambda x: 2 * x, inputs=inputs, cases=20)


@pytest.mark.parametrize(("factor", "code"), [(1, 0), (1.001, 1)])
def test_a_seeded_dropout_is_judged(compare, factor, code):
    assert compare(DROPOUT.format(factor=factor), cases=30 - 29 * code)[0] == code


@pytest.mark.parametrize(("axis", "code"), [(-1, 0), (0, 1)])
def test_mlx_can_be_the_kernel(cli, compare, axis, code):
    pytest.importorskip("mlx.core")
    ended, report = compare(MLX.format(axis=axis), cases=30 - 29 * code)
    assert ended == code and all(script_fails(cli, each) for each in report["findings"])


def test_an_error_that_is_small_beside_the_largest_element_passes_only_normwise(compare):
    source = """
import numpy as np
def reference(x):
    return x.copy()
def kernel(x):
    return x + 8e-16 * np.abs(x).max() * (np.abs(x) < 1)
def example():
    return np.append(np.random.default_rng(0).normal(size=4000), 1e6)
"""
    assert compare(source, "--precision", "normwise", cases=60)[0] == 0
    code, report = compare(source, cases=60)
    assert code == 1 and any(
        "--precision normwise" in each for finding in report["findings"] for each in finding["why"]
    )
