"""`compare` on sound kernels and on kernels with planted faults."""

import pytest

from tests.conftest import EXAMPLES
from tests.subjects.pair.helpers import script_fails

NUMPY = "import numpy as np\ndef example(): return np.arange(12.0).reshape(3, 4)\ndef kernel(x): return x + x\n"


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
    sound = file.read_text()
    file.write_text(f"{sound}\nkernel = drops_the_tail\nopen('imported', 'w')")
    assert compare(file.name)[0] == 1
    (tmp_path / "imported").unlink()
    assert {each["result"] for each in cli.report("replay", codes=[3])[1]["entries"]} == {"skipped"}
    assert cli("show").returncode == 0 and not (tmp_path / "imported").exists()
    assert cli("replay", "-b", file.name).returncode == 1
    file.write_text(sound)
    assert {each["result"] for each in cli.report("replay", "-b", file.name)[1]["entries"]} == {"fixed"}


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
    assert code == 1 and "only once both sides have other values in `norm.bias`" in report["findings"][0]["why"]
    assert report["pairs"][0]["scaled"]["65536"] == 256 and not report["pairs"][0]["full_size"]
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
    done = cli("compare", "pair.py", "--max-cases", 5, "--seed", 1)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_a_file_whose_name_starts_with_an_accent_gives_entries_that_replay(cli, tmp_path):
    source = "import numpy as np\nreference, kernel, example = np.exp, np.expm1, lambda: np.ones(3, 'float32')"
    (tmp_path / "écart.py").write_text(source)
    _, report = cli.report("compare", "écart.py", "--max-cases", 4, "--seed", 1, "-j", 1)
    assert cli("replay", report["findings"][0]["id"], "-b", "écart.py").returncode == 1
