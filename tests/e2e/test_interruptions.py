"""Signals, kills, full disks and slow machines lose nothing."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from difffuzz.findings.corpus import open_corpus, read
from tests.conftest import FIXTURE, until
from tests.e2e.faulty_negative import RUN


def test_a_terminated_replay_ends_at_once_and_reports_what_was_done(cli, corpus, tmp_path):
    for number in range(120):
        text = (FIXTURE / "hypot-float-7ca1b6.json").read_text()
        (corpus / f"slow-{number}.json").write_text(text.replace("hypot-float-7ca1b6", f"slow-{number}"))
    for jobs in 1, 2:
        process = cli.start("replay", "-b", "numpy", "-j", jobs, "--json", f"{jobs}.json", faults="dawdles")
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 128 + signal.SIGTERM
        assert 0 < len(json.loads((tmp_path / f"{jobs}.json").read_text())["entries"]) < 10


def test_a_closed_pipe_and_text_that_is_not_utf_8_lose_nothing(cli, kernel, tmp_path):
    kernel("x.strides > (4,) and x.ndim == 1", "raise RuntimeError(os.fsdecode(b'caf\\xe9'))")
    folder = os.fsdecode(b"caf\xe9")
    command = [sys.executable, "-m", "difffuzz", *map(str, RUN), "--max-cases", "300", "--corpus", folder]
    environment = cli.environment("sloppy") | {"PYTHONIOENCODING": "ascii"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [*command, "--json", "r.json", "--junit", "r.xml"], cwd=tmp_path, env=environment, **pipes
    ) as run:
        run.stdout.close()
    (finding,) = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert run.returncode == 1 and "caf" in read(tmp_path / finding["path"]).discrepancy.got


LONG_RUN = ("run", "-b", "numpy", "--op", "add,square", "--dtype", "int8,int16", "--budget", "5m", "--seed", 1)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_findings_and_the_report(cli, tmp_path, number):
    process = cli.start(*LONG_RUN, "--json", "run.json", faults="saturate")
    next(line for line in process.stderr if "saturates" in line)
    process.send_signal(number)
    process.communicate()
    assert process.returncode == 128 + number
    findings = json.loads((tmp_path / "run.json").read_text())["findings"]
    assert "saturates" in [read(tmp_path / each["path"]).cause for each in findings]


def test_kill_9_keeps_what_was_reported_and_leaves_no_worker_not_even_a_hung_one(cli, tmp_path):
    process = cli.start(*LONG_RUN, "-j", 1, faults="saturate")
    next(line for line in process.stderr if "saturates" in line)
    process.kill()
    process.communicate()
    corpus = open_corpus(tmp_path / "corpus")
    assert not corpus.damaged and "saturates" in {entry.cause for entry in corpus.entries.values()}

    (tmp_path / "hanging").unlink(missing_ok=True)
    process = cli.start(*LONG_RUN, "--corpus", "other", faults="hang")
    until((tmp_path / "hanging").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert len(family) >= 3
    until(lambda: not any(map(alive, family)))


@pytest.mark.slow
def test_two_runs_write_one_corpus_at_once(cli, tmp_path):
    words = ("run", "-b", "numpy", "--op", "add,subtract", "--dtype", "int8,f32", "--max-cases", 3000, "-j", 1)
    runs = [cli.start(*words, "--seed", seed, "--json", "-", faults="saturate,swap") for seed in (1, 2)]
    found = [{each["id"] for each in json.loads(run.communicate()[0])["findings"]} for run in runs]
    corpus = open_corpus(tmp_path / "corpus")
    assert found[0] & found[1] and set(corpus.entries) == found[0] | found[1] and not corpus.damaged


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_on_a_full_disk_is_a_clear_error(cli):
    done = cli("show", "--json", "/dev/full")
    assert (done.returncode, "/dev/full: No space left" in done.stderr) == (2, True)


def test_running_out_of_memory_is_no_crash(cli):
    words = ("run", "-b", "numpy", "--op", "sin", "--dtype", "int32", "--max-cases", 400, "--seed", 1, "-j", 1)
    code, report = cli.report(*words, faults="starve")
    assert (code, report["findings"]) == (0, [])
    assert any("lack of memory" in each["reason"] for each in report["skips"])


def test_a_run_does_not_shrink_a_slow_call(cli):
    words = "run", "-b", "numpy", "--op", "hypot", "--dtype", "float32", "--max-cases", 1, "--seed", 1
    said = cli(*words, faults="dawdles").stdout
    assert "a hang suspect was only slow" in said and "Open findings: 0" in said
