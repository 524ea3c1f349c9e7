"""How JAX spells reductions, scans, sorting, order statistics, sets and histograms."""

from __future__ import annotations

import jax

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import reductions as shared

METHODS = ("linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf")


def _topk(x: Arg, k: int, axis: int, largest: bool, sorted: bool) -> str:
    if not largest:
        raise Unsupported("only the largest")
    return f"tuple(jax.lax.top_k({x}, {k}{'' if axis == -1 else f', axis={axis}'}))"


def _partition(name: str) -> Spelling:
    def spelling(x: Arg, kth: int | tuple[int, ...], axis: int) -> str:
        if isinstance(kth, tuple):
            raise Unsupported("only one kth")
        return f"jnp.{name}({x}, {kth}, {axis})"

    return spelling


def _quantile(name: str) -> Spelling:
    def spelling(x: Arg, q: float | tuple[float, ...], axis: object, keepdims: bool, method: str) -> str:
        if method not in METHODS:
            raise Unsupported("no such method")
        shares = f"jnp.array({q})" if isinstance(q, tuple) else q
        return f"jnp.{name}({x}, {shares}, axis={axis}, keepdims={keepdims}, method={method!r})"

    return spelling


def _gradient(y: Arg, spacing: float, axis: int, edge_order: int) -> str:
    return f"jnp.gradient({y}, {spacing}, axis={axis}{'' if edge_order == 1 else f', edge_order={edge_order}'})"


CALLS: dict[str, Spelling | None] = {
    # Until it followed numpy 2.0.1, the inverse that `unique` gives had other shapes.
    **shared.calls("jnp", has_unique=jax.__version_info__ >= (0, 5)),
    **{name: _quantile(name) for name in shared.QUANTILES},
    **{name: _partition(name) for name in ("partition", "argpartition")},
    **{
        name: f"jax.lax.{theirs}({{0}}, {{axis}} % {{0}}.ndim, reverse={{reverse}})"
        for name, theirs in (("cummax", "cummax"), ("cummin", "cummin"), ("logcumsumexp", "cumlogsumexp"))
    },
    "topk": _topk,
    "gradient": _gradient,
}
