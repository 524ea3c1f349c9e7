"""A finding's extent, cause and severity, on planted faults."""

import numpy as np
import pytest

import difffuzz
from difffuzz.findings.corpus import shipped
from difffuzz.reports.script import script_of

ADAPTER = """import numpy as np, scipy.special, difffuzz
adapter = difffuzz.Adapter(name="mine", version="1", load="{{data}}", calls={})
"""


@pytest.fixture
def find(tmp_path):
    def found(calls, op, *operands):
        (path := tmp_path / f"mine{len([*tmp_path.glob('*.py')])}.py").write_text(ADAPTER.format(calls))
        (finding,) = difffuzz.check(op, *operands, backends=[str(path)]).findings
        return finding._entry

    return found


@pytest.mark.parametrize(
    ("op", "source", "x", "cause", "severity"),
    [
        ("ndtr", "(1 + scipy.special.erf({0} * 0.5**0.5)) / 2", np.float32([-7]), "cancellation", "low"),
        ("sigmoid", "np.exp({0}) / (1 + np.exp({0}))", np.float32([4000]), "extreme-input", "medium"),
        ("abs", "np.sqrt({0} * {0})", np.float32([1e30]), "intermediate-overflow", "medium"),
        ("max", "np.fmax.reduce({0})", np.float32([1, np.nan]), "nan-input", "high"),
        ("sin", "np.sin({0}) * 1.5", np.float32([1]), "formula", "high"),
        ("exp", "np.exp({0}.astype('f')).astype({0}.dtype)", np.float64([1]), "coarse-in-this-dtype", "medium"),
        ("exp", "np.exp({0}) * (1 + 2**-19)", np.float32([1]), "formula", "low"),
        ("cos", "np.cos({0}) * ({0} != 0)", np.float32([0]), "zero-input", "high"),
        ("log", "np.log(abs({0}))", np.float32([-1]), "formula", "medium"),
        ("sign", "np.sign({0} + {0})", np.int8([100]), "narrow-integers", "medium"),
    ],
)
def test_cause_and_severity(find, op, source, x, cause, severity):
    entry = find({op: source}, op, x)
    assert (entry.cause, entry.severity) == (cause, severity)


def test_the_extent_gives_the_inputs_the_dtypes_and_the_share_of_ordinary_ones(find):
    inputs, dtypes, ordinary = find({"tanh": "np.tanh({0}) * ({0} > -4)"}, "tanh", np.float32([-9])).extent
    assert inputs == "It is wrong for every tried x up to -4."
    assert dtypes == "On these values it fails in float32, float64, float16."
    assert 1 < float(ordinary.partition("%")[0]) < 10


def test_the_extent_gives_a_size(find):
    extent = find({"max": "np.max({0}) + ({0}.size >= 64)"}, "max", np.ones(500, "float32")).extent
    assert "It fails on 64 elements, and is right with 63 in place of 64." in extent


def test_a_composite_joins_the_group_of_the_part_that_fails(find):
    calls = {"matmul": "{0} @ {1} + 1", "linear": "{0} @ {1}.T + 1"}
    groups = {find(calls, op, np.ones((2, 2)), np.ones((2, 2)) * 2).group for op in calls}
    assert len(groups) == 1
    assert find({**calls, "matmul": "{0} @ {1}"}, "linear", np.ones((2, 2)), np.ones((2, 2)) * 2).group not in groups


def test_fail_on_chooses_what_turns_a_run_and_a_replay_red(cli, tmp_path):
    (tmp_path / "mine.py").write_text(ADAPTER.format({"cbrt": "np.cbrt({0}) * (1 + 2**-19)"}))
    words = "run", "-b", "mine.py", "--dtype", "float32", "--max-cases", 30, "--seed", 1, "-j1"
    done = cli(*words, "--fail-on", "HIGH")
    assert done.returncode == 0 and "Open, but milder than high" in done.stdout
    assert [cli("replay", "-b", "mine.py", *flags).returncode for flags in ((), ("--fail-on", "medium"))] == [1, 0]
    (tmp_path / "pyproject.toml").write_text('[tool.difffuzz]\nfail-on = "medium"\n')
    assert [cli(*words, *flags).returncode for flags in ((), ("--fail-on", "low"))] == [0, 1]


def test_a_script_imports_only_what_it_uses(pool):
    text = script_of(shipped()["max-float-ff6b3e"], pool, ())
    assert [line for line in text.splitlines() if "import" in line] == [
        "import jax",
        "import jax.numpy as jnp",
        "import numpy as np",
    ]
