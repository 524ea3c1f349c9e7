"""A Triton kernel. Without a GPU it runs under Triton's interpreter."""

import os

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import triton  # noqa: E402
import triton.language as tl  # noqa: E402


@triton.jit
def softmax_row(x, out, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    places = tl.program_id(0) * columns + lanes
    row = tl.load(x + places, mask=lanes < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, powers / tl.sum(powers, 0), mask=lanes < columns)


def kernel(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    softmax_row[(x.shape[0],)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out


def reference(x):
    return torch.softmax(x, -1)


def example():
    return torch.randn(8, 512, device=DEVICE)
