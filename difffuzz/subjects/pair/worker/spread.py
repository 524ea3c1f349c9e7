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
