"""Gathers, scatters, changes of shape and padding: right values, and what is left open."""

import numpy as np
import pytest

from difffuzz.case.model import Data, Outcome
from difffuzz.errors import InputError
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge

f4, i1, i8, nan = np.float32, np.int8, np.int64, np.nan
ROW, GRID, LONG = f4([1, 2, 3]), f4([[1, 2, 3], [4, 5, 6]]), np.arange(300)


@pytest.mark.parametrize(
    "op, operands, params, want",
    [
        ("gather", [GRID, i8([[2, 2]])], {"axis": 1}, [[3, 3]]),
        ("take_clip", [ROW, i8([-1, 7])], {}, [1, 3]),
        ("take_along_axis", [ROW, i8([-1, -7, 2**32])], {"mode": "clip"}, [3, 1, 3]),
        ("take_fill", [i1([1, 2]), i8([-2, 2])], {}, [1, -128]),
        ("getitem", [LONG, i1([-1, 127])], {}, [299, 127]),
        ("dynamic_slice", [LONG, i1([-1])], {"sizes": (2,)}, [298, 299]),
        ("embedding_bag", [GRID, i8([0, 1, 1]), i8([0, 0])], {"padding_idx": 0}, [[0, 0, 0], [4, 5, 6]]),
        ("scatter_mean", [ROW, i8([0, 0]), f4([4, 8, 99])], {"include_self": False}, [6, 2, 3]),
        ("index_put_max", [ROW, f4([nan, 9, 9]), i8([0, 3, -4])], {"mode": "drop"}, [nan, 2, 3]),
        ("segment_max", [i1([5, 6, 7]), i8([1, -1, 2])], {"segments": 2}, [-128, 5]),
        ("roll", [ROW], {"shift": (1, 4), "axis": (0, -1)}, [2, 3, 1]),
        ("triu", [GRID], {"k": -5}, GRID),
        ("pad_reflect", [ROW], {"widths": (5, 0)}, [2, 1, 2, 3, 2, 1, 2, 3]),
        ("pad_symmetric", [ROW], {"widths": (0, 5)}, [1, 2, 3, 3, 2, 1, 1, 2]),
        ("pad_odd", [f4([1, 2, 4])], {"widths": (3, 0)}, [-4, -2, 0, 1, 2, 4]),
        ("pad_interior", [ROW], {"widths": (-1, 1), "gaps": (1,), "value": 7}, [7, 2, 7, 3, 7]),
    ],
)
def test_right_values(op, operands, params, want):
    (got,) = evaluate(build_case(op, operands, params), Reading(operands[0].dtype.name))
    np.testing.assert_array_equal(got.mid[0], want)
    assert np.all(got.rad < 1e-5)


@pytest.mark.parametrize(
    "op, operands, params",
    [
        ("gather", [ROW, i8([-1])], {}),
        ("getitem", [ROW, i8([3])], {}),
        ("index_put_add", [ROW, f4(1), i8([2, -1])], {"unique": True}),
        ("masked_scatter", [ROW, ROW > 0, f4([1])], {}),
        ("embedding_bag", [GRID, i8([0, 1]), i8([1])], {}),
        ("diag", [ROW], {"k": 2**31 - 1}),
        ("pad_linear_ramp", [LONG], {}),
    ],
)
def test_an_invalid_call_is_refused(op, operands, params):
    with pytest.raises(InputError):
        build_case(op, operands, params)


def passes(case, *outputs):
    outcome = Outcome((0,), "returned", outputs=tuple(Data("float32", f4([each])) for each in outputs))
    return not judge(References(case), outcome, "mine").discrepancies


def test_any_of_the_values_written_to_one_place_is_right_and_no_other():
    case = build_case("index_put", [ROW, f4([10, 30, 50]), i8([0, -3, 2])], {})
    assert [first for first in (1, 10, 20, 30, 50) if passes(case, [first, 2, 50])] == [10, 30]


def test_only_the_gradient_of_a_contested_write_is_open():
    case = build_case("index_put", [ROW, f4([10, 30, 50]), i8([0, 0, 2])], {}, gradient=1)
    assert passes(case, [0, 1, 0], [1, 1, 1]) and passes(case, [0, 1, 0], [1, 0, 1])
    assert not passes(case, [1, 1, 0], [0, 1, 1]) and not passes(case, [0, 1, 0], [0, 1, 0])


def test_an_embeddings_gradient_leaves_out_padding_and_is_scaled_by_frequency():
    params = {"padding_idx": -3, "scale_grad_by_freq": True}
    case = build_case("embedding", [ROW[:, None], i8([0, 1, 1, 2])], params, gradient=1)
    assert passes(case, [[0], [1], [1]])
    assert not passes(case, [[1], [1], [1]]) and not passes(case, [[0], [2], [1]])


def test_an_element_that_gets_no_update_may_have_the_gradient_of_a_product():
    case = build_case("scatter_prod", [ROW, i8([0]), f4([1])], {}, gradient=1)
    assert passes(case, [1, 1, 1 - 2**-24], [1]) and not passes(case, [1, 1, 1.0001], [1])


def test_the_gradient_of_an_element_that_loses_to_its_updates_may_be_what_cancels():
    case = build_case("index_put_max", [f4([1]), f4([2, 3, 4]), i8([0, 0, 0])], {}, gradient=1)
    assert passes(case, [2**-24], [0, 0, 1]) and not passes(case, [1e-4], [0, 0, 1])
