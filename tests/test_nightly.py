"""Reports, the workflows' own commands, and a cluster."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
MARKUP = "<script>alert(1)</script> [link](http://x) | ``` @someone\n# import os"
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


@pytest.fixture
def reports(cli, corpus, tmp_path):
    cli("accept", next(corpus.glob("add-*")).stem, "--reason", MARKUP)
    words = ("run", "-b", "numpy", "--op", "subtract,sin", "--dtype", "f32", "--max-cases", 700, "--seed", 1, "-j", 1)
    cli(*words, "--json", "run.json", faults="swap")
    cli("replay", "--json", "replay.json", faults="picky,saturate")
    cli("sweep", "sin", "-b", "numpy", "--json", "sweep.json")
    done = cli(
        "report", "run.json", "replay.json", "sweep.json", "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"
    )
    assert done.returncode == 0, done.stderr
    return tmp_path


def test_markup_stays_text_in_every_report_and_script(cli, reports):
    page, summary = (reports / "r.html").read_text(), (reports / "r.md").read_text()
    assert "<script>alert" not in page and "<b>strides" not in page and html.escape("<script>alert(1)") in page
    assert not re.search(r"""src=|href=(?!"#)|url\(|@import""", page)
    outside_code = re.sub(r"(?ms)^(`{3,})text$.*?^\1$", "", summary)
    assert not re.search(r"<script|<b>|\[link\]|@someone|```|^# import", outside_code, re.MULTILINE)
    suite = ElementTree.parse(reports / "r.xml").find("testsuite")
    assert any(MARKUP in each.get("message") for each in suite.iter("skipped"))
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) >= 2
    for entry in (reports / "corpus").iterdir():
        shown = cli("show", entry.stem, "--markdown").stdout
        assert "\x1b" not in shown and "alert" not in shown.partition("```python")[2].partition("\n```\n")[0]


@pytest.fixture
def page(reports):
    """At a phone's width."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.goto((reports / "r.html").as_uri())
        yield tab
        browser.close()


def test_the_page_in_a_browser(page):
    def listed():
        return {each.get_attribute("data-id").partition("-")[0] for each in page.locator(".entry:not([hidden])").all()}

    assert "subtract" in page.locator("#new a").first.inner_text() and page.locator("#worst a").count()
    assert page.locator("polyline").first.bounding_box()["width"] > 100
    page.get_by_role("searchbox").fill("HYPOT")
    assert listed() == {"hypot"}
    page.get_by_role("searchbox").fill("someone")  # A word of a note.
    assert listed() == set()
    page.get_by_role("button", name="Clear the filters").press("Enter")
    page.select_option("[name=backend]", "numpy")
    page.select_option("[name=kind]", "overflow")
    assert "add" in listed() and "subtract" not in listed()

    page.locator("#new a").first.press("Enter")
    page.reload()
    assert page.locator(".entry.chosen:focus").is_visible() and "subtract" in page.locator(".chosen").inner_text()
    assert page.input_value("[name=kind]") == "overflow"

    page.locator(".family summary").first.press("Enter")
    page.locator(".map button").first.wait_for()
    page.keyboard.press("Tab")
    assert re.search(r"sin in float32\nnumpy: [\d,]+ cases.* aims covered", page.inner_text("#cell"))
    page.keyboard.press("ArrowDown")
    assert page.locator(":focus .finding").count() == 1
    page.keyboard.press("Enter")
    assert listed() == {"subtract"}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_a_cluster_finds_a_fault_and_survives_a_lost_worker(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "elsewhere").mkdir()
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path)
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        command += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [
            subprocess.Popen(command, cwd=tmp_path / "elsewhere", env=cli.environment("saturate,crash"))
            for _ in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=60)
            words = ("-b", "numpy", "--op", "add,negative", "--dtype", "int8", "--budget", "16s", "--seed", "1")
            run = cli.start("run", "--cluster", cluster.scheduler_address, *words, "--json", "-")
            time.sleep(8)
            workers[0].kill()
            report = json.loads(run.communicate()[0])
            assert workers[1].poll() is None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert run.returncode == 1 and {"saturates", "unknown"} <= {each["cause"] for each in report["findings"]}
    assert "crash" in {each["kind"] for each in report["findings"]}
    assert len(list(tmp_path.glob("corpus/*.json"))) == len(report["findings"])
    assert not any((tmp_path / "elsewhere").glob("corpus"))
