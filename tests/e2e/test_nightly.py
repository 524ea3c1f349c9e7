"""The workflows' own commands, over several nights and shards."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT

SETTINGS = '[tool.difffuzz]\noperators = ["add", "subtract"]\ndtypes = ["int8", "float32"]\n'


def shell_step(file, name):
    document = yaml.safe_load((ROOT / file).read_text())
    steps = document["runs"]["steps"] if "runs" in document else document["jobs"]["report"]["steps"]
    return next(step["run"] for step in steps if step.get("name") == name)


@pytest.fixture
def workflow(cli, tmp_path):
    """Runs a step's own script as a runner would, and gives its exit code and job summary."""
    (tmp_path / "pyproject.toml").write_text(SETTINGS)

    def run(script, faults="", **inputs):
        summary = tmp_path / "summary"
        summary.write_text("")
        environment = cli.environment(faults) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        environment |= {"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": os.devnull, "TARGET": ""}
        environment |= {"RUNNER_TEMP": str(tmp_path / "runner"), "BASELINE": ""}
        environment |= {"BUDGET": "9s", "BACKENDS": "numpy", "CORPUS": "corpus", "SHARD": "1/1", "LAST_STEP": "true"}
        script = script.replace("difffuzz nightly", "difffuzz nightly --seed 2")
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment | inputs)
        return done.returncode, summary.read_text()

    return run


@pytest.mark.slow
def test_three_nights(cli, workflow, tmp_path):
    night = shell_step("action.yml", "Replay and fuzz")
    assert cli("run", "-b", "numpy", "--max-cases", 1500, "--seed", 1, faults="saturate").returncode == 1
    cli("accept", "--all", "--reason", "baseline")
    assert workflow(night, "saturate")[0] == 0

    code, summary = workflow(night, "saturate,swap")
    assert code == 1 and re.search(r"^#{2,} .*", summary, re.MULTILINE)[0].startswith("### new: HIGH subtract")
    assert any((tmp_path / "night" / "entries").glob("subtract-*.json"))

    code, summary = workflow(night)
    assert code == 0 and re.search(r"(?s)## Fixed upstream.*add-integer.*## Fixed\n.*subtract-float", summary)


@pytest.mark.slow
def test_shards_merge_into_one_report_and_a_missing_one_is_an_error(workflow, tmp_path):
    for shard in (1, 2):
        night = shell_step("action.yml", "Replay and fuzz")
        assert workflow(night, "saturate", SHARD=f"{shard}/2", LAST_STEP="false", BUDGET="7s") == (0, "")
        shutil.move(tmp_path / "night", tmp_path / "shards" / str(shard))
        shutil.rmtree(tmp_path / ".difffuzz-cache")
    merge = shell_step(".github/workflows/nightly.yml", "Merge the shards")
    code, summary = workflow(merge)
    cases = [json.loads(path.read_text())["backends"][0]["cases"] for path in tmp_path.glob("**/report.json")]
    assert (code, summary.count("### new"), 2 * max(cases)) == (1, 1, sum(cases))
    shutil.rmtree(tmp_path / "shards" / "1")
    assert workflow(merge)[0] == 2


LIBRARY = "import numpy as np\ndef add(x, y): return np.add(x, y){}\n"
ADAPTER = """
import difffuzz, tinylib
calls = {"add": "tinylib.add({0}, {1})"}
adapter = difffuzz.Adapter(name="tiny", version="1", load="{data}", operators=False, calls=calls)
"""
# A build backend that needs nothing from an index.
BACKEND = """
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/tinylib-1-py3-none-any.whl", "w") as wheel:
        wheel.write("library.py", "tinylib.py")
        wheel.writestr("tinylib-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tinylib\\nVersion: 1\\n")
        wheel.writestr("tinylib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("tinylib-1.dist-info/RECORD", "")
    return "tinylib-1-py3-none-any.whl"
"""
BUILD = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.mark.slow
def test_the_action_installs_a_git_ref_as_the_baseline(workflow, tmp_path):
    files = {
        "library.py": LIBRARY.format(""),
        "backend.py": BACKEND,
        "tiny.py": ADAPTER,
        "pyproject.toml": BUILD + SETTINGS,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    commit = "git init -qb base && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a"
    assert workflow(f"{commit} && git remote add origin .")[0] == 0
    assert workflow(shell_step("action.yml", "Install the baseline"), BASELINE="base")[0] == 0
    (tmp_path / "library.py").write_text(LIBRARY.format(" + 1"))
    branch = tmp_path / "runner" / "branch"
    assert (
        workflow(f"python -m venv --without-pip {branch}; cp runner/baseline/lib/*/*/job.pth {branch}/lib/*/*/")[0] == 0
    )
    assert workflow(f"{branch}/bin/python -m pip install --quiet .")[0] == 0
    inputs = {"BACKENDS": f"tiny.py@{branch}", "BASELINE": "base", "BASELINE_OF": "tiny.py", "BUDGET": "5m"}
    night = shell_step("action.yml", "Replay and fuzz").replace("--out night", "--out night --max-cases 50")
    code, summary = workflow(night, **inputs)
    assert code == 1 and "### HIGH regression in add" in summary


def test_a_night_replays_only_the_entries_of_its_operators(cli, corpus, tmp_path):
    cli("nightly", "-b", "numpy", "--op", "hypot", "--max-cases", 5, "-j", 1)
    report = json.loads((tmp_path / "night" / "report.json").read_text())
    assert [each["id"] for each in report["entries"]] == ["hypot-float-7ca1b6"] and report["backends"][0]["cases"]


@pytest.mark.slow
def test_a_cancelled_job_keeps_its_night(workflow, tmp_path):
    cancel = "(until ls .difffuzz-cache/add-* 2> /dev/null; do sleep 0.1; done; kill -INT $$) &\n"
    code, summary = workflow(cancel + shell_step("action.yml", "Replay and fuzz"), "saturate", BUDGET="5m")
    assert code > 128 and "saturates" in summary and any((tmp_path / "night" / "entries").glob("add-*"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    done = subprocess.run(
        ["actionlint", *ROOT.glob(".github/workflows/*.yml")], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")
