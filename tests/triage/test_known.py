"""The entries that a job knows of."""

from dataclasses import replace

import pytest

from difffuzz.findings.corpus import open_corpus
from difffuzz.triage.known import COVERED_GROWTH, Known
from tests.conftest import FROZEN

ENTRIES = open_corpus(FROZEN).entries
WRONG = ENTRIES["add-integer-9a0768"]


def imprecise(ulps, **changes):
    failure = replace(WRONG.discrepancy, kind="precision", ulps=ulps)
    return replace(WRONG, kind="precision", discrepancy=failure, **changes)


def test_each_subject_sees_only_its_own_shipped_entries():
    known = Known({}, ENTRIES)
    shares = {name: set(known.shipped_for(name)) for name in ("catalogue", "pair", "opinfo")}
    assert shares["opinfo"] == {"fft-ihfft2-float-611447", "roll-float-1f43cf"}
    assert shares["pair"] == {key for key in ENTRIES if key.startswith("in_")}
    assert shares["catalogue"] == set(ENTRIES) - shares["pair"] - shares["opinfo"]


def test_the_first_entry_of_an_id_is_kept():
    known = Known({}, {})
    assert known.meet(WRONG) is WRONG and known.meet(replace(WRONG, note="later")) is WRONG
    assert not known.is_open_and_made_here(WRONG)
    assert known.add_new(replace(WRONG, note="later")) is WRONG


def test_only_a_much_larger_error_replaces_the_jobs_own_entry():
    known, first = Known({}, {}), imprecise(10)
    assert known.add_new(first) is first and known.is_open_and_made_here(first)
    assert known.add_new(imprecise(10 * COVERED_GROWTH)) is first
    worse = imprecise(10 * COVERED_GROWTH + 1)
    assert known.add_new(worse) is worse and known.entries == {worse.id: worse}


def test_a_larger_error_does_not_replace_an_entry_of_the_corpus():
    saved = imprecise(10)
    known = Known({saved.id: saved}, {})
    assert known.add_new(imprecise(1e6)) is saved


@pytest.mark.parametrize("first", [imprecise(10, status="accepted"), WRONG], ids=["accepted", "no lost precision"])
def test_a_larger_error_replaces_only_an_open_entry_for_lost_precision(first):
    known = Known({}, {})
    known.add_new(first)
    assert known.add_new(imprecise(1e30)) is first
