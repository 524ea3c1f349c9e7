"""What must hold for every operator, so that a new record is tested as soon as it is added."""

import random
import runpy
from pathlib import Path

import numpy as np
import pytest

from difffuzz.backends.process import Unavailable
from difffuzz.case.dtypes import FORMATS, cast
from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.stored import restore, store, validate
from difffuzz.operators.catalogue import BUILT_IN, select
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate, result_of
from difffuzz.operators.modes import FUNCTIONS, function_of
from difffuzz.operators.operands import build_case
from difffuzz.oracle.bounds import rejected
from difffuzz.oracle.comparison import References
from difffuzz.reports.finding import explain
from difffuzz.strategies.calls import CallSupport, choose_form_and_layouts, plain_call
from difffuzz.strategies.expand import Expander
from tests.conftest import examine, prelude_for


def small_cases(op, dtypes, reach, count):
    pick, expander = random.Random(op.name).choice, Expander(1, reach.views)
    while count:
        sketch = choose_form_and_layouts(pick, plain_call(pick, op, pick(dtypes)), reach)
        if all(0 < np.prod(slot.shape) <= 200 for slot in sketch.slots):
            case = expander.expand(sketch, 1)
            if not op.creates or np.prod(result_of(case)[0]) <= 200:
                count -= 1
                yield case


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
@pytest.mark.slow
def test_the_screen_accepts_what_arbitrary_precision_gives(op):
    for case in small_cases(op, op.dtypes, CallSupport(), 6):
        validate(store(case), BUILT_IN)
        working, dtype = call_dtypes(case)[-1]
        screened = evaluate(case, Reading(working))
        precise = evaluate(restore(store(case), BUILT_IN), Reading(working, precise=True))
        for fast, exact in zip(screened, precise, strict=True):
            decided = np.broadcast_to(np.isfinite(exact.rad), exact.mid.shape)
            with np.errstate(all="ignore"):
                result = dtype if exact.mid.dtype.kind in "fc" or dtype not in FORMATS else "int64"
                assert not (rejected(np.array(cast(exact.mid, result)), fast, result) & decided).any()


@pytest.mark.parametrize("op", BUILT_IN.values(), ids=BUILT_IN)
@pytest.mark.slow
def test_every_backend_that_spells_an_operator_gets_it_judged(backend, op):
    for each in (backend(name) for name in ("numpy", "torch", "jax") if backend(name).traits.spells(op.name)):
        reasons = set()
        for case in small_cases(op, op.dtypes[:2] + op.dtypes[-2:], CallSupport(views=False), 25):
            outcome, verdict = examine(each, References(case))[0]
            if verdict.values:
                break
            reasons.add(outcome.message)
        else:
            pytest.fail(f"{each.name} ran no call of {op.name}: {reasons}")


@pytest.mark.parametrize("name", ["numpy", "torch", "jax"])
def test_no_script_needs_difffuzz(backend, name):
    for op in (each for each in BUILT_IN.values() if backend(name).traits.spells(each.name)):
        cases = small_cases(
            op, op.dtypes[:2] + op.dtypes[-2:], CallSupport(False, backend(name).traits.derivatives), 25
        )
        prelude = next(filter(None, (prelude_of(case, backend(name)) for case in cases)))
        assert "import numpy" in prelude and "difffuzz" not in prelude, op


def prelude_of(case, backend):
    """None only where the adapter says that it cannot express the case. Any other error is raised."""
    try:
        return prelude_for(backend, case)
    except Unavailable as error:
        assert ": Unsupported: " in str(error)


def test_the_page_of_known_bugs_is_current():
    docs = Path(__file__).parents[1] / "docs"
    for name, page in runpy.run_path(str(docs / "generate.py"))["pages"]().items():
        assert page == (docs / name).read_text()
    groups = {entry.group for entry in open_corpus(SHIPPED).entries.values()}
    assert f"[{len(groups)} root causes]" in (docs.parent / "README.md").read_text()
    assert f"{len(BUILT_IN)} operators" in (docs.parent / "README.md").read_text()


def test_every_shipped_entry_is_whole_and_accepted_with_a_note():
    corpus = open_corpus(SHIPPED)
    assert corpus.entries and not corpus.damaged
    assert [key for key, entry in corpus.entries.items() if entry.status != "accepted" or not entry.note] == []


def test_each_shipped_bug_has_a_link_or_says_that_none_was_found():
    notes = {entry.note for entry in open_corpus(SHIPPED).entries.values()}
    assert [note for note in notes if "https://" not in note and not note.endswith("No report found.")] == []


def test_the_readme_shows_a_shipped_finding_as_it_is_printed():
    shown = (Path(__file__).parents[1] / "README.md").read_text().split("```text\n")[-1].split("```")[0]
    assert explain(open_corpus(SHIPPED).entries["max-float-ff6b3e"], ()).startswith(shown)


def test_a_function_stands_for_its_modes():
    assert {op for _, modes in FUNCTIONS.values() for op in modes.values()} <= BUILT_IN.keys()
    assert select(["F.grid_sample"], BUILT_IN) == ["grid_sample2d", "grid_sample3d"]
    x = np.ones((1, 2))
    assert [build_case("pad", [x], params).op for params in ({}, {"mode": "Circular"})] == ["pad", "pad_wrap"]
    assert function_of("index_put_max+take_clip") == "scatter_reduce+take"
    assert function_of(build_case("cross_entropy", [x, x], {}).op) == "cross_entropy"
