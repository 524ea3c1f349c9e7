"""strategies/families/ has the families of operators/, and each draw function is in the one that uses it."""

import re
from pathlib import Path

import pytest

from difffuzz.operators.catalogue import FAMILIES
from difffuzz.strategies.families import lookup

FOLDER = Path(lookup.__file__).parent
PACKAGE = "difffuzz.strategies.families."


def draws(family):
    return {op.draw for module in FAMILIES[family] for op in module.OPERATORS}


def home(name):
    function = lookup.draw_function(name)
    return getattr(function, "func", function).__module__.removeprefix(PACKAGE).split(".")[0]


def source(family):
    return "".join(path.read_text() for path in (*FOLDER.glob(f"{family}.py"), *FOLDER.glob(f"{family}/*.py")))


def test_the_families_are_those_of_the_operators():
    names = {path.stem for path in FOLDER.iterdir() if not path.name.startswith(("_", "."))}
    assert names == {*FAMILIES, "common", "lookup"}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_draw_function_is_in_the_family_of_its_operators_unless_several_use_it(family):
    for name in draws(family):
        imported = re.compile(rf"common import .*\b{name}\b")
        users = [each for each in FAMILIES if name in draws(each) or imported.search(source(each))]
        assert home(name) == (family if users == [family] else "common"), name


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_imports_no_other(family):
    assert set(re.findall(r"strategies\.families(?:\.| import )(\w+)", source(family))) <= {family, "common"}
