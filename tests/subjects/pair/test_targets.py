"""`--on`: the kernel is the reference itself, compiled or exported."""

import pytest
import torch

import difffuzz
from tests.subjects.pair.helpers import script_fails

pytestmark = pytest.mark.slow

MODEL = """
import torch
from torch import nn

class Gate(nn.Module):
    def forward(self, x):
        gate = x.sigmoid()
        other = x.cos()
        return (x * gate).tanh() + other

reference = nn.Sequential(nn.Linear(4, 6), Gate(), nn.Linear(6, 3)).eval()

def example():
    return torch.randn(5, 4)
"""
BACKEND = """
import operator
import difffuzz

def fusing(graph, inputs):
    for node in graph.graph.nodes:
        if node.target is operator.mul and getattr(node.args[1], "target", "") == "sigmoid":
            node.args[1].target = "relu"
    graph.recompile()
    return graph.forward

adapter = difffuzz.extend("torch", compiler=fusing)
"""
ONE = ("--seed", 1, "--jobs", 1, "--max-cases")


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "mine.py").write_text(BACKEND)


def test_a_miscompiled_fusion_is_cut_to_its_operators(cli):
    code, report = cli.report("compare", "model.py", "--on", "mine.py", *ONE, 1)
    (finding,) = report["findings"]
    assert (code, finding["where"], finding["why"][0]) == (1, "1", "in `sigmoid` and `mul` together")
    assert any("model.py, line 7: gate = x.sigmoid()" in each for each in finding["extent"])
    assert "AssertionError" in cli.python(cli("show", finding["id"], "--script").stdout).stderr
    assert cli("replay", "-b", "model.py:on=mine.py").returncode == 1


def test_autocast_is_allowed_bfloat16(cli):
    assert cli("compare", "model.py", "--on", "Torch:Autocast", *ONE, 20).returncode == 0


def test_an_unknown_target_is_named(cli):
    done = cli("compare", "model.py", "--on", "onnx-runtime")
    assert done.returncode == 2 and "onnxruntime" in done.stderr


def test_from_python_only_the_model_is_given():
    assert difffuzz.compare(torch.nn.Linear(4, 3).eval(), torch.randn(5, 4), on="torch:autocast", cases=12)


@pytest.mark.parametrize("target", ["torch:compile", "onnxruntime"])
def test_a_model_passes_on_a_real_target(cli, target):
    assert cli("compare", "model.py", "--on", target, "--packed", *ONE, 12).returncode == 0


def test_an_export_that_differs_from_its_model_is_found(cli, tmp_path):
    (tmp_path / "model.py").write_text(
        MODEL.replace("x.cos()", "x.sin() if torch.compiler.is_exporting() else x.cos()")
    )
    (finding,) = cli.report("compare", "model.py", "--on", "onnxruntime", *ONE, 1)[1]["findings"]
    assert finding["where"] == "1" and script_fails(cli, finding)


def test_a_compiler_of_ones_own_is_a_backend_too(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        BACKEND.replace(
            'node.target is operator.mul and getattr(node.args[1], "target", "") == "sigmoid"',
            "node.target is torch.sin",
        )
        .replace('node.args[1].target = "relu"', "node.target = torch.cos")
        .replace("import operator", "import torch")
    )
    code, report = cli.report("run", "-b", "mine.py", "--op", "sin", "--dtype", "float32", *ONE, 20)
    assert code == 1 and {each["backend"] for each in report["findings"]} == {"torch:fusing"}


def test_a_kernel_that_the_user_names_is_not_dropped_for_a_target(cli):
    done = cli("compare", "model.py", "--kernel", "Gate", "--on", "torch:autocast")
    assert done.returncode == 2 and "name no kernel" in done.stderr


def test_a_model_that_is_never_compiled_does_not_pass(cli, tmp_path):
    (tmp_path / "model.py").write_text(f"{MODEL}\nreference.forward = torch.compiler.disable(reference.forward)")
    done = cli("compare", "model.py", "--on", "mine.py", *ONE, 3)
    assert done.returncode == 3 and "captured no graph" in done.stdout + done.stderr


def test_an_exception_on_a_target_is_placed(cli, tmp_path):
    (tmp_path / "model.py").write_text(MODEL.replace("x.cos()", "torch.zeros(x.shape).lerp(x @ torch.eye(6), 0.5)"))
    (finding,) = cli.report("compare", "model.py", "--on", "torch:autocast", *ONE, 4)[1]["findings"]
    assert (finding["kind"], finding["where"]) == ("error", "1") and cli(
        "replay", "-b", "model.py:on=torch:autocast"
    ).returncode == 1
