"""Eager torch beside torch.compile."""

import torch
import torch.nn.functional as F


def _beside_its_compile(function, *example):
    return function, torch.compile(function, dynamic=True), example


def gated_unit():
    return _beside_its_compile(lambda a, b: F.silu(a) * b, torch.randn(8, 100), torch.randn(8, 100))


def scaled_softmax():
    return _beside_its_compile(lambda x: (x * 0.3).softmax(-1), torch.randn(8, 300))


def residual_norm_in_bfloat16():
    example = (torch.randn(shape).bfloat16() for shape in ((4, 256), (4, 256), 256))
    return _beside_its_compile(lambda x, y, w: F.rms_norm(x + y, w.shape, w, 1e-6), *example)


def mean_square_with_gradients():
    return _beside_its_compile(lambda x: x.tanh().square().mean(0), torch.randn(50, 12, requires_grad=True))
