"""Writing a corpus loses nothing, whatever the file system does."""

import errno
import json
import os
from dataclasses import replace

import pytest

from difffuzz.errors import InputError
from difffuzz.findings.codec import decode
from difffuzz.findings.corpus import Corpus, open_corpus, read
from difffuzz.scopes.scope import Condition, Scope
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


def with_scope(dtype, status="open"):
    """Return one of several bugs under one id."""
    entry = read(next(FIXTURE.glob("add-*")))
    scope = Scope((Condition("dtype", one_of=tuple(dtype.split())),), 0.5)
    return replace(entry, status=status, scope=scope, discrepancy=replace(entry.discrepancy, got=str(len(dtype))))


def saved(folder, *entries):
    corpus = Corpus(folder)
    corpus.prepare()
    for entry in entries:
        corpus.add(entry)
    return corpus


def test_two_folders_with_different_bugs_under_one_id_give_both(tmp_path):
    first, second = with_scope("float32"), with_scope("complex64", "accepted")
    folders = [str(saved(tmp_path / name, entry).folder) for name, entry in zip("abc", (first, second, first))]
    chosen = Corpus(tmp_path).select(folders)
    assert [each.status for each in chosen] == ["open", "accepted"] and chosen[0].id != chosen[1].id


def test_two_runs_that_share_a_corpus_keep_each_bug_once(tmp_path):
    kept = [Corpus(tmp_path).keep(with_scope(dtype)) for dtype in ("float32", "complex64") * 2]
    assert kept[:2] == kept[2:] == sorted(open_corpus(tmp_path).entries.values(), key=lambda each: each.id)


def test_a_merge_accepts_an_open_bug_only_for_one_of_the_same_scope(tmp_path):
    wide = with_scope("int8 int16")
    narrow = replace(wide, status="accepted", scope=with_scope("int8").scope)
    corpus, other = saved(tmp_path / "wide", wide), saved(tmp_path / "narrow", narrow)
    assert [len(corpus.absorb(other)) for _ in range(2)] == [1, 0] and corpus.entries[wide.id] == wide
    assert not corpus.absorb(saved(tmp_path / "same", replace(wide, status="accepted")))
    assert corpus.entries[wide.id].status == "accepted"
