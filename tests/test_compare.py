import functools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import difffuzz
from difffuzz.case.model import View
from difffuzz.findings.codec import encode
from difffuzz.findings.corpus import open_corpus
from difffuzz.oracle.measured import Rules, compare_output
from difffuzz.subjects.pair.domain import with_gradient
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.source import Source
from difffuzz.subjects.pair.worker.survey import survey
from tests.conftest import EXAMPLES, FIXTURE

PAIRS = Path(__file__).with_name("pairs")
NUMPY = "import numpy as np\ndef example(): return np.arange(12.0).reshape(3, 4)\ndef kernel(x): return x + x\n"


@pytest.fixture
def compare(cli, tmp_path):
    shutil.copytree(PAIRS, tmp_path, dirs_exist_ok=True)
    return lambda *words, cases=150: cli.report("compare", *words, "--max-cases", cases, "--seed", 1, "-j", 1)


def script_fails(cli, finding):
    script = cli("show", finding["id"], "--script").stdout
    assert "import difffuzz" not in script
    done = cli.python(script)
    return done.returncode < 0 or "AssertionError" in done.stderr


@pytest.mark.parametrize("name", ["triton_softmax", "pallas_rms_norm", "fused_module", "port_to_jax"])
@pytest.mark.slow
def test_the_examples_pass(compare, name):
    code, report = compare(EXAMPLES / "pairs" / f"{name}.py", cases=20)
    assert (code, report["findings"]) == (0, []) and report["backends"][0]["cases"] >= 10


@pytest.mark.parametrize(
    ("file", "kernel", "words"),
    [
        ("in_numpy.py", "drops_the_tail", "x.shape[1] is above 16 and no multiple of 16"),
        ("in_numpy.py", "counts_its_padding", "x.shape[1] is no power of two"),
        ("in_numpy.py", "ignores_strides", "only for a transposed `x`"),
        ("in_numpy.py", "rounds_to_half", "as large as TF32 or float16"),
        ("in_numpy.py", "clips", "only when `x` is large"),
        ("in_numpy.py", "changes_its_input", "it changes `weight`"),
        ("in_numpy.py", "remembers", "the answer to an earlier call"),
        ("in_numpy.py", "reuses_its_result", "two calls return the same memory"),
        ("in_numpy.py", "crashes", "x.shape[0] is above 8"),
        ("in_torch.py", "halves_a_gradient", "only the gradient of `weight`"),
        ("in_torch.py", "leaves_a_column", "memory that it never wrote"),
        ("in_torch.py", "writes_past_the_end", "writes past the end"),
    ],
)
@pytest.mark.slow
def test_a_fault_is_explained_and_its_script_fails(cli, compare, file, kernel, words):
    code, report = compare(file, "--kernel", kernel, cases=90 if "numpy" in file else 18)
    explained = [each for each in report["findings"] if words in " ".join(each["why"])]
    assert code == 1 and explained, report["findings"]
    assert explained[0]["elements"] <= 40 and script_fails(cli, explained[0])


def test_a_wrong_dtype_and_a_refused_example_are_findings(compare):
    assert [each["kind"] for each in compare("in_numpy.py", "--kernel", "widens")[1]["findings"]] == ["dtype"]
    assert compare("in_numpy.py", "--kernel", "returns_nothing", cases=10)[1]["findings"][0]["kind"] == "shape"
    code, report = compare("in_numpy.py", "--kernel", "takes_nothing", cases=10)
    assert code == 1 and report["findings"][0]["cause"] == "refuses-its-example"


@pytest.mark.parametrize(
    ("kernel", "limit"),
    [
        ("drops_the_tail", ["--multiple-of", "X.1 = 16"]),
        ("drops_the_tail", ["--size", "x.shape[-1]=1..16"]),
        ("ignores_strides", ["--packed"]),
        ("rounds_to_half", ["--precision", "FP16", "--range", "-9..9"]),
        ("clips", ["--range", "x=-50..50"]),
        ("changes_its_input", ["--overwrite", "weight"]),
        ("changes_its_input", ["--overwrite", "weight", "--dtype", "fp64"]),
    ],
)
@pytest.mark.slow
def test_a_limit_excuses_what_it_names(compare, kernel, limit):
    code, report = compare("in_numpy.py", "--kernel", kernel, *limit)
    assert (code, report["findings"]) == (0, []) and report["backends"][0]["cases"] > 100


def test_another_order_of_summation_passes_unless_the_same_bits_are_asked_for(compare):
    assert compare("in_numpy.py", "--kernel", "adds_in_any_order")[0] == 0
    assert compare("in_numpy.py", "--kernel", "adds_in_any_order", "--deterministic")[0] == 1


def test_a_kernel_that_refuses_most_inputs_fails_until_the_settings_narrow_them(compare, tmp_path):
    code, report = compare("in_numpy.py", "--kernel", "takes_whole_blocks", cases=400)
    assert code == 1 and not report["findings"] and "multiple of 8" in report["pairs"][0]["refused"][0]
    settings = '[tool.difffuzz.compare."in_numpy.py"]\r\nkernel = "takes_whole_blocks"\r\nmultiple-of = "x.1=8"\r\n'
    (tmp_path / "pyproject.toml").write_text(settings, "utf-8-sig")
    code, report = compare("in_numpy.py")
    assert code == 0 and "in steps of 8" in report["pairs"][0]["varied"]["x.shape[1]"][0]


def test_an_entry_replays_only_on_a_file_that_the_user_names(cli, compare, tmp_path):
    file = tmp_path / "in_numpy.py"
    honest = file.read_text()
    file.write_text(f"{honest}\nkernel = drops_the_tail\nopen('imported', 'w')")
    assert compare(file.name)[0] == 1
    (tmp_path / "imported").unlink()
    assert {each["result"] for each in cli.report("replay")[1]["entries"]} == {"skipped"}
    assert cli("show").returncode == 0 and not (tmp_path / "imported").exists()
    assert cli("replay", "-b", file.name).returncode == 1
    file.write_text(honest)
    assert {each["result"] for each in cli.report("replay", "-b", file.name)[1]["entries"]} == {"fixed"}


def test_format_3_is_read_whole_and_still_replays(cli, compare, tmp_path):
    corpus = open_corpus(shutil.copytree(FIXTURE.with_name("corpus-format-3"), tmp_path / "corpus"))
    assert corpus.entries and not corpus.damaged
    assert all(json.loads(encode(e)) == json.loads(corpus.paths[k].read_bytes()) for k, e in corpus.entries.items())
    ids = {each["id"] for each in compare("in_numpy.py", "--kernel", "drops_the_tail")[1]["findings"]}
    replayed = cli.report("replay", "-b", "in_numpy.py:kernel=drops_the_tail")[1]["entries"]
    assert {each["id"] for each in replayed if each["result"] == "reproduces"} == ids == set(corpus.entries)


@pytest.mark.slow
def test_two_files_of_kernelbench_with_an_example_too_large_to_make(cli, compare, tmp_path):
    model = """import torch
class {}(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = torch.nn.LayerNorm(features)
    def forward(self, x):
        return {}
"""
    inputs = "def get_inputs(): return [torch.rand(2**20, 2**16)]\ndef get_init_inputs(): return [2**16]\n"
    (tmp_path / "1_Layer norm.py").write_text(model.format("Model", "self.norm(x)") + inputs)
    (tmp_path / "new.py").write_text(model.format("ModelNew", "torch.layer_norm(x, x.shape[1:], self.norm.weight)"))
    code, report = compare("1_Layer norm.py", "new.py", cases=6)
    assert code == 1 and "`norm.bias` is not all 0" in report["findings"][0]["why"][0]
    assert "the example was scaled down to fit" in report["pairs"][0]["fixed"]
    assert "x.shape[0]" in report["pairs"][0]["varied"]  # Though it is as long as the features.
    assert script_fails(cli, report["findings"][0])


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("import nowhere", "pair.py, line 4: the file does not import"),
        ("def reference(x) return", "pair.py, line 4: the file does not import"),
        ("", "defines no function `reference`"),
        ("def reference(x):\n    return x @ x", "pair.py, line 5: the reference refuses the example"),
        ("def reference(x): return x * np.random.rand()", "pair.py, line 4: the reference gives another result"),
        (
            "def reference(x):\n    assert x.itemsize == 4\n    return x\nexample = lambda: np.ones(3, 'f')",
            "pair.py, line 5: the reference cannot be run in float64",
        ),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_named_with_its_line(cli, tmp_path, rest, message):
    (tmp_path / "pair.py").write_text(NUMPY + rest)
    done = cli("compare", "pair.py", "--max-cases", 5)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_from_python_with_lambdas_and_nested_arguments():
    def reference(parts, *, scale):
        return {"sum": (parts["a"] + parts["b"][0]) * scale, "best": parts["a"].argmax()}

    example = {"a": np.linspace(-1, 1, 9, dtype="float32")[::-1], "b": [np.ones(9, "float32")]}, {"scale": 0.3}
    difffuzz.assert_equivalent(
        lambda p, scale: {"sum": p["a"] * scale + p["b"][0] * scale, "best": (-p["a"]).argmin()}, reference, *example
    )
    with pytest.raises(AssertionError, match="`scale` is not the example's"):
        difffuzz.assert_equivalent(lambda p, scale: reference(p, scale=0.3), reference, *example)
    result = difffuzz.compare(np.abs, lambda x: +x, np.random.default_rng(0).random(5), budget="3s")
    assert not result.passed and result.findings[0].kind == "value" and "negative" in str(result)


def test_a_tiny_result_of_ordinary_inputs_may_cancel_but_one_of_tiny_inputs_may_not():
    x = np.random.default_rng(0).normal(size=30).astype("float32")
    difffuzz.assert_equivalent(lambda x: np.log(1 + np.exp(-abs(x))), lambda x: np.log1p(np.exp(-abs(x))), x)
    with pytest.raises(AssertionError, match="`x` is small"):
        difffuzz.assert_equivalent(lambda x: np.log(1 + abs(x)), lambda x: np.log1p(abs(x)), x)


def _flash(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q[None, None], k[None, None], v[None, None])[0, 0]


def _one_by_one(x):
    powers = (x - x.max()).exp()
    return powers / torch.from_numpy(np.cumsum(powers.numpy()))[-1]


def _spelt_softmax(x):
    powers = (x - x.amax(1, True)).exp()
    return powers / powers.sum(1, True)


def _spelt_norm(x):
    centred = x - x.mean(1, True)
    return centred / (centred.square().mean(1, True) + 1e-5).sqrt()


def _scattered(table, rows):
    return table.index_add(0, torch.zeros(len(rows), dtype=torch.int64), rows)


def _honest_pairs():
    """On these very values, each is off by many roundings."""
    normal = functools.partial(torch.randn, generator=torch.Generator().manual_seed(0))
    root, equal = torch.tensor([-1.2734375]).bfloat16(), np.broadcast_to(np.float32(1.429015), (17,))
    peaked = [(normal(n, 29) * scale).requires_grad_() for n, scale in ((9000, 1), (15, 4), (15, 1))]
    piled = [normal(1, 30) * 1000, normal(30).repeat(4096, 1)]
    return {
        "a root of the slope": (torch.nn.functional.silu, lambda x: x * x.sigmoid(), [root.requires_grad_()]),
        "half the terms equal": (lambda x: x.softmax(0), _one_by_one, [normal(4096).relu() * 0.1]),
        "all terms equal": (lambda x: x - x.mean(), lambda x: x - np.cumsum(x)[-1] / np.float32(17), [equal]),
        "a stored logsumexp": (_spelt_softmax, lambda x: (x - x.logsumexp(1, True)).exp(), [normal(50, 4) + 3000]),
        "sorted terms": (
            torch.sum,
            lambda x: torch.tensor(np.cumsum(x.numpy())[-1]),
            [torch.linspace(-1, 1, 30000) + normal(30000) / 1e3],
        ),
        "a rounded mean": (lambda x: torch.layer_norm(x, (3,)), _spelt_norm, [normal(400, 3) + 1000]),
        "one index many times": (_scattered, lambda t, x: t + _scattered(t * 0, x.flip(0)), piled),
        "flash attention": (lambda q, k, v: (q @ k.T / 29**0.5).softmax(-1) @ v, _flash, peaked),
    }


@pytest.mark.filterwarnings("ignore:TF32")
@pytest.mark.parametrize("name", _honest_pairs())
def test_an_honest_result_lies_within_the_noise_of_its_reference(name):
    reference, kernel, example = _honest_pairs()[name]
    names = dict.fromkeys(("file", "problem", "kernel", "reference", "example"), "pair")
    runner = PairRunner(Source(names, reference, kernel, list, example, {}, "", False))
    domain = survey(runner).details
    views = [View(0, (17,), (0,))] if name == "all terms equal" else []
    case, wrt = domain.case(domain.example, views), [i for i, leaf in enumerate(domain.leaves) if leaf.gradient]
    case = with_gradient(case, wrt, np.random.default_rng(0).normal(size=251)) if wrt else case
    (outcome,) = runner.run(case)
    for samples in 0, 12:
        pairs = enumerate(zip(outcome.outputs, runner.measured(case, samples)))
        # The plain reference's own error differs from one processor to the next, so it must excuse nothing here.
        held = [
            compare_output(case, n, got, measured._replace(plain=measured.truth), Rules())
            for n, (got, measured) in pairs
        ]
        assert any(each.wrong.any() for each in held) == (not samples)


def test_a_flag_is_flipped_unless_that_makes_the_reference_random():
    def reference(x, flip, noisy):
        return (-x if flip else x) * (np.random.rand() if noisy else 1)

    with pytest.raises(AssertionError, match="`flip` is not the example's True"):
        difffuzz.assert_equivalent(lambda x, flip, noisy: -x, reference, np.arange(4.0), True, False)
    difffuzz.assert_equivalent(reference, reference, np.arange(4.0), True, False, cases=100)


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
