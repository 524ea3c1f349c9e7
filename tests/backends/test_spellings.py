"""Each operator's spelling in each built-in adapter runs, and its result is judged."""

import pytest

from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle.comparison import References
from difffuzz.strategies.calls import CallSupport
from tests.cases import small_cases
from tests.conftest import examine


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
@pytest.mark.slow
def test_every_backend_that_spells_an_operator_gets_it_judged(backend, op):
    for each in (backend(name) for name in ("numpy", "torch", "jax") if backend(name).traits.spells(op.name)):
        reasons = set()
        for case in small_cases(op, op.dtypes[:2] + op.dtypes[-2:], CallSupport(views=False), 25):
            outcome, verdict = examine(each, References(case))[0]
            if verdict.values:
                break
            reasons.add(outcome.message)
        else:
            pytest.fail(f"{each.name} ran no call of {op.name}: {reasons}")
