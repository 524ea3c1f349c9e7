"""The modes of the built-in backends: oneDNN, scalar kernels, autocast and the compilers."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.contexts import left_to_autocast
from difffuzz.case.model import Call, Case, Data, Outcome
from difffuzz.errors import described
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case, parse_operand
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.refusals import is_a_refusal
from difffuzz.subjects.catalogue.judge import changed_dtypes
from difffuzz.triage.answers import shown
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.suspect import Suspect
from tests.conftest import judge, prelude_for


def test_onednn_saturation_is_a_finding_that_no_policy_hides(pool, backend):
    onednn, case = backend("torch:onednn"), build_case("add", [np.int8([127]), np.int8([1])], {})
    (failure,) = pool.examine(onednn, case).verdict.discrepancies
    entry = Investigator(pool, [onednn]).investigate(Suspect(onednn, case, failure))
    assert (entry.backend, entry.kind, entry.cause) == ("torch:onednn", "overflow", "saturates")


def test_what_onednn_flushes_on_the_way_in_is_no_stray_write(pool, backend):
    case = build_case("add", [parse_operand("bf16:[9.2e-41]"), parse_operand("bf16:[1]")], {})
    assert pool.examine(backend("torch:onednn"), case).verdict.discrepancies == []


def test_the_scalar_mode_switches_the_vector_kernels_off(backend):
    prelude = prelude_for(backend("torch:scalar"), build_case("exp", [np.ones(2)], {}), "float64")
    assert "import torch" in prelude
    assert backend("torch:scalar")._worker.environ()["ATEN_CPU_CAPABILITY"] == "default"


def test_autocast_lowers_and_is_judged_in_bfloat16(pool, backend):
    a = np.linspace(0.1, 2, 12, dtype="float32").reshape(3, 4)
    outcome, verdict = pool.examine(backend("torch:autocast"), build_case("matmul", [a, a.T], {}))
    assert (outcome.outputs[0].dtype, verdict.values) == ("bfloat16", 9)
    assert [each.policy for each in verdict.discrepancies] == ["autocast"]


def chain(x):
    case = build_case("multiply", [x, x + 1], {})
    return Case(
        case.buffers, (*case.calls, Call(BUILT_IN["sum"], (0,), {"axis": -1, "keepdims": False, "dtype": None}))
    )


@pytest.mark.parametrize("name", ["torch:compile", "jax:jit"])
@pytest.mark.slow
def test_compiled_modes_take_several_programs_and_shapes_in_turn(backend, name):
    first = [chain(np.arange(6.0).reshape(2, 3)), build_case("exp", [np.ones(3, "float32")], {})]
    second = [chain(np.arange(20.0).reshape(4, 5)), build_case("exp", [np.ones((2, 9), "float32")], {})]
    for cases in first, [replace(case, earlier=(earlier,)) for case, earlier in zip(second, first, strict=True)]:
        for case, (outcome,) in zip(cases, backend(name).run_together(cases), strict=True):
            verdict = judge(References(case), outcome, name)
            assert verdict.values and not verdict.discrepancies


def in_bfloat16(x):
    case = build_case("add", [x, x.T + 1], {})
    casts = (Call(BUILT_IN["astype"], (view,), {"dtype": "bfloat16"}) for view in case.inputs)
    return Case(case.buffers, (*casts, Call(BUILT_IN["matmul"], (0, 1))))


@pytest.mark.parametrize("name", ["torch:aot_eager", "jax:jit"])
@pytest.mark.slow
def test_no_context_changes_a_result(pool, backend, name):
    x, compiler = np.arange(9, dtype="float32").reshape(3, 3), backend(name)
    special = {"autocast": in_bfloat16(x), "parameters": build_case("leaky_relu", [-x], {"negative_slope": 0.25})}
    for context in compiler.traits.contexts:
        plain = special.get(context) or chain(x)
        case = replace(plain, contexts=(context,))
        verdict = pool.examine(compiler, case).verdict
        assert verdict.values and not verdict.discrepancies, context
        assert len({compiler.listing(each, "float32").programs[0].definitions for each in (plain, case)}) == 2


def test_autocast_gets_no_program_that_it_would_change():
    case = in_bfloat16(np.eye(2, dtype="float32"))
    assert left_to_autocast(case) == {0, 1}
    assert not left_to_autocast(replace(case, returns=(0,)))
    assert not left_to_autocast(replace(case, calls=(*case.calls, Call(BUILT_IN["exp"], (2,)))))
    assert not left_to_autocast(in_bfloat16(np.eye(2)))


@pytest.mark.slow
def test_torch_compile_can_call_an_adapters_helper(backend):
    (outcome,) = backend("torch:compile").run(build_case("copy", [np.ones(3)], {}))
    assert (outcome.status, outcome.message) == ("returned", "")


@pytest.mark.slow
def test_torch_compile_refuses_to_run_eagerly(cli, monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    done = cli("backends", "-b", "torch:compile")
    assert (done.returncode, "switched off" in done.stdout) == (2, True)


@pytest.mark.slow
def test_a_missing_compiler_is_no_bug_of_torch(cli, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    done = cli("run", "-b", "torch:compile", "--op", "add", "--max-cases", 2)
    assert (done.returncode, "needs a C++ compiler" in done.stderr) == (2, True)


WIDENING_JIT = """
import jax, jax.numpy as jnp

def add(x, y, real=jnp.add):
    return real(x, y).astype("int64") if isinstance(x, jax.core.Tracer) else real(x, y)

jnp.add = add
"""


def test_a_compiler_must_give_the_dtype_of_the_plain_backend(cli, tmp_path):
    (tmp_path / "at_start.py").write_text(WIDENING_JIT)
    words = "--op", "add", "--dtype", "int8", "--max-cases", 30, "--seed", 1, "-j", 1
    code, report = cli.report("run", "-b", "jax:jit", *words)
    assert code == 1 and "dtype" in {each["kind"] for each in report["findings"]}


@pytest.mark.parametrize(
    "name, op, dtype, other, kinds",
    [
        ("torch:scalar", "matmul", "int8", "int64", ["dtype"]),
        ("torch:scalar", "matmul+square", "int8", "int64", ["dtype"]),
        ("torch:scalar", "matmul+argmax", "float32", "int32", ["dtype"]),
        ("torch:autocast", "matmul", "int64", "int32", ["dtype"]),
        ("torch", "matmul", "int8", "int64", []),  # Frameworks differ in this.
    ],
)
def test_no_option_changes_a_dtype(pool, backend, name, op, dtype, other, kinds):
    case = build_case(op, [np.ones((2, 2), dtype)] * 2, {})
    outcome, verdict = pool.examine(backend(name), case)
    changed = replace(outcome, outputs=(Data(other, outcome.outputs[0].values.astype(other)),))
    failures = pool.judge_closely(backend(name), References(case), changed).verdict.discrepancies
    assert not verdict.discrepancies and [each.kind for each in failures] == kinds


@pytest.mark.parametrize(
    "message, is_a_failure",
    [
        ("Unsupported: Observed exception", True),
        ("InductorError: LoweringException: NotImplementedError: not implemented", True),
        ("TypeError: lowering", True),
        ("Unsupported: Data dependent operator", False),
    ],
)
@pytest.mark.slow
def test_only_a_graph_break_excuses_an_operator_that_works_eagerly(pool, backend, message, is_a_failure):
    case, outcome = build_case("exp", [np.ones(2, "float32")], {}), Outcome((0,), "raised", message)
    assert (
        bool(pool.judge_closely(backend("torch:compile"), References(case), outcome).verdict.discrepancies)
        == is_a_failure
    )


@pytest.mark.slow
def test_a_graph_break_on_a_value_is_a_refusal_in_any_call(backend):
    message = "UserError: Could not guard on data-dependent expression Eq(u0, 1)"
    for dtype in "float32", "float64":
        assert is_a_refusal(backend("torch:compile"), build_case("exp", [np.ones(2, dtype)], {}), message)
    assert not is_a_refusal(backend("numpy"), build_case("exp", [np.ones(2)], {}), message)


@pytest.mark.parametrize("output, wrong", [(0, [0]), (1, [])])
def test_only_saved_statistics_may_be_wider_than_on_the_cpu(pool, backend, output, wrong):
    case = build_case("batch_norm", [np.float16([[1, 2], [3, 5]])], {"training": True})
    (plain,) = (torch := backend("torch")).run(case)
    outputs = list(plain.outputs)
    outputs[output] = Data("float32", outputs[output].values.astype("float32"))
    failures = changed_dtypes(torch, case, replace(plain, outputs=tuple(outputs)), plain)
    assert [each.output for each in failures] == wrong


def test_a_wrong_dtype_is_shown_from_the_output_that_has_it():
    outputs = Data("float16", np.ones((1, 2), "float16")), Data("float32", np.ones((1, 3), "float32"))
    assert shown(Outcome((0,), "returned", outputs=outputs), Discrepancy("dtype", output=1)) == "float32, shape (3,)"


@pytest.mark.slow
def test_a_compiled_call_that_raises_on_some_values_is_judged_on_the_others(backend):
    case = build_case("floor_divide", [np.int32([6]), np.int32([0])], {}).take([0, 0])
    case.buffers[1].values[1] = 2
    assert {each.rows: each.status for each in backend("torch:dynamo").run(case)} == {(0,): "raised", (1,): "returned"}


@pytest.mark.parametrize("context", ["while_loop", "scan"])
@pytest.mark.slow
def test_a_loop_gives_its_body_only_valid_inputs(pool, backend, context):
    case = replace(build_case("cholesky", [np.float32([[4, 1], [1, 3]])], {}), contexts=(context,))
    verdict = pool.examine(backend("torch:aot_eager"), case).verdict
    assert verdict.values and not verdict.discrepancies


def test_an_error_of_a_fake_kernel_is_no_refusal():
    errors = [
        type(name, (Exception,), {})("RuntimeError when making fake tensor call") for name in ("A", "Unsupported")
    ]
    errors[0].__cause__, errors[1].__cause__ = errors[1], RuntimeError("a bug")
    assert described(errors[0]) == "A: RuntimeError: a bug"
