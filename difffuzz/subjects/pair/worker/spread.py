"""The least that the spread of a reference's noisy runs is taken to be.

A result may be tiny though its inputs are not, as log(1 + exp(-20)) is. A correct formula then errs by a rounding of
the result's usual size, even if the reference's own formula does not.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.noise.model import SINGLE
from difffuzz.case.dtypes import FLOATS, FORMATS, Array, cast
from difffuzz.case.model import Case, Data
from difffuzz.subjects.measured.values import magnitude


def ordinary(case: Case, sizes: Sequence[float]) -> Case:
    """Give the floats the example's magnitudes, and keep their signs. If all of the case's are small, so are these."""
    floats = [(v, size) for v, size in zip(case.inputs, sizes) if size and not v.scalar and case.dtype_of(v) in FLOATS]
    share = min(max((magnitude(case.read(view)) / size for view, size in floats), default=0), 1)
    buffers, rng = list(case.buffers), np.random.default_rng(0)
    for view, size in floats:
        dtype, values = buffers[view.buffer]
        usual = np.sign(values) * rng.uniform(0, 2 * share * size, values.shape)
        buffers[view.buffer] = Data(dtype, cast(np.where(np.isfinite(values), usual, values), dtype))
    return replace(case, buffers=tuple(buffers))


def floor(usual: Array, result: Data) -> float:
    """Return the least spread, from the output for ordinary inputs. A kernel for half types computes in float32."""
    return min(FORMATS[result.dtype].unit, SINGLE) * min(magnitude(usual), 1) / 2 if result.dtype in FORMATS else 0.0


def about_equal(one: Array, other: Array, share: float = 2**-8) -> bool:
    """Say whether two results differ by no more than this share of the largest value."""
    scale = np.abs(one[np.isfinite(one)]).max(initial=0) if one.dtype.kind in "fc" else 0
    return one.shape == other.shape and bool(np.allclose(one, other, 0, scale * share, equal_nan=True))


def among(runs: Sequence[Array]) -> Array:
    """Return the spread of plain runs that differ, as those do that add in a changing order."""
    is_comparable = runs[0].dtype.kind in "fc" and len({each.shape for each in runs}) == 1
    return np.nan_to_num(np.std(np.array(runs, np.result_type(runs[0], float)), 0)) if is_comparable else np.zeros(())
