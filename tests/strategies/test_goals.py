"""Coverage goals and value grids."""

import itertools
import random

import numpy as np
import pytest

from difffuzz.case.model import Data
from difffuzz.case.rearrangements import Rearrangements
from difffuzz.findings.stored import store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import result_of
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import also_met, template_for
from difffuzz.strategies.goals import SMALL, CallKind, Goal, goals
from difffuzz.strategies.template import Slot, Step, Template
from difffuzz.strategies.transforms import nests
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
    **{f"step {n}": lambda view, n=n: view.strides[-1:] == (n,) for n in (2, 4, 8)},
    "transposed": lambda view: view.strides[-2:-1] == (1,) and view.shape[-2] > 1,
    "reversed": lambda view: min(view.strides, default=0) < 0,
    "misaligned": lambda view: view.offset % 2 == 1,
    "expanded": lambda view: 0 in view.strides,
}
FORMS = {
    "in place": lambda call: call.form == "inplace",
    "out is an input": lambda call: call.out in call.args,
    "out with gaps": lambda call: bool(call.out) and call.out not in call.args and not call.out.packed,
}


def in_each_size(name, dtype, gradient=0):
    """Return an operator's value grid, and the calls of its first goal, each with its index."""
    op, pick, rng = BUILT_IN[name], random.Random(1).choice, np.random.default_rng(1)
    grid, first = value_grid(op, dtype, gradient, pick, rng), goals(op, dtype, CallKind(gradient), False)[0]
    return grid, {size: grid.in_size(size, pick, rng) for size in first.size_classes}


def with_rearrangements(name, dtype):
    calls = {size: case for size, (case, _) in in_each_size(name, dtype)[1].items()}
    yield calls.pop("tail")
    for seed, case in enumerate(calls.values()):
        yield case
        shape, result, _ = result_of(case)
        ways = Rearrangements(case, [Data(result, np.empty((1, *shape)))], seed)
        for each in ways.listed(views=True, negative_strides=True, threads=False):
            yield ways.apply(each, [case.rows - 1] if each.repeats_elements else range(case.rows))


@pytest.mark.parametrize("name, operand", [("tan", 0), ("hypot", 0), ("hypot", 1), ("less", 1)])
def test_the_first_goal_pairs_every_value_place_layout_and_form(name, operand):
    met = set()
    for case in with_rearrangements(name, "float32"):
        view = case.inputs[operand]
        values, at = case.read(view), np.arange(view.size).reshape(view.shape)
        holds = {key: test(values) for key, test in VALUES.items()} | {k: test(at, view) for k, test in PLACES.items()}
        holds |= {k: test(view) for k, test in LAYOUTS.items()} | {k: test(case.call) for k, test in FORMS.items()}
        met |= {(a, b) for a, b in itertools.combinations(holds, 2) if np.any(holds[a] & holds[b])}
    axes = itertools.combinations((VALUES, PLACES, LAYOUTS, FORMS), 2)
    missed = {pair for one, other in axes for pair in itertools.product(one, other)} - met
    # No array that is written can repeat its elements.
    assert missed <= {("expanded", "in place"), ("expanded", "out is an input"), ("one sign", "expanded")}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_value_grid_has_a_value_every_few_per_cent(dtype):
    made, _ = in_each_size("atan2", dtype)
    for _, column in made.columns:
        for sizes in np.unique(column[: made.head]), np.unique(-column[: made.head]):
            sizes = sizes[(sizes > 2**-13) & (sizes < 2**14)].astype(float)
            assert (sizes[1:] / sizes[:-1]).max() < 1.085 and sizes[-1] / sizes[0] > 2**26


@pytest.mark.parametrize(
    "name, dtype, gradient", [("pow", "complex64", 0), ("where", "int8", 0), ("silu", "bfloat16", 1)]
)
def test_a_call_of_another_size_is_a_valid_case_of_the_grids_elements(name, dtype, gradient):
    made, calls = in_each_size(name, dtype, gradient)
    for case, index in calls.values():
        validate(store(case.take([0])), BUILT_IN)
        for view, (_, column) in zip([*case.inputs, case.cotangent], made.columns):
            assert case.read(view).tobytes() == column[index].tobytes()


def drawn_goals(name, dtype, kind=CallKind.PLAIN):
    return [each for each in goals(BUILT_IN[name], dtype, kind, False) if isinstance(each, Goal)]


def templates(name, dtype, wanted, kind=CallKind.PLAIN):
    """Draw calls for the goals as the search does, which skips those that earlier calls have met."""
    pick, met = random.Random(1).choice, set()
    for goal in filter(wanted, drawn_goals(name, dtype, kind)):
        if goal not in met and (template := template_for(pick, BUILT_IN[name], dtype, kind.gradient, goal, met, 32)):
            met.update(also_met(goal, template.steps[0]))
            yield template


def covered(name, dtype, wanted):
    return [Expander(1).cover(each, shortcuts=True) for each in templates(name, dtype, wanted)]


def small_cases(name, dtype, kind=CallKind.PLAIN):
    drawn = templates(name, dtype, lambda goal: goal.size_class == SMALL, kind)
    return (Expander(1, repeats=True).small_case(each, few_values=False, ample=False) for each in drawn)


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
@pytest.mark.slow
def test_an_operators_goals_make_valid_calls(op):
    expander, dtype = Expander(1, repeats=True), op.dtypes[0]
    usual = [goal for goal in drawn_goals(op.name, dtype) if goal.size_class not in ("huge", "long", "model", "empty")]
    chosen = Goal(), *random.Random(1).sample(usual, min(3, len(usual)))
    drawn = [template_for(expander.pick, op, dtype, 0, goal) for goal in chosen]
    assert drawn[0]
    for template in filter(None, drawn):
        case = expander.expand(template, 1).take([-1])
        validate(store(case), BUILT_IN)
        shape = result_of(case)[0]
        assert not case.call.destination or case.call.destination.shape == shape


@pytest.mark.parametrize("name", ["dot", "matmul", "outer", "multiply"])
def test_a_lone_zero_meets_an_infinity_in_any_operator(name):
    met = False
    for case in covered(name, "float32", lambda goal: goal.trait and goal.values == "all"):
        for lone, other in itertools.permutations(case.inputs, 2):
            met |= lone.size == 1 and np.isinf(case.read(other)[case.read(lone).ravel() == 0]).any()
    assert met


def test_every_whole_parameter_gets_its_limits():
    for name, parameter in ("round", "decimals"), ("trace", "offset"):
        assert Goal("empty", trait=(parameter, -(2**31))) in drawn_goals(name, "float32")


def test_every_trait_is_asked_for_at_every_size():
    sizes = {goal.size_class for goal in drawn_goals("sort", "float32") if goal.trait == ("descending", True)}
    assert sizes >= {SMALL, "short", "tail", "whole vectors", "high rank", "long", "huge", "empty"}


@pytest.mark.parametrize(
    "dtype, partner, edge", [("uint64", "int64", 2**63 - 1), ("int32", "float32", 2**24), ("int64", "float16", 2048)]
)
def test_mixed_dtypes_meet_in_neighbours_at_each_limit(dtype, partner, edge):
    (case,) = covered("less", dtype, lambda goal: goal == Goal("tail", partner=partner))
    assert [each for each, _ in case.buffers] == [dtype, partner]
    one, other = (case.read(view).reshape(case.rows, -1).tolist() for view in case.inputs)
    assert any(edge + 1 in x and edge in y for x, y in zip(one, other))


@pytest.mark.parametrize("name", ["put", "index_put_add", "take_along_axis", "embedding_bag"])
def test_the_first_few_calls_meet_every_mode_however_rarely_it_is_drawn(name):
    first = itertools.islice(small_cases(name, "float32", CallKind.GRADIENT), 6)
    assert len({case.call.params["mode"] for case in first}) == 3


def test_a_matrix_gets_each_side_that_may_have_its_own_formula():
    assert {2, 3, 4} <= {case.inputs[0].shape[-1] for case in small_cases("inv", "float32")}


def test_every_nest_comes_and_each_operand_is_varied_alone():
    found = list(small_cases("layer_norm", "float32", CallKind.TRANSFORMED))
    assert {case.nest for case in found} >= set(nests(BUILT_IN["layer_norm"], "float32"))
    lone = [case for case in found if case.nest == ("vjp",) and len(case.transforms[0].over) == 1]
    assert len({case.call.args.index(case.transforms[0].over[0]) for case in lone}) == 3


def test_a_small_call_holds_each_class_of_value():
    floats, integers = (next(small_cases("sum", dtype)) for dtype in ("float32", "int8"))
    x, n = (case.read(case.inputs[0]).reshape(case.rows, -1).astype(float) for case in (floats, integers))
    finite = x[np.isfinite(x).all(1)]
    sizes = np.abs(finite).max(1)
    assert np.isposinf(x[:, :-1]).any() and np.isposinf(x[:, -1]).any() and np.isnan(x).any()
    assert ((sizes > 1e18) & (sizes < 1e21)).any() and ((sizes > 0) & (sizes < 1e-22)).any()
    assert ((np.ptp(finite, 1) > 0) & (np.ptp(finite, 1) < sizes / 1000)).any()
    assert (np.abs(n) > 90).all(1).any() and (n == -128).any()


@pytest.mark.parametrize("scalar", ["python", "numpy"])
@pytest.mark.parametrize("how", [{"gradient": 1}, {"nest": ("jvp",)}])
def test_a_call_with_a_complex_scalar_is_not_differentiated(scalar, how):
    step = Step(BUILT_IN["multiply"], (Slot((), "complex128", scalar), Slot((3,), "float32")))
    assert not Expander(1).expand(Template((step,), **how), 1).gradient
