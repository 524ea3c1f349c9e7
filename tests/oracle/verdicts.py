"""Verdicts on results that a test makes up."""

import numpy as np

from difffuzz.case.model import Data, Outcome
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from tests.conftest import judge


def f16(*values):
    return np.array(values, "float16")


def f32(*values):
    return np.array(values, "float32")


def i8(*values):
    return np.array(values, "int8")


def verdict(got, op, *operands, backend="other", promoted=None, **params):
    outcome = Outcome((0,), "returned", outputs=(Data(got.dtype.name, got[None]),), promoted=promoted)
    screened, precise = (
        judge(References(build_case(op, list(operands), params), precise), outcome, backend)
        for precise in (False, True)
    )
    assert bool(screened.discrepancies) == bool(precise.discrepancies)
    return precise


def said(*args, **params):
    return [(each.policy or each.kind, each.trigger) for each in verdict(*args, **params).discrepancies]
