"""An operator is in the same family in `operators/` and in each adapter."""

import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import difffuzz
from difffuzz.operators.catalogue import FAMILIES

ADAPTERS = Path(difffuzz.__file__).parent / "backends" / "adapters"
FAMILY_OF = {op.name: family for family, modules in FAMILIES.items() for module in modules for op in module.OPERATORS}
# Run in a process of its own, as only workers import frameworks.
PRINT_SPELT = """
import importlib, json, sys
library, *families = sys.argv[1:]
modules = {family: importlib.import_module(f"difffuzz.backends.adapters.{library}.{family}") for family in families}
print(json.dumps({family: [*each.CALLS, *getattr(each, "COMPOSED", ())] for family, each in modules.items()}))
"""


def test_the_references_of_a_family_are_under_its_name():
    for family, modules in FAMILIES.items():
        assert {module.__name__.split(".")[2] for module in modules} == {family}


@pytest.mark.parametrize("folder", ["numpy", "torch", "jax", "shared"])
def test_an_adapter_has_a_file_for_each_family_and_no_other(folder):
    files = {module.name for module in pkgutil.iter_modules([str(ADAPTERS / folder)])}
    assert files - {"modes", "contexts", "one_file"} == FAMILIES.keys()


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_each_spelling_is_in_the_family_of_its_operator(library):
    spelt = json.loads(subprocess.check_output([sys.executable, "-c", PRINT_SPELT, library, *FAMILIES]))
    assert all(spelt.values())
    assert [(family, op) for family, ops in spelt.items() for op in ops if FAMILY_OF.get(op) != family] == []
