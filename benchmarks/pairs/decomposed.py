"""Fused operators of torch beside correct spellings. Each function returns a reference, a kernel and an example."""

import math

import torch
import torch.nn.functional as F
from torch import nn


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def gelu():
    return F.gelu, lambda x: x * 0.5 * torch.erfc(-x / math.sqrt(2)), [normal(8, 300)]


def silu_in_bfloat16():
    return F.silu, lambda x: x * torch.sigmoid(x), [normal(8, 300, dtype=torch.bfloat16)]


def softplus():
    return F.softplus, lambda x: torch.logaddexp(x, x.new_zeros(())), [normal(500)]


def log_softmax():
    def kernel(x):
        shifted = x - x.amax(1, keepdim=True).detach()
        return shifted - shifted.exp().sum(1, keepdim=True).log()

    return lambda x: F.log_softmax(x, 1), kernel, [normal(4, 70, 3)]


def logsumexp_by_a_scan():
    return lambda x: x.logsumexp(-1), lambda x: x.logcumsumexp(-1)[..., -1], [torch.randn(5, 200)]


def group_norm():
    def kernel(x, weight, bias):
        groups = x.reshape(len(x), 4, -1)
        centred = groups - groups.mean(-1, keepdim=True)
        scaled = centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        return scaled.reshape(x.shape) * weight[:, None] + bias[:, None]

    return lambda x, w, b: F.group_norm(x, 4, w, b), kernel, [normal(3, 16, 50), normal(16), normal(16)]


def layer_norm_in_float16():
    def reference(x, weight, bias):
        centred = x.float() - x.float().mean(-1, keepdim=True)
        return (centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias).half()

    example = [torch.randn(shape).half() for shape in ((6, 512), 512, 512)]
    return reference, lambda x, w, b: F.layer_norm(x, w.shape, w, b), example


def batch_norm_in_training():
    class Spelt(nn.BatchNorm1d):
        def forward(self, x):
            variance, mean = torch.var_mean(x, 0, correction=0)
            with torch.no_grad():
                self.running_mean.lerp_(mean, 0.1)
                self.running_var.lerp_(variance * len(x) / (len(x) - 1), 0.1)
                self.num_batches_tracked += 1
            return (x - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias

    return nn.BatchNorm1d(10), Spelt(10), [normal(32, 10)]


def convolution_by_unfolding():
    def kernel(x, weight):
        size = weight.shape[-2:]
        return (weight.flatten(1) @ F.unfold(x, size, padding=1)).unflatten(-1, (x.shape[2] + 3 - size[0], -1))

    return lambda x, w: F.conv2d(x, w, padding=1), kernel, [normal(2, 5, 12, 14), normal(6, 5, 3, 3)]


def max_pool():
    return lambda x: F.max_pool1d(x, 3, 2), lambda x: x.unfold(-1, 3, 2).amax(-1), [torch.randn(2, 4, 41)]


def average_pool():
    return (
        lambda x: F.avg_pool2d(x, 2),
        lambda x: x.unfold(2, 2, 2).unfold(3, 2, 2).mean((-1, -2)),
        [normal(2, 3, 8, 10)],
    )


def attention_with_a_mask():
    def reference(q, k, v, mask):
        scores = q @ k.mT / math.sqrt(q.shape[-1]) + torch.where(mask, 0, -torch.inf)
        return scores.softmax(-1) @ v

    example = [normal(2, 3, 20, 16), normal(2, 3, 24, 16), normal(2, 3, 24, 16), torch.rand(20, 24) < 0.8]
    return reference, F.scaled_dot_product_attention, example


def lstm_cell():
    class Spelt(nn.LSTMCell):
        def forward(self, x, state):
            gates = torch.cat([x, state[0]], 1) @ torch.cat([self.weight_ih, self.weight_hh], 1).T
            enter, forget, new, leave = (gates + (self.bias_ih + self.bias_hh)).chunk(4, 1)
            cell = forget.sigmoid() * state[1] + enter.sigmoid() * new.tanh()
            return leave.sigmoid() * cell.tanh(), cell

    reference, kernel = nn.LSTMCell(12, 20), Spelt(12, 20)
    kernel.load_state_dict(reference.state_dict())
    return reference, kernel, [normal(5, 12), (normal(5, 20), normal(5, 20))]


def embedding_by_a_product():
    def kernel(ids, table):
        return F.one_hot(ids, len(table)).to(table.dtype) @ table

    return F.embedding, kernel, [torch.randint(0, 60, (4, 9)), normal(60, 16)]


def binary_cross_entropy():
    def kernel(x, target):
        return -(target * F.logsigmoid(x) + (1 - target) * F.logsigmoid(-x)).mean()

    return F.binary_cross_entropy_with_logits, kernel, [normal(10, 30), torch.rand(10, 30)]


def huber():
    def kernel(x, y, delta):
        gap = (x - y).abs()
        near = gap.clamp(max=delta)
        return (near * (gap - near / 2)).sum()

    return lambda x, y, delta: F.huber_loss(x, y, "sum", delta), kernel, [normal(200), torch.randn(200), {"delta": 1.5}]


def running_sum_by_doubling():
    def kernel(x):
        for shift in (2**n for n in range((x.shape[-1] - 1).bit_length())):
            x = x + F.pad(x[:, :-shift], (shift, 0))
        return x.clone()

    return lambda x: x.cumsum(-1), kernel, [normal(3, 1000)]


def variance_by_merging():
    def kernel(x):
        parts = x.split(32, -1)
        mean = sum(part.sum(-1) for part in parts) / x.shape[-1]
        return sum((part - mean[:, None]).square().sum(-1) for part in parts) / x.shape[-1]

    return lambda x: x.var(-1, correction=0), kernel, [torch.randn(4, 500)]


def quantisation():
    def reference(x):
        scale = x.abs().amax(-1, keepdim=True).clamp(min=1e-8) / 127
        return {"values": (x / scale).round().to(torch.int8), "scale": scale}

    def kernel(x):
        top = x.abs().amax(-1, keepdim=True).clamp(min=1e-8)
        return {"values": (x * (127 / top)).round().to(torch.int8), "scale": top * (1 / 127)}

    return reference, kernel, [torch.randn(6, 128)]


def sorting():
    return lambda x: x.sort(descending=True), lambda x: x.topk(x.shape[-1]), [torch.randn(4, 50)]


def rotary_by_complex_numbers():
    def reference(x, angles):
        even, odd = x.unbind(-1)
        return torch.stack([even * angles.cos() - odd * angles.sin(), even * angles.sin() + odd * angles.cos()], -1)

    def kernel(x, angles):
        return torch.view_as_real(torch.complex(*x.unbind(-1)) * torch.polar(torch.ones_like(angles), angles))

    return reference, kernel, [normal(3, 10, 16, 2), torch.randn(10, 16)]


def adam_step_in_place():
    def reference(p, g, m, v, lr):
        m.mul_(0.9).add_(g, alpha=0.1)
        v.mul_(0.999).addcmul_(g, g, value=0.001)
        p.addcdiv_(m, v.sqrt().add_(1e-8), value=-lr)

    def kernel(p, g, m, v, lr):
        m.lerp_(g, 0.1)
        v.copy_(0.999 * v + 0.001 * g * g)
        p -= lr * (m / (v.sqrt() + 1e-8))

    return reference, kernel, [torch.randn(300), torch.randn(300), torch.randn(300), torch.rand(300), 1e-3]


def product_in_bfloat16():
    example = [torch.randn(shape).bfloat16() for shape in ((16, 700), (24, 700), 24)]
    return F.linear, lambda x, w, b: (x.float() @ w.float().T + b).bfloat16(), example


def solution_by_an_inverse():
    def gram(a):
        return a @ a.T + torch.eye(len(a))

    def kernel(a, b):
        return torch.cholesky_solve(b, torch.linalg.cholesky_ex(gram(a)).L)

    return (
        lambda a, b: torch.linalg.solve(gram(a), b),
        kernel,
        [torch.randn(8, 20).double(), torch.randn(8, 3).double()],
    )


def spectrum_of_a_real_signal():
    return torch.fft.rfft, lambda x: torch.fft.fft(x)[:, : x.shape[-1] // 2 + 1], [torch.randn(3, 100)]


def cosine_similarity():
    def kernel(x, y):
        return (F.normalize(x, eps=1e-8) * F.normalize(y, eps=1e-8)).sum(1)

    return F.cosine_similarity, kernel, [torch.randn(7, 64), torch.randn(7, 64)]
