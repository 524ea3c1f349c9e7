"""What the search runs, and in which order."""

import itertools

import numpy as np
import pytest

from difffuzz.campaign.events import Plan
from difffuzz.case.model import Outcome
from difffuzz.config.selection import cells
from difffuzz.operators.catalogue import BUILT_IN, CHAIN
from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Verdict
from difffuzz.strategies.goals import CallKind
from difffuzz.subjects.catalogue.judge import without_blame_if_undefined
from difffuzz.subjects.catalogue.search.running import siblings
from difffuzz.subjects.catalogue.search.schedule import backend_groups
from difffuzz.triage.lab import Examined


def groups_for(backends, *chosen):
    """Plan a counted run, which does not read the clock."""
    return backend_groups(backends, Plan((), chosen, 1, 0, None, 10**6))


def sent(group, count, judged=(), refused=()):
    """Take so many of a group's batches, as if these backends had judged or refused each."""
    batches = []
    while len(batches) < count:
        for batch in group.next_batches():
            batch.judged, batch.refused = frozenset(judged), frozenset(refused)
            group.searched += group.batch_seconds
            batches.append(batch)
    return [batch.case for batch in batches]


def test_a_reduction_soon_meets_long_and_empty_arrays_in_each_common_dtype(backend):
    chosen = ("sum", "int16"), ("sum", "float64"), ("inv", "float64")
    (group,) = groups_for([numpy := backend("numpy")], *chosen)
    cases = sent(group, 80, judged=[numpy])
    for cell in chosen[:2]:
        sizes = [case.elements for case in cases if (case.op, case.dtype) == cell]
        assert min(sizes) == 0 and max(sizes) > 4096


def test_hypothesis_draws_a_quarter_of_the_cases_of_every_operator_and_size(backend):
    (group,) = groups_for([numpy := backend("numpy")], *cells(["sum", "hypot", "sort"], [], BUILT_IN))
    drawn, run_random = [], group._run_random
    group._run_random = lambda template, case: drawn.append(case) or run_random(template, case)
    rows = sum(case.rows for case in sent(group, 1200, judged=[numpy]))
    assert 0.24 < sum(case.rows for case in drawn) / rows < 0.3
    assert {case.op for case in drawn} == {"sum", "hypot", "sort"} and len({case.dtype for case in drawn}) > 6
    assert min(case.elements for case in drawn) <= 1 and max(case.elements for case in drawn) > 8000
    assert any(case.strided for case in drawn) and any(case.inputs[0].scalar for case in drawn)


def test_each_item_has_a_turn_before_a_lighter_one_has_many(backend):
    (group,) = groups_for([numpy := backend("numpy")], *cells(["argsort"], ["float32", "int16", "uint64"], BUILT_IN))
    sent(group, 60, judged=[numpy])
    turns = {item.dtype: item.spent for item in group.items}
    assert turns["float32"] > turns["int16"] > turns["uint64"] > 0


def test_the_first_turn_under_transforms_has_each_nest_of_derivatives_and_each_operand(backend):
    (group,) = groups_for([backend("torch")], ("solve", "float64"))
    group._queue = [each for each in group._queue if each[-1].kind is CallKind.TRANSFORMED]
    cases = [batch.case for (batch,) in group._run_a_goal()]
    assert {case.nest for case in cases} >= {("jvp",), ("vmap",), *itertools.product(("jvp", "vjp"), repeat=2)}
    alone = {case.call.args.index(*case.transforms[0].over) for case in cases if len(case.transforms[0].over) == 1}
    assert alone == {0, 1}


@pytest.mark.parametrize("takes, tries", [(True, 1), (False, 3)])
def test_a_goal_is_tried_again_where_its_call_is_refused(backend, takes, tries):
    (group,) = groups_for([numpy := backend("numpy")], ("argwhere", "float32"))
    count = 0
    for (batch,) in group._run_a_goal():
        batch.refused, count = frozenset() if takes else frozenset([numpy]), count + 1
    assert count == tries


def test_a_backend_is_no_longer_sent_what_it_always_refuses(backend):
    (group,) = groups_for([numpy := backend("numpy"), torch := backend("torch")], ("sort", "float32"))
    (item,) = (each for each in group.items if len(each.backends) == 2)
    sent(group, 100, judged=[numpy], refused=[torch])
    assert item.willing == {numpy}


def test_beside_its_eager_backend_jit_spends_more_on_chains(backend):
    def share_of_chains(*names):
        group = groups_for([*map(backend, names)], ("flip", "int8"), (CHAIN, "int8"))[0]
        return np.mean([len(case.calls) > 1 for case in sent(group, 150)])

    assert share_of_chains("jax:jit", "jax") > share_of_chains("jax:jit") > 0


def test_a_compiled_function_is_called_again_unless_it_is_large(backend):
    (group,) = groups_for([backend("jax:jit")], (CHAIN, "float32"))
    cases = sent(group, 100)
    large = [case for case in cases if case.elements > 30_000]
    assert large and all(case.rows <= 2 or case.elementwise for case in large) and not any(c.earlier for c in large)
    assert any(len(case.earlier) == 2 for case in cases)


def test_a_findings_case_is_tried_on_its_siblings():
    case = build_case("sinh", [np.ones(8, "float32")[::2]], {})
    tried = {(each.op, each.dtype) for each in siblings(case, set(cells([], [], BUILT_IN)), BUILT_IN) if each.strided}
    assert {("cosh", "float32"), ("sinh", "bfloat16")} <= tried and not {
        ("sinh", "float32"),
        ("add", "float32"),
    } & tried
    assert [each.op for each in siblings(case, {("tan", "float32")}, BUILT_IN)] == ["tan"]


def test_an_operator_that_is_refused_in_its_usual_dtype_is_tried_in_the_others_at_once(backend):
    (group,) = groups_for([numpy := backend("numpy")], *cells(["hanning"], [], BUILT_IN))
    assert "float64" in {case.dtype for case in sent(group, 15, refused=[numpy])}


@pytest.mark.parametrize("values, status", [([np.nan, np.nan], "skipped"), ([np.nan, 1], "raised")])
def test_an_exception_counts_against_an_operator_only_where_there_is_an_answer(backend, values, status):
    raised = Examined(Outcome((0,), "raised", "ValueError: All-NaN slice encountered"), Verdict())
    case = build_case("nanargmin", [np.float32(values)], {})
    assert without_blame_if_undefined(backend("numpy"), case, raised).outcome.status == status
