"""Writing a corpus loses nothing, whatever the file system does."""

import errno
import json
import os

import pytest

from difffuzz.errors import InputError
from difffuzz.findings.codec import decode
from difffuzz.findings.corpus import Corpus, open_corpus, read
from tests.conftest import FIXTURE


def test_a_corpus_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    entry = read(next(FIXTURE.glob("add-*")))
    Corpus(tmp_path).add(entry)
    assert list(open_corpus(tmp_path).entries.values()) == [entry] and len(list(tmp_path.iterdir())) == 1


ENTRY = json.loads(next(FIXTURE.glob("add-*.json")).read_text())


def test_a_kill_in_the_middle_of_a_write_leaves_the_old_entry_whole(cli, corpus):
    before = {path: path.read_bytes() for path in corpus.iterdir()}
    source = """
import os, difffuzz.cli
os.fsync = lambda _: os.kill(os.getpid(), 9)
difffuzz.cli.main(["accept", "--all", "--reason", "x"])"""
    assert cli.python(source).returncode == -9
    assert all(path.read_bytes() == saved for path, saved in before.items())
    assert not open_corpus(corpus).damaged


def test_a_full_disk_is_a_clear_error_and_leaves_no_scrap(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"cannot write .*add-.*No space left"):
        Corpus(tmp_path).add(decode(json.dumps(ENTRY)))
    assert list(tmp_path.iterdir()) == []


def test_an_entry_that_is_asked_for_by_its_id_is_read_alone(corpus):
    whole = open_corpus(corpus).entries
    (corpus / "damaged.json").write_text("{")
    alone = open_corpus(corpus, only=ENTRY["id"])
    assert (alone.entries, alone.damaged) == ({ENTRY["id"]: whole[ENTRY["id"]]}, [])
    (corpus / f"{ENTRY['id']}.json").rename(corpus / "renamed.json")
    for name in ENTRY["id"], ENTRY["group"], "renamed", "damaged":
        opened = open_corpus(corpus, only=name)
        assert (opened.entries, len(opened.damaged)) == (whole, 1)
