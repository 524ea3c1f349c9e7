"""How numpy spells convolution and correlation. It has nothing for images."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters import layers

CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(layers.SPATIAL),
    "convolve": "np.convolve",
    "correlate": "np.correlate",
}
