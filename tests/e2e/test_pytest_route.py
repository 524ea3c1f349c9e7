"""The assertion helper, a user's own operators, and a corpus collected as tests."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import difffuzz
from difffuzz import strategies as dst
from difffuzz.config.settings import Project, Settings, UserPolicy
from difffuzz.operators.formula import DEFINED
from tests.conftest import EXAMPLES


@pytest.fixture(autouse=True)
def forgetting_definitions():
    yield
    DEFINED.clear()


def test_the_failure_message_is_the_verdict():
    x = np.array([1.0, 1e-10], "float32")
    difffuzz.assert_correct("log1p", x, got=np.log1p(x))
    with pytest.raises(AssertionError, match=r"(?s)log1p · float32 · value.*reference +1e-10.*got +0.0 +wrong.*1 of 2"):
        difffuzz.assert_correct("log1p", x, got=np.log(1 + x))


def test_a_call_that_no_backend_ran_does_not_pass():
    with pytest.raises(AssertionError, match="ran on no backend"):
        difffuzz.assert_correct("trunc_divide", np.ones(2), 2, backends=["numpy"])


def test_a_corpus_is_collected_with_accepted_entries_as_expected_failures(cli, corpus, tmp_path):
    (tmp_path / "test_it.py").write_text("import difffuzz\ntest_corpus = difffuzz.corpus_tests('corpus')\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=tmp_path,
        env=cli.environment("saturate,crash"),
        capture_output=True,
        text=True,
    )
    assert "1 failed, 3 passed, 2 xfailed" in done.stdout and "saturates" in done.stdout


def test_a_users_formula_gets_a_bound():

    @difffuzz.operator(like="softmax")
    def softmin(x, axis):
        powers = np.exp(x.min(axis, keepdims=True) - x)
        return powers / np.sum(powers, axis=axis, keepdims=True)

    x = np.array([[1, 2, 4]], "float32")
    right = np.exp(-x) / np.exp(-x).sum()
    difffuzz.assert_correct("softmin", x, got=right)
    with pytest.raises(AssertionError, match="precision"):
        difffuzz.assert_correct("softmin", x, got=right * np.float32(1.0001))


@given(st.data())
def test_an_operator_like_another_draws_that_ones_operands(data):
    @difffuzz.operator(like="rms_norm")
    def doubled(x, weight=None, *, normalized_shape, eps):
        return 2 * x

    call = data.draw(dst.operator_calls("doubled", "float32"))
    with np.errstate(over="ignore"):
        difffuzz.assert_correct("doubled", *call.operands, **call.params, got=2 * call.operands[0])


def test_one_projects_operators_and_policies_do_not_reach_another():
    policy = UserPolicy(backend="numpy", reason="It is fast.", behaviour="saturates")
    first, second = Project(Settings(definitions="my_operators.py", policies=(policy,)), EXAMPLES), Project()
    assert set(first.catalogue) - set(second.catalogue) == {"mish"}
    assert [each.name for each in first.policies if each not in second.policies] == ["saturates-1"]


def test_a_masked_array_is_refused_and_not_unmasked():
    with pytest.raises(difffuzz.InputError, match="masked array"):
        difffuzz.check("sum", np.ma.array([1.0, 2.0], mask=[False, True]), backends=["numpy"])
