"""Kernels with the planted faults that only torch lets difffuzz see."""

import torch


def reference(x, weight):
    return x.relu() * weight


def example():
    return torch.randn(4, 24, requires_grad=True), torch.randn(24, requires_grad=True)


def halves_a_gradient(x, weight):
    return x.relu() * (weight + weight.detach()) / 2


def leaves_a_column(x, weight):
    out = torch.empty_like(x)
    out[:, :32] = reference(x, weight)[:, :32]
    return out


def writes_past_the_end(x, weight):
    scratch = torch.zeros(len(weight))
    if scratch.untyped_storage().nbytes() > 4 * len(weight):  # Without a guard, torch would refuse the write.
        scratch.as_strided((len(weight) + 1,), (1,)).fill_(1)
    return reference(x, weight)
