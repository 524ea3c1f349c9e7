"""`check` and `assert_correct` do only the work that their answer needs, and one call leaves nothing to the next."""

import numpy as np
import pytest

import difffuzz
from difffuzz.exact import precise

X = np.linspace(1, 2, 5, dtype="float32")
WRONG = """
import difffuzz
def negative(x):
    return x
adapter = difffuzz.kernels("numpy", negative=negative)
"""


def test_a_right_result_needs_no_arbitrary_precision_unless_the_reference_is_returned(monkeypatch):
    calls, each = [], precise.each
    monkeypatch.setattr(precise, "each", lambda *args, **kwargs: calls.append(args) or each(*args, **kwargs))
    difffuzz.assert_correct("exp", X, backends=["numpy"])
    assert not calls
    assert difffuzz.check("exp", X, backends=["numpy"]) and calls


def test_a_failure_is_found_afresh_in_each_call(tmp_path):
    (file := tmp_path / "wrong.py").write_text(WRONG)
    first, second = (difffuzz.check("negative", X, backends=[str(file)]) for _ in range(2))
    assert first.findings == second.findings != []
    assert not second.findings[0]._entry.discrepancy.known
    with pytest.raises(AssertionError, match="negative is wrong"):
        difffuzz.assert_correct("negative", X, backends=[str(file)])


def test_check_spells_out_all_elements_only_for_its_json(cli):
    source = """
import difffuzz.cli, difffuzz.reports.call
difffuzz.reports.call.check_json = None
difffuzz.cli.main(["check", "exp", "1.5", "-b", "numpy"])"""
    assert cli.python(source).returncode == 0


def test_a_summary_needs_no_hypothesis(cli):
    source = "import sys, difffuzz.subject; difffuzz.subject.all_subjects(); sys.exit('hypothesis' in sys.modules)"
    assert cli.python(source).returncode == 0
