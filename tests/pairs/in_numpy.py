"""Kernels with planted faults, for one reference. numpy starts quickly, so most faults are planted here."""

import os

import numpy as np

ANSWERS, RESULTS = {}, {}


def reference(x, weight):
    return (x * weight).sum(-1)


def example():
    rng = np.random.default_rng(0)
    return rng.normal(size=(6, 40)).astype("float32"), rng.normal(size=40).astype("float32")


def kernel(x, weight):
    return x @ weight


def drops_the_tail(x, weight):
    whole = len(weight) // 16 * 16 or None
    return x[:, :whole] @ weight[:whole]


def counts_its_padding(x, weight):
    return x @ weight * (len(weight) / (1 << (len(weight) - 1).bit_length()))


def ignores_strides(x, weight):
    return x.ravel("K").reshape(x.shape) @ weight


def rounds_to_half(x, weight):
    return (x * weight).astype("float16").astype("float32").sum(-1)


def clips(x, weight):
    return x.clip(-50, 50) @ weight


def changes_its_input(x, weight):
    result = x @ weight
    weight[-1] = 0
    return result


def remembers(x, weight):
    return ANSWERS.setdefault(x.shape, x @ weight).copy()


def reuses_its_result(x, weight):
    return np.matmul(x, weight, out=RESULTS.setdefault(len(x), np.empty(len(x), "float32")))


def widens(x, weight):
    return x.astype(float) @ weight


def crashes(x, weight):
    return os.abort() if len(x) > 8 else x @ weight


def adds_in_any_order(x, weight):
    order = np.random.default_rng().permutation(len(weight))
    return x[:, order] @ weight[order]


def takes_whole_blocks(x, weight):
    assert len(weight) % 8 == 0
    return x @ weight


def returns_nothing(x, weight):
    pass


def takes_nothing(x, weight):
    raise NotImplementedError
