"""Programs that worked with a release keep working."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from difffuzz.config.settings import Project, Settings
from tests.conftest import PAIRS, ROOT
from tests.released import surface

FOLDER = Path(__file__).parent
RELEASED = json.loads((FOLDER / "surface.json").read_text())
CHANGED = {"difffuzz.assert_correct: keyword_only got = null"}  # On purpose. The changelog has the upgrade step.


@pytest.mark.parametrize("part", ["arguments", "results", "flags", "settings"])
def test_nothing_public_is_gone_or_newly_required(part):
    now = getattr(surface, part)()
    assert sorted(set(RELEASED[part]) - set(now) - CHANGED) == []
    owners = {line.split()[0] for line in RELEASED[part]}
    added = [line for line in now if line not in RELEASED[part] and line.split()[0] in owners]
    assert [line for line in added if "require" in line] == []


def test_no_json_field_is_gone(cli):
    now = surface.json_fields(lambda *words: cli.report(*words, faults="saturate")[1], surface.REPORTS)
    assert sorted(set(RELEASED["json"]) - set(now)) == []


@pytest.mark.slow
def test_no_json_field_of_a_pair_of_opinfo_or_of_several_backends_is_gone(cli, tmp_path):
    shutil.copytree(PAIRS, tmp_path, dirs_exist_ok=True)
    now = surface.json_fields(lambda *words: cli.report(*words, codes=(0, 1, 3))[1], surface.SLOW_REPORTS)
    assert sorted(set(RELEASED["slow json"]) - set(now)) == []


def test_no_file_or_json_field_of_a_night_is_gone(cli, tmp_path):
    now = surface.nights(lambda *words: cli(*words, faults="saturate"), tmp_path)
    assert sorted(set(RELEASED["nights"]) - set(now)) == []


def test_the_action_keeps_its_inputs():
    assert set(RELEASED["action"]) <= set(surface.action_inputs((ROOT / "action.yml").read_text()))


def test_a_policy_may_still_name_each_documented_behaviour():
    names = ("saturates", "subnormals-flushed", "narrow-accumulator", "scalar-wrapped", "imaginary-part-dropped")
    names += ("operands-swapped", "signed-zero")
    table = {"policies": [{"backend": "mine", "reason": "Meant.", "behaviour": name} for name in names]}
    made = Project(msgspec.convert(table, Settings)).policies[-len(names) :]
    assert [each.name for each in made] == [f"{name}-{number}" for number, name in enumerate(names, 1)]


def test_operators_keep_their_names_families_and_parameters(cli):
    assert sorted(set(RELEASED["operators"]) - set(surface.operators(cli.report("ops", "-b", "numpy")[1]))) == []
