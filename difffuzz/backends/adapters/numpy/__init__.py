"""numpy, from 1.24 on."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, spellings
from difffuzz.backends.adapters.numpy import creation, elementwise, fft, indexing, linalg, nn, reductions
from difffuzz.backends.program import with_keyword


def view(base: Any, lengths: Any, strides: Any, offset: int) -> Any:
    return np.ndarray(lengths, base.dtype, base, offset * base.itemsize, [step * base.itemsize for step in strides])


def adapter() -> Adapter:
    return Adapter(
        name="numpy",
        version=np.__version__,
        load="{data}",
        namespace="np",
        **spellings(elementwise, reductions, linalg, nn, indexing, creation, fft),
        view="view({base}, {shape}, {strides}, {offset})",
        negative_strides=True,
        in_place=lambda call, first: with_keyword(call, f"out={first}"),
        promote="np.result_type({0}, {1})",
    )
