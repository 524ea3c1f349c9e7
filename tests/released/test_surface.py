"""Programs that worked with a release keep working."""

import json
from pathlib import Path

import pytest

from tests.released import surface

FOLDER = Path(__file__).parent
RELEASED = json.loads((FOLDER / "surface.json").read_text())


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
