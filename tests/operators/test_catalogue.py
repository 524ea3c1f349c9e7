"""What must hold for every operator, so that a new record is tested as soon as it is added."""

import numpy as np
import pytest

from difffuzz.case.dtypes import FORMATS, cast
from difffuzz.findings.stored import restore, store, validate
from difffuzz.operators.catalogue import BUILT_IN, select
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.operators.modes import FUNCTIONS, function_of
from difffuzz.operators.operands import build_case
from difffuzz.oracle.bounds import rejected
from difffuzz.strategies.calls import CallSupport
from tests.cases import small_cases


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
def test_the_screen_accepts_what_arbitrary_precision_gives(op):
    compared = 0
    for number, case in enumerate(small_cases(op, op.dtypes, CallSupport(), 60)):
        if number >= 6 and compared:
            break
        validate(store(case), BUILT_IN)
        working, dtype = call_dtypes(case)[-1]
        screened = evaluate(case, Reading(working))
        precise = evaluate(restore(store(case), BUILT_IN), Reading(working, precise=True))
        for fast, exact in zip(screened, precise, strict=True):
            decided = np.broadcast_to(np.isfinite(exact.rad), exact.mid.shape)
            with np.errstate(all="ignore"):
                result = dtype if exact.mid.dtype.kind in "fc" or dtype not in FORMATS else "int64"
                assert not (rejected(np.array(cast(exact.mid, result)), fast, result) & decided).any()
            compared += np.count_nonzero(decided & np.isfinite(fast.rad))
    assert compared, "no case had an element that both references decide"


def test_a_function_stands_for_its_modes():
    assert {op for _, modes in FUNCTIONS.values() for op in modes.values()} <= BUILT_IN.keys()
    assert select(["F.grid_sample"], BUILT_IN) == ["grid_sample2d", "grid_sample3d"]
    x = np.ones((1, 2))
    assert [build_case("pad", [x], params).op for params in ({}, {"mode": "Circular"})] == ["pad", "pad_wrap"]
    assert function_of("index_put_max+take_clip") == "scatter_reduce+take"
    assert function_of(build_case("cross_entropy", [x, x], {}).op) == "cross_entropy"
