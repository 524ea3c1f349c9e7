"""Corpora that a release wrote keep working."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from difffuzz.findings.codec import encode
from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.stored import restore, store
from difffuzz.operators.catalogue import BUILT_IN
from tests.conftest import FIXTURE
from tests.released import format1, surface


def test_format_2_opens_whole():
    entries = open_corpus(Path(FIXTURE.parent, "corpus-format-2")).entries.values()
    assert sorted((each.repeats, each.rate < 1, len(each.case.earlier)) for each in entries) == [
        ("after-earlier-calls", False, 1),
        ("flaky", True, 0),
    ]


def test_the_corpus_that_format_1_wrote_opens_whole(cli, corpus):
    entries = open_corpus(corpus).entries
    assert len(entries) == len(list(corpus.iterdir()))
    assert {entry.status for entry in entries.values()} == {"open", "accepted", "policy"}
    planted = [key for key, entry in entries.items() if entry.backend == "numpy"]
    _, report = cli.report("replay", *planted, faults="saturate,spill,stale,crash,picky")
    assert {each["result"] for each in report["entries"]} == {"reproduces"}


def as_released(text):
    """The first release ignores a field that it does not know. That is safe for these, as its case stays."""
    fields = {key: value for key, value in json.loads(text).items() if key not in ("extent", "scope", "releases")}
    return msgspec.convert(fields, format1.Entry)


def test_format_1_is_read_whole_and_written_as_it_was():
    for corpus in map(open_corpus, (SHIPPED, FIXTURE)):
        assert corpus.entries and not corpus.damaged
        for key, entry in corpus.entries.items():
            if json.loads(corpus.paths[key].read_bytes())["format"] > 1:
                continue
            saved = as_released(corpus.paths[key].read_bytes())
            assert as_released(encode(entry)) == saved
            again = replace(entry, case=store(restore(entry.case, BUILT_IN)))
            assert as_released(encode(again)) == saved


def test_a_run_writes_what_the_first_release_can_read(cli, tmp_path):
    cli(*surface.REPORTS["run"], faults="saturate")
    written = [as_released(path.read_bytes()) for path in tmp_path.glob("corpus/*.json")]
    assert {entry.status for entry in written} == {"open", "policy"}


def test_format_3_is_read_whole_and_still_replays(cli, compare, tmp_path):
    corpus = open_corpus(shutil.copytree(FIXTURE.with_name("corpus-format-3"), tmp_path / "corpus"))
    assert corpus.entries and not corpus.damaged
    assert all(json.loads(encode(e)) == json.loads(corpus.paths[k].read_bytes()) for k, e in corpus.entries.items())
    ids = {each["id"] for each in compare("in_numpy.py", "--kernel", "drops_the_tail")[1]["findings"]}
    replayed = cli.report("replay", "-b", "in_numpy.py:kernel=drops_the_tail")[1]["entries"]
    assert {each["id"] for each in replayed if each["result"] == "reproduces"} == ids | set(corpus.entries)
    (entry,) = corpus.entries.values()
    # On any other version its scope is not measured, and so the same bug may be found beside it.
    assert ids == {entry.id} if entry.answers[0].version == np.__version__ else all(x.startswith(entry.id) for x in ids)
