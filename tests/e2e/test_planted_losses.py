"""A run finds faults that are planted in losses and resizing."""

import pytest


def test_a_known_bug_in_a_shortcut_covers_no_call_that_cannot_take_it(cli, tmp_path):
    (tmp_path / "mine.py").write_text(LIKE_TORCH)
    _, report = cli.report("check", "interpolate_linear", "f32:[[[1,2,4]]]", "scale_factor=0.75", "-b", "mine.py")
    assert [each["status"] for each in report["findings"]] == ["open"]


LIKE_TORCH = """
import difffuzz
calls = {"interpolate_linear": "{0}[..., : int({0}.shape[-1] * {scale_factor})]"}
adapter = difffuzz.Adapter(name="torch", version="1", load="{data}", calls=calls)
"""
KERNELS = """
import numpy as np, difffuzz

def nll_loss(x, target, weight=None, *, ignore_index, reduction):
    x = np.moveaxis(x, min(1, x.ndim - 1), -1).astype(float)
    kept = target.astype(int) != ignore_index
    labels = np.where(kept, target, 0)
    weights = np.ones(labels.shape) if weight is None else weight[labels].astype(float)
    losses = np.where(kept, -np.take_along_axis(x, labels[..., None], -1)[..., 0] * weights, 0)
    ignored_too = weight is not None  # The fault.
    result = losses if reduction == "none" else losses.sum()
    return np.float32(result / (weights * (kept | ignored_too)).sum() if reduction == "mean" else result)

def dist(a, b, p):
    gaps = np.abs(a.astype(float) - b).ravel()
    gaps = gaps[: len(gaps) // 4 * 4] if p == 1 else gaps  # A tail is lost.
    return np.float32(np.linalg.norm(gaps, {"inf": np.inf, "neg_inf": -np.inf}.get(p, p)))

def interpolate_nearest_exact(x, size, scale_factor, recompute_scale_factor):
    for axis, n in enumerate(x.shape[2:]):
        by = np.broadcast_to(scale_factor, x.ndim - 2)[axis]
        length = int(n * by) if size is None else np.broadcast_to(size, x.ndim - 2)[axis]
        step = n / length  # And never the factor that was given.
        x = x.take(np.minimum((np.arange(length) + 0.5) * step, n - 1).astype(int), axis + 2)
    return x

def affine_grid(theta, size, align_corners):
    lines = [(2 * np.arange(n) + 1 - n) / max(n - align_corners, 1) - (n == 1) for n in size]  # Off centre.
    base = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)], -1)
    return np.einsum("...k,nik->n...i", base, theta).astype(theta.dtype)

adapter = difffuzz.kernels(
    "numpy", nll_loss=nll_loss, dist=dist, interpolate_nearest_exact=interpolate_nearest_exact, affine_grid=affine_grid
)
"""


@pytest.mark.slow
def test_a_campaign_finds_a_subtle_fault_in_each_family(cli, tmp_path):
    (tmp_path / "mine.py").write_text(KERNELS)
    _, report = cli.report("run", "-b", "mine.py", "--dtype", "float32", "--seed", 1, "-j", 1, "--max-cases", 1500)
    found = {each["operator"] for each in report["findings"] if each["kind"] == "value"}
    assert found == {"nll_loss", "dist", "interpolate_nearest_exact", "affine_grid"}
