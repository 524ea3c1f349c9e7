"""Ids that a release gave stay the same, as users' accepted entries depend on them."""

import itertools
from pathlib import Path

from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.identity import policy_id
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.subject import subject_of
from tests.conftest import FIXTURE

FOLDER = Path(__file__).parent
VARIANTS = [
    "".join(words)
    for n in range(5)
    for words in itertools.product((" regressed", " worse", " another cause"), repeat=n)
]


def test_every_released_id_is_shipped_and_follows_from_its_entry():
    released = (FOLDER / "ids.txt").read_text().split()
    assert len(released) == 632
    entries = open_corpus(SHIPPED).entries
    for entry in (*(entries[key] for key in released), *open_corpus(FIXTURE).entries.values()):
        if entry.status == "policy":
            assert entry.id == policy_id(entry.discrepancy.policy, entry.backend)
        else:
            identity = subject_of(entry.case).identity(entry.backend, restore(entry.case, BUILT_IN), entry.discrepancy)
            assert entry.id in (identity._replace(variant=each).id for each in VARIANTS)
