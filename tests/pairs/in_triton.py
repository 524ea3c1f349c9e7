"""Triton kernels that sum rows. They run on a GPU if there is one, and otherwise under the interpreter."""

import os

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402

BLOCKS = [triton.Config({"BLOCK": block}) for block in (32, 64, 128)]


def reference(x):
    return x.sum(1)


def example():
    return torch.randn(4, 100, device=DEVICE)


@triton.jit
def _sums(x, out, n, down, along, BLOCK: tl.constexpr, MOST: tl.constexpr, INDEX: tl.constexpr, ROOT: tl.constexpr):
    row, lanes = tl.program_id(0).to(INDEX), tl.arange(0, BLOCK).to(INDEX)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        total += tl.load(x + row * down + (start + lanes) * along, (start + lanes < n) & (lanes < MOST), other=0.0)
    if ROOT:
        total *= libdevice.rsqrt(tl.full([BLOCK], 1, tl.float32))
    tl.atomic_add(out + row, tl.sum(total))


_tuned = triton.autotune(BLOCKS, key=["n"], reset_to_zero=["out"])(_sums)
_never_reset = triton.autotune(BLOCKS, key=["n"])(_sums)


def _launch(tuned, x, most=128, index=tl.int64, root=False):
    out = x.new_zeros(len(x))
    tuned[(len(x),)](x, out, x.shape[1], *x.stride(), MOST=most, INDEX=index, ROOT=root)
    return out


def right(x):
    return _launch(_tuned, x)


def wrong_in_one_configuration(x):
    return _launch(_tuned, x, most=64)


def adds_up_its_trial_runs(x):
    return _launch(_never_reset, x)


def has_narrow_offsets(x):
    return _launch(_tuned, x, index=tl.int32)


def calls_libdevice(x):
    return _launch(_tuned, x, root=True)
