"""The noise of a reference whose steps cannot be seen, as numpy's cannot. The whole of it counts as one long sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.noise.model import AMPLIFIED, Noise, loudness, of_order, repeated
from difffuzz.case.dtypes import COMPLEX, FORMATS, Array, cast
from difffuzz.case.edit import contiguous
from difffuzz.case.model import Case, Data


def widened(run: Callable[[Case], list[Array]], case: Case, plain: Sequence[Data], sample: int) -> list[Array]:
    """Run the reference in float64. A noisy run has perturbed inputs, and the plain reference's error on those."""
    if not sample:
        return [*map(wide, run(_in_doubles(case)))]
    case = contiguous(case)  # Or all elements of an expanded input would move together.
    noise = Noise(sample, [case.dtype_of(view) for view in case.inputs], case.call.params["precision"])
    arrays = [view for view in case.inputs if not view.scalar and case.dtype_of(view) in FORMATS]
    fewest = max(min(values.size for _, values in plain), 1)
    terms = max([case.elements // fewest, *(length for view in arrays for length in view.shape)])
    drifts = max((repeated(np, case.read(view).ravel(), terms) for view in arrays), default=0)

    def perturbed(values: Array, dtype: str, order: float = 1) -> Array:
        size = noise.of_sum(dtype, terms, drifts) * order + noise.of_factor
        return values * (1 + size * noise.draw(values.shape) + noise.of_cutting * noise.draw(()))

    buffers = list(case.buffers)
    for view in arrays:
        dtype, values = buffers[view.buffer]
        jittered = noise.off_zero(np, values, noise.draw(values.shape), FORMATS[dtype].normal)
        order = of_order([values[0].real], terms) if (values.real < 0).any() and (values.real > 0).any() else 1
        buffers[view.buffer] = Data(dtype, cast(perturbed(jittered, dtype, order), dtype))
    near = replace(case, buffers=tuple(buffers))
    return [
        perturbed(wide(exact) + AMPLIFIED * loudness(sample) * (rounded - wide(exact)), dtype)
        if dtype in FORMATS
        else rounded
        for (dtype, _), exact, rounded in zip(plain, run(_in_doubles(near)), run(near))
    ]


def wide(values: Array) -> Array:
    return values.astype(np.result_type(values, np.float64)) if values.dtype.kind in "fc" else values


def _in_doubles(case: Case) -> Case:
    def doubled(dtype: str, values: Array) -> Data:
        return Data("complex128" if dtype in COMPLEX else "float64" if dtype in FORMATS else dtype, wide(values))

    return replace(case, buffers=tuple(doubled(*each) for each in case.buffers))
