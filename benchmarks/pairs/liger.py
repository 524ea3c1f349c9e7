"""Liger's Triton kernels under the interpreter, beside their references. They need `pip install liger-kernel`."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
import torch.nn.functional as F
import triton.language as tl
from triton.language.extra import libdevice

# Under the interpreter these two return nothing.
libdevice.rsqrt = lambda x: tl.math.rsqrt(x)
libdevice.tanh = lambda x: 2 / (1 + tl.exp(-2 * x)) - 1

from liger_kernel.transformers import functional as liger  # noqa: E402


def normal(*shape):
    return torch.randn(shape, requires_grad=True)


def geglu():
    return (
        lambda a, b: F.gelu(a, approximate="tanh") * b,
        lambda a, b: liger.liger_geglu(a.clone(), b.clone()),
        [normal(4, 96), normal(4, 96)],
    )


def rms_norm():
    return (
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        lambda x, w: liger.liger_rms_norm(x, w, 1e-6),
        [normal(4, 96), normal(96)],
    )


def layer_norm():
    example = [normal(4, 96), normal(96), normal(96)]
    return lambda x, w, b: F.layer_norm(x, w.shape, w, b), lambda *all: liger.liger_layer_norm(*all, 1e-5), example


def cross_entropy():
    """In Liger 0.8.7 this one has a real bug, with transposed logits."""
    example = [normal(6, 100), torch.tensor([3, 99, -100, 40, 7, 12])]
    return F.cross_entropy, lambda x, labels: liger.liger_cross_entropy(x.clone(), labels), example


def softmax():
    return lambda x: x.softmax(-1), liger.liger_softmax, [normal(4, 96)]
