"""How numpy spells sets, counts and histograms."""

from __future__ import annotations

import numpy as np

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import shared_order

CALLS: dict[str, Spelling | None] = {
    **shared_order.counting("np"),
    # Until 2.0.1 the inverse had other shapes.
    "unique": shared_order.unique("np") if np.lib.NumpyVersion(np.__version__) >= "2.0.1" else None,
}
