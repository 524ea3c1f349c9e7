"""A item's first, small calls, and derivatives that they showed to be judged wrongly or not at all."""

import random
import time
from collections import Counter

import numpy as np
import pytest

from difffuzz.campaign.events import Plan
from difffuzz.case.edit import with_values
from difffuzz.findings.stored import store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goals import CallKind
from difffuzz.strategies.small_cases import SMALL, Sampler, small_goals
from difffuzz.strategies.template import Slot, Step, Template
from difffuzz.strategies.transforms import nests
from difffuzz.subjects.catalogue.search.queue import WorkQueue
from difffuzz.subjects.catalogue.search.schedule import backend_groups
from tests.conftest import examine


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
def test_an_operators_glances_are_valid_calls(op):
    found = cases(op.name, op.dtypes[0], CallKind.PLAIN)
    assert found
    for case in found:
        validate(store(case.take([0])), BUILT_IN)


@pytest.mark.parametrize("takes, tries", [(True, 1), (False, 2)])
def test_an_aim_is_tried_again_where_its_call_is_refused(backend, takes, tries):
    (group,) = backend_groups(
        [numpy := backend("numpy")], Plan((), (("argwhere", "float32"),), 1, time.monotonic(), None)
    )
    (item,), counts = group.items, Counter()
    while len(counts) < 2:
        for batch in group.next_batches():
            batch.judged, batch.refused = (frozenset([numpy] * each) for each in (takes, not takes))
        counts[item.done] += 1
    assert counts[min(counts)] == tries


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


@pytest.mark.parametrize("scalar", ["python", "numpy"])
@pytest.mark.parametrize("how", [{"gradient": 1}, {"nest": ("jvp",)}])
def test_a_call_with_a_complex_scalar_is_not_differentiated(scalar, how):
    step = Step(BUILT_IN["multiply"], (Slot((), "complex128", scalar), Slot((3,), "float32")))
    assert not Expander(1).expand(Template((step,), **how), 1).gradient


def test_a_reflector_that_is_nearly_singular_has_no_derivative():
    def radius(below):
        case = build_case("householder_product", [f4([[1], [below]]), f4([1])], {}, gradient=1)
        return evaluate(case, Reading("float32"))[0].rad[0, 1, 0]

    assert radius(1) < 1e-3 and radius(7e-5) == np.inf


def test_a_reduction_runs_its_first_aims_in_any_common_dtype_before_slow_kernels_finish_their_glances(backend):
    cells = ("sum", "int16"), ("sum", "float64"), ("inv", "float64")
    (group,) = backend_groups([backend("numpy")], Plan((), cells, 1, time.monotonic(), None))
    *sums, slow = group.items
    queue = WorkQueue(group.items, 1, random.Random(1))
    while slow.in_small_cases:
        item = queue.take()
        item.done += group.limits.goals_in_turn(item)
        queue.put(item, 1)
    assert all(each.done >= each.core_end for each in sums)
