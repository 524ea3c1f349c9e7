"""Bad input gets a message that names it, and input as people type it works."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import difffuzz


@pytest.mark.parametrize(
    "words, message",
    [
        pytest.param(("run", "--op", "addd"), "did you mean 'add'", marks=pytest.mark.slow),  # It reads OpInfo.
        pytest.param(("run", "--op", "zz*"), "no operator matches", marks=pytest.mark.slow),  # It reads OpInfo.
        (("run", "--dtype", "flaot32"), "did you mean 'float32'"),
        (("run", "-b", "troch"), "did you mean 'torch'"),
        (("run", "-b", "torch@/no/python"), "no Python interpreter at '/no/python'"),
        (("run", "--budget", "soon"), "budget 'soon'"),
        (("run", "--budget", "0"), "leaves no time"),
        (("run", "--shard", "3/2"), "shard '3/2'"),
        (("run", "--corpus", "/dev/null/corpus"), "/dev/null/corpus"),
        (("run", "--json", "/dev/null/run.json"), "/dev/null/run.json"),
        (("run", "--op", "bitwise_and", "--dtype", "float32"), "takes float32"),
        (("run", "-b", "array-api:no_such_module"), "No module named 'no_such_module'"),
        (("rnu",), "did you mean 'run'"),
        (("show", "nothing"), "'nothing'"),
        (("check", "add", "int8:[300]", "1"), "from -128 to 127"),
        (("check", "add", "1"), "does not take 1 operands"),
        (("check", "add", "[1,2]", "[1,2,3]"), "cannot call add"),
        (("check", "sum", "[1,2]", "axes=0"), "did you mean 'axis'"),
        (("check", "exp", "[1.0]", "gradient=3"), "gradient may be from 1 to 2"),
        (("check", "square", "[1]", "gradient=1"), "needs float arrays"),
        (("check", "exp", "[1.0]", "gradient=1", "upstream=[1,2]"), "cannot call exp"),
        (("check", "exp+add", "[1.0]"), "one for each later call"),
        (("sweep", "matmul"), "elementwise"),
        (("sweep", "exp", "--range", "2", "1"), "no float16 lies between"),
    ],
)
def test_bad_input_exits_2(cli, words, message):
    done = cli(*words)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr


def test_a_run_that_judges_nothing_exits_3_and_an_empty_replay_0(cli):
    assert cli("run", "-b", "numpy", "--dtype", "bfloat16", "--max-cases", 10, "--seed", 1).returncode == 3
    assert cli("replay").returncode == 0


def test_help_imports_no_framework(cli):
    source = "import sys, difffuzz.cli; print({'numpy', 'torch', 'jax', 'hypothesis'} & set(sys.modules))"
    assert cli.python(source).stdout == "set()\n"
    assert "replay" in cli("--help").stdout


def test_check_takes_names_as_people_type_them(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[1, 2], [3, 4]], "int8"))
    _, report = cli.report("check", " Torch.Sub ", "-1", "x.npy", "-b", " NumPy ")
    assert report["outputs"]["numpy"] == {"dtype": "int8", "shape": [2, 2], "values": ["-2", "-3", "-4", "-5"]}
    assert cli.report("check", "sum", "F32:[1.5] * 4", "axis=0", "-b", "numpy")[1]["reference"]["values"] == ["6.0"]


def test_check_judges_gradients_and_chains(cli):
    _, report = cli.report("check", "square", "f32:[3, 4]", "Gradient=1", "upstream=[1, 10]", "-b", "torch")
    assert report["reference"]["values"] == report["outputs"]["torch"]["values"] == ["6.0", "80.0"]
    _, report = cli.report("check", "multiply + sum", "[[1, 2], [3, 4]]", "same", "axis=0", "-b", "numpy")
    assert report["reference"]["values"] == report["outputs"]["numpy"]["values"] == ["10", "20"]
    second = difffuzz.check("sin+square", np.zeros(1), gradient=2, backends=["torch"])
    assert (second.reference, second.outputs["torch"], second.findings) == ([2], [2], [])


def test_check_names_each_sides_overflow_policy(cli):
    done = cli("check", "add", "int8:[127]", "1", "-b", "numpy", "-b", "torch", faults="saturate")
    assert done.returncode == 1
    assert "(128, wrapped)" in done.stdout and "wrong: saturates" in done.stdout and "wraps" in done.stdout


def test_undefined_answers_are_shown_and_are_no_finding(cli):
    done = cli("check", "floor_divide", "int32:[7]", "int32:[0]", "-b", "numpy")
    assert (done.returncode, done.stdout.split()[:6]) == (
        3,
        ["reference", "undefined", "numpy", "array([0],", "int32)", "undefined"],
    )


def test_check_from_python_keeps_the_layout_and_changes_nothing():
    x, out = np.arange(12.0).reshape(3, 4)[:, ::-2], np.zeros((3, 4))[:, :2]
    result = difffuzz.check("subtract", 2.0, x, out=out, backends=["numpy", "torch"])
    np.testing.assert_array_equal(result.reference, 2 - x)
    np.testing.assert_array_equal(result.outputs["numpy"], 2 - x)
    assert (result.findings, result.skipped, out.any()) == ([], {"torch": "no negative strides"}, False)
    wrapped = difffuzz.check("less", np.array([100], "int8"), 300, backends=["numpy", "torch"])
    assert [(each.name, each.backend) for each in wrapped.policies] == [("scalar-wraps", "torch")]


def test_backends_and_ops_say_what_can_run(cli):
    assert cli.report("backends", "-b", "numpy")[1]["backends"][0]["version"] == np.__version__
    rows = cli.report("ops", "--op", "*_divide", "-b", "numpy")[1]["ops"]
    assert {row["name"]: row["backends"]["numpy"] for row in rows} == {"floor_divide": "yes", "trunc_divide": "-"}


@pytest.mark.slow
def test_progress_is_live_on_a_terminal_and_plain_in_a_pipe(cli, tmp_path):
    words = ("run", "-b", "numpy", "--op", "add", "--seed", "1", "-j", "1")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "difffuzz", *words, "--max-cases", "100"]
    subprocess.run(command, cwd=tmp_path, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    assert b"\x1b[" in os.read(ours, 2**16)

    piped = cli.start(*words, "--budget", "1h", spent="os.path.exists('spent')")
    seed, progress = piped.stderr.readline(), piped.stderr.readline()
    (tmp_path / "spent").touch()
    assert progress and "\x1b" not in "".join([seed, progress, *piped.communicate()])
