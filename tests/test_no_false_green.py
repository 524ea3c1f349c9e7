"""Failures that do not repeat at once, and other ways in which a run might end in exit 0 though it should not."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import difffuzz
from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Plan, Ready
from difffuzz.campaign.run import Run
from difffuzz.case.dtypes import named
from difffuzz.findings.corpus import Corpus, open_corpus, read
from difffuzz.operators import evaluate
from difffuzz.operators.operands import build_case
from difffuzz.reports import markdown
from tests.conftest import FIXTURE, prelude_for

KERNEL = """
import os, random, time
import difffuzz

calls = []

def f(x):
    calls.append(x)
    if os.environ["FAULTS"] and ({when}):
        {fault}
    return -x

adapter = difffuzz.kernels("numpy", negative=f)
"""
RUN = ("run", "-b", "mine.py", "--op", "negative", "--dtype", "int32", "--seed", 1, "-j", 1)


@pytest.fixture
def kernel(tmp_path):
    return lambda when, fault: (tmp_path / "mine.py").write_text(KERNEL.format(when=when, fault=fault))


@pytest.mark.parametrize(
    "when, fault, kind, repeats, most_earlier",
    [
        ("random.SystemRandom().random() < 0.01", "return x + 1", "value", "flaky", 0),
        ("len(calls) > 300", "os.kill(os.getpid(), 11)", "crash", "after-earlier-calls", 320),
        ("len(calls) > 200", "raise RuntimeError('device lost')", "error", "after-earlier-calls", 220),
        ("any(each.ndim > 5 for each in calls)", "raise RuntimeError('illegal access')", "error", "always", 0),
    ],
    ids=["now and then", "crash after many calls", "error after many calls", "an error that poisons"],
)
@pytest.mark.slow
def test_it_is_found_replayed_and_proved(cli, kernel, tmp_path, when, fault, kind, repeats, most_earlier):
    kernel(when, fault)
    code, report = cli.report(*RUN, "--max-cases", 1200 if repeats == "flaky" else 450, faults="sloppy")
    entry = next(each for each in open_corpus(tmp_path / "corpus").entries.values() if each.kind == kind)
    assert (code, entry.repeats) == (1, repeats) and report["backends"][0]["cases"] > 50
    assert sum(each.times for each in entry.case.earlier) <= most_earlier
    assert 0.002 < entry.rate < 0.05 if repeats == "flaky" else entry.rate == 1
    script = cli("show", entry.id, "--script", "-b", "mine.py").stdout
    for faults, result in ("sloppy", "reproduces"), ("", "fixed"):
        assert cli.report("replay", entry.id, "-b", "mine.py", faults=faults)[1]["entries"][0]["result"] == result
        assert bool(cli.python(script, faults=faults).returncode) == bool(faults)


def test_what_is_seen_only_once_is_saved(cli, kernel):
    kernel("x.size and not os.path.exists('once')", "return open('once', 'w').close() or x + 1")
    code, report = cli.report(*RUN, "--max-cases", 5, faults="sloppy")
    assert code == 1 and "seen-once" in {each["cause"] for each in report["findings"]}


def test_a_suspect_that_the_run_leaves_unshrunk_is_saved(cli, kernel, tmp_path):
    kernel("True", "return x + 1 if len(calls) == 1 else (open('studying', 'w'), time.sleep(1), x + 1)[2]")
    process = cli.start(*RUN, "--budget", "1m", faults="sloppy")
    while not (tmp_path / "studying").exists():
        assert process.poll() is None
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert {each.note[:20] for each in open_corpus(tmp_path / "corpus").entries.values()} == {"Saved as it was seen"}


def test_a_backend_that_refuses_nearly_everything_does_not_pass(cli, kernel, tmp_path):
    kernel("x.size", "raise NotImplementedError")
    code, report = cli.report(*RUN, "--max-cases", 200, "--junit", "r.xml", faults="sloppy")
    assert (code, report["findings"], report["refusing"][0]["answered"]) == (1, [], 0)
    assert "does not pass" in (tmp_path / "r.xml").read_text()


def test_a_fault_of_our_own_is_exit_3_and_the_bug_is_kept(cli, tmp_path):
    source = """
import difffuzz.cli
from difffuzz.campaign import launch
from difffuzz.triage import lab
def broken(*_, **__): raise TypeError("ours")
lab.Lab.examine, launch.run_jobs = broken, lambda work, *_: work[0]()
difffuzz.cli.main("run -b numpy --op add --dtype int8 --max-cases 3 -j 1".split())"""
    done = cli.python(source, faults="saturate")
    assert (done.returncode, "TypeError: ours" in done.stderr) == (3, True)
    assert any((tmp_path / "corpus").glob("add-*.json"))


def test_replay_says_changed_when_the_wrong_value_does(cli, kernel):
    kernel("True", "return x + 10")
    cli(*RUN, "--max-cases", 1, faults="sloppy")
    kernel("True", "return x + 1000")
    assert {each["result"] for each in cli.report("replay", "-b", "mine.py", faults="sloppy")[1]["entries"]} == {
        "changed"
    }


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


ANNOTATED = """
import difffuzz
from numbers import Integral as constexpr
def f(x, BLOCK: constexpr = 16): return x
adapter = difffuzz.kernels("jax", negative=f)
"""


def test_a_script_keeps_annotations_and_device_settings(pool, backend, tmp_path):
    (tmp_path / "mine.py").write_text(ANNOTATED)
    case = build_case("negative", [np.ones(2, "float32")], {}, gradient=1)
    mine = backend(str(tmp_path / "mine.py"))
    prelude = prelude_for(mine, case)
    assert "BLOCK: constexpr" in prelude and "import Integral" in prelude and "'jax_platforms', 'cpu'" in prelude
    assert pool.examine(mine, case).verdict.wrong == 2  # A kernel may have the name that a program would get.
    prelude = prelude_for(backend("torch:cuda"), case)
    assert "allow_tf32 = False" in prelude and "allow_bf16_reduced_precision_reduction = False" in prelude


def test_a_backend_counts_if_any_job_has_it(tmp_path):
    run, gpu, cpu = Run(Plan((), (), 1, 0, None), Corpus(tmp_path)), parse("torch:cuda"), parse("torch")
    events = Ready({}, {"torch:cuda": gpu, "torch": cpu}, {}), Ready({}, {"torch": cpu}, {"torch:cuda": "no memory"})
    list(run.follow(events))
    assert (run.counted, run.absent) == ({"torch", "torch:cuda"}, {})


def test_a_corpus_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    entry = read(next(FIXTURE.glob("add-*")))
    Corpus(tmp_path).add(entry)
    assert list(open_corpus(tmp_path).entries.values()) == [entry] and len(list(tmp_path.iterdir())) == 1


def test_a_narrow_long_double_blames_nobody(monkeypatch):
    monkeypatch.setattr(evaluate, "LONG_UNIT", 2.0**-53)
    with pytest.warns(match="1 undecided"):
        difffuzz.assert_correct("sign", np.array([-5e-324j, 2j]), got=np.array([-1j, 1j]))


def test_a_link_in_markdown_keeps_its_fragment():
    link = "https://example.org/a_b.html#c"
    assert markdown.text(f"# see {link}") == f"&#35; see {link}"


@pytest.mark.parametrize("typed, dtype", [("FP32", "float32"), ("bf16", "bfloat16"), (" torch.long", "int64")])
def test_dtypes_are_named_as_people_type_them(typed, dtype):
    assert named(typed) == dtype


def test_format_2_opens_whole():
    entries = open_corpus(Path(FIXTURE.parent, "corpus-format-2")).entries.values()
    assert sorted((each.repeats, each.rate < 1, len(each.case.earlier)) for each in entries) == [
        ("after-earlier-calls", False, 1),
        ("flaky", True, 0),
    ]
