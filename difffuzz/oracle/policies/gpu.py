"""What the compilers and libraries for GPUs do on purpose. They serve torch and JAX alike."""

from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import View
from difffuzz.operators.evaluate import call_dtypes
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy

CONVOLUTIONS = tuple(f"{name}{rank}d" for name in ("conv", "conv_transpose") for rank in (1, 2, 3))
UP_TO_SINGLE = tuple(name for name, form in FORMATS.items() if form.digits <= 24)  # float64 has no fast division.
TRANSFORM_ROUNDINGS = 64  # An estimate of how far Winograd's tiles magnify a rounding.


def _divides_approximately(comparison: Comparison) -> Masks:
    """A later call, such as an argmax, may give another dtype than the division works in."""
    floats = {working for working, _ in call_dtypes(comparison.case) if working in FORMATS}
    if not floats or not floats <= {*UP_TO_SINGLE}:
        return models.nothing(comparison)
    return comparison.explained_by(replace(comparison.reading, approximate=True))


def _convolves_by_a_transform(comparison: Comparison) -> Masks:
    """Allow each element an error of the size of the largest terms, and let one infinity or NaN reach them all."""
    case, masks = comparison.case, []
    x, weight = case.call.args[:2]
    factors = [(case.cotangent, weight), (x, case.cotangent)] if case.cotangent else [(x, weight)]
    for got, expected, pair in zip(comparison.got, comparison.expected(), factors):
        views = (view for view in pair if isinstance(view, View))
        signal, kernel = (np.abs(case.read(view)[comparison.rows]).reshape(len(got), view.size) for view in views)
        scale = signal.max(1, initial=0).astype(float) * np.hypot.reduce(kernel.astype(float), 1, initial=0)
        allowed = TRANSFORM_ROUNDINGS * FORMATS[case.dtype].unit * scale.reshape(-1, *(1,) * (got.ndim - 1))
        near = np.abs(got - expected.mid) <= allowed + expected.rad
        masks.append(np.where(np.isfinite(allowed), near, np.isnan(got)))
    return masks + models.nothing(comparison)[len(masks) :]


def _lacks_full_rank(comparison: Comparison) -> Masks:
    matrices, rtol = np.nan_to_num(comparison.first_operand), comparison.case.call.params["rtol"] or 0
    if not matrices.size:
        return models.nothing(comparison)
    sizes = np.linalg.svd(matrices.astype(np.complex128), compute_uv=False)
    cutoff = max(rtol, 2 * FORMATS[comparison.dtype].unit * max(matrices.shape[-2:]))
    rows = (sizes[..., -1] <= cutoff * sizes[..., 0]).reshape(len(matrices), -1).any(1)
    return [np.broadcast_to(rows.reshape(-1, *(1,) * (got.ndim - 1)), got.shape) for got in comparison.got]


POLICIES = [
    Policy("full-rank-only", "torch:cuda",
           "On CUDA, lstsq assumes that its matrix has full rank.",
           "the docstring of torch.linalg.lstsq", _lacks_full_rank, ops=("lstsq",)),
    Policy("approximate-division", "torch:cuda:compile",
           "A division may be 2 ULP off.",
           "https://github.com/triton-lang/triton/pull/446", _divides_approximately),
    Policy("subnormals-flushed", "torch:cuda:compile",
           "Triton's math functions take subnormal inputs and results for zero.",
           "https://github.com/pytorch/pytorch/issues/125557", models.flushes_subnormals),
    *(Policy("convolution-by-transform", backend,
             "A convolution may go through an FFT or Winograd's transform, whose error follows the largest terms.",
             "https://github.com/ROCm/rocm-libraries/issues/3508", _convolves_by_a_transform, ops=CONVOLUTIONS)
      for backend in ("torch:cuda", "jax:gpu")),
]  # fmt: skip
