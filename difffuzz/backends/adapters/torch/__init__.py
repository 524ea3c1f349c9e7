"""PyTorch, from 2.0 on, on the CPU or any device."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import re
from dataclasses import replace
from typing import Any

import torch

from difffuzz.backends.adapter import Adapter, Unsupported, spellings
from difffuzz.backends.adapters.shared import FULL_PRECISION
from difffuzz.backends.adapters.torch import creation, elementwise, fft, indexing, linalg, modes, nn, reductions
from difffuzz.backends.program import with_keyword
from difffuzz.backends.spec import Spec
from difffuzz.case.dtypes import KNOWN


def _in_place(call: str, first: str) -> str:
    if call.startswith("F."):
        return with_keyword(call, "inplace=True")
    if call.startswith("torch._foreach"):
        return call.replace("(", "_(", 1).removesuffix("[0]")
    method, found = re.subn(rf"^torch\.(\w+)\({first}(?:, |(?=\)))", rf"{first}.\1_(", call)
    outermost = ast.parse(call, mode="eval").body
    # In `torch.tril(x).mT`, the write would leave out a step.
    if not (found and isinstance(outermost, ast.Call) and ast.unparse(outermost.func) == call.partition("(")[0]):
        raise Unsupported("no in-place form")
    return method


WIDENED = "{array}.float().numpy(force=True)"
LOAD_BFLOAT16 = "torch.from_numpy(np.array({data}.view('i4') >> 16, 'i2')).view(torch.bfloat16)"


def gradients(f: Any, args: Any, positions: list[int], cotangent: Any, again: bool = False) -> Any:
    args = [a.detach().requires_grad_() if i in positions and not again else a for i, a in enumerate(args)]
    result, inputs = f(*args), [args[i] for i in positions]
    result = result[0] if isinstance(result, tuple) else result
    found = torch.autograd.grad(result, inputs, cotangent, create_graph=again, allow_unused=True)
    return [torch.zeros_like(x) if g is None else g for g, x in zip(found, inputs)]


def second_gradients(f: Any, args: Any, positions: list[int], cotangent: Any) -> Any:
    args = [a.detach().requires_grad_() if i in positions else a for i, a in enumerate(args)]
    return [
        second
        for g in gradients(f, args, positions, cotangent, again=True)
        for second in gradients(lambda *_, g=g: g.requires_grad_(), args, positions, torch.ones_like(g), again=True)
    ]


@contextlib.contextmanager
def threads(count: int) -> Any:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def move(tensors: list[Any], device: str) -> list[Any]:
    """Copy tensors to another device in one transfer for each dtype. Each copy has a storage of its own."""
    copies: dict[int, Any] = {}
    for dtype in {each.dtype for each in tensors}:
        own = {number: each.detach() for number, each in enumerate(tensors) if each.dtype == dtype}
        parts = torch.cat([x.reshape(-1) for x in own.values()]).to(device).split([x.numel() for x in own.values()])
        copies |= {number: part.view(x.shape).clone() for (number, x), part in zip(own.items(), parts)}
    return [copies[number] for number in range(len(tensors))]


def start(device: str) -> str:
    """Start a device, and return its maker's name for it."""
    try:
        module = getattr(torch, torch.device(device).type, None)
    except RuntimeError:
        advice = "If a plugin registers it, import that in an adapter that calls difffuzz.extend"
        raise RuntimeError(f"torch knows no device {device!r}. {advice}") from None
    if hasattr(module, "is_available") and not module.is_available():  # type: ignore[union-attr]
        raise RuntimeError(f"torch finds no {device} device")
    ones = torch.ones(8, 8).to(device)
    ones.mm(ones).cpu()
    if ones.device.index and hasattr(module, "set_device"):  # What a call makes without an operand goes there too.
        module.set_device(ones.device.index)  # type: ignore[union-attr]
    return str(module.get_device_name()) if hasattr(module, "get_device_name") else device  # type: ignore[union-attr]


def adapter(*options: str) -> Adapter:
    """Return the adapter for options such as "cuda" and "compile"."""
    # Autograd imports this on its first call, which would cost each fresh worker a second.
    importlib.import_module("torch.fx.experimental.symbolic_shapes")
    device = Spec("torch", options).device
    to_device = f".to({device!r})" if device else ""
    plain = Adapter(
        name="torch",
        version=torch.__version__,
        load="torch.from_numpy({data})" + to_device,
        unload="{array}.numpy(force=True)",
        namespace="torch",
        **spellings(elementwise, reductions, linalg, nn, indexing, creation, fft),
        dtype="torch.{dtype}",
        dtypes=[dtype for dtype in KNOWN if hasattr(torch, dtype)],
        bfloat16=(LOAD_BFLOAT16 + to_device, WIDENED),
        float8=("torch.from_numpy({data}).to({dtype})" + to_device, WIDENED),
        view="{base}.as_strided({shape}, {strides}, {offset})",
        in_place=_in_place,
        threads="" if to_device else "threads({count})",
        derivatives=("gradients", "second_gradients"),
        transforms="torch.func",
        lazy_imports=("torch._dynamo", "torch._decomp.decompositions_for_jvp"),
        promote="torch.result_type({0}, {1})",
    )
    if device:  # It may build some kernels when they are first called.
        plain = replace(plain, device=device, placing=f"device={device!r}", start=functools.partial(start, device))
        plain = replace(plain, imports=FULL_PRECISION, compile_seconds=0.02, host=adapter(), move=move)
    if options and options[-1] in modes.MODES:
        return modes.MODES[options[-1]](plain)
    return plain
