"""References called directly on balls, and results held against them."""

import numpy as np

from difffuzz.case.dtypes import cast
from difffuzz.exact.ball import Arithmetic
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Expected
from difffuzz.oracle.bounds import rejected


def ball(values, dtype="float32", **how):
    return Arithmetic(dtype, **how).exactly(cast(np.atleast_1d(values), dtype))


def call(name, *operands, **params):
    op = BUILT_IN[name]
    return op.reference(*operands, **{**op.params, **params})


def accepts(result, got):
    """Whether every element of `got` is a right answer."""
    dtype, shape = result.math.dtype, result.shape or (1,)
    expected = Expected(result.mid.reshape(shape), np.broadcast_to(result.rad, shape), result.signed, None)
    return not rejected(np.array(np.broadcast_to(cast(got, dtype), shape)), expected, dtype).any()


def decided(result):
    return bool(np.isfinite(result.rad).all())
