"""numpy, from 1.24 on."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, spellings
from difffuzz.backends.adapters.numpy import (
    counting,
    creation,
    elementwise,
    factors,
    fft,
    indexing,
    linalg,
    losses,
    nn,
    order,
    reductions,
    scatter,
    shape,
    solvers,
    spatial,
)
from difffuzz.backends.program import with_keyword

FAMILIES = (
    elementwise, reductions, order, counting, linalg, factors, solvers, nn, losses, spatial, indexing, scatter, shape,
    creation, fft,
)  # fmt: skip


def view(base: Any, lengths: Any, strides: Any, offset: int) -> Any:
    return np.ndarray(lengths, base.dtype, base, offset * base.itemsize, [step * base.itemsize for step in strides])


def adapter() -> Adapter:
    return Adapter(
        name="numpy",
        version=np.__version__,
        load="{data}",
        namespace="np",
        **spellings(*FAMILIES),
        view="view({base}, {shape}, {strides}, {offset})",
        negative_strides=True,
        in_place=lambda call, first: with_keyword(call, f"out={first}"),
        promote="np.result_type({0}, {1})",
    )
