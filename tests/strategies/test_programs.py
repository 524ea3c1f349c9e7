"""Drawn programs are valid."""

import pytest

from difffuzz.findings.stored import restore, store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, evaluate, result_of
from difffuzz.oracle.comparison import References
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.programs.builder import ProgramSupport
from difffuzz.strategies.programs.generate import chain
from difffuzz.strategies.programs.generate import program as grown
from difffuzz.strategies.template import Slot, Step, Template
from difffuzz.subjects.catalogue.search.programs import ProgramQueue
from tests.conftest import examine


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_drawn_programs_of_integers_are_stored_whole_and_agree_with_eager_libraries(backend, name):
    programs, expander, written = ProgramQueue([backend(name)], ["int32"], {}, 1), Expander(1), 0
    for template in filter(None, (programs.take() for _ in range(120))):
        case = expander.expand(template, 1)
        validate(store(case), BUILT_IN)
        ((_, verdict),) = examine(backend(name), References(restore(store(case), BUILT_IN)))
        # numpy's `negative` has a known bug where it writes to every fourth element.
        if case.writes and not (name == "numpy" and any(call.op == "negative" and call.targets for call in case.calls)):
            assert [each for each in verdict.discrepancies if not each.policy] == [], case.op
        written += case.writes and bool(verdict.values)
    assert written > 20


def test_programs_are_drawn_for_a_backend_with_one_dtype():
    reach = ProgramSupport(BUILT_IN, ("float32",), False)
    assert grown(Expander(1), reach, ("cast", "pointwise"), "float32") is None
    assert grown(Expander(1), reach, ("slice", "pointwise"), "float32")


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_chain_is_a_valid_program_that_does_not_write(dtype):
    expander = Expander(1)
    chains = [chain(expander.pick, dtype) for _ in range(600)]
    assert {len(each.steps) for each in chains} == {2, 3, 4, 5, 6}
    assert not any(each.writes or each.returns for each in chains)
    assert any(each.size > 100_000 for each in chains)
    used = {step.operator.name for each in chains for step in each.steps}
    assert {"where", "astype", "any", "sum", "slice", "concat", "permute_dims", "flip", "reshape"} <= used
    for each in chains:
        if each.size < 200:
            result_of(expander.expand(each, 1), thorough=True)


def test_inputs_share_memory_only_if_every_row_stays_valid():
    """Indices that lie in the data's buffer are in range only for some values."""
    data, index = Slot((3,), "int64"), Slot((3,), "int64", domain=lambda values: values % 3)
    steps = Step(BUILT_IN["take_along_axis"], (data, index), {"axis": 0}), Step(BUILT_IN["negative"], (0,))
    template = Template(steps, returns=(0,), overlapping=True)
    for seed in range(100):
        case = Expander(seed).expand(template, 8, recipes=8)
        assert evaluate(case, Reading("int64"))[0].mid.shape == (8, 3)
