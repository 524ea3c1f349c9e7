"""Coverage goals, value grids and their rearrangements."""

import itertools
import random

import numpy as np
import pytest

from difffuzz.findings.stored import store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import result_of
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import template_for
from difffuzz.strategies.goals import BY_GRADIENT, CallKind, Goal, count_goals, goals
from difffuzz.strategies.value_grid import value_grid

VALUES = {
    "nan": np.isnan,
    "-inf": np.isneginf,
    "-0": lambda x: (x == 0) & np.signbit(x),
    "subnormal": lambda x: (x != 0) & (abs(x) < 1e-38),
    "5": lambda x: x == 5,
    "one sign": lambda x: (x < 0).all(tuple(range(1, x.ndim)), keepdims=True),
}
PLACES = {
    "short": lambda at, view: view.size < 8,
    "tail": lambda at, view: (view.size > 16) & (at >= view.size // 16 * 16),
    "whole vectors": lambda at, view: view.size % 64 == 0,
    "past a block": lambda at, view: at >= 4096,
    "high rank": lambda at, view: len(view.shape) > 5,
}
LAYOUTS = {
    **{f"step {n}": lambda view, n=n: view.strides[-1:] == (n,) for n in range(2, 9)},
    "transposed": lambda view: view.strides[-2:-1] == (1,) and view.shape[-2] > 1,
    "reversed": lambda view: min(view.strides, default=0) < 0,
    "misaligned": lambda view: view.offset % 2 == 1,
}
FORMS = {
    "in place": lambda call: call.form == "inplace",
    "out is an input": lambda call: call.out in call.args,
    "out with gaps": lambda call: bool(call.out) and call.out not in call.args and not call.out.packed,
}


def arranged(name, dtype, gradient=0, more=0):
    op, pick, rng = BUILT_IN[name], random.Random(1).choice, np.random.default_rng(1)
    made, first = value_grid(op, dtype, gradient, pick, rng), count_goals(op, dtype, BY_GRADIENT[gradient], True)[0]
    wanted = goals(op, dtype, BY_GRADIENT[gradient], True)[1 : first + more]
    return made, [made.rearrange(goal, pick, rng, 1) for goal in wanted if not (goal.trait or goal.partner)]


@pytest.mark.parametrize("name, operand", [("tan", 0), ("hypot", 0), ("hypot", 1), ("less", 1)])
def test_the_early_goals_pair_every_value_place_layout_and_form(name, operand):
    met = set()
    for case, _ in arranged(name, "float32", more=70)[1]:
        view = case.inputs[operand]
        values, at = case.read(view), np.arange(view.size).reshape(view.shape)
        holds = {key: test(values) for key, test in VALUES.items()} | {k: test(at, view) for k, test in PLACES.items()}
        holds |= {k: test(view) for k, test in LAYOUTS.items()} | {k: test(case.call) for k, test in FORMS.items()}
        met |= {(a, b) for a, b in itertools.combinations(holds, 2) if np.any(holds[a] & holds[b])}
    axes = itertools.combinations((VALUES, PLACES, LAYOUTS, FORMS), 2)
    assert {pair for one, other in axes for pair in itertools.product(one, other)} - met == set()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_value_grid_has_a_value_every_few_per_cent(dtype):
    made, _ = arranged("atan2", dtype)
    for _, column in made.columns:
        for sizes in np.unique(column[: made.head]), np.unique(-column[: made.head]):
            sizes = sizes[(sizes > 2**-13) & (sizes < 2**14)].astype(float)
            assert (sizes[1:] / sizes[:-1]).max() < 1.085 and sizes[-1] / sizes[0] > 2**26


@pytest.mark.parametrize(
    "name, dtype, gradient", [("pow", "complex64", 0), ("where", "int8", 0), ("silu", "bfloat16", 1)]
)
def test_a_rearrangement_is_a_valid_case_of_the_grids_elements(name, dtype, gradient):
    made, rearrangements = arranged(name, dtype, gradient)
    for case, index in rearrangements:
        validate(store(case.take([0])), BUILT_IN)
        for view, (_, column) in zip([*case.inputs, case.cotangent], made.columns):
            assert case.read(view).tobytes() == column[index].tobytes()


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
@pytest.mark.slow
def test_an_operators_goals_make_valid_calls(op):
    expander, dtype = Expander(1), op.dtypes[0]
    usual = [
        goal for goal in goals(op, dtype, CallKind.PLAIN, True) if goal.size_class not in ("huge", "long", "empty")
    ]
    templates = [
        template_for(expander.pick, op, dtype, 0, goal) for goal in (usual[0], *random.Random(1).sample(usual, 3))
    ]
    assert any(templates)
    for template in filter(None, templates):
        case = expander.expand(template, 1)
        validate(store(case), BUILT_IN)
        shape = result_of(case)[0]
        assert not case.call.destination or case.call.destination.shape == shape


def covered(name, dtype, wanted):
    op, expander = BUILT_IN[name], Expander(1)
    templates = (
        template_for(expander.pick, op, dtype, 0, goal)
        for goal in goals(op, dtype, CallKind.PLAIN, True)
        if wanted(goal)
    )
    return [expander.cover(each, shortcuts=True) for each in templates if each]


@pytest.mark.parametrize("name", ["dot", "matmul", "outer", "multiply"])
def test_a_lone_zero_meets_an_infinity_in_any_operator(name):
    met = False
    for case in covered(
        name, "float32", lambda goal: goal.trait and goal.trait[0] == "operands" and not goal.size_class
    ):
        for lone, other in itertools.permutations(case.inputs, 2):
            met |= lone.size == 1 and np.isinf(case.read(other)[case.read(lone).ravel() == 0]).any()
    assert met


def test_every_whole_parameter_gets_its_limits_and_every_integer_a_partner_of_the_other_sign():
    for name, parameter in ("round", "decimals"), ("trace", "offset"):
        assert Goal("empty", trait=(parameter, -(2**31))) in goals(BUILT_IN[name], "float32", CallKind.PLAIN, True)
    (case,) = covered("less", "uint64", lambda goal: goal == Goal(partner="int64"))
    assert [dtype for dtype, _ in case.buffers] == ["uint64", "int64"]
