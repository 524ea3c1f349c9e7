"""Calls of neural-network operators, and verdicts on results that a test makes up for them."""

import itertools
import math
from dataclasses import replace

import numpy as np

from difffuzz.case.edit import buffer_for
from difffuzz.case.model import Data, Outcome, View, packed_strides
from difffuzz.case.nesting import with_gradient
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge

ATTENTION = "scaled_dot_product_attention"


def noise(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-2, 2, shape).astype(dtype)


def call(op, *operands, cotangent=None, order=1, **params):
    case = build_case(op, list(operands), params, None)
    if cotangent is None:
        return case
    view = View(len(case.buffers), cotangent.shape, packed_strides(cotangent.shape))
    buffer = buffer_for(view, Data(case.dtype, cotangent[None]))
    return with_gradient(replace(case, buffers=(*case.buffers, buffer)), view, order)


def reference(case):
    return [each.mid[0].astype(float) for each in evaluate(case, Reading(case.dtype))]


def verdict_on(case, *outputs, backend="some"):
    outcome = Outcome((0,), "returned", outputs=tuple(Data(each.dtype.name, each[None]) for each in outputs))
    return judge(References(case), outcome, backend)


def accepts(case, *outputs):
    verdict = verdict_on(case, *outputs)
    assert verdict.values
    return not verdict.discrepancies


def plain_softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def plain_attention(q, k, v, mask=None, bias=None, is_causal=False, scale=None):
    y = np.zeros((*q.shape[:-1], v.shape[-1]))
    for head, i in itertools.product(*map(range, q.shape[:2])):
        shared = head * len(k) // len(q)
        keys = [j for j in range(k.shape[1]) if (mask is None or mask[i, j]) and (j <= i or not is_causal)]
        scores = k[shared, keys] @ q[head, i] * (scale or 1 / math.sqrt(q.shape[-1]))
        y[head, i] = plain_softmax(scores + (0 if bias is None else bias[i, keys])) @ v[shared, keys]
    return y


QKV, MASK = (noise(4, 3, 2), noise(2, 4, 2), noise(2, 4, 3)), ~np.eye(3, 4, 1, bool)
