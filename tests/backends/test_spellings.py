"""Each operator's spelling in each built-in adapter runs, and its result is judged."""

import random

import pytest

from difffuzz import Unsupported
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle.comparison import References
from difffuzz.strategies.calls import CallSupport
from tests.cases import small_cases
from tests.conftest import examine

# JAX compiles each call, so `make test` takes only a seeded sample of its spellings, and those that no other has.
SAMPLE = {name for name in BUILT_IN if random.Random(name).random() < 0.1}


def assert_judged(backend, op):
    reasons = set()
    for case in small_cases(op, op.dtypes[:2] + op.dtypes[-2:], CallSupport(views=False), 25):
        outcome, verdict = examine(backend, References(case))[0]
        if verdict.values:
            return
        reasons.add(outcome.message)
    pytest.fail(f"{backend.name} ran no call of {op.name}: {reasons}")


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
def test_every_backend_that_spells_an_operator_gets_it_judged(backend, op):
    names = [name for name in ("numpy", "torch") if backend(name).traits.spells(op.name)]
    if (op.name in SAMPLE or not names) and backend("jax").traits.spells(op.name):
        names.append("jax")
    assert names, "no built-in backend spells it"
    for name in names:
        assert_judged(backend(name), op)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in SAMPLE])
@pytest.mark.slow
def test_jax_gets_its_other_operators_judged(backend, name):
    if backend("jax").traits.spells(name):
        assert_judged(backend("jax"), BUILT_IN[name])


@pytest.mark.parametrize("call", ["torch.flip(x.reshape(2), 0)", "torch.tril(x).mT", "torch.tril(x).flip(0)"])
def test_a_call_of_several_steps_has_no_in_place_form(call):
    from difffuzz.backends.adapters.torch import adapter

    assert adapter().in_place("torch.tril(x, 1)", "x") == "x.tril_(1)"
    with pytest.raises(Unsupported):
        adapter().in_place(call, "x")
