"""Whole runs against planted faults: found, named, shrunk, saved, replayed, and proved by a script."""

import json
import platform

import pytest

QUICK = ("-b", "numpy", "--seed", 1, "--jobs", 1)


@pytest.mark.parametrize(
    "fault, op, dtype, kind, cause, elements",
    [
        ("saturate", "add", "int8", "overflow", "saturates", 1),
        ("swap", "subtract", "float32", "value", "operands-swapped", 1),
        ("sloppy", "exp", "float32", "precision", "formula", 1),
        ("bad_tail", "cos", "float32", "value", "position", 33),
        ("spill", "maximum", "float32", "memory", "layout", 2),
        ("picky", "hypot", "float32", "error", "layout", 4),
        ("narrow", "sqrt", "float64", "dtype", "unknown", 1),
        ("stale", "tan", "float32", "value", "earlier-calls", 1),
        ("crash", "negative", "int32", "crash", "unknown", 1),
        pytest.param("hang", "square", "int16", "hang", "integer-minimum", 1, marks=pytest.mark.slow),
    ],
)
def test_a_planted_fault(cli, fault, op, dtype, kind, cause, elements):
    code, report = cli.report("run", *QUICK, "--op", op, "--dtype", dtype, "--max-cases", 600, faults=fault)
    finding = next(each for each in report["findings"] if each["kind"] == kind)
    assert (code, finding["op"], finding["cause"], finding["new"]) == (1, op, cause, True)
    assert finding["elements"] <= elements
    assert report["backends"][0]["cases"] > 0

    for faults, expected in ((fault, (1, "reproduces")), ("", (0, "fixed"))):
        code, replayed = cli.report("replay", finding["id"], faults=faults)
        assert (code, replayed["entries"][0]["result"]) == expected

    script = cli("show", finding["id"], "--script").stdout.replace("later(10,", "later(1,")
    assert "difffuzz" not in script and platform.machine() in script.splitlines()[0]
    assert cli.python(script, faults=fault).returncode != 0
    assert cli.python(script).returncode == 0


def test_a_sound_backend_is_quiet_and_leaves_only_its_corpus(cli, tmp_path):
    code, report = cli.report(
        "run", *QUICK, "--op", "add,exp,sum,matmul,sort", "--dtype", "f32,i32", "--max-cases", 3000
    )
    assert (code, report["findings"]) == (0, [])
    (numpy,) = report["backends"]
    assert 3000 - numpy["skipped"] <= numpy["cases"] - numpy["rearranged"] <= 3000
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_a_seed_repeats_its_cases(cli):
    def coverage(seed):
        words = "run", "-b", "numpy", "-j", 1, "--op", "floor,sum", "--seed", seed, "--max-cases", 150
        return cli.report(*words, codes=(0, 3))[1]["coverage"]

    assert coverage(5) == coverage(5) != coverage(6)


def test_an_accepted_entry_covers_its_own_error_and_not_a_larger_one(cli, tmp_path, monkeypatch):
    words = ("run", *QUICK, "--op", "exp", "--dtype", "float32", "--max-cases", 30)
    cli(*words, faults="sloppy")
    assert cli("accept", "--all", "--reason", "a fast exp").returncode == 0
    saved = {path: path.read_bytes() for path in (tmp_path / "corpus").iterdir()}
    code, report = cli.report(*words, faults="sloppy")
    assert (code, {(each["status"], each["new"]) for each in report["findings"]}) == (0, {("accepted", False)})

    monkeypatch.setenv("SLOPPINESS", str(2**-11))
    assert cli(*words, faults="sloppy").returncode == 1
    assert "changed" in cli("replay", faults="sloppy").stdout
    assert all(path.read_bytes() == before for path, before in saved.items())


@pytest.mark.slow
def test_an_entry_excuses_nothing_from_the_version_that_fixed_it(cli):
    words = ("run", *QUICK, "--op", "add", "--dtype", "int8", "--max-cases", 30)
    cli(*words, faults="saturate")
    cli("accept", "--all", "--reason", "upstream knows", "--fixed-in", "99.0")
    assert cli(*words, faults="saturate").returncode == 0
    cli("accept", *(each["id"] for each in cli.report("show")[1]["entries"]), "--reason", "old", "--fixed-in", "1.0")
    assert cli(*words, faults="saturate").returncode == 1


def test_a_policy_is_counted_and_kept_and_open_only_when_strict(cli, tmp_path):
    words = ("run", *QUICK, "--op", "reciprocal", "--dtype", "int32", "--max-cases", 100)
    code, report = cli.report(*words)
    assert (code, report["findings"], report["policies"][0]["name"]) == (0, [], "integer-reciprocal")
    assert [json.loads(path.read_text())["status"] for path in (tmp_path / "corpus").iterdir()] == ["policy"]
    assert [cli(*each).returncode for each in ((*words, "--strict"), ["replay"], ["replay", "--strict"])] == [1, 0, 1]


def test_the_default_backends_are_judged_and_absent_ones_named(cli):
    _, report = cli.report("run", "--op", "multiply", "--dtype", "float64", "--max-cases", 300, "-j", 1, "--seed", 1)
    assert all(each["cases"] for each in report["backends"])
    names = [each["name"] for each in report["backends"] + report["absent"]]
    assert sorted(names) == ["jax", "jax:gpu", "numpy", "torch", "torch:cuda"]


def test_a_chain_that_fails_for_one_call_is_that_calls_finding(cli):
    _, report = cli.report("run", *QUICK, "--op", "chain", "--dtype", "int8", "--max-cases", 1000, faults="saturate")
    assert {each["op"] for each in report["findings"]} == {"add"}


def test_a_sweep_measures_every_input_and_saves_what_is_over_budget(cli):
    _, report = cli.report("sweep", "sqrt", "add", "--dtype", "float16,int8", "-b", "numpy", "--samples", 70_000)
    results = {(each["op"], each["dtype"]): each for each in report["results"]}
    assert (results["sqrt", "float16"]["inputs"], results["add", "int8"]["inputs"]) == (2**16, 2**16)
    assert 0.49 < results["sqrt", "float16"]["max_ulp"] <= 0.5
    assert (results["add", "float16"]["exhaustive"], results["add", "float16"]["correctly_rounded"]) == (False, 1)

    code, report = cli.report("sweep", "exp", "--dtype", "f32", "--range", -1.01, -1, "-b", "numpy", faults="sloppy")
    (result,) = report["results"]
    assert (code, result["inputs"], report["findings"][0]["kind"]) == (1, int(0.01 * 2**23) + 1, "precision")
    assert 90 < result["max_ulp"] < 100 and -1.01 <= result["at"] <= -1


def test_each_run_has_a_fresh_seed_after_loading_definitions(cli, tmp_path):
    (tmp_path / "mine.py").touch()
    (tmp_path / "pyproject.toml").write_text('[tool.difffuzz]\ndefinitions = "mine.py"\n')
    short = "run", "-b", "numpy", "--op", "negative", "--max-cases", 1, "-j", 1
    assert cli.report(*short)[1]["seed"] != cli.report(*short)[1]["seed"]


COPYING_VIEW = """
import difffuzz, numpy as np
from difffuzz.backends.adapters.numpy import view

def copied(base, shape, strides, offset):
    x = view(base, shape, strides, offset)
    return x.copy() if min(strides, default=0) < 0 else x

def mine(x):
    if np.ndim(x) > 5:
        raise NotImplementedError("too many axes")
    return np.abs(x) + (np.size(x) > 4096 and {fault})

adapter = difffuzz.Adapter(
    name="mine", version="1", load="{{data}}", calls={{"abs": "mine({{0}})"}}, dtypes=["float32"], operators=False,
    view="copied({{base}}, {{shape}}, {{strides}}, {{offset}})", negative_strides=True,
)
"""


@pytest.mark.parametrize("fault", [False, True])
def test_a_library_that_copies_views_and_allows_few_axes_is_judged_rightly_on_long_arrays(cli, tmp_path, fault):
    (tmp_path / "mine.py").write_text(COPYING_VIEW.format(fault=fault))
    assert cli("run", "-b", "mine.py", "--op", "abs", "--max-cases", 150, "--seed", 1, "-j", 1).returncode == fault
