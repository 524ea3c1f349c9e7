"""`shrink` studies the entries that a run saved as it saw them."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import open_corpus
from difffuzz.findings.sameness import under_a_free_id
from difffuzz.operators.operands import build_case
from difffuzz.triage.entries import is_unshrunk
from difffuzz.triage.suspect import Suspect


@pytest.fixture
def drafts(kernel, tmp_path, monkeypatch):
    """A corpus with two unshrunk entries of one bug."""
    kernel("(x == 7).any()", "return -x + (x == 7).astype(x.dtype)")
    monkeypatch.setenv("FAULTS", "planted")
    corpus = open_corpus(tmp_path / "corpus")
    corpus.prepare()
    with Project().lab() as lab:
        backend = lab.get(parse(str(tmp_path / "mine.py")))
        for length in 40, 90:
            case = build_case("negative", [np.arange(length, dtype="int32")], {})
            (failure,) = lab.examine(backend, case).verdict.discrepancies
            corpus.add(under_a_free_id(Suspect(backend, case, failure).unstudied().entry(), corpus.entries))
    return corpus


def files(corpus):
    return {path.name: path.read_bytes() for path in corpus.folder.iterdir()}


def test_two_sightings_of_one_bug_become_one_small_entry(cli, drafts):
    code, report = cli.report("shrink", "-b", "mine.py", faults="planted")
    (entry,) = open_corpus(drafts.folder).entries.values()
    assert [(each["result"], each["detail"]) for each in report["entries"]] == [
        ("shrunk", entry.id),
        ("known", entry.id),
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
