"""What the search runs, and in which order."""

import random
import time

import numpy as np

from difffuzz.campaign.events import Plan
from difffuzz.config.selection import cells
from difffuzz.operators.catalogue import BUILT_IN, CHAIN
from difffuzz.operators.operands import build_case
from difffuzz.subjects.catalogue.search.queue import WorkQueue
from difffuzz.subjects.catalogue.search.schedule import backend_groups
from difffuzz.subjects.catalogue.search.siblings import siblings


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


def groups_for(backends, *chosen):
    return backend_groups(backends, Plan((), chosen, 1, time.monotonic(), None))


def test_beside_its_eager_backend_jit_spends_more_on_chains(backend):
    def chains(*names):
        group = groups_for([*map(backend, names)], ("flip", "int8"), (CHAIN, "int8"))[0]
        return sum(len(batch.case.calls) > 1 for _ in range(150) for batch in group.next_batches())

    assert chains("jax:jit", "jax") > chains("jax:jit") > 75


def test_a_compiled_function_is_called_again_unless_it_is_large(backend):
    (group,) = groups_for([backend("jax:jit")], (CHAIN, "float32"))
    cases = [batch.case for _ in range(60) for batch in group.next_batches()]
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
