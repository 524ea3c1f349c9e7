"""Your own kernels, fuzzed against the operators that they implement: difffuzz run -b examples/my_kernels.py"""

import torch

import difffuzz


def fused_softmax(x, axis):
    powers = torch.exp(x)  # The bug to find: the maximum is not subtracted first.
    return powers / powers.sum(axis, keepdim=True)


def fused_mish(x):
    return x * torch.tanh(torch.log1p(torch.exp(x)))


adapter = difffuzz.kernels("torch", softmax=fused_softmax, mish=fused_mish)
