"""ProgramQueue that write and alias: their reference, their cuts, and a planted miscompilation."""

import json
from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.model import Call, Case, Data, Outcome, View
from difffuzz.case.nesting import with_gradient
from difffuzz.findings.stored import restore, store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, Reading, evaluate
from difffuzz.oracle.comparison import References
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.links import ProgramSupport
from difffuzz.strategies.programs import program as grown
from difffuzz.subjects.catalogue.search.programs import ProgramQueue
from tests.conftest import examine, judge

X = View(0, (4,), (1,))
STAGED = """
from dataclasses import replace
import torch
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import parse

class Lazy(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return args[0] if function is torch.Tensor.clone else function(*args, **kwargs or {})

def without_copies(f):
    def run(*args):
        with Lazy():
            return f(*args)
    return run

stages = {"tracer": "{function}", "optimiser": "without_copies({function})"}
adapter = replace(load_adapter(parse("torch")), name="mine", wrap=stages["optimiser"], stages=stages, transforms="")
"""


def call(op, *args, form="function", **params):
    return Call(BUILT_IN[op], args, {**BUILT_IN[op].params, **params}, form)


def program(values, *calls, dtype="int32", **more):
    return Case((Data(dtype, np.array([values], dtype)),), calls, **more)


def outputs(case):
    return [each.mid[0].tolist() for each in evaluate(case, Reading(case.dtype))]


def test_a_write_reaches_the_input_and_its_views_but_no_earlier_result():
    head, tail = call("slice", X, stop=-1), call("slice", X, start=1)
    calls = head, tail, call("negative", X), call("copy", 0), call("setitem", 1, 3, form="inplace")
    assert outputs(program([1, 2, 3, 4], *calls, returns=(0, 2))) == [
        [1, 2, 3],
        [1, 1, 2],
        [-1, -2, -3, -4],
        [1, 1, 2, 3],
    ]


def test_a_write_through_another_dtype_changes_the_bits():
    case = program([1, 2, 3, -1], call("view", X, dtype="int16"), call("square", 0, form="inplace"))
    assert outputs(case)[-1] == [1, 4, 9, 65537]


def test_a_write_reaches_an_input_that_overlaps():
    other = replace(X, offset=1)
    case = program([1, 2, 3, 4, 5], call("negative", X, form="inplace"), call("copy", other))
    assert outputs(case)[0] == [-2, -3, -4, 5]


@pytest.mark.parametrize(
    "calls",
    [
        (call("flip", X), call("add", X, 0, form="inplace")),
        (call("reshape", X), call("negative", 0, form="inplace")),
        (call("reshape", X), call("negative", X, form="inplace"), call("copy", 0)),
    ],
)
def test_what_libraries_may_differ_on_is_no_valid_program(calls):
    with pytest.raises(InvalidCall):
        outputs(program([1, 2, 3, 4], *calls))


@pytest.mark.parametrize(("index", "right"), [(0, False), (1, True), (2, True), (3, False), (4, False)])
def test_a_choice_after_an_inexact_step_is_any_that_rounding_allows(index, right):
    case = program([1, 2, 2.0000002, 1.99], call("exp", X), call("argmax", 0), dtype="float32")
    outcome = Outcome((0,), "returned", outputs=(Data("int64", np.array([index])),))
    assert (not judge(References(case), outcome, "numpy").discrepancies) == right


def test_the_gradient_of_a_special_function_of_an_inexact_operand():
    case = with_gradient(program([1] * 4, call("multiply", X, X), call("ndtr", 0), dtype="float32"), X)
    assert outputs(case)[0] == pytest.approx([2 * 0.24197072] * 4)


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_drawn_programs_of_integers_are_stored_whole_and_agree_with_eager_libraries(backend, name):
    programs, expander, written = ProgramQueue([backend(name)], ["int32"], {}, 1), Expander(1), 0
    for sketch in filter(None, (programs.take() for _ in range(120))):
        case = expander.expand(sketch, 1)
        validate(store(case), BUILT_IN)
        ((_, verdict),) = examine(backend(name), References(restore(store(case), BUILT_IN)))
        assert [each for each in verdict.discrepancies if not each.policy and case.writes] == [], case.op
        written += case.writes and bool(verdict.values)
    assert written > 20


def test_a_campaign_finds_a_lost_copy_and_names_its_stage(cli, tmp_path):
    (tmp_path / "mine.py").write_text(STAGED)
    words = "run", "-b", "mine.py", "--op", "programs", "--dtype", "int32", "--seed", 1, "-j1", "--max-cases", 500
    finding = min(cli.report(*words)[1]["findings"], key=lambda each: (each["kind"] != "value", len(each["op"])))
    assert finding["stage"] == "optimiser" and "copy" in finding["op"] and finding["op"].count("+") <= 4
    assert json.loads((tmp_path / finding["path"]).read_text())["format"] == 5
    assert cli("replay", finding["id"], "-b", "mine.py").returncode == 1
    assert cli("replay", finding["id"], "-b", "torch").returncode == 0
    script = cli("show", finding["id"], "--script", "-b", "mine.py").stdout
    assert "tracer is right; optimiser is wrong" in script and "AssertionError" in cli.python(script).stderr
    assert cli.python(script.replace("f = without_copies(f)", "")).returncode == 0


def test_programs_are_drawn_for_a_backend_with_one_dtype():
    reach = ProgramSupport(BUILT_IN, ("float32",), False)
    assert grown(Expander(1), reach, ("cast", "pointwise"), "float32") is None
    assert grown(Expander(1), reach, ("slice", "pointwise"), "float32")
