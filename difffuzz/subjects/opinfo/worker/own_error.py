"""How much of the plain call's own error counts as noise."""

from __future__ import annotations

import math

import numpy as np

from difffuzz.backends.noise.model import AMPLIFIED, SINGLE
from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.measured import Measured
from difffuzz.case.model import Data


def with_own_error(
    plain: Data, excused: Array, counts: bool, truth: Array, spread: Array, low: Array, high: Array
) -> Measured:
    """Describe one output, and count the baseline's own error in the narrow dtype as noise, up to a limit.

    One step of torch hides a formula, which may rightly cancel against 1 or lose half of its digits. A larger error is
    a finding, unless the noisy runs show as much.
    """
    dtype, values = plain
    if dtype not in FORMATS or truth.dtype.kind not in "fc":
        return Measured(dtype, values, truth, spread, low, high, False)
    form, finite = FORMATS[dtype], np.abs(truth[np.isfinite(truth)])
    sizes = np.abs(truth) + (finite.mean() if finite.size else 0)
    near = (np.abs(values - truth) <= math.sqrt(form.unit) * (sizes + 1)) | counts
    # Where rounding alone leaves no digit, even beside 1, any size may come. If that is most of a result, it is all.
    moved = np.where(np.isfinite(spread), AMPLIFIED * spread, 0)  # An infinite spread only says that it is unknown.
    is_lost = np.fmax(np.abs(high - low), moved) > sizes + 1
    near |= is_lost | (2 * is_lost.sum() > is_lost.size)
    # A square would overflow, as it does in float16 for ordinary numbers, or a pole is within reach of the noise.
    unstable = (finite.max(initial=0) > math.sqrt(form.largest)) | (np.abs(high - low) > sizes / 2)
    is_noise = np.where(np.isfinite(values), near, unstable | excused)
    values = np.where(is_noise | ~np.isfinite(truth), values, truth)
    return Measured(dtype, values, truth, np.hypot(spread, min(form.unit, SINGLE) / 2), low, high, False)
