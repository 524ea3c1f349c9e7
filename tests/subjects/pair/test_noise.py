"""The measured tolerance holds correct kernels that round badly."""

import functools

import jax
import numpy as np
import pytest
import torch

from difffuzz.backends.noise import jax_steps, torch_steps
from difffuzz.backends.noise.model import Noise
from difffuzz.case.model import View
from difffuzz.oracle.measured import Rules, compare_output
from difffuzz.subjects.pair.domain import with_gradient
from difffuzz.subjects.pair.worker.definitions import Definitions
from difffuzz.subjects.pair.worker.discovery import discover
from difffuzz.subjects.pair.worker.runner import PairRunner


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


class _FusedNorm(torch.autograd.Function):
    """As a fused multiply-add does, it subtracts a rounded product from one that is not rounded."""

    @staticmethod
    def forward(_, x):
        return x * 0

    @staticmethod
    def backward(_, cotangent):
        return (cotangent.double() * 1e-5**-0.5 - (cotangent.double() * 1e-5**-0.5).float()).float()


def _scattered(table, rows):
    return table.index_add(0, torch.zeros(len(rows), dtype=torch.int64), rows)


def _sound_pairs():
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
        "a norm of one element": (
            lambda x: torch.layer_norm(x, (1,)),
            _FusedNorm.apply,
            [normal(40, 1).requires_grad_()],
        ),
        "one index many times": (_scattered, lambda t, x: t + _scattered(t * 0, x.flip(0)), piled),
        "flash attention": (lambda q, k, v: (q @ k.T / 29**0.5).softmax(-1) @ v, _flash, peaked),
    }


@pytest.mark.filterwarnings("ignore:TF32")
@pytest.mark.parametrize("name", _sound_pairs())
def test_a_right_result_lies_within_the_noise_of_its_reference(name):
    reference, kernel, example = _sound_pairs()[name]
    names = dict.fromkeys(("file", "problem", "kernel", "reference", "example"), "pair") | {"on": ""}
    runner = PairRunner(Definitions(names, reference, kernel, list, example, {}, ""))
    domain = discover(runner, isolated=False, tied=False).details
    views = [View(0, (17,), (0,))] if name == "all terms equal" else []
    case, wrt = domain.case(domain.example, views), [i for i, arg in enumerate(domain.args) if arg.gradient]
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


def test_a_scan_shows_its_steps():
    def program(arrays):
        return [jax.lax.scan(lambda total, x: (total + x * arrays[1], total), arrays[1], arrays[0])[1]]

    arrays = [jax.numpy.ones((4, 3)), jax.numpy.full(3, 0.1)]
    (truth,) = jax_steps.widened(program, arrays, "a scan", Noise(0, ["float32"] * 2, ""))
    assert truth.dtype == "float64" and np.allclose(truth[:, 0], [0.1, 0.2, 0.3, 0.4])


@pytest.mark.filterwarnings("ignore:TF32")
@pytest.mark.parametrize("function", [lambda x: x @ x.mH, torch.linalg.pinv, lambda x: x.conj().imag @ x.real.T])
@pytest.mark.parametrize("sample", [0, 1])
def test_a_lazy_conjugate_keeps_its_sign_in_the_shadows(function, sample):
    x = torch.tensor([[1 + 2j, 3 - 1j, 1j], [2j, -1 + 1j, 4]])
    (got,) = torch_steps.widened(lambda arrays: [function(*arrays)], [x], None, Noise(sample, ["complex64"], ""))
    assert np.allclose(got, function(x.to(torch.complex128)).numpy(force=True), atol=1e-3)


@pytest.mark.filterwarnings("ignore:TF32")
@pytest.mark.parametrize(("stable", "orders"), [(False, {(2, 0, 1), (2, 1, 0)}), (True, {(2, 0, 1)})])
def test_equal_integers_come_in_any_order_unless_the_sort_is_stable(stable, orders):
    x = torch.tensor([2**62 + 1, 2**62 + 1, 2**62])
    runs = [torch_steps.widened(lambda xs: xs[0].sort(stable=stable), [x], None, Noise(n, [], "")) for n in range(12)]
    assert {tuple(indices) for _, indices in runs} == orders
    assert all(values.tolist() == sorted(x.tolist()) for values, _ in runs)


@pytest.mark.filterwarnings("ignore:TF32")
def test_integers_may_be_sorted_into_out():
    x, noise = torch.tensor([3, 1, 2]), Noise(1, [], "")
    values, indices = torch_steps.widened(lambda xs: torch.sort(*xs, out=(x * 0, x * 0)), [x], None, noise)
    assert (values.tolist(), indices.tolist()) == ([1, 2, 3], [1, 2, 0])
