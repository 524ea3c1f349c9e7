"""Failures that do not repeat at once, and other ways in which a run might wrongly pass."""

import signal

import pytest

from difffuzz.findings.corpus import open_corpus
from tests.e2e.faulty_negative import RUN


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
    in_a_second_worker = "open(f'{os.getpid()}.pid', 'w') and sum(each.endswith('.pid') for each in os.listdir()) > 1"
    kernel("True", f"return (open('studying', 'w'), time.sleep(1), x + 1)[2] if {in_a_second_worker} else x + 1")
    process = cli.start(*RUN, "--budget", "1m", faults="sloppy")
    while not (tmp_path / "studying").exists():
        assert process.poll() is None
    process.send_signal(signal.SIGTERM)
    assert "To do that now: difffuzz shrink -b mine.py" in process.communicate()[0]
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
