"""Signals, kills, full disks, slow machines and damaged files."""

import errno
import json
import os
import signal
import time
import tracemalloc

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from difffuzz.campaign.replay import ENTRIES_PER_JOB, replay_on
from difffuzz.case import text
from difffuzz.case.dtypes import ALL, STORAGE, cast
from difffuzz.errors import InputError
from difffuzz.findings.codec import decode
from difffuzz.findings.corpus import Corpus, open_corpus, read
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case, parse_operand
from tests.conftest import FIXTURE

LONG_RUN = ("run", "-b", "numpy", "--op", "add,square", "--dtype", "int8,int16", "--budget", "5m", "--seed", 1)
ENTRY = json.loads(next(FIXTURE.glob("add-*.json")).read_text())


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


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
    assert read(tmp_path / json.loads((tmp_path / "run.json").read_text())["findings"][0]["path"]).cause == "saturates"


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


def test_a_kill_in_the_middle_of_a_write_leaves_the_old_entry_whole(cli, corpus):
    before = {path: path.read_bytes() for path in corpus.iterdir()}
    source = """
import os, difffuzz.cli
os.fsync = lambda _: os.kill(os.getpid(), 9)
difffuzz.cli.main(["accept", "--all", "--reason", "x"])"""
    assert cli.python(source).returncode == -9
    assert all(path.read_bytes() == saved for path, saved in before.items())
    assert not open_corpus(corpus).damaged


def test_two_runs_write_one_corpus_at_once(cli, tmp_path):
    words = (
        "run",
        "-b",
        "numpy",
        "--op",
        "add,subtract",
        "--dtype",
        "int8,f32",
        "--max-cases",
        300,
        "-j",
        1,
        "--json",
        "-",
    )
    runs = [cli.start(*words, "--seed", seed, faults="saturate,swap") for seed in (1, 2)]
    found = [{each["id"] for each in json.loads(run.communicate()[0])["findings"]} for run in runs]
    corpus = open_corpus(tmp_path / "corpus")
    assert found[0] & found[1] and set(corpus.entries) == found[0] | found[1] and not corpus.damaged


def test_a_full_disk_is_a_clear_error_and_leaves_no_scrap(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"cannot write .*add-.*No space left"):
        Corpus(tmp_path).add(decode(json.dumps(ENTRY)))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_on_a_full_disk_is_a_clear_error(cli):
    done = cli("show", "--json", "/dev/full")
    assert (done.returncode, "/dev/full: No space left" in done.stderr) == (2, True)


def test_running_out_of_memory_is_no_crash(cli):
    words = ("run", "-b", "numpy", "--op", "sin", "--dtype", "int32", "--max-cases", 400, "--seed", 1, "-j", 1)
    code, report = cli.report(*words, faults="starve")
    assert (code, report["findings"]) == (0, [])
    assert any("lack of memory" in each["reason"] for each in report["skips"])


def test_a_worker_that_gets_no_core_is_not_hung(backend):
    numpy, case = backend("numpy"), build_case("negative", [np.ones(3)], {})
    numpy.run(case)
    worker = numpy._worker
    worker.suspend()
    waker = psutil.Popen(["sh", "-c", f"sleep 1; kill -CONT {worker.pid}"])
    assert numpy.run(case, patience=0.2)[0].status == "returned"
    waker.wait()


def test_a_worker_that_seems_to_run_for_ever_is_given_up(backend):
    numpy, case = backend("numpy"), build_case("negative", [np.ones(3)], {})
    numpy.run(case)
    numpy._worker.suspend()  # It neither computes nor sleeps, as a deadlocked process seems on macOS.
    assert numpy.run(case, patience=0.05)[0].status == "hang"


def changed(*path, to):
    entry = json.loads(json.dumps(ENTRY))
    place = entry
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = to
    return json.dumps(entry)


VIEW = ("case", "calls", 0, "args", 0)
DAMAGE = {
    "truncated": (json.dumps(ENTRY)[:200], "truncated"),
    "newer": (changed("format", to=99), "format 99"),
    "outside": (changed(*VIEW, "offset", to=5), "outside its buffer"),
    "backwards": (changed(*VIEW, to={"buffer": 0, "shape": [2], "strides": [-1]}), "outside its buffer"),
    "huge-view": (changed(*VIEW, to={"buffer": 0, "shape": [10**6] * 2, "strides": [0, 0]}), "elements"),
    "huge-buffer": (changed("case", "buffers", 0, "values", to="1*99999999999"), "elements"),
    "bad-number": (changed("case", "buffers", 0, "values", to="one"), "one"),
    "code": (changed("case", "calls", 0, "op", to="__import__('os')"), "unknown operator"),
    "escape": (changed("id", to="../escape"), "plain name"),
    "nested": ("[" * 100_000, ""),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_entry_is_refused_by_name_in_little_memory(tmp_path, name):
    content, reason = DAMAGE[name]
    (tmp_path / f"{name}.json").write_text(content)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{name}.json: .*{reason}"):
        read(tmp_path / f"{name}.json")
    assert tracemalloc.get_traced_memory()[1] < 2**22
    tracemalloc.stop()


def test_a_call_with_a_huge_result_is_refused_before_it_runs(pool, backend):
    tall, wide = ({"buffer": n, "shape": shape, "strides": [0, 0]} for n, shape in enumerate(([10**5, 1], [1, 10**5])))
    for op in ("add", "matmul"):
        entry = decode(changed("case", "calls", 0, to={"op": op, "args": [tall, wide]}))
        replayed = replay_on(pool, entry, backend("numpy"))
        assert replayed.damaged and "elements" in replayed.detail


def test_a_damaged_entry_stops_no_other_and_is_never_overwritten(cli, corpus):
    path = corpus / f"{ENTRY['id']}.json"
    path.write_text("{")
    done = cli("replay", "-b", "numpy")
    assert (done.returncode, path.name in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert done.stdout.count(" numpy") == len(list(corpus.iterdir())) - 1
    words = ("run", "-b", "numpy", "--op", "add", "--dtype", "int8", "--max-cases", 600, "--seed", 1)
    assert ENTRY["id"] in cli(*words, faults="saturate").stdout
    assert path.read_text() == "{"


def test_an_entry_never_chooses_what_runs(cli, corpus, tmp_path):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    for backend in ("trap.py", "array-api:trap", f"numpy@{tmp_path}/trap.py"):
        (corpus / f"{ENTRY['id']}.json").write_text(changed("backend", to=backend))
        assert cli.report("replay", ENTRY["id"])[1]["entries"][0]["result"] == "skipped"
        assert cli("show", ENTRY["id"], "--script").returncode == 2
    assert not (tmp_path / "sprung").exists()


def test_entries_and_settings_load_as_windows_saves_them(cli, corpus, tmp_path):
    before = open_corpus(corpus).entries
    for path in corpus.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert open_corpus(corpus).entries == before
    corpus.rename(tmp_path / "my corpus")
    (tmp_path / "pyproject.toml").write_bytes(b'\xef\xbb\xbf[tool.difffuzz]\r\ncorpus = "my corpus"\r\n')
    assert len(cli.report("show")[1]["entries"]) == len(before)


def test_the_corpus_that_format_1_wrote_opens_whole(cli, corpus):
    entries = open_corpus(corpus).entries
    assert len(entries) == len(list(corpus.iterdir()))
    assert {entry.status for entry in entries.values()} == {"open", "accepted", "policy"}
    planted = [key for key, entry in entries.items() if entry.backend == "numpy"]
    _, report = cli.report("replay", *planted, faults="saturate,spill,stale,crash,picky")
    assert {each["result"] for each in report["entries"]} == {"reproduces"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
)


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


@settings(max_examples=500)
@given(st.sampled_from([*paths(ENTRY)][1:]), JSON)
def test_the_decoder_gives_a_usable_entry_or_a_value_error(path, value):
    try:
        entry = decode(changed(*path, to=value))
    except ValueError:
        return
    case = restore(entry.case, BUILT_IN)
    assert all(case.read(view).shape == (1, *view.shape) for view in case.views)
    assert entry.rank


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from([*"[](),-*:.ej019 ", "nan", "int8:", "f16:", "bool:", "c64:", "True", "9" * 30, "'a'"])
    ).map("".join)
)
def test_the_operand_parser_gives_a_case_or_an_input_error(written):
    try:
        case = build_case("abs", [parse_operand(written)], {})
    except InputError:
        return
    assert case.dtype in ALL


@given(st.sampled_from([dtype for dtype in ALL if dtype != "bool"]), st.binary(min_size=32, max_size=32))
def test_stored_values_keep_their_exact_bits(dtype, raw):
    values = np.frombuffer(raw, STORAGE[dtype]).repeat(2)
    values = cast(values, dtype)
    assert text.decode(text.encode(values, dtype), dtype).tobytes() == values.tobytes()


def test_a_run_does_not_shrink_a_slow_call(cli):
    words = "run", "-b", "numpy", "--op", "hypot", "--dtype", "float32", "--max-cases", 1, "--seed", 1
    said = cli(*words, faults="dawdles").stdout
    assert "a hang suspect was only slow" in said and "Open findings: 0" in said


def test_replay_does_not_take_a_slow_call_for_a_hang(cli, corpus):
    code, report = cli.report("replay", "hypot-float-7ca1b6", faults="dawdles")
    assert (code, report["entries"][0]["result"]) == (0, "fixed")


def test_a_replay_in_several_jobs_gives_the_same_report_under_the_same_settings(cli, corpus, tmp_path):
    for number in range(2 * ENTRIES_PER_JOB):
        (corpus / f"copy-{number}.json").write_text(json.dumps(ENTRY | {"id": f"copy-{number}"}))

    def replayed(jobs):
        return cli.report("replay", "-b", "numpy", "-j", jobs, faults="saturate")[1]["entries"]

    alone = replayed(1)
    assert sum(each["result"] == "reproduces" for each in alone) > 2 * ENTRIES_PER_JOB
    assert replayed(2) == alone
    rule = 'backend = "numpy"\nbehaviour = "saturates"\nreason = "by design"'
    (tmp_path / "pyproject.toml").write_text(f"[[tool.difffuzz.policies]]\n{rule}\n")
    assert {each["result"] for each in replayed(2) if each["id"].startswith("copy")} == {"fixed"}
