"""Modes, and backends from outside: array API libraries, adapter files, other interpreters, and users' kernels."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from difffuzz.case.model import Call, Case
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case, parse_operand
from difffuzz.oracle.comparison import References
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.suspect import Suspect
from tests.conftest import EXAMPLES, judge, prelude_for

SHORT = ("--seed", 1, "--jobs", 1, "--max-cases")
ADAPTER = """
import numpy as np
from difffuzz import Adapter
{}
adapter = Adapter(name="mine", version="1", load={load!r}, calls={{"exp": "exp"}}, operators=False)
"""


def test_onednn_saturation_is_a_finding_that_no_policy_hides(pool, backend):
    onednn, case = backend("torch:onednn"), build_case("add", [np.int8([127]), np.int8([1])], {})
    (failure,) = pool.examine(onednn, case).verdict.discrepancies
    entry = Investigator(pool, [onednn], Known({}, {})).investigate(Suspect(onednn, case, failure))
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


def test_torch_compile_can_call_an_adapters_helper(backend):
    (outcome,) = backend("torch:compile").run(build_case("copy", [np.ones(3)], {}))
    assert (outcome.status, outcome.message) == ("returned", "")


def test_torch_compile_refuses_to_run_eagerly(cli, monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    done = cli("backends", "-b", "torch:compile")
    assert (done.returncode, "switched off" in done.stdout) == (2, True)


@pytest.mark.parametrize("module", ["array_api_strict", "mlx.core"])
def test_an_array_api_library_needs_no_code(cli, module):
    if not importlib.util.find_spec(module.partition(".")[0]):
        pytest.skip(f"{module} is not installed")
    _, report = cli.report(
        "run", "-b", f"array-api:{module}", "--op", "subtract,sum,fmod", "--dtype", "f32,f64", *SHORT, 500
    )
    assert {row["op"] for row in report["coverage"] if row.get("values")} == {"subtract", "sum"}
    assert {"op": "fmod", "backend": f"array-api:{module}"}.items() <= report["lacking"][0].items()


def test_one_wrong_function_in_an_array_api_module_is_one_group(cli, tmp_path):
    (tmp_path / "almost.py").write_text("import numpy\nfrom numpy import *\ndef log1p(x): return numpy.log(1 + x)\n")
    code, report = cli.report("run", "-b", "array-api:almost", "--op", "log*", "--dtype", "f32,f64", *SHORT, 2000)
    assert (code, len({each["group"] for each in report["findings"]}), report["findings"][0]["op"]) == (1, 1, "log1p")
    script = cli("show", report["findings"][0]["id"], "--script", "-b", "array-api:almost").stdout
    assert "AssertionError" in cli.python(script).stderr


@pytest.mark.parametrize(
    "body, load, code, message",
    [
        ("import no_such_framework", "{data}", 2, "No module named 'no_such_framework' (line 4 of the adapter)"),
        ("import os; print('goodbye', flush=True); os._exit(7)", "{data}", 2, "status 7: goodbye"),
        ("def exp(x): return 'text'", "{data}", 3, "the adapter gave str"),
        ("exp = np.exp", "{data}.astype('float32')", 3, "float64 values are silently cast to float32"),
        ("def exp(x): print('chatter'); return np.exp(x)", "{data}", 0, "mine"),
    ],
)
@pytest.mark.slow
def test_an_adapter_at_fault_is_pointed_at(cli, tmp_path, body, load, code, message):
    (tmp_path / "mine.py").write_text(ADAPTER.format(body, load=load))
    done = cli("run", "-b", "mine.py", "--dtype", "float64", *SHORT, 50)
    assert (done.returncode, "Traceback" in done.stderr, "chatter" in done.stdout) == (code, False, False)
    assert message in done.stdout + done.stderr and "mine" in done.stdout + done.stderr


def test_an_adapter_from_an_entry_point(cli, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info" / "entry_points.txt").write_text("[difffuzz.adapters]\nmine = my_adapter\n")
    (site / "my_adapter.py").write_text(ADAPTER.format("exp = np.exp", load="{data}"))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    assert cli.report("check", "exp", "[0.0]", "-b", "mine")[1]["outputs"]["mine"]["values"] == ["1.0"]


def test_the_onnx_runtime_example(cli):
    words = ("-b", EXAMPLES / "onnxruntime_adapter.py", "--op", "add,matmul,max,softmax", "--dtype", "float32")
    _, report = cli.report("run", *words, *SHORT, 300)
    assert {row["op"] for row in report["coverage"] if row.get("values")} == {"add", "matmul", "max", "softmax"}


@pytest.mark.slow
def test_the_kernel_example_with_its_settings_and_its_own_operator(cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("corpus"))
    code, report = cli.report("run", "--dtype", "float32", "-b", "my_kernels.py", *SHORT, 150)
    assert {row["op"] for row in report["coverage"] if row.get("values") and row["backend"] == "torch:kernels"} == {
        "softmax",
        "mish",
    }
    finding = next(each for each in report["findings"] if each["op"] == "softmax" and each["fails"])
    assert (code, finding["backend"]) == (1, "torch:kernels")
    assert cli.report("replay", finding["id"])[1]["entries"][0]["result"] == "reproduces"
    script = cli("show", finding["id"], "--script").stdout
    assert "import difffuzz" not in script and "AssertionError" in cli.python(script).stderr


def test_another_interpreter_runs_without_difffuzz_and_shows_what_an_upgrade_fixed(cli, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "old"], check=True)
    site = next((tmp_path / "old").glob("lib/*/site-packages"))
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (site / part.name).symlink_to(part)
    (site / "old.pth").write_text("import numpy; numpy.__version__ = '1.0.0'; numpy.negative = numpy.positive\n")
    words = ("-b", "numpy", "-b", "numpy@old", "--op", "negative", "--dtype", "int32", *SHORT, 20)
    done = cli("run", *words, "--json", "run.json")
    report = json.loads((tmp_path / "run.json").read_text())
    (upgrade,) = report["upgrades"]
    assert (set(upgrade["fixed"]), upgrade["broken"]) == (
        {each["id"] for each in report["findings"] if each["new"]},
        [],
    )
    assert upgrade["fixed"] and done.returncode == 1
    assert f"Fixed between numpy 1.0.0 and {np.__version__}" in done.stdout
    assert str(tmp_path) not in next((tmp_path / "corpus").iterdir()).read_text()
    assert [cli("replay", *more).returncode for more in ((), ("-b", "numpy@old/bin/python"))] == [0, 1]
    assert cli("run", *words, "--target", "numpy").returncode == 0


@pytest.mark.parametrize(
    "table, message",
    [
        ("bugdet = '1m'", "unknown field `bugdet`"),
        ("strict = 'yes'", "$.strict"),
        ("[[tool.difffuzz.policies]]\nbackend = 'numpy'\nbehaviour = 'saturates'", "field `reason`"),
        ("[[tool.difffuzz.policies]]\nbackend = 'numpy'\nbehaviour = 'saturate'\nreason = 'x'", "mean 'saturates'"),
        ("definitions = ['missing.py']", "missing.py"),
    ],
)
def test_bad_settings_are_named(cli, tmp_path, table, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.difffuzz]\n{table}\n")
    done = cli("show")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_users_policy_and_error_budget_excuse_what_they_say_and_flags_override(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text("""[tool.difffuzz]
backends = "numpy"
operators = ["add", "exp"]
dtypes = ["int8", "float32"]
policies = [{backend = "numpy", behaviour = "saturates", operators = ["add"], reason = "A DSP."}]
error-budgets = [{backend = "numpy", ulps = 200, operators = ["exp"], dtypes = ["float32"], reason = "Fast."}]
""")
    _, report = cli.report("run", "--dtype", "int8", "--op", "add", *SHORT, 100, faults="saturate")
    assert ([each["name"] for each in report["policies"]], report["findings"]) == (["saturates-1"], [])
    assert {row["op"] for row in report["coverage"]} == {"add"}
    assert [cli("check", "exp", f"{dtype}:[1]", faults="sloppy").returncode for dtype in ("f32", "f64")] == [0, 1]


def test_the_smallest_adapter(cli):
    _, report = cli.report("run", "-b", EXAMPLES / "tiny_adapter.py", "--dtype", "float64", *SHORT, 100)
    assert {row["op"] for row in report["coverage"] if row.get("values")} >= {"sigmoid", "log1p", "softmax"}


def test_the_guide_shows_the_examples_as_they_are():
    pages = [EXAMPLES.parent / "docs" / f"{name}.md" for name in ("your-backend", "your-kernel", "pytest", "commands")]
    blocks = re.findall(r"(?s)```(?:python|toml)\n(.*?)```", "".join(page.read_text() for page in pages))
    files = [path.read_text() for path in EXAMPLES.glob("*.*")]
    assert len(blocks) == 5 and [block for block in blocks if not any(block in text for text in files)] == []
