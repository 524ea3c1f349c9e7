"""The corpus of upstream bugs that comes with difffuzz."""

from difffuzz.findings.corpus import SHIPPED, open_corpus, shipped
from difffuzz.findings.sameness import has_in_its_scope
from difffuzz.operators.catalogue import BUILT_IN


def test_every_shipped_entry_is_whole_and_accepted_with_a_note():
    corpus = open_corpus(SHIPPED)
    assert corpus.entries and not corpus.damaged
    assert corpus.entries.keys() == shipped().keys()  # Commands read them unchecked.
    assert [key for key, entry in corpus.entries.items() if entry.status != "accepted" or not entry.note] == []


def test_each_shipped_bug_has_a_link_or_says_that_none_was_found():
    notes = {entry.note for entry in open_corpus(SHIPPED).entries.values()}
    assert [note for note in notes if "https://" not in note and not note.endswith("No report found.")] == []


def test_each_shipped_entry_lies_in_its_own_scope():
    entries = open_corpus(SHIPPED).entries.values()
    assert [entry.id for entry in entries if not has_in_its_scope(entry, entry, BUILT_IN)] == []
