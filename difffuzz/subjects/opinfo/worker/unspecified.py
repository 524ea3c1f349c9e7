"""What torch leaves open, so that a call and its baseline may differ. Names are OpInfo's, and may be globs."""

from __future__ import annotations

import fnmatch
import math
from typing import Any

import numpy as np

from difffuzz.case.dtypes import INTEGERS
from difffuzz.case.model import Case

LEFT_OUT = {
    "it is random": """
        bernoulli cauchy exponential geometric log_normal multinomial normal uniform rand_like randint randint_like
        randn randn_like pca_lowrank svd_lowrank nn.functional.*dropout* nn.functional.rrelu
        nn.functional.fractional_max_pool?d
    """,
    "its result is uninitialised": "empty empty_* new_empty new_empty_strided resize_ resize_as_",
}
OF_THE_STORAGE = "as_strided*"  # Their arguments say where in memory to read.
# On other values LAPACK "may return a tensor with non-finite values, or raise an exception, or even segfault".
# https://docs.pytorch.org/docs/stable/notes/numerical_accuracy.html#non-finite-values
FINITE = "linalg.* cholesky* geqrf logdet lu lu_solve matrix_exp norm ormqr pinverse qr svd triangular_solve"
CASTS = "byte char short int long"  # In C, an infinity or a NaN has no integer.
# The bin of an element on an edge rests on how that edge is rounded, and noisy runs do not move the edges.
COUNTS = "histc histogram histogramdd"
# As documented, they update running statistics, or the rows that `max_norm` scales down.
WRITING = "*batch_norm* nn.functional.instance_norm nn.functional.embedding*"
WITH_A_STATUS = "linalg.*_ex"  # Unless their last result is zero, the others mean nothing.
OF_FULL_RANK = "qr linalg.qr"  # As documented, their derivatives "may fail" if the first columns are dependent.
# Their documentation gives the gradient another meaning than the slope, so the two modes need not agree.
CONVENTIONS = {
    "nn.functional.gaussian_nll_loss nn.GaussianNLLLoss": "autograd ignores the clamping of `var`",
    "nn.functional.max_unpool?d": "indices may repeat, unless the variant is `grad`",
    "polar": "it is undefined for a negative modulus",
}


def is_among(name: str, patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(name, each) for each in patterns.split())


def has_a_convention(case: Case) -> bool:
    """Say whether the operator's gradient may differ from its slope."""
    if "scale_grad_by_freq=True" in case.call.params["arguments"]:
        return True
    return case.call.params["variant"] != "grad" and is_among(case.op, " ".join(CONVENTIONS))


def differs_by_device(case: Case) -> str:
    """Say why a device need not give what the CPU gives for a case. Return "" if it must."""
    if is_among(case.op, "nn.functional.max_unpool?d") and has_a_convention(case):
        return "of repeated indices, any may win"
    if is_among(case.op, "fft.* stft istft") and not all(np.isfinite(case.read(each)).all() for each in case.inputs):
        return "where an FFT takes an infinity or a NaN depends on its algorithm"
    return ""


def specified(kwargs: dict[str, Any], dtype: str) -> dict[str, Any]:
    """Turn dropout off, and make the factors of integers whole, as the documentation of `addmm` and its like asks."""
    factors = (key for key in ("alpha", "beta") if dtype in INTEGERS and isinstance(kwargs.get(key), float))
    dropout = {"dropout_p": 0.0} if "dropout_p" in kwargs else {}
    return {**kwargs, **{key: math.ceil(kwargs[key]) for key in factors}, **dropout}
