"""How numpy spells the elementwise operators."""

from __future__ import annotations

import numpy as np

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters.shared import elementwise as shared

CALLS: dict[str, Spelling | None] = {
    **shared.calls("np", complex_sign=not np.__version__.startswith("1.")),
    **dict.fromkeys((*shared.SPECIAL, "rsqrt", "trunc_divide")),
    "i0": "np.i0",
}
