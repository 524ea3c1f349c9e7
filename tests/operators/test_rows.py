"""All rows of a case in one call of the reference get the balls that each would get alone."""

import random
from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.dtypes import FLOATS
from difffuzz.case.edit import with_call
from difffuzz.exact import arrays
from difffuzz.exact.ball import Arithmetic
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.bounds import radii_of
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.transforms import nests

WITH_A_RULE = {name: op for name, op in BUILT_IN.items() if op.row_rule}
ROWS = 5


def drawn(op, seed):
    """Yield small cases, each with a reading: plain calls, gradients and transforms in turn."""
    pick, expander = random.Random(f"{op.name} {seed}").choice, Expander(seed)
    floats = [dtype for dtype in op.dtypes if dtype in FLOATS]
    forms = [(op.dtypes, {}), (floats or op.dtypes, {})]
    if floats and op.derivatives:
        forms += [(floats, {"gradient": 1}), (floats, {"nest": pick(nests(op, floats[0]))})]
    for dtypes, form in forms:
        while (template := plain_call(pick, op, pick(dtypes))).size > 100:
            pass
        case = expander.expand(replace(template, **form), ROWS, ROWS)
        reading = Reading(case.dtype_of(case.seeds[0]) if case.gradient else call_dtypes(case)[-1][0])
        variant = pick([{}, {}, {"flush": (True,) * len(case.views)}, {"narrow": True}, {"summation_order": 1}])
        yield case, replace(reading, **variant)


def with_rule(case, rule):
    return with_call(case, operator=replace(case.call.operator, row_rule=rule))


def assert_same(together, alone):
    """Allow only what the carrier's own sums lose in another order."""
    assert (together.mid.shape, together.mid.dtype) == (alone.mid.shape, alone.mid.dtype)
    assert together.signed == alone.signed
    assert np.all(np.equal(*(False if each.undefined is None else each.undefined for each in (together, alone))))
    with np.errstate(all="ignore"):
        assert np.allclose(radii_of(together), radii_of(alone), rtol=0.01, atol=0, equal_nan=True)
        same = (together.mid == alone.mid) | ((together.mid != together.mid) & (alone.mid != alone.mid))
        assert np.all(same | np.isinf(radii_of(alone)) | (abs(together.mid - alone.mid) < radii_of(alone) / 100))


def compare(op, seed):
    """Compare some cases both ways, and return how often the rule gave an answer."""
    answers = []

    def recorded(*args, **params):
        answers.append(op.row_rule(*args, **params))
        return answers[-1]

    for case, reading in drawn(op, seed):
        both = (evaluate(with_rule(case, rule), reading) for rule in (recorded, None))
        for together, alone in zip(*both, strict=True):
            assert_same(together, alone)
    return len(answers)


@pytest.mark.parametrize("op", WITH_A_RULE.values(), ids=WITH_A_RULE)
def test_each_row_gets_the_ball_that_it_would_get_alone(op):
    assert any(compare(op, seed) for seed in range(8)), "its rule never applies"


def test_a_call_that_is_valid_only_with_an_axis_more_is_refused():
    case = build_case("pad_edge", [np.ones(3)], {"widths": (1, 1)}).take([0] * ROWS)
    with pytest.raises(InvalidCall):
        evaluate(with_call(case, params={"widths": (0, 0, 1, 1)}), Reading("float64"))


def test_a_rule_that_gives_the_wrong_shape_is_not_believed():
    case = build_case("sum", [np.ones(3)], {}).take([0] * ROWS)
    (expected,) = evaluate(with_rule(case, lambda reference, x, **params: reference(x, **params)), Reading("float64"))
    assert expected.mid.tolist() == [3] * ROWS


def test_a_sum_of_integers_is_exact_beside_one_that_is_not():
    x = Arithmetic("float32").exactly([[1, 2, 3], [0.1, 2, 3]])
    assert (arrays.total(x, 1).rad > 0).tolist() == [False, True]
    assert (arrays.matmul(x, arrays.transposed(x)).rad > 0).tolist() == [[False, True], [True, True]]


def test_a_float_that_no_integer_holds_leaves_the_other_rows_decided():
    case = build_case("prod", [np.ones(2)], {"dtype": "uint8"}).take([0] * ROWS)
    case.read(case.inputs[0])[1, 0] = -5
    assert np.isinf(evaluate(case, Reading("uint8"))[0].rad).tolist() == [False, True, False, False, False]
