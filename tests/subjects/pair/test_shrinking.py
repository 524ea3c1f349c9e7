"""A pair's case shrinks to the smallest that a planted predicate allows."""

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.case.model import Data, View
from difffuzz.subjects.pair.domain import domain_of
from tests.conftest import PAIRS
from tests.subjects.shrinking import first, smallest

X = np.random.default_rng(1).uniform(2, 9, (6, 40)).astype("float32")


@pytest.fixture
def shrink(pool):
    """Shrink a call of `kernel(x, weight)`, where `weight` is as long as a row of `x`."""
    domain = domain_of(pool.get(parse(str(PAIRS / "in_numpy.py"))).traits)

    def shrink(fails, x=X, views=()):
        return smallest(domain.case([Data("float32", x), Data("float32", X[0])], views), fails, domain)

    return shrink


def shapes(case):
    return [view.shape for view in case.inputs]


def test_a_failure_that_needs_nothing_keeps_nothing(shrink):
    case = shrink(lambda _: True, views=[View(0, (6, 40), (1, 6)), View(1, (40,), (2,))])
    assert [case.read(view)[0].tolist() for view in case.inputs] == [[[1]], [1]] and not case.strided


@pytest.mark.parametrize("length", [2, 7, 17, 33])
def test_axes_that_go_together_are_cut_to_the_least_length_that_fails(shrink, length):
    case = shrink(lambda each: first(each).shape[1] >= length)
    assert shapes(case) == [(1, length), (length,)] and (first(case) == 1).all()


def test_one_value_is_kept_of_many(shrink):
    x = X.copy()
    x[4, 23] = 1234.5
    case = shrink(lambda each: (first(each) > 100).any(), x)
    assert [case.read(view)[0].tolist() for view in case.inputs] == [[[1000]], [1]]


def test_only_the_operand_whose_layout_matters_keeps_it(shrink):
    views = [View(0, (6, 40), (1, 6)), View(1, (40,), (2,))]
    case = shrink(lambda each: each.inputs[1].strides == (2,) and each.inputs[1].size > 1, views=views)
    assert shapes(case) == [(1, 2), (2,)] and [view.packed for view in case.inputs] == [True, False]
