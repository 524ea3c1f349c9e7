"""Suspects wait while studying has had its share of the time."""

import time
from dataclasses import replace

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Hit, Plan, Sighted
from difffuzz.campaign.run import Run
from difffuzz.campaign.startup import started
from difffuzz.case.nesting import differentiated
from difffuzz.findings.corpus import Corpus
from difffuzz.operators.operands import build_case
from difffuzz.triage.known import Known
from difffuzz.triage.suspect import Suspect

KERNEL = "import difffuzz\ndef wrong(x): return x * 3\nadapter = difffuzz.kernels('numpy', sin=wrong, cos=wrong)"


def suspects_in(suspects, *cases):
    (backend,) = suspects.investigator.backends
    verdicts = ((case, suspects.lab.examine(backend, case).verdict) for case in cases)
    return [Suspect(backend, case, failure) for case, verdict in verdicts for failure in verdict.discrepancies]


def of_kind(kind, events):
    return [each for each in events if isinstance(each, kind)]


def test_a_suspect_that_has_to_wait_is_studied_later_or_saved_once(tmp_path):
    (tmp_path / "mine.py").write_text(KERNEL)
    plan = Plan((parse(str(tmp_path / "mine.py")),), (), 1, time.monotonic(), None)
    x = np.float32([1, 2, np.inf])
    with started(plan) as (suspects, ready):
        waiting = list(suspects.follow(suspects_in(suspects, *(build_case(op, [x], {}) for op in ("sin", "cos"))), -1))
        later = list(suspects.follow([]))
    assert len({each.token for each in of_kind(Sighted, waiting)}) == 4 and not of_kind(Hit, waiting)
    assert {each.entry.op for each in of_kind(Hit, later)} == {"sin", "cos"}

    run = Run(plan, Corpus(tmp_path))
    list(run.follow([ready, *waiting]))
    run.save_unstudied()
    assert sorted((each.entry.op, each.entry.kind) for each in run.findings) == [("cos", "value"), ("sin", "value")]
    assert {each.entry.elements for each in run.findings} == {1}


def test_waiting_suspects_of_one_operator_are_saved_for_each_class_of_dtype(tmp_path):
    (tmp_path / "mine.py").write_text(KERNEL)
    plan = Plan((parse(str(tmp_path / "mine.py")),), (), 1, time.monotonic(), None)
    cases = [build_case("sin", [np.array([1, 2], dtype)], {}) for dtype in ("float32", "float64", "complex64")]
    with started(plan) as (suspects, ready):
        waiting = list(suspects.follow(suspects_in(suspects, *cases), -1))
    run = Run(plan, Corpus(tmp_path))
    list(run.follow([ready, *waiting]))
    run.save_unstudied()
    assert sorted(each.entry.id.split("-")[1] for each in run.findings) == ["complex", "float"]


def test_a_derivative_that_is_wrong_through_a_known_bug_does_not_wait():
    plan = Plan((parse("torch"),), (), 1, time.monotonic(), None, knows_shipped=True)
    plain = build_case("asinh", [np.float32([1e27])], {})
    case = differentiated(plain, "jvp", plain.inputs, (1,), lambda shape: np.full((1, *shape), 100.0))
    with started(plan) as (suspects, _):
        events = list(suspects.follow(suspects_in(suspects, case), -1))
    assert [each.entry.status for each in of_kind(Hit, events)] == ["accepted"]


@pytest.mark.parametrize("is_old", [True, False])
def test_a_steady_failure_is_news_only_beside_a_rare_one_of_an_earlier_run(tmp_path, is_old):
    (tmp_path / "mine.py").write_text(KERNEL)
    plan = Plan((parse(str(tmp_path / "mine.py")),), (), 1, time.monotonic(), None)
    case = build_case("sin", [np.float32([1])], {})
    with started(plan) as (suspects, _):
        rare = replace(suspects.investigator.investigate(*suspects_in(suspects, case)), repeats="flaky", rate=0.001)
        suspects.lab.known = Known(suspects.lab.catalogue, [rare])
        suspects.plan = replace(suspects.plan, known={rare.id: rare} if is_old else {})
        (hit,) = of_kind(Hit, suspects.follow(suspects_in(suspects, case)))
    assert (hit.entry.id != rare.id) == is_old
