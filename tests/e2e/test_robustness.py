"""Odd input and unruly backends end in a plain answer."""

import json
import signal

import numpy as np
import pytest

import difffuzz
from difffuzz.backends.output import KEPT, OutputTail
from difffuzz.findings.codec import decode
from difffuzz.triage.entries import UNSHRUNK
from tests.conftest import FIXTURE, until
from tests.subjects.pair.helpers import script_fails

SEEDED = "--seed", 1, "-j", 1
WRONG_PAIR = "import numpy as np\nreference, kernel, example = np.exp, np.expm1, lambda: np.ones(3, 'float32')\n"
COMPILER = """
import dataclasses, os
import difffuzz
from difffuzz.backends.adapters import numpy

def together(calls):
    if len(calls) > 3:
        os.abort()
    return [each() for each in calls]

plain = numpy.adapter() if callable(numpy.adapter) else numpy.adapter
compiling = {"wrap": "{function}", "together": together, "specializes": True, "compile_seconds": 0.1}
adapter = dataclasses.replace(plain, name="fusing", **compiling)
"""


def test_a_crash_that_needs_a_whole_build_is_a_finding(cli, tmp_path):
    (tmp_path / "fusing.py").write_text(COMPILER)
    code, report = cli.report("run", "-b", "fusing.py", "--op", "add", "--dtype", "int32", "--max-cases", 200, *SEEDED)
    assert code == 1 and report["findings"][0]["kind"] == "crash"


def test_a_finding_that_cannot_be_saved_is_still_reported(cli, tmp_path):
    (tmp_path / "pair.py").write_text(WRONG_PAIR + "import shutil\nshutil.rmtree('corpus', ignore_errors=True)")
    done = cli("compare", "pair.py", "--max-cases", 4, *SEEDED, "--json", "run.json")
    assert done.returncode == 2 and "cannot write" in done.stderr and "wrong" in done.stdout
    assert json.loads((tmp_path / "run.json").read_text())["findings"]


def test_a_night_that_is_terminated_in_its_replay_writes_its_reports(cli, corpus, tmp_path):
    text = (FIXTURE / "hypot-float-7ca1b6.json").read_text()
    for each in corpus.iterdir():
        each.unlink()
    (corpus / "slow.json").write_text(text.replace('"jax"', '"numpy"').replace('"torch"', '"numpy"'))
    (tmp_path / "mine.py").write_text("import time\nopen('started', 'w')\ntime.sleep(300)")
    process = cli.start("nightly", "-b", "mine.py", "--budget", "5m", faults="dawdles")
    until((tmp_path / "started").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 128 + signal.SIGTERM
    report = json.loads((tmp_path / "night" / "report.json").read_text())
    assert report["verdict"] == "inconclusive" and report["entries"][0]["detail"] == "the run was stopped"


def test_only_the_end_of_what_a_worker_prints_is_kept():
    tail = OutputTail()
    with open(tail.writer, "wb") as output:
        output.write(b"x" * 50 * KEPT + b"last words")
    kept = tail.take()
    assert len(kept) == KEPT and kept.endswith("last words")


def test_suffixes_in_capitals_and_entries_that_were_edited(cli, tmp_path):
    (tmp_path / "pair.PY").write_text(WRONG_PAIR)
    (finding,) = cli.report("compare", "pair.PY", "--max-cases", 4, *SEEDED)[1]["findings"]
    assert script_fails(cli, finding)
    path = tmp_path / finding["path"]
    entry = json.loads((path := path.rename(path.with_suffix(".JSON"))).read_text())
    assert cli("replay", "-b", "pair.PY").returncode == 1

    path.write_text(json.dumps(entry | {"note": UNSHRUNK}))
    cli("accept", "--all", "--reason", "Known.")
    assert json.loads(path.read_text())["note"] == f"{UNSHRUNK} Known."

    entry["case"]["pair"]["init"] = "[" * 10**5 + "]" * 10**5
    with pytest.raises(ValueError, match="init"):
        decode(json.dumps(entry))


def test_compare_takes_a_count_of_cases():
    result = difffuzz.compare(np.negative, np.negative, np.ones(3, "float32"), cases=10)
    assert (result.passed, result.cases) == (True, 10)


def test_a_misspelt_operator_is_named_before_any_backend_starts(cli):
    done = cli("run", "--op", "matnul", "--budget", "0.01s")
    assert done.returncode == 2 and "did you mean 'matmul'" in done.stderr


def test_a_worker_that_limits_its_memory_refuses_a_huge_array(cli):
    done = cli.python("import numpy, difffuzz.backends.worker as w; w.limit_memory(); numpy.empty(2**32, 'int8')")
    assert "MemoryError" in done.stderr
