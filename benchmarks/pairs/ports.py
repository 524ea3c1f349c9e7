"""Ports between numpy, torch and JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def numpy_to_torch():
    def reference(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + np.float32(1e-3))

    return reference, lambda x: (x - x.mean(0)) * (x.var(0, correction=0) + 1e-3).rsqrt(), [normal(40, 6)]


def numpy_to_numpy():
    return lambda a, b: np.einsum("ij,kj->ik", a, b), lambda a, b: a @ b.T, [normal(9, 300), normal(5, 300)]


def torch_to_jax():
    def reference(x, weight):
        return F.gelu(x @ weight, approximate="tanh")

    example = [torch.randn(6, 30, requires_grad=True), torch.randn(30, 8, requires_grad=True)]
    return reference, jax.jit(lambda x, weight: jax.nn.gelu(x @ weight)), example


def scan_to_associative_scan():
    def reference(gates, x):
        return jax.lax.scan(lambda h, step: (step[0] * h + step[1],) * 2, x[0] * 0, (jax.nn.sigmoid(gates), x))[1]

    @jax.jit
    def kernel(gates, x):
        return jax.lax.associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (jax.nn.sigmoid(gates), x))[1]

    return reference, kernel, [jnp.asarray(normal(30, 4)), jnp.asarray(normal(30, 4)[::-1])]


def jax_to_torch():
    def reference(x, weight):
        return jax.nn.standardize(jnp.convolve(x, weight, "full"), algorithm="stable")

    def kernel(x, weight):
        full = F.conv1d(x[None, None], weight.flip(0)[None, None], padding=len(weight) - 1)[0, 0]
        return F.layer_norm(full, full.shape)

    return reference, kernel, [jnp.asarray(normal(200)), jnp.asarray(normal(9))]


def jax_attention():
    @jax.jit
    def kernel(q, k, v):
        scores = jnp.einsum("qhd,khd->hqk", q * q.shape[-1] ** -0.5, k)
        return jnp.einsum("hqk,khd->qhd", jnp.exp(scores - jax.nn.logsumexp(scores, -1, keepdims=True)), v)

    return (
        jax.nn.dot_product_attention,
        kernel,
        [jnp.asarray(normal(n, 2, 16) * s) for n, s in ((9, 1), (12, 1), (12, -1))],
    )
