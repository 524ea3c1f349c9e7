"""Programs and corpora that worked with a release keep working."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from difffuzz.findings.codec import encode
from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.identity import policy_id
from difffuzz.findings.stored import restore, store
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.subject import subject_of
from tests.conftest import FIXTURE
from tests.released import format1, surface

FOLDER = Path(__file__).parent / "released"
RELEASED = json.loads((FOLDER / "surface.json").read_text())
VARIANTS = [
    "".join(words)
    for n in range(5)
    for words in itertools.product((" regressed", " worse", " another cause"), repeat=n)
]


@pytest.mark.parametrize("part", ["arguments", "results", "flags"])
def test_nothing_public_is_gone_or_newly_required(part):
    now = getattr(surface, part)()
    assert sorted(set(RELEASED[part]) - set(now)) == []
    owners = {line.split()[0] for line in RELEASED[part]}
    added = [line for line in now if line not in RELEASED[part] and line.split()[0] in owners]
    assert [line for line in added if "require" in line] == []


def test_no_json_field_is_gone(cli):
    now = surface.json_fields(lambda *words: cli.report(*words, faults="saturate")[1])
    assert sorted(set(RELEASED["json"]) - set(now)) == []


def test_operators_keep_their_names_families_and_parameters(cli):
    assert sorted(set(RELEASED["operators"]) - set(surface.operators(cli.report("ops", "-b", "numpy")[1]))) == []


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


def as_released(text):
    """The first release ignores a field that it does not know. That is safe for these words, and for nothing else."""
    return msgspec.convert({key: value for key, value in json.loads(text).items() if key != "extent"}, format1.Entry)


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
