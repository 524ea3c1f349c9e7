"""Models: each side keeps its own state, and a finding names the submodule that is wrong."""

import functools
import json

import pytest

from tests.subjects.pair.helpers import compared, script_fails

pytestmark = pytest.mark.slow  # Each test starts torch, and measures a model.

MODEL = """
import copy
import torch
from torch import nn

class Block(nn.Module):
    scale = 1
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.activation = nn.LayerNorm(6), nn.Linear(6, 6), nn.GELU()
    def forward(self, x, note=None):
        return x + self.scale * self.activation(self.up(self.norm(x)))

reference = nn.Sequential(nn.Embedding(20, 6), Block(), Block()).eval()
kernel = copy.deepcopy(reference)

def example():
    return torch.randint(20, (2, 5))
"""
ONE_MODULE = """
import torch
from torch import nn

class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(4)), nn.Parameter(torch.zeros(4))
    def forward(self, x):
        return x * self.weight + self.bias

def example():
    return torch.randn(3, 4)

reference = Plain()
"""


@pytest.fixture
def compare(cli, tmp_path):
    return functools.partial(compared, cli, tmp_path, cases=1)


def test_a_copy_passes_and_the_summary_says_how_close_it_was(compare):
    code, report = compare(
        f"{MODEL}\nkernel[1].activation.forward = lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2", cases=12
    )
    (pair,) = report["pairs"]
    assert code == 0 and pair["closeness"].startswith("Within rounding: on the example, at most ")
    assert [each["name"] for each in pair["layers"]][:5] == ["0", "1.norm", "1.up", "1.activation", "1"]


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        ("kernel[2].activation.approximate = 'tanh'", "2.activation"),
        ("kernel[1].scale = 1.01", "1"),
        ("kernel[2].up = nn.Sequential(kernel[2].up, nn.ReLU())", "2.up"),
        # The norm and the matrix make up for each other, so neither is the fault.
        (
            "kernel[1].norm.weight.data *= 2; kernel[1].up.weight.data /= 2; kernel[1].activation = nn.SiLU()",
            "1.activation",
        ),
    ],
)
def test_a_finding_names_the_innermost_submodule_that_is_wrong(cli, compare, fault, where):
    code, report = compare(f"{MODEL}\n{fault}")
    (finding,) = report["findings"]
    assert (code, finding["where"]) == (1, where) and script_fails(cli, finding)
    assert len(cli("show", finding["id"], "--script").stdout) < 1500


def test_a_weight_that_was_converted_wrongly_is_named_and_replays_until_it_is_mended(cli, compare, tmp_path):
    _, report = compare(f"{MODEL}\nkernel[1].up.weight.data = kernel[1].up.weight.data.T")
    (finding,) = report["findings"]
    assert (finding["where"], finding["why"][0]) == ("1.up", "the two sides hold different values in `weight`")
    assert cli("replay", "-b", "pair.py").returncode == 1
    (tmp_path / "pair.py").write_text(MODEL)  # Its weights are not seeded.
    assert cli.report("replay", "-b", "pair.py")[1]["entries"][0]["result"] == "fixed" and not script_fails(
        cli, finding
    )


def test_an_accepted_fault_in_one_layer_does_not_hide_one_in_the_next(cli, compare):
    first = f"{MODEL}\nkernel[1].activation = nn.SiLU()"
    cli("accept", compare(first)[1]["findings"][0]["id"], "--reason", "Known.")
    code, report = compare(f"{first}\nkernel[2].scale = 1.01", cases=20)
    assert code == 1 and "2" in [each["where"] for each in report["findings"] if each["status"] == "open"]


def test_a_submodule_may_be_given_an_object(cli, compare):
    source = (
        MODEL.replace("reference = nn.Sequential(", "reference = Model(")
        .replace(
            "class Block",
            """class Cache:
    calls = 0
class Model(nn.Sequential):
    def forward(self, ids):
        return self[2](self[1](self[0](ids), Cache()), Cache())
class Block""",
        )
        .replace("        return x + self.scale", "        note.calls += 1\n        return note.calls * x + self.scale")
    )
    (finding,) = compare(f"{source}\nkernel[2].scale = 1.01")[1]["findings"]
    assert finding["where"] == "2" and script_fails(cli, finding)


def test_a_port_is_placed_by_the_values_that_it_computes(compare):
    port = """
import numpy as np
reference = reference[1]; del reference.activation; reference.activation = nn.Tanh()
weight, bias = (each.detach().numpy() for each in reference.up.parameters())
def example():
    return torch.randn(5, 6)
def kernel(x):
    x = np.asarray(x)
    normed = ((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)).T
    up = normed.T @ weight + bias
    return x + np.tanh(up)
"""
    (finding,) = compare(MODEL + port.replace("np.asarray(x)", "x + np.float32(0) if type(x) is np.ndarray else None"))[
        1
    ]["findings"]
    assert finding["where"] == "up"


def test_a_parameter_that_starts_as_zeros_is_not_forgotten_unseen(cli, compare):
    forgetful = (
        "class Fused(Plain):\n    def forward(self, x): return x * self.weight\nkernel = Fused()\nreference.eval()"
        "\nkernel.register_buffer('scratch', torch.zeros(2))"
    )
    code, report = compare(ONE_MODULE + forgetful, cases=30)
    finding = report["findings"][0]
    assert code == 1 and "only once both sides have other values in `bias`" in finding["why"]
    assert script_fails(cli, finding)


def test_in_training_mode_the_gradients_of_parameters_are_judged(cli, compare):
    fused = (
        "class Fused(Plain):\n    def forward(self, x): return x * self.weight + self.bias.detach()\nkernel = Fused()\n"
    )
    (finding,) = compare(ONE_MODULE + fused)[1]["findings"]
    assert "in the gradient of `bias`" in finding["why"] and script_fails(cli, finding)
    assert cli("replay", "-b", "pair.py").returncode == 1


def test_a_kernel_whose_result_has_no_graph_is_judged_forward_only(compare):
    fused = "class Fused(Plain):\n    def forward(self, x): return super().forward(x).detach()\nkernel = Fused()\n"
    code, report = compare(ONE_MODULE + fused, cases=12)
    assert code == 0 and any(each.startswith("forward only") for each in report["pairs"][0]["fixed"])


@pytest.mark.parametrize(("momentum", "code"), [(0.1, 0), (0.2, 1)])
def test_running_statistics_are_judged(compare, momentum, code):
    source = f"{ONE_MODULE}\nreference, kernel = nn.BatchNorm1d(4), nn.BatchNorm1d(4, momentum={momentum})"
    assert compare(source, cases=12)[0] == code


@pytest.mark.parametrize(("flags", "code"), [((), 1), (("--precision", "bfloat16"), 0)])
def test_a_copy_in_bfloat16_passes_only_if_that_is_allowed(compare, flags, code):
    source = (
        f"{ONE_MODULE}\nimport copy\nreference = nn.Linear(4, 9).eval()\nkernel = copy.deepcopy(reference).bfloat16()"
    )
    assert compare(source, *flags, cases=12 - 11 * code)[0] == code


@pytest.mark.parametrize(("scale", "code"), [(1, 0), (2, 1)])
def test_an_int8_copy_is_judged_by_that_precision(compare, scale, code):
    source = f"""{ONE_MODULE}
reference = nn.Linear(4, 40, bias=False).eval()
step = reference.weight.detach().abs().max() / 127
codes = (reference.weight.detach() / step).round().to(torch.int8)
def kernel(x):
    return x @ (codes * step * {scale}).T
"""
    assert compare(source, "--precision", "int8", cases=20 - 19 * code)[0] == code


def test_an_entry_with_saved_weights_replays_with_them(cli, tmp_path, request):
    folder = request.path.parents[2] / "fixtures/pair-with-saved-weights"
    (entry,) = folder.glob("*.json")
    source = (folder / "pair.txt").read_text()
    assert json.loads(entry.read_text())["case"]["pair"]["held"]
    for text, result in (source, "reproduces"), (source.replace("weight.abs()", "weight"), "fixed"):
        (tmp_path / "pair.py").write_text(text)
        assert cli.report("replay", "-b", "pair.py", "--corpus", folder)[1]["entries"][0]["result"] == result


def test_the_page_plots_each_layer_and_keeps_its_name_as_text(cli, compare, tmp_path):
    renamed = "for each in reference, kernel: each._modules['<b>'] = each._modules.pop('2')"
    _, report = compare(f"{MODEL}\nkernel[2].scale = 1.01\n{renamed}", cases=3)
    (tmp_path / "run.json").write_text(json.dumps(report))
    cli("report", "run.json", "--html", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert '<th>&lt;b&gt;</th><td class="number wrong">' in page and '<th>1.up</th><td class="number">' in page


KEEPS_STATISTICS = """
class Keeper(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.zeros({rows}, 4))
    def forward(self, x):
        self.kept = self.kept / 2 + x.mean(0)
        return x * 2
class Fused(Keeper):
    def forward(self, x):
        {step}
        return x * 2
reference, kernel = Keeper(), Fused()
"""


@pytest.mark.parametrize(
    ("step", "code"),
    [("self.kept.div_(2).add_(x.mean(0))", 0), ("self.kept.copy_(x.mean(0))", 1), ("self.kept = self.kept - 7", 1)],
)
def test_a_buffer_is_judged_however_it_is_written_and_with_a_past(cli, compare, step, code):
    got, report = compare(ONE_MODULE + KEEPS_STATISTICS.format(rows=1, step=step), cases=12 - 11 * code)
    assert got == code and all(script_fails(cli, each) for each in report["findings"])


def test_a_written_buffer_that_is_too_large_to_judge_is_no_pass(cli, tmp_path):
    (tmp_path / "pair.py").write_text(ONE_MODULE + KEEPS_STATISTICS.format(rows=2**17, step="pass"))
    done = cli("compare", "pair.py", "--jobs", 1, "--max-cases", 3)
    assert done.returncode == 3 and "writes its buffer `kept`" in done.stdout + done.stderr


HONEST = {
    "renamed zeros": """
reference = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).eval()
reference[0].bias.data.zero_(), reference[1].bias.data.zero_()
class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = reference[0].weight.detach().clone(), copy.deepcopy(reference[1])
    def forward(self, x):
        return self.last(x @ self.first.T)
kernel = Fused()
""",
    "a tied weight that is copied": """
reference, kernel = (nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).eval() for _ in range(2))
reference[1].weight = reference[0].weight
kernel.load_state_dict(reference.state_dict())
""",
    "a half copy that writes its input": """
reference = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4)).eval()
kernel = copy.deepcopy(reference).bfloat16()
""",
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_conversion_passes(compare, name):
    flags = ("--precision", "bfloat16") if "half" in name else ()
    assert compare(f"import copy{ONE_MODULE}{HONEST[name]}", *flags, cases=12)[0] == 0


def test_a_fault_in_the_outermost_code_blames_no_submodule(compare):
    skipping = "kernel.forward = lambda ids: kernel[2](kernel[1](kernel[0](ids)) * 2)"
    assert [each["where"] for each in compare(f"{MODEL}\n{skipping}")[1]["findings"]] == [""]


def test_a_wrong_batch_norm_is_not_blamed_for_its_statistics(compare):
    source = f"""{ONE_MODULE}
reference, kernel = (nn.Sequential(nn.BatchNorm1d(4), nn.Tanh()) for _ in range(2))
kernel[0].register_forward_hook(lambda _, __, result: result * 1.01)
"""
    assert {(each["where"], each["cause"] == "state") for each in compare(source, cases=8)[1]["findings"]} == {
        ("0", False)
    }


def test_written_buffers_without_a_clear_counterpart_are_no_pass(cli, tmp_path):
    (tmp_path / "pair.py").write_text(f"""{ONE_MODULE}
reference, kernel = nn.Sequential(), nn.Sequential()
for ours, theirs in "ac", "bd":
    reference.add_module(ours, nn.BatchNorm1d(4, affine=False))
    kernel.add_module(theirs, nn.BatchNorm1d(4, momentum=0.9, affine=False))
""")
    done = cli("compare", "pair.py", "--seed", 1, "--jobs", 1, "--max-cases", 3)
    assert done.returncode == 3 and "writes its buffer `a.running_mean`" in done.stdout + done.stderr
