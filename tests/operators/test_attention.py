"""Attention: bounds that catch subtly wrong kernels."""

import numpy as np

from tests.operators.made_up import ATTENTION, QKV, accepts, call, plain_attention, verdict_on


def test_attention_with_rounded_scores_or_a_shifted_causal_mask_is_caught():
    q, k, v = (each.astype("float32") for each in QKV)
    case = call(ATTENTION, q, k, v, is_causal=True)
    assert accepts(case, plain_attention(q, k, v, is_causal=True).astype("float32"))
    assert not accepts(case, plain_attention(q.astype("float16"), k, v, is_causal=True).astype("float32"))
    assert not accepts(case, plain_attention(q, k, v, np.tri(3, 4, 1, bool)).astype("float32"))


def test_a_query_that_sees_no_key_has_no_answer():
    ones = np.ones((2, 1), "float32")
    verdict = verdict_on(call(ATTENTION, ones, ones, ones, np.array([[True], [False]])), np.float32([[1], [7]]))
    assert (verdict.discrepancies, verdict.values, verdict.undefined) == ([], 1, 1)
