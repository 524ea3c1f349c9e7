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
