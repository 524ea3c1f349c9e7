"""PyTorch, from 2.0 on, on the CPU or a GPU."""

from __future__ import annotations

import re
from dataclasses import replace

import torch

from difffuzz.backends.adapter import Adapter, Arg, Spelling, Unsupported
from difffuzz.backends.program import with_keyword
from difffuzz.case.dtypes import ALL

RENAMED = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "clip": "clamp",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
    "bitwise_invert": "bitwise_not",
}  # fmt: skip


def _reduction(name: str, whole: str = "", several_axes: bool = True) -> Spelling:
    def spelling(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool, **rest: object) -> str:
        extra = "".join(f", {key}={value}" for key, value in rest.items() if value is not None)
        if axis == ():
            raise Unsupported("an empty tuple of axes means all of them")
        if axis is None and not keepdims:
            return f"torch.{whole or name}({x}{extra})"
        if not several_axes and not isinstance(axis, int):
            raise Unsupported(f"{name} takes one axis")
        return f"torch.{name}({x}, dim={axis}, keepdim={keepdims}{extra})"

    return spelling


def _scan(name: str) -> Spelling:
    def spelling(x: Arg, axis: int, dtype: str | None, include_initial: bool) -> str:
        if include_initial:
            raise Unsupported("no include_initial")
        return f"torch.{name}({x}, {axis}, dtype={dtype})"

    return spelling


def _in_place(call: str, first: str) -> str:
    if call.startswith("F."):
        return with_keyword(call, "inplace=True")
    method, found = re.subn(rf"^torch\.(\w+)\({first}\b(?:, )?", rf"{first}.\1_(", call)
    if not found:
        raise Unsupported("no in-place form")
    return method


CALLS: dict[str, Spelling | None] = {
    **{ours: f"torch.{theirs}" for ours, theirs in RENAMED.items()},
    **{name: _reduction(name) for name in ("sum", "mean", "var", "std", "argmax", "argmin", "any", "all")},
    "prod": _reduction("prod", several_axes=False),
    "max": _reduction("amax", whole="max"),
    "min": _reduction("amin", whole="min"),
    "trunc_divide": "torch.div({0}, {1}, rounding_mode='trunc')",
    "astype": "{0}.to({dtype})",
    "cumulative_sum": _scan("cumsum"),
    "cumulative_prod": _scan("cumprod"),
    "sort": "torch.sort({0}, dim={axis}, descending={descending}, stable={stable}).values",
    "argsort": "torch.argsort({0}, dim={axis}, descending={descending}, stable={stable})",
}
LOAD_BFLOAT16 = "torch.from_numpy(np.array({data}.view('i4') >> 16, 'i2')).view(torch.bfloat16)"


def _start_cuda() -> str:
    if not torch.cuda.is_available():
        raise RuntimeError("torch finds no CUDA device")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.ones(8, 8, device="cuda").mm(torch.ones(8, 8, device="cuda")).cpu()
    return str(torch.cuda.get_device_name())


def adapter(*options: str) -> Adapter:
    there, back = (".cuda()", ".cpu()") if "cuda" in options else ("", "")
    plain = Adapter(
        name="torch",
        version=torch.__version__,
        load="torch.from_numpy({data})" + there,
        unload=f"{{array}}{back}.numpy()",
        namespace="torch",
        calls=CALLS,
        dtype="torch.{dtype}",
        dtypes=[dtype for dtype in ALL if hasattr(torch, dtype)],
        bfloat16=(LOAD_BFLOAT16 + there, f"{{array}}{back}.float().numpy()"),
        view="{base}.as_strided({shape}, {strides}, {offset})",
        in_place=_in_place,
        promote="torch.result_type({0}, {1})",
    )
    # CUDA builds some kernels when they are first called.
    return replace(plain, start=_start_cuda, compile_seconds=0.02) if "cuda" in options else plain
