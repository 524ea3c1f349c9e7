"""Gives torch's own checks to the `torch.library` operators that a kernel calls. Scripts print this."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import torch

TORCHS_OWN = ("aten", "prim", "prims", "profiler", "inductor", "quantized", "_quantized", "onednn", "mkldnn", "c10d")
NO_FAKE = re.compile("no fake impl|UnsupportedOperator|Meta.? backend|Meta tensors")  # It only cannot be compiled.


class OpCheckFailure(Exception):
    """An operator's schema, its fake implementation or its autograd formula does not fit what it does."""


class OperatorCalls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the first call of each operator that is not torch's own, with copies of its arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.made: dict[Any, Any] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(getattr(func, "overloadpacket", func), "_qualified_op_name", "aten")
        if name.partition("::")[0] not in TORCHS_OWN and func not in self.made:
            self.made[func] = torch.utils._pytree.tree_map_only(torch.Tensor, fresh_copy, (args, kwargs or {}))
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def noting_operators() -> Iterator[dict[Any, Any]]:
    """Give the calls that are made within. Compiled code runs eagerly meanwhile, as its calls would not be seen."""
    may_compile = "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance")  # From 2.6 on.
    with torch.compiler.set_stance("force_eager") if may_compile else contextlib.nullcontext(), OperatorCalls() as mode:
        yield mode.made


def fresh_copy(tensor: Any) -> Any:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad and torch.is_grad_enabled())


def opcheck(calls: dict[Any, Any]) -> None:
    for operator, (args, kwargs) in calls.items():
        for test, outcome in torch.library.opcheck(operator, args, kwargs, raise_exception=False).items():
            if isinstance(outcome, Exception) and not NO_FAKE.search(repr(outcome)):
                raise OpCheckFailure(f"{operator} fails opcheck's {test}: {outcome}")
