"""Which experiments on a compiler's failure share a build."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.triage.foresight import Foresight
from difffuzz.triage.trial import Trial


@pytest.mark.parametrize("can, kind, sizes", [(True, "value", [8, 2]), (True, "crash", []), (False, "value", [])])
def test_experiments_are_built_together_before_they_run_unless_one_may_crash(can, kind, sizes):
    builds, plain = [], [build_case("exp", [np.ones(size)], {}) for size in range(1, 11)]
    backend = SimpleNamespace(traits=SimpleNamespace(builds_together=can), build_ahead=builds.append)
    cases = [None, replace(plain[0], stage="eager"), *plain]
    built = Foresight(Trial(None, backend, plain[0], Discrepancy(kind))).built_together(cases)
    assert next(built) is None and [*map(len, builds)] == sizes[:1]
    assert [*built] == cases[1:] and [*map(len, builds)] == sizes
