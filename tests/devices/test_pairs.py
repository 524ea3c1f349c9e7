"""Pairs on a device: the simulated one, and a GPU if there is one."""

import pytest

from tests.devices.conftest import script_fails

ENTROPY = """
def reference(p, target):
    return F.binary_cross_entropy(p, target, reduction="none")
def kernel(p, target):
    return -(target * p.log().clamp(min=-100) + (1 - target) * (-p).log1p().clamp(min=-100))
def example():
    return torch.rand(5, 40) * 0.9 + 0.05, torch.rand(5, 40)
"""
POSITIONS = """
def reference(x):
    table = torch.arange(48.0, device=x.device).view(16, 3)
    return x + F.embedding(torch.arange(len(x), device=x.device), table)
def kernel(x):
    return x + torch.arange(x.numel(), device=x.device).view(-1, 3)
def example():
    return torch.randn(16, 3)
"""
CONVOLUTION = """
def reference(x, w):
    return F.conv2d(x, w)
def unfolded(x, w):
    return (w.flatten(1) @ F.unfold(x, w.shape[2:])).unflatten(2, (x.shape[2] - w.shape[2] + 1, -1))
def in_half(x, w):
    return F.conv2d(x.half().float(), w.half().float())
def example():
    return torch.randn(2, 32, 9, 11), torch.randn(16, 32, 3, 3)
"""
SCATTERED = """
def reference(rows, index):
    return rows.new_zeros(7, rows.shape[1]).index_add(0, index % 7, rows)
def kernel(rows, index):
    return reference(rows.float(), index).to(rows.dtype)
def example():
    return torch.randn(400, 5).bfloat16(), torch.randint(7, (400,))
"""
BENCHMARK = """
class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, 7)
    def forward(self, x):
        return F.dropout(self.linear(x).tanh(), 0.3)
class ModelNew(Model):
    def forward(self, x):
        assert not x.is_cpu and not self.linear.weight.is_cpu
        return super().forward(x) * %s
def get_inputs():
    return [torch.randn(5, 12)]
def get_init_inputs():
    return [12]
"""
MODEL = """
reference = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.Tanh(), torch.nn.Linear(9, 4, bias=False))
def example():
    return torch.randn(5, 6)
"""


@pytest.mark.parametrize("source", [ENTROPY, POSITIONS, SCATTERED], ids=["values", "lengths", "order"])
def test_a_devices_assertions_and_changing_order_raise_no_alarm(pair, device, source):
    code, report = pair(source, "--device", device)
    assert code == 0 and report["backends"][0]["cases"] > 20


@pytest.mark.slow
@pytest.mark.parametrize("kernel, code", [("unfolded", 0), ("reference", 0), ("in_half", 1)])
def test_tf32_is_neither_noise_nor_a_fault_of_the_kernel(pair, device, kernel, code):
    assert pair(CONVOLUTION, "--device", device, "--kernel", kernel, cases=30)[0] == code


@pytest.mark.slow
def test_a_benchmarks_modules_are_moved_and_draw_the_same_dropout(cli, pair, device):
    assert pair(BENCHMARK % 1, "--device", device)[0] == 0
    (finding, *_) = pair(BENCHMARK % 1.01, "--device", device)[1]["findings"]
    assert cli("replay", finding["id"], "-b", f"pair.py:device={device}").returncode == 1
    assert cli("replay", finding["id"], "-b", "pair.py").returncode == (3 if device == "sim" else 1)
    assert script_fails(cli, finding)


@pytest.mark.slow
def test_a_model_passes_on_an_honest_device(pair, device):
    code, report = pair(MODEL, "--on", f"torch:{device}")
    assert code == 0 and "3 parameters" in report["pairs"][0]["varied"]["gradients"]


@pytest.mark.slow
def test_a_devices_fault_is_placed_in_its_layer(cli, pair, sim):
    sim("tanh_backward")
    (finding, *_) = pair(MODEL, "--on", "sim.py")[1]["findings"]
    assert finding["where"] == "1" and script_fails(cli, finding)
    sim()
    assert not script_fails(cli, finding)
