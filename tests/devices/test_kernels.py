"""Kernels as they are written for a GPU. Without one, Triton's run under its interpreter."""

import json
import os
import signal
import sys

import pytest
import torch

from difffuzz.subjects.pair.worker.digest import digest
from difffuzz.subjects.pair.worker.scaling import Scale, smaller
from tests.conftest import until
from tests.devices.conftest import HAS_A_GPU, script_fails

OPERATOR = """
@torch.library.custom_op("mine::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x.contiguous()
%s
def kernel(x):
    return double(x)
def reference(x):
    return 2 * x
def example():
    return torch.randn(3, 5)
"""
LARGE = """
class Model(torch.nn.Module):
    def __init__(self, channels, groups):
        super().__init__()
        self.norm = torch.nn.GroupNorm(groups, channels)
    def forward(self, x):
        return self.norm(x)
class ModelNew(Model):
    def forward(self, x):
        result = self.norm(x).contiguous()
        result.view(-1)[%d:][:1] = 0
        return result
def get_inputs():
    return [torch.randn(512, 96, 64)]
def get_init_inputs():
    return [96, 12]
"""
PRODUCT = """
def cut(x, bits):
    return (x.contiguous().view(torch.int32) & -(2 ** (23 - bits))).view(torch.float32)
def kernel(a, b):
    return cut(a, %(bits)d) @ cut(b, %(bits)d)
def reference(a, b):
    return a @ b
def example():
    return torch.rand(8, 2000), torch.rand(2000, 12)
"""
SPOILING = """
spoilt = []
def reference(x):
    spoilt.extend([1] * (len(x) > 8 or bool((x > 30).any())))
    assert not spoilt, "device-side assert triggered"
    return x.exp()
def kernel(x):
    assert not spoilt, "device-side assert triggered"
    return x.exp()
def example():
    return torch.randn(8, 5)
"""
EXTENSION = """
from torch.utils.cpp_extension import load_inline
source = "torch::Tensor twice(torch::Tensor x) { return x * 2; }"
kernel = load_inline("twice", source, functions=["twice"], build_directory="build").twice
def reference(x):
    return 2 * x
def example():
    return torch.randn(3, 5)
"""
IN_A_SCRIPT = """
import os, torch, difffuzz
os.environ["TRITON_INTERPRET"] = "0" if torch.cuda.is_available() else "1"
import triton, triton.language as tl
@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=[])
@triton.jit
def _negative(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, -tl.load(x + at, at < n), at < n)
def kernel(x):
    out = torch.empty(x.shape, device=x.device)
    _negative[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x.contiguous(), out, len(x))
    return out
if __name__ == "__main__":
    x = torch.randn(100, device="cuda" if torch.cuda.is_available() else "cpu")
    if x.is_cuda:
        kernel(x)  # It then holds machine code too.
    difffuzz.assert_equivalent(kernel, torch.neg, x, cases=20)
"""


@pytest.fixture
def triton(compare):
    pytest.importorskip("triton")
    return lambda kernel, *words, cases=30: compare("in_triton.py", "--kernel", kernel, *words, cases=cases)


@pytest.mark.slow
def test_a_tuned_kernel_passes_in_every_configuration(triton):
    code, report = triton("right", "--size", "1..130")
    assert (code, report["pairs"][0]["varied"]["configurations"]) == (0, ["3 of the 3 that it is tuned among"])


def test_a_finding_names_the_configuration_that_is_wrong(cli, triton):
    (finding,) = triton("wrong_in_one_configuration", "--packed", "--size", "1..130", cases=8)[1]["findings"]
    assert "when the autotuner picks BLOCK=128 for `_sums`" in finding["why"]
    assert script_fails(cli, finding)


@pytest.mark.slow
def test_a_kernel_that_its_tuning_runs_change_is_wrong(triton):
    assert triton("adds_up_its_trial_runs", "--packed", cases=3)[1]["findings"][0]["cause"] == "tuning"


@pytest.mark.slow
def test_offsets_that_wrap_are_found_and_stored_without_their_memory(cli, triton, tmp_path):
    _, report = triton("has_narrow_offsets", "--size", "1..9", cases=30)
    finding = report["findings"][0]
    assert finding["cause"] == "huge-stride" and "right on packed inputs" in report["pairs"][0]["closeness"]
    with open(tmp_path / finding["path"]) as file:
        assert json.load(file)["case"]["kernel"]["strides"] and file.tell() < 5000
    assert cli("replay", finding["id"], "-b", "in_triton.py:kernel=has_narrow_offsets").returncode == 1
    assert cli("replay", finding["id"], "-b", "in_triton.py:kernel=right").returncode == 0
    assert script_fails(cli, finding)


@pytest.mark.skipif(HAS_A_GPU, reason="a GPU has libdevice")
def test_what_the_interpreter_lacks_blames_nobody(cli, triton):
    done = cli("compare", "in_triton.py", "--kernel", "calls_libdevice")
    assert done.returncode == 2 and "libdevice's `rsqrt`" in done.stderr and "Nothing is known against" in done.stderr


@pytest.mark.slow
def test_a_triton_kernel_of_a_script_reaches_the_worker(cli, tmp_path):
    (tmp_path / "script.py").write_text(IN_A_SCRIPT)
    done = cli.python("import runpy; runpy.run_path('script.py', run_name='__main__')")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "fake, code",
    [
        ("", 0),
        ("double.register_fake(lambda x: x.new_empty(x.shape))", 0),
        ("double.register_fake(lambda x: x[0] * 1)", 1),
        ("double.register_fake(lambda x: x.double())\ndouble = torch.compile(double, backend='eager')", 1),
    ],
)
def test_an_operator_gets_opcheck(cli, pair, fake, code):
    found, report = pair(OPERATOR % fake, cases=20)
    assert found == code
    if code:
        assert report["findings"][0]["cause"] == "opcheck" and script_fails(cli, report["findings"][0])
    else:
        assert report["pairs"][0]["varied"]["operators"] == ["checked by torch.library.opcheck"]


@pytest.mark.parametrize("bits, code", [(10, 0), (6, 1)])
def test_tf32_allows_factors_that_are_cut_off(pair, bits, code):
    assert pair(PRODUCT % {"bits": bits}, "--precision", "tf32", cases=20)[0] == code


def test_a_reference_that_spoils_its_process_costs_only_restarts(pair):
    code, report = pair(SPOILING)
    assert code == 0 and report["backends"][0]["cases"] > 20


def test_scaling_keeps_sizes_apart_and_dividing_each_other():
    scale = Scale({size: size for size in (4096, 2048, 96, 12, 3)})
    while scale := smaller(last := scale, [96, 12], lambda _: True):
        assert len({*scale.sizes.values()}) == 5 and scale(96) % scale(12) == 0
    assert max(last.sizes.values()) <= 16


@pytest.mark.slow
def test_a_large_example_is_judged_at_its_own_size(cli, pair):
    code, report = pair(LARGE % 10**9, cases=10)
    assert code == 0 and report["pairs"][0]["scaled"]["512"] < 512
    (finding,) = pair(LARGE % 3_000_001, cases=10)[1]["findings"]
    assert finding["cause"] == "full-size" and script_fails(cli, finding)
    assert "largest" not in cli("show", finding["id"]).stdout.partition("Scope:")[2].splitlines()[0]
    assert cli("replay", "-b", "pair.py").returncode == 1


@pytest.mark.slow
def test_a_build_is_outside_the_budget_and_leaves_no_lock_if_interrupted(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # For ninja.
    (tmp_path / "pair.py").write_text(f"import torch{EXTENSION}")
    (tmp_path / "build").mkdir()
    running = cli.start("compare", "pair.py", "-j", 1)
    until((tmp_path / "build/build.ninja").exists)
    running.send_signal(signal.SIGINT)
    running.communicate()
    until(lambda: not (tmp_path / "build/lock").exists())
    code, report = cli.report("compare", "pair.py", "--budget", "10s", "-j", 1)
    assert code == 0 and report["backends"][0]["cases"] > 20


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: x.view(-1, 2).flip(1).view(x.shape),
        lambda x: x.view(2000, 2048),
        lambda x: x.index_fill(1, torch.tensor(7), 0),
    ],
    ids=["order", "shape", "one column"],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bool])
def test_a_digest_shows_what_is_wrong(wrong, dtype):
    x = torch.randn(2048, 2000, generator=torch.Generator().manual_seed(0))
    x = x if dtype.is_floating_point else x > 0
    assert digest(x).shape != digest(wrong(x)).shape or not torch.allclose(digest(x), digest(wrong(x)), atol=1e-3)


def test_a_digest_dilutes_one_wrong_element_by_only_the_root_of_its_block():
    x = torch.randn(2**18 * 49, generator=torch.Generator().manual_seed(0))
    assert (digest(x.index_add(0, torch.tensor(1_000_003), torch.ones(1))) - digest(x)).abs().max() > 1 / 4 / 7


@pytest.mark.slow
def test_a_large_example_has_its_own_numbers_and_gradients(cli, pair):
    source = """
def reference(x, n):
    return x * x / n
def kernel(x, n):
    return (x if n < 4096 else (x + x.detach()) / 2) * x / n
def example():
    x = torch.randn(1000, 4096, requires_grad=True)
    return x, x.shape[1]
"""
    (finding,) = pair(source, "--fixed", "n", cases=6)[1]["findings"]
    assert (finding["cause"], finding["gradient"]) == ("full-size", 1) and script_fails(cli, finding)


@pytest.mark.slow
def test_the_reference_gets_gaps_where_the_kernel_gets_huge_strides(pair):
    source = "kernel = reference = lambda x: x.contiguous().mul_(2)\nexample = lambda: torch.randn(4, 5)"
    code, report = pair(source, "--size", "1..9", cases=30)
    assert code == 0 and "offsets past 2³¹" in report["pairs"][0]["varied"]["layouts"]


@pytest.mark.slow
def test_a_solution_keeps_the_tf32_that_it_asks_for(cli, tmp_path):
    problem = "import torch\nModel = torch.exp\nget_inputs = lambda: [torch.ones(3)]"
    solution = """import torch
torch.backends.cuda.matmul.allow_tf32 = True
ModelNew = lambda x: x.exp().half().float() if torch.backends.cuda.matmul.allow_tf32 else x.exp()"""
    (tmp_path / "problem.py").write_text(problem)
    (tmp_path / "solution.py").write_text(solution)
    assert cli("compare", "problem.py", "solution.py", "--max-cases", 4, "-j", 1).returncode == 1
