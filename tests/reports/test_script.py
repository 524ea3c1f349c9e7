"""A script holds all that it needs."""

import numpy as np
import pytest

from difffuzz.backends.process import Unavailable
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case
from difffuzz.strategies.calls import CallSupport
from tests.cases import small_cases
from tests.conftest import prelude_for


@pytest.mark.parametrize("name", ["numpy", "torch", "jax"])
def test_no_script_needs_difffuzz(backend, name):
    for op in (each for each in BUILT_IN.values() if backend(name).traits.spells(each.name)):
        cases = small_cases(
            op, op.dtypes[:2] + op.dtypes[-2:], CallSupport(False, backend(name).traits.derivatives), 25
        )
        prelude = next(filter(None, (prelude_of(case, backend(name)) for case in cases)))
        assert "import numpy" in prelude and "difffuzz" not in prelude, op


def prelude_of(case, backend):
    """None only where the adapter says that it cannot express the case. Any other error is raised."""
    try:
        return prelude_for(backend, case)
    except Unavailable as error:
        assert ": Unsupported: " in str(error)


ANNOTATED = """
import difffuzz
from numbers import Integral as constexpr
def f(x, BLOCK: constexpr = 16): return x
adapter = difffuzz.kernels("jax", negative=f)
"""


def test_a_script_keeps_annotations_and_device_settings(pool, backend, tmp_path):
    (tmp_path / "mine.py").write_text(ANNOTATED)
    case = build_case("negative", [np.ones(2, "float32")], {}, gradient=1)
    mine = backend(str(tmp_path / "mine.py"))
    prelude = prelude_for(mine, case)
    assert "BLOCK: constexpr" in prelude and "import Integral" in prelude and "'jax_platforms', 'cpu'" in prelude
    assert pool.examine(mine, case).verdict.wrong == 2  # A kernel may have the name that a program would get.
    prelude = prelude_for(backend("torch:cuda"), case)
    assert "allow_tf32 = False" in prelude and "allow_bf16_reduced_precision_reduction = False" in prelude
