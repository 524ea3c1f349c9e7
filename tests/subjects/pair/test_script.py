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
    cli("compare", "pair.py", "--max-cases", 3, "--seed", 1, "-j", 1)
    path = next(tmp_path.glob("corpus/*.json"))
    entry = json.loads(path.read_text())
    entry["case"]["pair"] |= {"file": file, "kernel": "system", "init": '["echo ran > MARKER"]'}
    entry["case"]["calls"][0]["op"] = Path(file).stem
    path.write_text(json.dumps(entry))
    shown = cli("show", entry["id"], "--script")
    assert (shown.returncode, "no Python file of the project" in shown.stderr) == (2 * refused, refused)
    cli.python(shown.stdout)
    assert "MARKER" not in shown.stdout and not (tmp_path / "MARKER").exists()


def test_the_page_says_why_a_pair_outside_the_project_has_no_script(cli, tmp_path):
    (tmp_path.parent / "elsewhere.py").write_text(EDITABLE)
    cli("compare", "../elsewhere.py", "--max-cases", 3, "--seed", 1, "-j", 1)
    cli("report", "--html", "page.html")
    assert "no Python file of the project" in (tmp_path / "page.html").read_text()


def test_a_script_loads_a_pair_that_has_a_standard_modules_name(cli, tmp_path):
    (tmp_path / "os.py").write_text(EDITABLE.replace("from os import system", ""))
    _, report = cli.report("compare", "os.py", "--max-cases", 3, "--seed", 1, "-j", 1)
    assert script_fails(cli, report["findings"][0])


# Each argument has the name of a builtin, of a function of the worker, or of a variable of the script.
AWKWARD = {
    "numpy, nested": """
import numpy as np
def example(): return {"a": np.ones(3, "float32"), "b": [np.arange(3.0)]}, np.ones(3), 2.0
def reference(leaves, iter, View): return leaves["a"] + leaves["b"][0] * iter * View, iter + 1
def kernel(leaves, iter, View): return leaves["a"] - leaves["b"][0] * iter * View, iter + 1
""",
    "numpy, earlier calls": """
import numpy as np
ANSWERS = {}
def example(): return np.arange(5.0), np.ones(5)
def reference(Exception, suppress): return Exception + suppress
def kernel(Exception, suppress): return ANSWERS.setdefault(Exception.shape, Exception + suppress).copy()
""",
    "numpy, a changed input": """
import numpy as np
def example(): return np.arange(5.0), np.ones(5)
def reference(before, Array): return before + Array
def kernel(before, Array): return (before + Array, before.fill(9))[0]
""",
    "torch, gradients": """
import torch
def example(): return [torch.randn(4, requires_grad=True) for _ in range(3)]
def reference(zip, tiled, load): return zip * tiled, load + zip
def kernel(zip, tiled, load): return zip * tiled, load + zip.detach()
""",
    "torch, unwritten memory": """
import torch
def example(): return torch.randn(4), torch.randn(4), torch.randn(4)
def reference(max, overran, widened): return max + overran + widened
def kernel(max, overran, widened): return torch.empty_like(max).add_(max + overran + widened)
""",
    "torch, a class": """
import torch
class Model(torch.nn.Module):
    def __init__(self, mode, sizes, scale):
        super().__init__()
        self.weight, self.step = torch.nn.Parameter(torch.randn(sizes)), getattr(torch, mode)
    def forward(self, input): return self.step(input) * self.weight
class ModelNew(Model):
    def forward(self, input): return self.step(input) + self.weight
def get_inputs(): return [torch.rand(2**20, 2**16)]
def get_init_inputs(): return ["tanh", [1, 2**16], 0.5]
""",
    "jax, gradients": """
import jax, jax.numpy as jnp
def example(): return jnp.arange(1.0, 4), jnp.ones(3)
def reference(compiled, enumerate): return compiled * enumerate
def kernel(compiled, enumerate): return jax.lax.stop_gradient(compiled) * enumerate
""",
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.slow
def test_a_script_stands_alone_whatever_the_arguments_are_called(cli, tmp_path, name):
    (tmp_path / "pair.py").write_text(AWKWARD[name])
    flags = ["--gradient", "compiled"] if name.startswith("jax") else []
    _, report = cli.report("compare", "pair.py", *flags, "--max-cases", 6, "--seed", 1, "-j", 1)
    assert script_fails(cli, next(each for each in report["findings"] if each["cause"] != "seen-once"))
