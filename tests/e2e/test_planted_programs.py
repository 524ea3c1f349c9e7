"""A run finds a planted miscompilation."""

import json

import pytest

STAGED = """
from dataclasses import replace
import torch
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import parse

class Lazy(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return args[0] if function is torch.Tensor.clone else function(*args, **kwargs or {})

def without_copies(f):
    def run(*args):
        with Lazy():
            return f(*args)
    return run

stages = {"tracer": "{function}", "optimiser": "without_copies({function})"}
adapter = replace(load_adapter(parse("torch")), name="mine", wrap=stages["optimiser"], stages=stages, transforms="")
"""


@pytest.mark.slow
def test_a_campaign_finds_a_lost_copy_and_names_its_stage(cli, tmp_path):
    (tmp_path / "mine.py").write_text(STAGED)
    words = "run", "-b", "mine.py", "--op", "programs", "--dtype", "int32", "--seed", 1, "-j1", "--max-cases", 6000
    finding = min(cli.report(*words)[1]["findings"], key=lambda each: (each["kind"] != "value", len(each["op"])))
    assert finding["stage"] == "optimiser" and "copy" in finding["op"] and finding["op"].count("+") <= 4
    assert json.loads((tmp_path / finding["path"]).read_text())["format"] == 5
    assert cli("replay", finding["id"], "-b", "mine.py").returncode == 1
    assert cli("replay", finding["id"], "-b", "torch").returncode == 0
    script = cli("show", finding["id"], "--script", "-b", "mine.py").stdout
    assert "tracer is right; optimiser is wrong" in script and "AssertionError" in cli.python(script).stderr
    assert cli.python(script.replace("f = without_copies(f)", "")).returncode == 0
