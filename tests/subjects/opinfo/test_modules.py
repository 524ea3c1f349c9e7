"""torch's tables of modules and optimisers, with faults planted in torch."""

import json

import pytest

PLANTED = """
import torch

def softsign(self, x):  # A fast path.
    return x / (1 + x.abs()) if torch.is_grad_enabled() else x / (2 + x.abs())

def tanh(self, x):  # The samples of a batch leak into each other.
    return (x + x.mean(0) if x.shape[:1] == (7,) else x).tanh()

torch.nn.Softsign.forward, torch.nn.Tanh.forward = softsign, tanh
torch._foreach_addcdiv_ = lambda *_, **__: None
"""


@pytest.mark.slow
def test_planted_faults_are_found_and_sound_modules_pass(cli, tmp_path):
    (tmp_path / "at_start.py").write_text(PLANTED)
    names = "nn.Softsign", "nn.Tanh", "optim.RMSprop", "nn.BatchNorm1d", "nn.GRUCell"
    words = (
        "--op",
        ",".join(f"opinfo:{each}" for each in names),
        "--dtype",
        "float32",
        "--max-cases",
        260,
        "--seed",
        1,
        "-j1",
    )
    report = cli.report("run", "-b", "torch", *words)[1]
    found = {each["op"]: each for each in report["findings"]}
    assert {*report["modules"][0]["judged"]} == {*names} and found.keys() == {*names[:3]}
    assert found["nn.Softsign"]["cause"] in ("no-grad", "inference-mode")
    assert (found["nn.Tanh"]["cause"], found["optim.RMSprop"]["cause"]) == ("batched", "foreach")
    assert json.loads((tmp_path / found["nn.Tanh"]["path"]).read_text())["format"] == 6
    script = cli("show", found["optim.RMSprop"]["id"], "--script").stdout
    assert "AssertionError" in cli.python(script).stderr
    cli.paths.pop(0)
    assert cli.python(script).returncode == 0
