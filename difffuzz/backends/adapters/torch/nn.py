"""How torch spells the layers and losses of neural networks."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from difffuzz.backends.adapter import Arg, Informed, Spelling, Unsupported
from difffuzz.backends.adapters.shared import nn as shared

KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "use_product": "compute_mode"}
WORDS = {
    "inf": "torch.inf",
    "neg_inf": "-torch.inf",
    "always": "'use_mm_for_euclid_dist'",
    "never": "'donot_use_mm_for_euclid_dist'",
}
THREE_INPUTS = ("gaussian_nll_loss", "margin_ranking_loss", "cosine_embedding_loss", "triplet_margin_loss")


def _logsumexp(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
    if axis == ():
        raise Unsupported("an empty tuple of axes means all of them")
    return f"torch.logsumexp({x}, {f'tuple(range({x}.ndim))' if axis is None else axis}, keepdim={keepdims})"


def _over_last_axes(name: str) -> Spelling:
    def spelling(x: Arg, *parameters: Arg | None, normalized_shape: int | tuple[int, ...] | None, eps: float) -> str:
        implied = next((f"{each}.shape" for each in parameters if each), f"{x}.shape[-1:]")
        shape = (normalized_shape,) if isinstance(normalized_shape, int) else normalized_shape or implied
        return f"F.{name}({', '.join(map(str, (x, shape, *parameters)))}, eps={eps})"

    return spelling


def _group_norm(x: Arg, weight: Arg | None = None, bias: Arg | None = None, *, num_groups: int, eps: float) -> str:
    return f"F.group_norm({x}, {num_groups}, {weight}, {bias}, {eps})"


def batch_norm(x: Any, mean: Any, var: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
    """What F.batch_norm calls, with the saved statistics that it drops."""
    y, *saved = torch._batch_norm_impl_index(x, weight, bias, mean, var, training, momentum, eps, True)[:3]
    return (y, *([] if mean is None else [mean, var]), *(saved if training else []))


def batch_norm_by_inverse(x: Any, mean: Any, inverse: Any, weight: Any, bias: Any) -> Any:
    """Normalise with a saved inverse deviation. torch has a kernel for this only on CUDA, and that has no gradient."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32)).movedim(1, -1)
    y = (wide - mean) * inverse * (1 if weight is None else weight) + (0 if bias is None else bias)
    return y.movedim(-1, 1).to(x.dtype), mean, inverse


def per_activation(norm: Any, x: Any, *parameters: Any, **settings: Any) -> Any:
    """Every activation is a channel of its own."""
    y, *statistics = norm(x.flatten(1), *[each if each is None else each.flatten() for each in parameters], **settings)
    return (y.reshape(x.shape), *[each.reshape(x.shape[1:]) for each in statistics])


def then(activation: Any, outputs: Any) -> Any:
    return (activation(outputs[0]), *outputs[1:])


def _batch_norm(*given: Arg | None, spatial: bool, inverse_variance: bool, activation: str | None, **rest: Any) -> str:
    norm, settings = ("batch_norm_by_inverse", {}) if inverse_variance else ("batch_norm", rest)
    words = ", ".join([*map(str, (*given, *[None] * 4)[:5]), *(f"{key}={value}" for key, value in settings.items())])
    call = f"{norm}({words})" if spatial else f"per_activation({norm}, {words})"
    return f"then(F.{activation}, {call})" if activation else call


def _attention(
    q: Arg, k: Arg, v: Arg, mask: Arg | None = None, bias: Arg | None = None, *, is_causal: bool, scale: float | None
) -> str:
    if is_causal and (mask or bias):
        raise Unsupported("no mask together with is_causal")
    both = f"torch.where({mask}, {bias}, -torch.inf)" if mask and bias else mask or bias
    grouped = q.shape and k.shape and q.shape[:-2] != k.shape[:-2]
    settings = {"attn_mask": both, "is_causal": is_causal or None, "scale": scale, "enable_gqa": grouped or None}
    words = "".join(f", {key}={value}" for key, value in settings.items() if value is not None)
    return f"F.scaled_dot_product_attention({q}, {k}, {v}{words})"


def _loss(function: str, inputs: int = 2) -> Spelling:
    """Spell a loss or a distance. Defaults are left out, as old releases lack some of the parameters."""

    def spelling(defaults: dict[str, Any], /, *args: Arg | None, **params: Any) -> str:
        words = [*map(str, args[:inputs])]
        words += [f"{key}={arg}" for key, arg in zip(("weight", "pos_weight"), args[inputs:]) if arg]
        given = {KEYWORDS.get(key, key): value for key, value in params.items() if value != defaults[key]}
        return f"{function}({', '.join(words + [f'{k}={WORDS.get(v, repr(v))}' for k, v in given.items()])})"

    return Informed(spelling)


def _interpolate(mode: str) -> Spelling:
    def spelling(x: Arg, size: Any, scale_factor: Any, recompute_scale_factor: bool, **flags: bool) -> str:
        flags |= {"recompute_scale_factor": recompute_scale_factor and size is None}
        if mode == "lanczos":
            flags["antialias"] = True
        lengths = f"scale_factor={scale_factor}" if size is None else f"size={size}"
        return f"F.interpolate({x}, {lengths}, mode={mode!r}{''.join(f', {key}=True' for key in flags if flags[key])})"

    return spelling


def _lp_pool(name: str) -> Spelling:
    def spelling(x: Arg, norm_type: float | str, kernel_size: Any, stride: Any, ceil_mode: bool) -> str:
        power = "torch.inf" if norm_type == "inf" else norm_type
        return f"F.{name}({x}, {power}, {kernel_size}, {stride}, {ceil_mode})"

    return spelling


CALLS: dict[str, Spelling | None] = {
    **{
        name: f"F.{name}" for name in ("relu", "silu", "gelu", "softplus", "elu", "leaky_relu", "hardtanh", "hardswish")
    },
    **{name: f"F.{name}" for name in shared.WINDOWED},
    "softmax": "torch.softmax({0}, {axis})",
    "log_softmax": "torch.log_softmax({0}, {axis})",
    "logsumexp": _logsumexp,
    "layer_norm": _over_last_axes("layer_norm"),
    "rms_norm": _over_last_axes("rms_norm") if hasattr(F, "rms_norm") else None,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "scaled_dot_product_attention": _attention,
    **{name: _loss(f"F.{name}", 3 if name in THREE_INPUTS else 2) for name in shared.LOSSES},
    "soft_cross_entropy": _loss("F.cross_entropy"),
    "dist": _loss("torch.dist"),
    "cdist": _loss("torch.cdist"),
    **dict.fromkeys(shared.SPATIAL),
    **dict.fromkeys(shared.PADDED_CONVOLUTIONS),
    **{f"interpolate_{mode}": _interpolate(mode.replace("_", "-")) for mode in shared.MODES},
    **({} if "lanczos" in (F.interpolate.__doc__ or "") else {"interpolate_lanczos": None}),
    **{name: f"F.{name}" for name in (*shared.POOLS, "unfold", "fold", "local_response_norm") if hasattr(F, name)},
    **{name: _lp_pool(name) for name in shared.POOLS if "lp" in name and hasattr(F, name)},
    "grid_sample2d": "F.grid_sample",
    "grid_sample3d": "F.grid_sample",
    "affine_grid": "F.affine_grid({0}, ({0}.shape[0], 1, *{size}), {align_corners})",
    "pixel_shuffle": "F.pixel_shuffle({0}, {factor})",
    "pixel_unshuffle": "F.pixel_unshuffle({0}, {factor})",
    "channel_shuffle": "F.channel_shuffle({0}, {groups})",
}
