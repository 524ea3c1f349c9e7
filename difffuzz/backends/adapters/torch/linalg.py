"""How torch spells products and norms."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters import shared


def _vector_norm(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool, ord: float | str) -> str:
    if axis == ():
        raise Unsupported("an empty tuple of axes means all of them")
    return f"torch.linalg.vector_norm({x}, {shared.norm_order(ord)}, dim={axis}, keepdim={keepdims})"


def _dot(a: Arg, b: Arg) -> str:
    if any(x.shape is not None and len(x.shape) != 1 for x in (a, b)):
        raise Unsupported("dot takes only vectors")
    return f"torch.dot({a}, {b})"


def _trace(x: Arg, offset: int) -> str:
    if offset or (x.shape is not None and len(x.shape) != 2):
        raise Unsupported("trace takes one matrix and no offset")
    return f"torch.trace({x})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"torch.linalg.{name}({{0}}, {{1}}, dim={{axis}})" for name in ("vecdot", "cross")},
    "vector_norm": _vector_norm,
    "dot": _dot,
    "tensordot": "torch.tensordot({0}, {1}, dims={axes})",
    "einsum": shared.einsum("torch"),
    "trace": _trace,
    "op_tensor": shared.affine_calls("torch")["op_tensor"],
    "linear": "F.linear",
}
COMPOSED = {"op_tensor"}
