"""torch's OpInfo, with faults planted in torch. One campaign serves most tests, as OpInfo is slow to import."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Plan
from difffuzz.campaign.fuzz import Fuzzer
from difffuzz.campaign.run import Run
from difffuzz.campaign.startup import started
from difffuzz.campaign.verdict import of_run
from difffuzz.case.dtypes import cast
from difffuzz.case.model import Data, Transform, View, packed_strides
from difffuzz.config.selection import WHOLE, split
from difffuzz.config.settings import Project
from difffuzz.errors import InputError
from difffuzz.findings.codec import decode, encode
from difffuzz.findings.corpus import Corpus, open_corpus
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle.comparison import References
from difffuzz.reports.data import run_json
from difffuzz.reports.script import script_of
from difffuzz.scopes.scope import Scope
from difffuzz.subjects.opinfo import causes
from difffuzz.subjects.opinfo.record import Sample, case_for
from difffuzz.triage.causes import Cause
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.replay import replay_on
from difffuzz.triage.suspect import Suspect
from tests.conftest import shipped_for

PLANTED = """
import os
import torch

def is_broken():
    return not os.path.exists(os.environ["MENDED"])

def fliplr(x, real=torch.fliplr):  # It ignores strides.
    return real(x.as_strided(x.shape, torch.empty(x.shape).stride()) if is_broken() and 0 not in x.stride() else x)

class Radians(torch.autograd.Function):  # Its forward mode is right, and its reverse mode is not.
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x * (torch.pi / 180))
    setup_context = staticmethod(lambda *_: None)
    jvp = staticmethod(lambda _, tangent: tangent * (torch.pi / 180))
    backward = staticmethod(lambda _, cotangent: cotangent * (0.017 if is_broken() else torch.pi / 180))

class Degrees(Radians):  # One element of its gradient is wrong.
    backward = staticmethod(lambda _, cotangent: (cotangent * (torch.pi / 180)).index_fill(0, torch.tensor(3), 1))

def flipud(x):
    raise RuntimeError("false INTERNAL ASSERT FAILED")

def i1e(x):
    return torch.special.i1e(x, out=torch.empty_like(x)).mul_(2 if x.dtype == torch.float16 else 1)

library = torch.library.Library("aten", "IMPL")
library.impl("special_i1e", i1e, "CPU")

def i0e(x):
    return torch.special.i0e(x, out=torch.empty_like(x)).mul_(torch.nan if x.dtype == torch.float16 else 1)

library.impl("special_i0e", i0e, "CPU")

def cosh(x, real=torch.cosh):  # It uses its operand as scratch space.
    result = real(x)
    x.zero_()
    return result

torch.cosh = cosh

def sinc(x, real=torch.sinc):
    if x.dtype != torch.float64:
        raise RuntimeError("not implemented")
    return real(x)

class Triple(torch.autograd.Function):  # It is wrong, and has no forward mode to show that.
    forward = staticmethod(lambda x: x * 3)
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, cotangent: cotangent)

torch.sinc, torch.sinh = sinc, lambda x: Triple.apply(x)

def fails(*_):
    raise IndexError("a fault of our own")

if os.environ.get("OWN_FAULT"):
    from difffuzz.subjects.opinfo.worker import modes
    modes.difference = fails

torch.fliplr, torch.deg2rad = fliplr, lambda x: Radians.apply(x)
torch.flipud, torch.rad2deg = flipud, lambda x: Degrees.apply(x)
"""
OPS = ("opinfo:fliplr", "opinfo:deg2rad", "opinfo:linalg.eigh", "opinfo:where", "opinfo:bernoulli")
TORCH = parse("torch")


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "sitecustomize.py").write_text(PLANTED)
    cells, selection = split(OPS, ("float32", "float64"), BUILT_IN, [TORCH])
    plan = Plan((TORCH,), cells, 1, time.monotonic(), None, 160, selection=selection)
    run = Run(plan, Corpus(folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), os.pathsep)
        patch.setenv("MENDED", str(folder / "mended"))
        with started(plan) as (suspects, ready):
            fuzzer = Fuzzer(suspects)
            list(run.follow([fuzzer.completed(ready), *fuzzer.run()]))
            entries = {e.op: e for e in open_corpus(folder).entries.values() if e.cause != "vmap"}
            yield SimpleNamespace(run=run, lab=suspects.lab, entries=entries, mended=folder / "mended")


def test_planted_faults_are_found_and_sound_operators_pass(campaign):
    report = run_json(campaign.run, of_run(campaign.run))
    assert not campaign.run.tally.faults
    assert {(each["op"], each["backend"], each["transforms"], each["gradient"]) for each in report["findings"]} == {
        ("fliplr", "torch", ("vmap",), 0),  # Its members have strides too.
        ("fliplr", "torch", (), 0),
        ("deg2rad", "torch", ("vjp",), 1),
    }
    assert campaign.entries["fliplr"].cause == "layout" and all(e.elements <= 4 for e in campaign.entries.values())
    judged = {each["op"] for each in report["coverage"] if each["cases"]}
    assert judged == {*report["opinfo"][0]["judged"]} == {"fliplr", "deg2rad", "linalg.eigh", "where"}
    assert report["opinfo"][0]["unjudged"] == [{"op": "bernoulli", "reason": "it is random"}]


def test_replay_and_the_script_fail_until_the_fault_is_mended(campaign):
    lab, entries = campaign.lab, campaign.entries.values()
    scripts = [script_of(entry, lab, ()) for entry in entries]
    assert not any("difffuzz" in each or "_internal" in each for each in scripts)
    assert {replay_on(lab, entry, lab.get(TORCH)).result for entry in entries} == {"reproduces"}
    runs = f"""
import pathlib
for mended in False, True:
    for script in {scripts!r}:
        try:
            exec(script, {{}})
            print("passes")
        except AssertionError as error:
            print(str(error)[:3])
    pathlib.Path({str(campaign.mended)!r}).touch()"""
    try:
        done = subprocess.run([sys.executable, "-c", runs], text=True, capture_output=True)
        assert done.stdout.split() == ["got", "got", "passes", "passes"], done.stderr
        assert {replay_on(lab, entry, lab.get(TORCH)).result for entry in entries} == {"fixed"}
    finally:
        campaign.mended.unlink(missing_ok=True)


@pytest.mark.parametrize("text", ["__import__('os')", "x0); print(1", "x0)(x0", "x0.T", "torch.load", "x9", "**x0"])
def test_an_entry_holds_only_literals(campaign, text):
    stored = json.loads(encode(campaign.entries["fliplr"]))
    stored["case"]["calls"][0]["params"]["arguments"] = text
    with pytest.raises(ValueError, match="literals"):
        decode(json.dumps(stored))


def test_an_entry_calls_only_what_opinfo_has(campaign):
    entry = decode(encode(campaign.entries["fliplr"]).replace('"fliplr"', '"manual_seed"'))
    replayed = replay_on(campaign.lab, entry, campaign.lab.get(TORCH))
    assert replayed.result == "skipped" and "no such operator" in replayed.detail
    with pytest.raises(InputError, match="no such operator"):
        script_of(entry, campaign.lab, ())


def test_a_known_bug_covers_only_what_needs_as_much(campaign):
    entry, backend = campaign.entries["deg2rad"], campaign.lab.get(replace(TORCH, subject="opinfo"))
    case = restore(entry.case, BUILT_IN)

    def covers(known, failure=entry.discrepancy):
        return bool(Known(BUILT_IN, [known]).recognised(backend, case, failure).known)

    assert covers(entry)
    assert not covers(replace(campaign.entries["fliplr"], op="deg2rad"))
    assert not covers(entry, replace(entry.discrepancy, got="nan"))
    assert not covers(replace(entry, scope=Scope(entry.scope.conditions, error=1e-6)))


def test_the_causes_of_shipped_entries_are_still_worded_so():
    assert {words for each in shipped_for("opinfo").values() for words in each.why} <= {
        each.words for each in (*vars(causes).values(), *causes.OF_MODULES.values()) if isinstance(each, Cause)
    }


def planted(campaign, name, dtype, *shape):
    backend = campaign.lab.get(replace(TORCH, subject="opinfo"))
    sample = Sample("x0", (Data(dtype, np.ones(shape, dtype)),), (packed_strides(shape),), (0,), (0,))
    return backend, case_for(next(op for op in backend.ask_or_fail("operators") if op.name == name), sample)


def test_a_call_that_is_its_own_baseline_is_undecided(campaign):
    for dtype, counts in ("float32", (1, 4, 0)), ("float64", (0, 0, 4)):
        backend, case = planted(campaign, "deg2rad", dtype, 4)
        verdict = campaign.lab.judge(backend, References(case), *backend.run(case)).verdict
        assert (verdict.cases, verdict.values, verdict.undecided) == counts


def test_an_internal_assertion_of_a_plain_call_is_a_finding(campaign):
    backend, case = planted(campaign, "flipud", "float32", 2, 2)
    assert [each.kind for each in campaign.lab.examine(backend, case).verdict.discrepancies] == ["error"]


def with_vjp(case, over):
    seed = View(len(case.buffers), (1,), (1,))
    buffers = (*case.buffers, Data("float32", np.ones((1, 1), "float32")))
    return replace(case, buffers=buffers, transforms=(Transform("vjp", (case.inputs[over],), (seed,)),))


def test_one_wrong_element_of_a_long_gradient_is_found(campaign):
    backend, case = planted(campaign, "rad2deg", "float64", 200)
    assert [each.index for each in campaign.lab.examine(backend, with_vjp(case, 0)).verdict.discrepancies] == [(3,)]


@pytest.mark.parametrize(
    "name, dtype, kinds",
    [
        ("special.i1e", "float16", ["value"]),
        ("special.i1e", "float32", []),
        ("special.i0e", "float16", ["special-value"]),
        ("sinc", "float32", ["error"]),
    ],
)
def test_a_kernel_that_fails_in_one_dtype_is_found(campaign, name, dtype, kinds):
    backend, case = planted(campaign, name, dtype, 4)
    assert [each.kind for each in campaign.lab.examine(backend, case).verdict.discrepancies] == kinds


def test_a_write_to_an_operand_is_found_and_its_script_shows_it(campaign):
    backend, case = planted(campaign, "cosh", "float64", 4)
    (failure,) = campaign.lab.examine(backend, case).verdict.discrepancies
    entry = Investigator(campaign.lab, [backend]).investigate(Suspect(backend, case, failure))
    done = subprocess.run([sys.executable, "-c", script_of(entry, campaign.lab, ())], text=True, capture_output=True)
    assert entry.kind == "memory" and "AssertionError: a stray write left 0.0" in done.stderr


def test_an_exception_on_one_input_is_a_refusal(campaign):
    backend, case = planted(campaign, "linalg.inv", "float32", 2, 2)
    outcome, verdict = campaign.lab.examine(backend, case)
    assert outcome.status == "raised" and not verdict.discrepancies


def test_a_derivative_is_not_held_against_itself(campaign):
    backend, case = planted(campaign, "sinh", "float64", 4)
    outcome, verdict = campaign.lab.examine(backend, with_vjp(case, 0))
    assert (outcome.status, verdict.cases) == ("skipped", 0)


@pytest.mark.slow
def test_a_fault_of_our_own_in_the_cross_check_is_not_swallowed(campaign, monkeypatch):
    _, case = planted(campaign, "deg2rad", "float64", 4)
    monkeypatch.setenv("OWN_FAULT", "1")
    with Project().lab() as lab, pytest.raises(AssertionError, match="a fault of our own"):
        lab.examine(lab.get(replace(TORCH, subject="opinfo")), with_vjp(case, 0))


@pytest.mark.parametrize(
    "name, dtype, mode, image, grid",
    [
        ("grid_sampler_2d", "bfloat16", "2, 1", np.ones((1, 1, 4, 1)), [-0.21972656, 1.6484375]),
        ("grid_sampler_3d", "float16", "0, 2", -np.eye(3, 1).reshape(1, 1, 3, 1, 1), [0.929, -2.227, -0.0002153]),
    ],
)
def test_half_coordinates_may_round_as_one_does(campaign, name, dtype, mode, image, grid):
    backend = campaign.lab.get(replace(TORCH, subject="opinfo"))
    operands = tuple(Data(dtype, cast(x, dtype)) for x in (image, np.reshape(grid, (1,) * (image.ndim - 1) + (-1,))))
    strides = tuple(packed_strides(each.values.shape) for each in operands)
    sample = Sample(f"x0, x1, {mode}, True", operands, strides, (0, 1), (0, 1))
    case = case_for(next(op for op in backend.ask_or_fail("operators") if op.name == name), sample)
    outcome, verdict = campaign.lab.examine(backend, with_vjp(case, 1), precise=True)
    assert outcome.status == "returned" and not verdict.discrepancies


def test_no_shipped_entry_covers_a_plain_call_that_is_always_wrong():
    plain = [each for each in shipped_for("opinfo").values() if not (each.why or each.transforms)]
    assert [each.id for each in plain if each.dtype not in ("float16", "bfloat16") and each.backend == "torch"] == []


@pytest.mark.slow
def test_without_opinfo_the_run_says_so_and_takes_the_catalogue(cli, tmp_path, monkeypatch):
    (tmp_path / "expecttest.py").write_text("raise ImportError('No module named expecttest')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    done = cli(
        "run", "-b", "torch", "--op", "opinfo", "--dtype", "bool", "--max-cases", 5, "--seed", 1, "-j", 1, "--json", "-"
    )
    report = json.loads(done.stdout)
    assert done.returncode == 3 and report["backends"][0]["cases"] and not report["opinfo"]
    assert "cannot be read" in report["absent"][0]["reason"] and "`opinfo` extra" in done.stderr


def test_names_go_to_the_catalogue_first():
    def chosen(*ops, backend=TORCH):
        cells, selection = split(ops, (), BUILT_IN, [backend])
        return len({op for op, _ in cells}), selection.names.get("opinfo", [])

    assert chosen("all") == (len(BUILT_IN) + 1, [WHOLE]) and chosen("opinfo") == (0, [WHOLE])
    assert chosen("all", "any") == (2, []) and chosen("linalg.det", "linalg.ldl_solve") == (1, ["linalg.ldl_solve"])
    with pytest.raises(InputError, match="needs a torch backend"):
        chosen("opinfo", backend=parse("numpy"))


@pytest.mark.parametrize(
    "name, arguments, values",
    [
        ("linalg.eig", "x0", np.full((3, 3), 0.2845539, "float32")),
        ("histc", "x0, min=0, max=0", np.full((5, 9, 5), -3.6924431, "float32")),
        ("fft.ihfft", "x0, dim=-3", np.float64([-np.inf, 1, 6]).reshape(3, 1, 1)),
    ],
)
def test_a_right_result_passes_in_another_layout(campaign, name, arguments, values):
    backend, strides = campaign.lab.get(replace(TORCH, subject="opinfo")), [2 * n for n in packed_strides(values.shape)]
    sample = Sample(arguments, (Data(values.dtype.name, values),), (tuple(strides),), (0,), (0,))
    case = case_for(next(op for op in backend.ask_or_fail("operators") if op.name == name), sample)
    verdict = campaign.lab.examine(backend, case, precise=True).verdict
    assert verdict.values and not verdict.discrepancies


@pytest.mark.parametrize(("last", "is_judged"), [(0.0, False), (1e-3, True)])
def test_the_pseudo_inverse_of_a_matrix_that_rounding_makes_singular_is_undecided(campaign, last, is_judged):
    values = np.tile(np.float32([0.0003141584, -4.8424332e-05, -0.000857381, 0.0007716809]), (4, 1))
    values += last * np.eye(4, dtype="float32")
    backend = campaign.lab.get(replace(TORCH, subject="opinfo"))
    sample = Sample("x0", (Data("float32", values),), (packed_strides(values.shape),), (0,), (0,))
    case = case_for(next(op for op in backend.ask_or_fail("operators") if op.name == "pinverse"), sample)
    verdict = campaign.lab.examine(backend, case, precise=True).verdict
    assert not verdict.discrepancies and bool(verdict.values) == is_judged


@pytest.mark.parametrize(("corner", "status"), [(1.0, "skipped"), (2.0, "returned")])
def test_the_gradient_of_qr_is_judged_only_at_full_rank(campaign, corner, status):
    backend, case = planted(campaign, "linalg.qr", "float64", 2, 3)
    case.buffers[0].values[0, 0] = corner
    outcome, verdict = campaign.lab.examine(backend, with_vjp(case, 0), precise=True)
    assert outcome.status == status and not verdict.discrepancies


@pytest.mark.parametrize(("step", "is_judged"), [(0, False), (1, True)])
def test_the_derivative_of_a_deviation_that_may_round_to_zero_is_undecided(campaign, step, is_judged):
    backend, case = planted(campaign, "masked.std", "float32", 7)
    case.buffers[0].values[0] = 0.1 + step * np.arange(7)
    case = with_vjp(case, 0)
    (measured,) = backend.ask_or_fail("measure", case, 6)
    assert np.isfinite(measured.plain).all() == is_judged
