"""How torch spells numerical and special functions beyond the standard, and FFTs."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters import numeric
from difffuzz.backends.adapters.torch.core import _reduction

LACKING = ("cbrt", "nanprod", "nancumsum", "nancumprod", "nanvar", "nanmax", "nanmin", "nanargmax", "nanargmin")
# Under these names they have in-place forms too.
AT_TOP = {"gammaln": "lgamma", **{name: name for name in ("erf", "erfc", "erfinv", "digamma", "i0", "logit", "xlogy")}}


def _median(name: str) -> Spelling:
    def spelling(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
        if "int" in (x.dtype or ""):
            raise Unsupported("the lower median of integers is an integer")
        if axis is None and not keepdims:
            return f"torch.{name}({x})"
        if not isinstance(axis, int):
            raise Unsupported(f"{name} takes one axis")
        return f"torch.{name}({x}, dim={axis}, keepdim={keepdims}).values"

    return spelling


def _count_nonzero(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool) -> str:
    if keepdims or axis == ():
        raise Unsupported("no keepdims, and no empty tuple of axes")
    return f"torch.count_nonzero({x}, dim={axis})"


def _vector_norm(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool, ord: float | str) -> str:
    if axis == ():
        raise Unsupported("an empty tuple of axes means all of them")
    return f"torch.linalg.vector_norm({x}, {numeric.norm_order(ord)}, dim={axis}, keepdim={keepdims})"


def _dot(a: Arg, b: Arg) -> str:
    if any(x.shape is not None and len(x.shape) != 1 for x in (a, b)):
        raise Unsupported("dot takes only vectors")
    return f"torch.dot({a}, {b})"


def _trace(x: Arg, offset: int) -> str:
    if offset or (x.shape is not None and len(x.shape) != 2):
        raise Unsupported("trace takes one matrix and no offset")
    return f"torch.trace({x})"


CALLS: dict[str, Spelling | None] = {
    **dict.fromkeys(LACKING),
    **{name: f"torch.{AT_TOP.get(name, f'special.{name}')}" for name in numeric.SPECIAL},
    **{name: _reduction(name) for name in ("nansum", "nanmean")},
    **{name: _median(name) for name in ("median", "nanmedian")},
    **{name: f"torch.linalg.{name}({{0}}, {{1}}, dim={{axis}})" for name in ("vecdot", "cross")},
    **{name: f"torch.fft.{name}({{0}}, n={{n}}, dim={{axis}}, norm={{norm}})" for name in numeric.FFTS},
    "polygamma": "torch.polygamma({n}, {0})",
    "count_nonzero": _count_nonzero,
    "diff": "torch.diff({0}, n={n}, dim={axis})",
    "vector_norm": _vector_norm,
    "dot": _dot,
    "tensordot": "torch.tensordot({0}, {1}, dims={axes})",
    "einsum": numeric.einsum("torch"),
    "trace": _trace,
}
COMPOSED: set[str] = set()
