"""Moves a pair's tensors and modules between devices, and lays them out in vast memory. Scripts print some of this."""

from __future__ import annotations

import contextlib
import copy
import mmap
import os
import sys
from typing import Any

import torch

from difffuzz.subjects.pair.worker.trees import leaves, rebuilt

MAP_NORESERVE = 0x4000  # Linux then promises no memory for pages that are never touched.


def moved(tree: Any, device: str) -> Any:
    """Copy arguments, with each tensor on a device."""
    tensors = (x.detach().to(device).requires_grad_(x.requires_grad) if torch.is_tensor(x) else x for x in leaves(tree))
    return rebuilt(tree, tensors)


def copy_on(function: Any, device: str) -> Any:
    """Return a copy of a module on a device. Any other function stays as it is."""
    return copy.deepcopy(function).to(device) if isinstance(function, torch.nn.Module) else function


def has_float64(device: str) -> bool:
    with contextlib.suppress(TypeError, RuntimeError):
        return bool(torch.ones(1, dtype=torch.float64).to(device).dtype == torch.float64)
    return False


def free_bytes(device: str) -> int:
    """Return how much memory a device has left, or 0 if it does not say."""
    if device == "cpu":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2  # The rest is for others.
    module = getattr(torch, torch.device(device).type, None)
    return int(module.mem_get_info(device)[0]) if hasattr(module, "mem_get_info") else 0  # type: ignore[union-attr]


def spread_out(tensor: Any, strides: tuple[int, ...]) -> Any:
    """Return the same elements with huge strides. On the CPU, the memory between them is mapped and never touched.

    As much memory lies before them, so that an offset which wraps round reads zeros and spoils no process.
    """
    length = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, strides))
    if tensor.device.type != "cpu" or length < 2**24:
        before = -(-length // 256) * 256
        return tensor.new_zeros(before + length).as_strided(tensor.shape, strides, before).copy_(tensor)
    size = length * tensor.element_size()
    before = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, before + size, flags=mmap.MAP_PRIVATE | MAP_NORESERVE)
    with contextlib.suppress(OSError):  # The system has no huge pages.
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    flat = torch.frombuffer(memory, dtype=tensor.dtype, offset=before)
    return flat.as_strided(tensor.shape, strides).copy_(tensor)


def release(device: str) -> None:
    """Give back the memory that torch keeps for later arrays, as other jobs share the device."""
    getattr(getattr(torch, torch.device(device).type, None), "empty_cache", lambda: None)()


def can_spread_out(device: str, needed: int) -> bool:
    """Say whether a device has room for an array that spans so many bytes."""
    if device != "cpu":
        return free_bytes(device) > 3 * needed
    with contextlib.suppress(OSError):
        return sys.platform == "linux" and bool(mmap.mmap(-1, 2 * needed, flags=mmap.MAP_PRIVATE | MAP_NORESERVE))
    return False


class OnTheCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Keeps a function on the CPU, though it names a device or has constants on one."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._kind = torch.device(device).type
        self._copies: dict[int, tuple[Any, Any]] = {}  # Of constants. A spoilt device would give none later.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = torch.utils._pytree.tree_map(self._on_the_cpu, (args, kwargs or {}))
        return args[0] if getattr(func, "__name__", "") == self._kind else func(*args, **kwargs)

    def _on_the_cpu(self, value: Any) -> Any:
        if isinstance(value, (str, torch.device)):
            return "cpu" if str(value).partition(":")[0] == self._kind else value
        if not torch.is_tensor(value) or value.device.type != self._kind:
            return value
        if id(value) not in self._copies:
            with torch.utils._python_dispatch._disable_current_modes():  # A noisy run must not see this.
                self._copies[id(value)] = value, value.detach().cpu()
        return self._copies[id(value)][1]
