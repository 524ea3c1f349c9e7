"""A pair's script loads the project's own file, and takes no code from an entry."""

import json
import os
from pathlib import Path

import pytest

from tests.subjects.pair.helpers import script_fails

EDITABLE = """
import numpy as np
from os import system
def get_init_inputs(): return ["true"]
def reference(x): return x * 2
def kernel(x): return x * 3
def example(): return np.ones((2, 3), "float32")
"""


@pytest.mark.parametrize(
    ("file", "refused"), [("os.py", True), (os.__file__, True), ("../outside.py", True), ("pair.py", False)]
)
def test_an_edited_entry_puts_no_command_in_its_script(cli, tmp_path, file, refused):
    for path in (tmp_path / "pair.py", tmp_path.parent / "outside.py"):
        path.write_text(EDITABLE)
    cli("compare", "pair.py", "--max-cases", 3, "-j", 1)
    path = next(tmp_path.glob("corpus/*.json"))
    entry = json.loads(path.read_text())
    entry["case"]["pair"] |= {"file": file, "kernel": "system", "init": '["echo ran > MARKER"]'}
    entry["case"]["calls"][0]["op"] = Path(file).stem
    path.write_text(json.dumps(entry))
    shown = cli("show", entry["id"], "--script")
    assert (shown.returncode, "no Python file of the project" in shown.stderr) == (2 * refused, refused)
    cli.python(shown.stdout)
    assert "MARKER" not in shown.stdout and not (tmp_path / "MARKER").exists()


def test_a_script_loads_a_pair_that_has_a_standard_modules_name(cli, tmp_path):
    (tmp_path / "os.py").write_text(EDITABLE.replace("from os import system", ""))
    _, report = cli.report("compare", "os.py", "--max-cases", 3, "-j", 1)
    assert script_fails(cli, report["findings"][0])
