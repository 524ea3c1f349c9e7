"""The names of the layers of neural networks, so that a framework can say which it lacks."""

from __future__ import annotations

KINDS = ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
WINDOWED = {f"{kind}{rank}d": (kind, rank) for kind in KINDS for rank in (1, 2, 3)}
PADDED_CONVOLUTIONS = {f"padded_conv{rank}d": rank for rank in (1, 2, 3)}
LOSSES = (
    "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "kl_div", "poisson_nll_loss", "gaussian_nll_loss", "soft_margin_loss", "margin_ranking_loss",
    "hinge_embedding_loss", "multilabel_soft_margin_loss", "nll_loss", "cross_entropy", "soft_cross_entropy",
    "multi_margin_loss", "multilabel_margin_loss", "cosine_embedding_loss", "triplet_margin_loss", "normalize",
    "cosine_similarity", "pairwise_distance", "dist", "cdist", "pdist",
)  # fmt: skip
MODES = ("nearest", "nearest_exact", "area", "linear", "bilinear", "trilinear", "bicubic", "lanczos")
POOLS = tuple(f"{kind}{rank}d" for kind in ("lp_pool", "max_unpool") for rank in (1, 2, 3))
SPATIAL = (
    *(f"interpolate_{mode}" for mode in MODES), "resize_image", "resize_image_nearest", "grid_sample2d",
    "grid_sample3d", "map_coordinates", "affine_grid", "unfold", "fold", "pixel_shuffle", "pixel_unshuffle",
    "channel_shuffle", "reduce_window_sum", "reduce_window_max", "reduce_window_min", *POOLS, "local_response_norm",
    "convolve", "correlate",
)  # fmt: skip
