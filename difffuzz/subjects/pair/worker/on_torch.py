"""A pair's side in torch, on the example's device. Scripts print some of these functions."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from difffuzz.backends.noise.torch_steps import keep_widened, widened
from difffuzz.subjects.measured.worker.tensors import load, tiled
from difffuzz.subjects.pair.worker.on_numpy import doubles, dry_run, plain

__all__ = ["doubles", "dry_run", "keep_widened", "load", "plain", "widened"]
FACTORIES = (torch.rand, torch.randn, torch.randint, torch.empty, torch.zeros, torch.ones, torch.full)


def share(one: Any, other: Any) -> bool:
    return bool(one.numel() and one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr())


def call(module: Any, weights: dict[str, Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Call a module with other state. A buffer that it assigns anew is written, as one that it changes in place is."""
    result = torch.func.functional_call(module, after := dict(weights), tuple(args), kwargs)
    for name, value in weights.items():
        if after[name] is not value and torch.is_tensor(new := after[name]):
            value.data = new.detach().clone() if new.shape != value.shape else value.data.copy_(new.detach())
    return result


def gradients(f: Any, arrays: Sequence[Any], wrt: list[int], pattern: Any, layout: str) -> Any:
    """Return the results of `f`, the gradients of the arrays in `wrt`, and the cotangents that were used."""
    inputs = [arrays[i].requires_grad_() for i in wrt]
    results = f(arrays)
    ends = [each for each in results if getattr(each, "requires_grad", False)] or results[:1]
    cotangents = [tiled(each, pattern, layout) for each in ends]
    before = [each.detach().clone() if torch.is_tensor(each) else each for each in results]
    found = torch.autograd.grad(ends, inputs, cotangents, allow_unused=True)
    return before, [torch.zeros_like(x) if g is None else g for g, x in zip(found, inputs)], cotangents


def is_cotangent(used: Any, pattern: Any, layout: str) -> bool:
    """Say whether a cotangent still holds its pattern."""
    return bool(torch.equal(used, tiled(used, pattern, layout)))


@contextlib.contextmanager
def watching(holders: Sequence[Any], empty: str) -> Iterator[Callable[[], bool]]:
    """Fill new tensors as `empty` says, and guard each array's end. Give a function that checks the guards."""
    guards: list[tuple[Any, int, Any, Any]] = []
    has_overrun = False

    def overran() -> bool:
        nonlocal has_overrun
        has_overrun |= any(tensor.shape == shape and (guard != byte).any() for guard, byte, tensor, shape in guards)
        return has_overrun

    def guarded(tensor: Any, byte: int) -> Any:
        storage, size = tensor.untyped_storage(), tensor.untyped_storage().nbytes()
        if 0 < size <= 2**28 and storage.resizable() and not tensor.is_meta and not tensor.is_pinned():
            storage.resize_(size + min(max(size, 2**14), 2**20))
            guard = torch.tensor([], dtype=torch.uint8, device=tensor.device).set_(storage)[size:]
            guards.append((guard.fill_(byte), byte, tensor, tensor.shape))
        if (
            size > 2**20 and sum(each[0].storage_offset() for each in guards) > 2**28
        ):  # The guards keep their arrays alive.
            overran()
            del guards[len(holders) : -1]
        return tensor

    def stand_in(name: str, make: Any) -> Any:
        def made(*args: Any, **kwargs: Any) -> Any:
            tensor = make(*args, **kwargs)
            if "empty" in name:
                tensor.data.fill_(0 if empty == "zero" else torch.nan if tensor.is_floating_point() else 77)
            return tensor if "out" in kwargs else guarded(tensor, 127)

        return made

    makers = [(torch, name) for name in ("empty", "empty_like", "empty_strided", "zeros", "zeros_like")]
    with contextlib.ExitStack() as stack:
        if empty in ("nan", "zero"):
            for owner, name in [*makers, (torch.Tensor, "new_empty")]:
                stack.enter_context(mock.patch.object(owner, name, stand_in(name, getattr(owner, name))))
        if empty != "unguarded":
            for holder in holders:
                guarded(holder, 126)
        yield overran


def keep_compiling() -> None:
    """Lift the limit on shapes past which torch.compile runs eagerly, which would hide whatever it compiles to."""
    if config := sys.modules.get("torch._dynamo.config"):
        config.cache_size_limit = config.accumulated_cache_size_limit = 2**20  # type: ignore[attr-defined]


def has_compiled() -> bool:
    return "torch._dynamo.utils" in sys.modules and any(sys.modules["torch._dynamo.utils"].counters.values())


def has_a_compiled_graph() -> bool:
    """Say whether torch.compile has handed any graph to a backend. It may run a whole model eagerly."""
    return has_compiled() and bool(sys.modules["torch._dynamo.utils"].counters["stats"]["unique_graphs"])


class SizeLimit(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Makes each new tensor's lengths `smaller`. Raises MemoryError in place of making a huge one."""

    def __init__(self, most: float, smaller: Callable[[Any], Any] = lambda length: length) -> None:
        super().__init__()
        self._most, self._smaller = most, smaller

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in FACTORIES:
            args = [self._shrunk(each) if func is not torch.full or not i else each for i, each in enumerate(args)]
            kwargs |= {key: self._shrunk(kwargs[key]) for key in ("size", "high") if key in kwargs}
            shape = kwargs.get("size") or next((each for each in args if isinstance(each, tuple)), args)
            if math.prod(shape) > self._most:
                raise MemoryError
        return func(*args, **kwargs)

    def _shrunk(self, value: Any) -> Any:
        return tuple(map(self._smaller, value)) if isinstance(value, (tuple, list)) else self._smaller(value)
