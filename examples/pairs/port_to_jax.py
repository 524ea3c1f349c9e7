"""A loss in torch, and its port to JAX. Each side gets its own framework's arrays, and takes its own gradients."""

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F


def reference(logits, labels, smoothing):
    return F.cross_entropy(logits, labels, label_smoothing=smoothing)


@jax.jit
def kernel(logits, labels, smoothing):
    logs = jax.nn.log_softmax(logits)
    picked = jnp.take_along_axis(logs, labels[:, None], 1)[:, 0]
    return -((1 - smoothing) * picked + smoothing * logs.mean(1)).mean()


def example():
    return torch.randn(6, 100, requires_grad=True), torch.randint(0, 100, (6,)), {"smoothing": 0.1}
