"""Drawn programs are valid."""

import pytest

from difffuzz.findings.stored import restore, store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle.comparison import References
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.links import ProgramSupport
from difffuzz.strategies.programs import program as grown
from difffuzz.subjects.catalogue.search.programs import ProgramQueue
from tests.conftest import examine


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_drawn_programs_of_integers_are_stored_whole_and_agree_with_eager_libraries(backend, name):
    programs, expander, written = ProgramQueue([backend(name)], ["int32"], {}, 1), Expander(1), 0
    for sketch in filter(None, (programs.take() for _ in range(120))):
        case = expander.expand(sketch, 1)
        validate(store(case), BUILT_IN)
        ((_, verdict),) = examine(backend(name), References(restore(store(case), BUILT_IN)))
        assert [each for each in verdict.discrepancies if not each.policy and case.writes] == [], case.op
        written += case.writes and bool(verdict.values)
    assert written > 20


def test_programs_are_drawn_for_a_backend_with_one_dtype():
    reach = ProgramSupport(BUILT_IN, ("float32",), False)
    assert grown(Expander(1), reach, ("cast", "pointwise"), "float32") is None
    assert grown(Expander(1), reach, ("slice", "pointwise"), "float32")
