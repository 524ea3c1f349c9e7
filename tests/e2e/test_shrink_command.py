"""`shrink` studies the entries that a run saved as it saw them."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import open_corpus
from difffuzz.findings.sameness import under_a_free_id
from difffuzz.operators.operands import build_case
from difffuzz.triage.entries import UNSHRUNK, is_unshrunk
from difffuzz.triage.known import Known
from difffuzz.triage.suspect import Suspect
from tests.e2e.test_robustness import WRONG_PAIR


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Save the failures of `negative` on some arrays as a run would that ends at once, and return the corpus."""
    monkeypatch.setenv("FAULTS", "planted")

    def saving(*arrays):
        corpus = open_corpus(tmp_path / "corpus")
        corpus.prepare()
        with Project().lab() as lab:
            backend = lab.get(parse(str(tmp_path / "mine.py")))
            lab.known = Known(lab.catalogue, [each for each in corpus.entries.values() if each.status == "accepted"])
            for case in (build_case("negative", [each], {}) for each in arrays):
                failure = next(each for each in lab.examine(backend, case).verdict.discrepancies if not each.known)
                corpus.add(under_a_free_id(Suspect(backend, case, failure).unstudied().entry(), corpus.entries))
        return corpus

    return saving


@pytest.fixture
def drafts(kernel, save):
    """A corpus with two unshrunk entries of one bug."""
    kernel("(x == 7).any()", "return -x + (x == 7).astype(x.dtype)")
    return save(np.arange(40, dtype="int32"), np.arange(90, dtype="int32"))


def shrink(cli):
    return [
        each["result"] for each in cli.report("shrink", "-b", "mine.py", faults="planted", codes=(0, 3))[1]["entries"]
    ]


def replay(cli, *words):
    return cli("replay", "-b", "mine.py", *words, faults="planted").returncode


def files(corpus):
    return {path.name: path.read_bytes() for path in corpus.folder.iterdir()}


def test_two_sightings_of_one_bug_become_one_small_entry(cli, drafts):
    code, report = cli.report("shrink", "-b", "mine.py", faults="planted")
    (entry,) = open_corpus(drafts.folder).entries.values()
    assert [(each["result"], each["detail"]) for each in report["entries"]] == [
        ("shrunk", entry.id),
        ("merged", entry.id),
    ]
    assert (code, entry.elements, entry.status, is_unshrunk(entry)) == (0, 1, "open", False)
    assert cli("replay", "-b", "mine.py", faults="planted").returncode == 1
    assert cli.report("shrink", "-b", "mine.py", faults="planted") == (0, {"version": 1, "entries": []})


@pytest.mark.parametrize(
    ("words", "faults", "status", "reason"),
    [
        (("-b", "mine.py"), "", "open", "does not fail here"),
        ((), "planted", "open", "name its backend"),
        (("-b", "mine.py"), "planted", "accepted", "would excuse more"),
    ],
)
def test_an_entry_that_cannot_be_studied_stays_as_it_was(cli, drafts, words, faults, status, reason):
    for each in [*drafts.entries.values()]:
        drafts.update(replace(each, status=status))
    before = files(drafts)
    done = cli("shrink", *drafts.entries, *words, faults=faults)
    assert (done.returncode, done.stdout.count(reason), files(drafts)) == (3, 2, before)


@pytest.mark.parametrize(("now", "result"), [("1", "shrunk"), ("np.nan", "left")])
def test_a_new_bug_is_not_taken_for_a_worse_accepted_one_in_the_same_array(cli, kernel, save, now, result):
    kernel("True", "return -x * (1 + 50 * (x > 100)).astype(x.dtype)")
    save(np.float32([500]))
    assert shrink(cli) == ["shrunk"] and cli("accept", "--all", "--reason", "Known.").returncode == 0
    kernel("True", "return -x * (1 + 50 * (x > 100) + (x < -2)).astype(x.dtype)")
    save(np.float32([500, -9, 1]))
    kernel("True", f"return -x * (1 + 50 * (x > 100) + np.where(x < -2, {now}, 0)).astype(x.dtype)")
    assert (shrink(cli), replay(cli)) == ([result], 1)


def test_an_open_entry_that_is_fixed_stands_for_no_other(cli, kernel, save):
    kernel("True", "return -x + 3")
    save(np.float32([5, 6]))
    assert shrink(cli) == ["shrunk"]
    kernel("x.dtype == 'float16'", "return -x + 3")
    save(np.float16([5, 6]))
    assert (shrink(cli), replay(cli)) == (["shrunk"], 1)


def test_a_shrunk_entry_is_at_least_as_severe(cli, kernel, save):
    kernel("True", "return -x * x.dtype.type(1 + 1e-6)")
    corpus = save(np.float32([5, 6]))
    corpus.update(replace(*corpus.entries.values(), severity="high"))
    assert (shrink(cli), replay(cli, "--fail-on", "high")) == (["shrunk"], 1)


def test_an_entry_of_another_folder_is_refused(cli, drafts):
    before = files(drafts)
    done = cli("shrink", "corpus", "--corpus", ".", "-b", "mine.py", faults="planted")
    assert (done.returncode, files(drafts)) == (2, before) and "name its folder with --corpus" in done.stderr


def test_a_pairs_entry_is_left(cli, tmp_path):
    (tmp_path / "pair.py").write_text(WRONG_PAIR)
    cli("compare", "pair.py", "--max-cases", 4, "--seed", 1, "-j", 1)
    corpus = open_corpus(tmp_path / "corpus")
    corpus.update(replace(*corpus.entries.values(), note=UNSHRUNK))
    done = cli("shrink", "-b", "pair.py")
    assert done.returncode == 3 and "only `compare` knows" in done.stdout


def test_a_missing_corpus_of_the_settings_is_refused(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.difffuzz]\ncorpus = "absent"\n')
    done = cli("shrink")
    assert done.returncode == 2 and "there is no corpus" in done.stderr
