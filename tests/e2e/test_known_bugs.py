"""An accepted finding excuses its own bug, on any seed, and no other."""

import json

import pytest

ADAPTER = """
import difffuzz, numpy as np
def wrong_if(x, y):
    return (y * 2 + 1 if {when} else y).astype(x.dtype)
calls = {{op: f"wrong_if({{{{0}}}}, np.{{op}}({{{{0}}}}))" for op in ("sin", "cos")}}
adapter = difffuzz.Adapter(name="mine", version="{version}", load="{{data}}", calls=calls)
"""
PAIR = """
import numpy as np
def reference(x): return x * 2
def kernel(x): return {}
def example(): return np.random.default_rng(0).standard_normal((8, 64))
"""
SMALL, LARGE = "1 < x.size < 8", "x.size >= 8"


@pytest.fixture
def run(cli, tmp_path):
    def with_a_bug(when, *words, op="sin", seed=1, version=1):
        (tmp_path / "mine.py").write_text(ADAPTER.format(when=when, version=version))
        fixed = "--op", op, "--dtype", "float32", "--max-cases", 300, "--seed", seed, "-j", 1
        code, report = cli.report("run", "-b", "mine.py", *fixed, *words)
        return code, report["findings"]

    return with_a_bug


def accept_all(cli):
    assert cli("accept", "--all", "--reason", "A baseline.").returncode == 0


def as_an_older_release_wrote_it(folder):
    for path in folder.glob("*.json"):
        path.write_text(
            json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "scope"})
        )


def test_another_bug_under_an_accepted_id_is_open_and_says_what_it_is_like(cli, run):
    _, (first,) = run(LARGE)
    assert "the size of operand 1 is at least 8" in first["scope"]
    assert "Scope: it gives a wrong number" in cli("show", first["id"]).stdout
    accept_all(cli)
    assert run(LARGE, seed=2)[0] == 0
    code, findings = run("x.size > 1")
    (second,) = (each for each in findings if each["fails"])
    assert code == 1 and second["id"].startswith(f"{first['id']}-")
    assert (
        f"It is like {first['id']}, but that is known only where the size of operand 1 is at least 8."
        in second["extent"]
    )


@pytest.mark.parametrize(
    "first, second",
    [
        ("x * 2 + 50 * (x.shape[1] > 20)", "x * 2 + 50 * (x.shape[0] % 4 != 0)"),
        ("x * 2 * (1 + 1e-13)", "x * 2 * (1 + 1e-8)"),
        ("(x * 2).astype('float32')", "(x * 2).astype('float16')"),
    ],
)
def test_an_accepted_bug_of_a_pair_hides_no_other(cli, tmp_path, first, second):
    def compare(kernel, seed):
        (tmp_path / "pair.py").write_text(PAIR.format(kernel))
        return cli("compare", "pair.py", "--max-cases", 150, "--seed", seed, "-j", 1).returncode

    assert compare(first, 1) == 1
    accept_all(cli)
    assert (compare(first, 2), compare(second, 2)) == (0, 1)


TWO_RESULTS = """
import numpy as np
def reference(x, flip): return (-x if flip else x.copy()), x * 2
def kernel(x, flip): return {}
def example(): return np.random.default_rng(0).standard_normal((8, 64)), False
"""


@pytest.mark.parametrize(
    "first, condition, second",
    [
        ("x.copy(), x * 2", "`flip` is True", "x * 0, x * 2"),
        ("x * 0, x * 2", "what is wrong is result 0", "x * 0, x * 3"),
    ],
)
def test_a_pairs_scope_names_the_argument_and_the_result(cli, tmp_path, first, condition, second):
    def compare(kernel):
        (tmp_path / "pair.py").write_text(TWO_RESULTS.format(kernel))
        return cli("compare", "pair.py", "--max-cases", 100, "--seed", 1, "-j", 1).returncode

    assert compare(first) == 1
    assert condition in cli("accept", "--all", "--reason", "A baseline.").stdout
    assert (compare(first), compare(second)) == (0, 1)


def test_an_older_entry_gets_its_scope_on_its_own_version(cli, run, tmp_path):
    _, (first,) = run(LARGE)
    accept_all(cli)
    as_an_older_release_wrote_it(tmp_path / "corpus")
    assert run(LARGE, seed=2)[0] == 0
    assert "the size of operand 1 is at least 8" in cli.report("show", first["id"])[1]["entries"][0]["scope"]


def test_on_another_version_an_older_entry_covers_only_its_own_case(cli, run, tmp_path):
    _, (first,) = run(LARGE)
    accept_all(cli)
    as_an_older_release_wrote_it(tmp_path / "corpus")
    assert run("x.size > 1", version=2)[0] == 1
    assert cli.report("show", first["id"])[1]["entries"][0]["scope"] == []


def test_an_open_entry_that_is_fixed_stands_for_no_other_failure(run):
    _, (first,) = run("x.size > 1")
    _, (second,) = run("x.size > 40")
    assert second["new"] and second["id"] != first["id"]


def test_merge_keeps_two_bugs_that_have_one_id(cli, run, tmp_path):
    ids = {run(when, "--corpus", folder)[1][0]["id"] for when, folder in ((SMALL, "a"), (LARGE, "b"), (LARGE, "c"))}
    assert len(ids) == 1
    cli("merge", "a", "b", "c")
    assert len(list(tmp_path.glob("corpus/*.json"))) == 2


def test_one_bug_in_two_operators_is_one_group(run):
    _, findings = run(LARGE, op="sin,cos")
    assert {each["op"] for each in findings} == {"sin", "cos"} and len({each["group"] for each in findings}) == 1


AXES = """
import difffuzz, numpy as np
def total(x, axis, keepdims):
    return (np.sum(x, axis, keepdims=keepdims) + 9 * (axis == {})).astype(x.dtype)
calls = {{"sum": "total({{0}}, {{axis}}, {{keepdims}})"}}
adapter = difffuzz.Adapter(name="mine", version="1", load="{{data}}", calls=calls)
"""


def test_a_bug_along_one_axis_is_no_excuse_along_another(cli, tmp_path):
    def run(axis, seed):
        (tmp_path / "mine.py").write_text(AXES.format(axis))
        words = "--op", "sum", "--dtype", "float32", "--max-cases", 600, "--seed", seed, "-j", 1
        return cli("run", "-b", "mine.py", *words).returncode

    assert run(0, seed=1) == 1
    accept_all(cli)
    assert (run(0, seed=2), run(1, seed=2)) == (0, 1)


def test_an_accepted_crash_hides_no_other_row_of_its_batch(cli, run):
    crash = "(np.isnan(x).any() and __import__('os').abort())"
    assert run(crash)[0] == 1
    accept_all(cli)
    assert run(crash, seed=2)[0] == 0
    code, findings = run(f"{crash} or (np.isinf(x).any() and __import__('os').abort())", seed=2)
    assert code == 1 and {each["kind"] for each in findings if each["fails"]} == {"crash"}


FOLD = """
import difffuzz, torch
def fold(x, output_size, kernel_size, dilation, padding, stride):
    stride = stride or 1
    return torch.nn.functional.fold(x, output_size, kernel_size, dilation, padding, stride) + 99 * ({})
adapter = difffuzz.kernels("torch", fold=fold)
"""


@pytest.mark.slow
def test_a_scope_names_no_parameter_that_is_only_tied_to_the_shapes(cli, tmp_path):
    def run(when, seed):
        (tmp_path / "mine.py").write_text(FOLD.format(when))
        words = "--op", "fold", "--dtype", "float64", "--max-cases", 600, "--seed", seed, "-j", 1
        return cli.report("run", "-b", "mine.py", *words)

    code, report = run("x.numel() % 2 == 0 < x.numel()", seed=1)
    assert code == 1 and not any("is given" in each for each in report["findings"][0]["scope"])
    accept_all(cli)
    assert run("x.numel() % 2 == 1", seed=2)[0] == 1


NARROWING = """
import difffuzz, numpy as np
def narrowed(*operands):
    return [x if isinstance(x, np.ndarray) else np.float32(x) for x in operands]
calls = {name: "np.%s(*narrowed({0}, {1}))" % name for name in ("less", "greater")}
adapter = difffuzz.Adapter(name="mine", version="1", load="{data}", operators=False, calls=calls)
"""


def test_a_narrowed_scalar_is_one_group_and_is_accepted_once_for_every_operator(cli, tmp_path):
    (tmp_path / "mine.py").write_text(NARROWING)
    words = ("-b", "mine.py", "--dtype", "float64", "--max-cases", 600, "--seed", 1, "-j", 1)
    findings = cli.report("run", "--op", "less", *words)[1]["findings"]
    assert {each["cause"] for each in findings} == {"scalar-narrowed"} and len({x["group"] for x in findings}) == 1
    cli("accept", findings[0]["group"], "--reason", "It has no float64 scalars")
    code, report = cli.report("run", "--op", "greater", *words)
    assert code == 0 and report["findings"]
