"""A run finds a planted miscompilation."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import difffuzz
from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Hit, Plan
from difffuzz.campaign.fuzz import Fuzzer
from difffuzz.campaign.startup import started
from difffuzz.campaign.tally import STAGE, Tally
from difffuzz.case.contexts import CONTEXTS
from difffuzz.config.selection import cells
from difffuzz.findings.codec import decode, encode
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.reports.script import script_of
from difffuzz.subject import subject_named
from difffuzz.triage.replay import replay_on

MISCOMPILING = Path(__file__).with_name("miscompiling.py")
IN_THE_TRACER = """
import sys

if "-c" in sys.orig_argv and "torch" in sys.orig_argv:
    from torch._dynamo.output_graph import OutputGraph
    import torch

    def call_user_compiler(self, module, *rest, real=OutputGraph.call_user_compiler):
        for node in module.graph.nodes:
            node.target = torch.abs if node.target in (torch.neg, torch.negative) else node.target
        module.recompile()
        return real(self, module, *rest)

    OutputGraph.call_user_compiler = call_user_compiler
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


def kind_of(case, failure):
    """Name the one new kind of program that a case is, or return None."""
    ops = case.op.split("+")
    kinds = [*case.contexts, *["alias"] * bool(failure.side_effect), *["made"] * ("zeros_like" in ops)]
    kinds += ["update"] * ({"slice", "slice_scatter"} <= {*ops}) + ["written gradient"] * (case.writes * case.gradient)
    return kinds[0] if len(kinds) == 1 else None


@pytest.mark.slow
def test_a_campaign_finds_a_fault_in_each_kind_of_program(cli, monkeypatch):
    """Each fault spoils many programs, so only the first suspects of each kind are studied."""
    wanted, found = {*CONTEXTS, "alias", "made", "update", "written gradient"} - {"donate"}, {}
    spec, programs = parse(str(MISCOMPILING)), cells(["programs"], ["float32"], BUILT_IN)
    with started(Plan((spec,), programs, 1, time.monotonic(), None, 40_000)) as (suspects, _):
        follow = suspects.follow

        def first_of_each_kind(met, *rest):
            return follow([x for x in met if kind_of(x.case, x.failure) in wanted - found.keys()][:1], *rest)

        monkeypatch.setattr(suspects, "follow", first_of_each_kind)
        for hit in (each for each in Fuzzer(suspects).run() if isinstance(each, Hit)):
            found[kind_of(restore(hit.entry.case, BUILT_IN), hit.entry.discrepancy)] = decode(encode(hit.entry))
            if wanted <= found.keys():
                break
        assert not wanted - found.keys() and not suspects.tally.faults
        for entry in map(found.get, wanted):
            assert replay_on(suspects.lab, entry, suspects.lab.get(spec)).result == "reproduces"
            assert replay_on(suspects.lab, entry, suspects.lab.get(parse("torch"))).result == "fixed"
        for entry in map(found.get, ("parameters", "while_loop", "alias", "written gradient")):
            assert "AssertionError" in cli.python(script := script_of(entry, suspects.lab, [spec])).stderr, script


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
    (tmp_path / "at_start.py").write_text(IN_THE_TRACER)
    words = "run", "-b", "torch:aot_eager", "--op", "negative", "--dtype", "int32", "--seed", 1, "-j1"
    finding = cli.report(*words, "--max-cases", 80)[1]["findings"][0]
    assert (finding["backend"], finding["stage"], finding["elements"]) == ("torch:aot_eager", "eager", 1)
    assert cli("replay", finding["id"], "-b", "torch:dynamo").returncode == 1
    assert "backend='aot_eager'" in cli("show", finding["id"], "--script").stdout


def test_the_early_stages_alone_earn_no_pass():
    tally, doubts = Tally(), subject_named("catalogue").doubts
    tally.tried["torch:compile", STAGE, "eager", False] += 1
    assert len([*doubts(run := SimpleNamespace(tally=tally, counted={"torch:compile"}))]) == 1
    tally.tried["torch:compile", STAGE, "", False] += 1
    assert not [*doubts(run)]


REFUSING = """
from dataclasses import replace
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import parse

def refusing(f):
    def run(*args):
        raise NotImplementedError("not in this stage")
    return run

def doubling(f):
    return lambda *args: f(*args) * 2

stages = {"tracer": "refusing({function})", "optimiser": "doubling({function})"}
adapter = replace(load_adapter(parse("numpy")), name="mine", wrap=stages["optimiser"], stages=stages)
"""


def test_a_stage_that_refuses_a_call_is_not_blamed_for_a_later_ones_wrong_value(tmp_path):
    (tmp_path / "mine.py").write_text(REFUSING)
    (finding,) = difffuzz.check("negative", np.float32([1]), backends=[str(tmp_path / "mine.py")]).findings
    assert finding._entry.stage == "optimiser"
