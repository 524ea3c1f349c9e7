"""Covariances and correlations."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX
from difffuzz.exact import arrays, complexes, matrices
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Ball
from difffuzz.exact.elimination import diagonal
from difffuzz.operators.linalg.factors import converting_operator


def _covariance(x: Ball, counts: Ball | None, weights: Ball | None, correction: int, rowvar: bool) -> Ball:
    if x.ndim not in (1, 2) or not x.mid.size:
        raise ValueError("it takes a vector or a matrix, with at least one observation")
    rows = arrays.reshape(x, (1, *x.shape)) if x.ndim == 1 else x
    if x.ndim == 2 and not rowvar:
        rows = arrays.transposed(x)
    given = [each for each in (counts, weights) if each is not None]
    if any(each.shape != rows.shape[1:] for each in given) or (counts is not None and counts.math.floating):
        raise ValueError("it takes a whole count and a weight for each observation")
    each_counts = x.math.exactly(np.ones(rows.shape[1]) if counts is None else counts.mid.astype(float))
    shares = each_counts if weights is None else each_counts * weights
    total = arrays.total(shares)
    centred = rows - arrays.total(rows * shares, 1, keepdims=True) / total
    freedom = total - (correction if weights is None else correction * arrays.total(shares * weights) / total)
    result = arrays.matmul(centred, matrices.starred(centred * shares)) / freedom
    least = freedom.spread + x.math.accumulator.normal  # A kernel may multiply by the reciprocal.
    unfit = any(np.any(each.mid != np.abs(each.mid)) for each in given) or not freedom.mid.real > least
    return result.widened(2 * x.math.unit * np.abs(result.mid)).undecided(unfit | ~np.isfinite(result.mid))


def _squeezed(x: Ball) -> Ball:
    return (arrays.reshape(x, ()) if x.mid.size == 1 else x).either_zero()


def cov(x: Ball, counts: Ball | None = None, weights: Ball | None = None, *, correction: int, rowvar: bool) -> Ball:
    return _squeezed(_covariance(x, counts, weights, correction, rowvar))


def corrcoef(x: Ball, rowvar: bool) -> Ball:
    """Return the correlations, unclipped: clipping to ±1 only brings a result nearer."""
    c = _covariance(x, None, None, 1, rowvar)
    variances = arrays.move(c, diagonal)
    root = (complexes.FUNCTIONS["sqrt"] if x.math.dtype in COMPLEX else f.sqrt)(variances)
    result = c / arrays.reshape(root, (*root.shape, 1)) / root
    return _squeezed(result.undecided(~np.isfinite(result.mid)))


OPERATORS = [
    converting_operator(cov, "observations", params={"correction": 1, "rowvar": True}, unpromoted=(1,), row_rule=None),
    converting_operator(corrcoef, "observations", params={"rowvar": True}, weight=1, row_rule=None),
]
