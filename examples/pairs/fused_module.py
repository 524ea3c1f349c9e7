"""A module with a backward pass of its own. The gradients of its parameters are checked too."""

import torch
import torch.nn.functional as F


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(24, 40)

    def forward(self, x):
        return F.silu(self.linear(x))


class LinearSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        h = torch.addmm(bias, x, weight.T)
        ctx.save_for_backward(x, weight, h)
        return h * h.sigmoid()

    @staticmethod
    def backward(ctx, cotangent):
        x, weight, h = ctx.saved_tensors
        gate = h.sigmoid()
        dh = cotangent * gate * (1 + h * (1 - gate))
        return dh @ weight, dh.T @ x, dh.sum(0)


class Fused(Plain):
    def forward(self, x):
        return LinearSilu.apply(x, self.linear.weight, self.linear.bias)


reference, kernel = Plain(), Fused()
kernel.load_state_dict(reference.state_dict())


def example():
    return torch.randn(16, 24, requires_grad=True)
