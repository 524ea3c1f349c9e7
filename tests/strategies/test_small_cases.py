"""The first, small cases of each operator."""

import time
from collections import Counter

import numpy as np
import pytest

from difffuzz.campaign.events import Plan
from difffuzz.findings.stored import store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goals import CallKind
from difffuzz.strategies.small_cases import SMALL, Sampler, small_goals
from difffuzz.strategies.template import Slot, Step, Template
from difffuzz.strategies.transforms import nests
from difffuzz.subjects.catalogue.search.schedule import backend_groups


def cases(name, dtype, kind, views=True):
    op, expander = BUILT_IN[name], Expander(1)
    sampler = Sampler(expander.pick, op, dtype, Counter(), 96)
    drawn = (
        (goal, sampler.template(kind.gradient, goal))
        for goal in small_goals(op, dtype, kind, views)
        if goal.size_class == SMALL
    )
    return [expander.small_case(template, goal.values == "few", ample=False) for goal, template in drawn if template]


@pytest.mark.parametrize("name", ["put", "index_put_add", "take_along_axis", "embedding_bag"])
def test_the_first_few_calls_meet_every_mode_however_rarely_it_is_drawn(name):
    assert len({case.call.params["mode"] for case in cases(name, "float32", CallKind.GRADIENT, views=False)[:4]}) == 3


def test_a_matrix_gets_each_side_that_may_have_its_own_formula():
    assert {2, 3, 4} <= {case.inputs[0].shape[-1] for case in cases("inv", "float32", CallKind.PLAIN, views=False)}


def test_every_nest_comes_and_each_operand_is_varied_alone_beside_an_image_with_its_channels_last():
    found = cases("batch_norm", "float32", CallKind.TRANSFORMED)
    assert {case.nest for case in found} == set(nests(BUILT_IN["batch_norm"], "float32"))
    images = [
        case for case in found if case.nest == ("vjp",) and case.needs_transforms and len(case.inputs[0].shape) > 3
    ]
    alone = {case.call.args.index(case.transforms[0].over[0]) for case in images if case.inputs[0].strides[1] == 1}
    assert len(alone) == 3


def test_a_call_holds_each_class_of_value():
    floats, integers = (cases("sum", dtype, CallKind.PLAIN)[0] for dtype in ("float32", "int8"))
    x, n = (case.read(case.inputs[0]).reshape(case.rows, -1).astype(float) for case in (floats, integers))
    finite = x[np.isfinite(x).all(1)]
    sizes = np.abs(finite).max(1)
    assert np.isposinf(x[:, :-1]).any() and np.isposinf(x[:, -1]).any() and np.isnan(x).any()
    assert ((sizes > 1e18) & (sizes < 1e21)).any() and ((sizes > 0) & (sizes < 1e-22)).any()
    assert ((np.ptp(finite, 1) > 0) & (np.ptp(finite, 1) < sizes / 1000)).any()
    assert (np.abs(n) > 90).all(1).any() and (n == -128).any()


@pytest.mark.parametrize("op", [op for op in BUILT_IN.values() if not op.elementwise], ids=str)
@pytest.mark.slow
def test_an_operators_small_cases_are_valid_calls(op):
    found = cases(op.name, op.dtypes[0], CallKind.PLAIN)
    assert found
    for case in found:
        validate(store(case.take([0])), BUILT_IN)


@pytest.mark.parametrize("takes, tries", [(True, 1), (False, 2)])
def test_a_goal_is_tried_again_where_its_call_is_refused(backend, takes, tries):
    (group,) = backend_groups(
        [numpy := backend("numpy")], Plan((), (("argwhere", "float32"),), 1, time.monotonic(), None)
    )
    (item,), counts = group.items, Counter()
    while len(counts) < 2:
        for batch in group.next_batches():
            if takes:
                batch.judged = frozenset([numpy])
            else:
                batch.refused = frozenset([numpy])
        counts[item.done] += 1
    assert counts[min(counts)] == tries


@pytest.mark.parametrize("scalar", ["python", "numpy"])
@pytest.mark.parametrize("how", [{"gradient": 1}, {"nest": ("jvp",)}])
def test_a_call_with_a_complex_scalar_is_not_differentiated(scalar, how):
    step = Step(BUILT_IN["multiply"], (Slot((), "complex128", scalar), Slot((3,), "float32")))
    assert not Expander(1).expand(Template((step,), **how), 1).gradient
