"""The fuzzing loop of one job."""

import time

import pytest

from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Plan
from difffuzz.campaign.fuzz import Fuzzer
from difffuzz.campaign.source import Source
from difffuzz.campaign.startup import started
from difffuzz.subjects.catalogue.subject import CatalogueSubject


class Idle(Source):
    """Has nothing to send in its three turns."""

    turns = 0

    @property
    def is_exhausted(self):
        return self.turns == 3

    def batches(self):
        while True:
            self.turns += 1
            yield []


def test_a_counted_run_reads_no_clock_for_a_turn_that_sends_nothing(monkeypatch):
    with started(Plan((parse("numpy"),), (), 1, time.monotonic(), None, 10)) as (suspects, _):
        source = Idle(suspects.searched)
        monkeypatch.setattr(CatalogueSubject, "sources", lambda *_: [source])
        list(Fuzzer(suspects).run())
    assert source.searched == pytest.approx(3 * source.batch_seconds)
