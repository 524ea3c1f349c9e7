"""What the search runs, and in which order."""

import numpy as np

from difffuzz.campaign.events import Plan
from difffuzz.config.selection import cells
from difffuzz.operators.catalogue import BUILT_IN, CHAIN
from difffuzz.operators.operands import build_case
from difffuzz.subjects.catalogue.search.running import siblings
from difffuzz.subjects.catalogue.search.schedule import backend_groups


def groups_for(backends, *chosen):
    """Plan a counted run, which does not read the clock."""
    return backend_groups(backends, Plan((), chosen, 1, 0, None, 10**6))


def test_a_reduction_meets_long_strided_and_empty_arrays_in_each_common_dtype_beside_a_slow_operator(backend):
    chosen = ("sum", "int16"), ("sum", "float64"), ("inv", "float64")
    (group,) = groups_for([numpy := backend("numpy")], *chosen)
    met = {cell: [] for cell in chosen}
    while len(met["inv", "float64"]) < 20:
        for batch in group.next_batches():
            batch.judged = frozenset([numpy])
            met.get((batch.case.op, batch.case.dtype), []).append(batch.case)
    for cases in met["sum", "int16"], met["sum", "float64"]:
        sizes = [case.elements for case in cases]
        assert min(sizes) == 0 and max(sizes) > 4096 and any(case.strided for case in cases)


def test_beside_its_eager_backend_jit_spends_more_on_chains(backend):
    def share_of_chains(*names):
        group = groups_for([*map(backend, names)], ("flip", "int8"), (CHAIN, "int8"))[0]
        return np.mean([len(batch.case.calls) > 1 for _ in range(150) for batch in group.next_batches()])

    assert share_of_chains("jax:jit", "jax") > share_of_chains("jax:jit") > 0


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
