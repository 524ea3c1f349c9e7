"""Backends from outside: array API libraries, adapter files, other interpreters, and users' kernels."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import EXAMPLES

SHORT = ("--seed", 1, "--jobs", 1, "--max-cases")
ADAPTER = """
import numpy as np
from difffuzz import Adapter
{}
adapter = Adapter(name="mine", version="1", load={load!r}, calls={{"exp": "exp"}}, operators=False)
"""


@pytest.mark.parametrize("module", ["array_api_strict", "mlx.core"])
def test_an_array_api_library_needs_no_code(cli, module):
    if not importlib.util.find_spec(module.partition(".")[0]):
        pytest.skip(f"{module} is not installed")
    _, report = cli.report(
        "run", "-b", f"array-api:{module}", "--op", "subtract,sum,fmod", "--dtype", "f32,f64", *SHORT, 500, codes=[3]
    )
    assert "fmod" in report["doubts"][0]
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert upgrade["fixed"] and done.returncode == 0
    assert f"Fixed between numpy 1.0.0 and {np.__version__}" in done.stdout
    assert str(tmp_path) not in next((tmp_path / "corpus").iterdir()).read_text()
    assert [cli("replay", *more).returncode for more in ((), ("-b", "numpy@old/bin/python"))] == [0, 1]
    assert cli("run", *words, "--target", "numpy@old").returncode == 1


def test_the_smallest_adapter(cli):
    _, report = cli.report("run", "-b", EXAMPLES / "tiny_adapter.py", "--dtype", "float64", *SHORT, 100)
    assert {row["op"] for row in report["coverage"] if row.get("values")} >= {"sigmoid", "log1p", "softmax"}


def test_what_a_namespace_lacks_is_known_at_the_start(cli, tmp_path):
    source = """import difffuzz, scipy.special as sp
adapter = difffuzz.Adapter(name="a", version="1", load="{data}", namespace="sp")"""
    (tmp_path / "mine.py").write_text(source)
    _, report = cli.report("run", "-b", "mine.py", "--op", "erf,tanh", "--max-cases", 20, "-j", 1, codes=(0, 1, 3))
    assert "tanh" in str(report["lacking"]) and not any("Attribute" in each["reason"] for each in report["skips"])


def test_a_call_that_a_template_cannot_pass_on_is_skipped(cli, tmp_path):
    calls = '{"cov": "np.cov({0})", "sum": "np.sum({0})"}'
    source = f'import difffuzz\nadapter = difffuzz.Adapter(name="a", version="1", load="{{data}}", calls={calls})'
    (tmp_path / "mine.py").write_text(source)
    code, report = cli.report("run", "-b", "mine.py", "--dtype", "float64", "--max-cases", 300, "--seed", 1, "-j", 1)
    reasons = {each["reason"] for each in report["skips"]}
    assert {"the template for cov has no {1}", "the template for sum has no {axis}"} <= reasons
    assert not [each for each in report["findings"] if each["severity"] == "high"], code


LAZY = """
import numpy as np
__version__, float32 = "3", np.float32
class Lazy:
    def __init__(self, values):
        self.values = values
def asarray(values, dtype):
    return Lazy(np.asarray(values, dtype))
def negative(x):
    return Lazy(+x.values)
"""


def test_an_array_api_module_that_numpy_cannot_read_is_pointed_to_extend(cli, tmp_path):
    (tmp_path / "lazy.py").write_text(LAZY)
    done = cli("run", "-b", "array-api:lazy")
    assert done.returncode == 2 and "difffuzz.extend" in done.stderr
    (tmp_path / "mine.py").write_text(
        "import difffuzz, lazy\n"
        'calls = {"relu": "lazy.Lazy(np.maximum({0}.values, 0))"}\n'
        'adapter = difffuzz.extend("array-api:lazy", unload="{array}.values", calls=calls)'
    )
    _, report = cli.report("run", "-b", "mine.py", "--op", "negative,relu", "--max-cases", 60, "--seed", 1, "-j", 1)
    assert {(each["op"], each["backend"]) for each in report["findings"]} == {("negative", "array-api:lazy:mine")}


def test_a_wrapped_library_reports_its_own_version(cli, tmp_path):
    (tmp_path / "array_api_compat").mkdir()
    (tmp_path / "array_api_compat/__init__.py").write_text("__version__ = '0'")
    (tmp_path / "array_api_compat/numpy.py").write_text("from numpy import asarray, float32")
    _, report = cli.report("backends", "-b", "array-api:array_api_compat.numpy")
    assert report["backends"][0]["version"] == np.__version__


EDITED = {
    "mine.py": """
import difffuzz, numpy as np
from neighbour import OFFSET
adapter = difffuzz.Adapter(
    name="mine", version="1", load="{data}", calls={"negative": "np.negative({0} + OFFSET + 0)"}
)
""",
    "neighbour.py": "OFFSET = 0 + 0\n",
}


@pytest.mark.parametrize("name", EDITED)
def test_an_edit_within_a_second_of_the_last_run_is_judged(cli, tmp_path, name):
    second = 1_700_000_000
    for each, text in EDITED.items():
        (tmp_path / each).write_text(text)
        os.utime(tmp_path / each, (second, second + 0.1))
    words = "run", "-b", "mine.py", "--op", "negative", "--dtype", "int16", "--max-cases", 50, "-j", 1
    assert cli(*words).returncode == 0
    os.utime(importlib.util.cache_from_source(tmp_path / name), (second, second + 0.5))
    (tmp_path / name).write_text(EDITED[name].replace("+ 0", "+ 1"))
    os.utime(tmp_path / name, (second, second + 0.9))
    assert cli(*words).returncode == 1
