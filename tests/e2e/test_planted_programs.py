"""A run finds a planted miscompilation."""

import json
from pathlib import Path

import pytest

MISCOMPILING = Path(__file__).with_name("miscompiling.py")
IN_THE_TRACER = """
import sys

if any("aot_eager" in each or "dynamo" in each for each in sys.orig_argv[4:]) and "-c" in sys.orig_argv:
    import torch

    torch.negative = torch.neg = lambda x: -x + int(torch.compiler.is_compiling())
"""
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


@pytest.mark.slow
def test_a_campaign_finds_a_fault_in_each_kind_of_program(cli):
    words = "--op", "programs", "--dtype", "float32", "--seed", 1, "-j1", "--max-cases", 14_000
    findings = cli.report("run", "-b", MISCOMPILING, *words)[1]["findings"]
    contexts = "dynamic", "parameters", "no-grad", "inference-mode", "autocast", "cond", "while-loop", "scan"
    kinds = {cause: lambda each, cause=cause: each["cause"] == cause for cause in (*contexts, "alias")}
    kinds["made arrays"] = lambda each: "zeros_like" in each["op"]
    kinds["updates"] = lambda each: "slice+" in each["op"] and "slice_scatter" in each["op"]
    kinds["gradients of writes"] = lambda each: each["gradient"] and "setitem" in each["op"]
    found = {kind: next(filter(is_of_it, findings), None) for kind, is_of_it in kinds.items()}
    assert not [kind for kind, each in found.items() if not each]
    assert cli("replay", *(each["id"] for each in found.values()), "-b", "torch").returncode == 0
    for each in map(found.get, ("parameters", "while-loop", "alias", "gradients of writes")):
        script = cli("show", each["id"], "--script", "-b", MISCOMPILING).stdout
        assert "AssertionError" in cli.python(script).stderr, script


DONATING = """
import jax
import difffuzz

def jit(f, real=jax.jit, **options):
    return real((lambda args: f([each + 1 for each in args])) if "donate_argnums" in options else f, **options)

adapter = difffuzz.extend("jax:jit")
jax.jit = jit
"""


@pytest.mark.slow
def test_a_campaign_finds_a_fault_of_donated_buffers(cli, tmp_path):
    (tmp_path / "mine.py").write_text(DONATING)
    words = "run", "-b", "mine.py", "--op", "programs", "--dtype", "int32", "--seed", 1, "-j1", "--max-cases", 500
    assert "donate" in {each["cause"] for each in cli.report(*words)[1]["findings"]}


@pytest.mark.slow
def test_a_failure_is_shrunk_at_the_first_stage_that_has_it(cli, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(IN_THE_TRACER)
    cli.paths.insert(0, tmp_path / "site")
    words = "run", "-b", "torch:aot_eager", "--op", "negative", "--dtype", "int32", "--seed", 1, "-j1"
    finding = cli.report(*words, "--max-cases", 10)[1]["findings"][0]
    assert (finding["backend"], finding["stage"], finding["elements"]) == ("torch:aot_eager", "eager", 1)
    assert cli("replay", finding["id"], "-b", "torch:dynamo").returncode == 1
    assert "backend='aot_eager'" in cli("show", finding["id"], "--script").stdout
