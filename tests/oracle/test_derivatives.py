"""Derivatives that are easily judged wrongly, or not at all."""

import numpy as np
import pytest

from difffuzz.case.edit import with_values
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import examine


def derivative(name, operands, transforms, seeds, **params):
    case = build_case(name, operands, params, transforms=transforms)
    for view, values in zip(case.seeds, seeds):
        case = with_values(case, view, np.broadcast_to(np.float32(values), (1, *view.shape)))
    return case


f2, f4 = np.float16, np.float32
PIVOTS, COLUMN = np.int32([1, 3, 5, 7, 6, 6, 6, 7]), f4([0, 0, 1, 1, 1, 1, 0, 0])[:, None]
NEAR = f4([100.56331, 100, 1, 100]).reshape(1, 4, 1)


@pytest.mark.parametrize(
    "name, operands, transforms, seeds",
    [
        ("lu_solve", [np.full((8, 8), f4(0.5418954)), PIVOTS, COLUMN], ["vjp"], [1]),
        ("soft_margin_loss", [f4([1]), f4([1e-45])], ["jvp"], [5]),
        ("cumulative_prod", [f2([0.5, 0, -300])], ["vjp"], [-300]),
        ("householder_product", [f4([[1]]), f4([0.9])], ["vjp", "vjp"], [1, 3]),
        ("group_norm", [NEAR, f4([1, 1, 1, 3])], ["vjp", "jvp"], [1, 1, 0]),
    ],
)
def test_another_order_of_a_derivatives_steps_is_no_finding(backend, name, operands, transforms, seeds):
    ((outcome, verdict),) = examine(backend("torch"), References(derivative(name, operands, transforms, seeds)))
    assert outcome.status == "returned" and not verdict.discrepancies


def test_the_part_of_a_source_that_is_not_read_has_no_gradient():
    case = build_case("scatter_sum", [f4([0, 0]), np.int64([1]), f4([5, 5, 5])], {}, gradient=1)
    _, source = evaluate(case, Reading("float32"))
    assert source.mid.tolist() == [[1, 0, 0]] and np.max(source.rad) < 1e-6


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_singular_values_have_second_derivatives_at_any_scale(scale):
    """The sum of those of [[2, t], [0, 1]] is the root of 9 + t²."""
    along = [[0, 1], [0, 0]]
    case = derivative("matrix_norm", [f4([[2, 0], [0, 1]]) * f4(scale)], ["jvp", "jvp"], [along] * 2, ord="nuc")
    (second,) = evaluate(case, Reading("float32"))
    assert abs(second.mid.item() * scale - 1 / 3) < 1e-6 and second.rad.item() * scale < 0.02


def test_a_reflector_that_is_nearly_singular_has_no_derivative():
    def radius(below):
        case = build_case("householder_product", [f4([[1], [below]]), f4([1])], {}, gradient=1)
        return evaluate(case, Reading("float32"))[0].rad[0, 1, 0]

    assert radius(1) < 1e-3 and radius(7e-5) == np.inf
