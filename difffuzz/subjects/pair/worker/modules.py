"""Varies, trains and watches torch's modules. Scripts print some of these functions."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch

from difffuzz.subjects.pair.worker.trees import leaves, rebuilt, result_leaves

MOST_JUDGED = 2**16  # Elements of one parameter's gradient.
SAMPLE = 2**12  # Elements of a layer's result, where a sample will do.
METADATA = ("shape", "size", "dtype", "device", "ndim", "dim", "numel", "requires_grad", "is_cuda")


def perturbed(module: Any, name: str, seed: int) -> Any:
    """Return other values for a parameter or buffer. Zeros among other values stay, and so do a buffer's signs."""
    value = dict([*module.named_parameters(), *module.named_buffers()])[name]
    noise = torch.randn(value.shape, generator=torch.Generator().manual_seed(seed)).to(value)
    if not value.any():
        return noise / 2
    return value.detach() * (noise if seed % 2 and isinstance(value, torch.nn.Parameter) else (noise / 2).exp())


def summed(gradient: Any) -> Any:
    """Return a parameter's gradient, or of a large one the sums of its rows and of its columns."""
    if gradient.numel() <= MOST_JUDGED or gradient.ndim < 2:
        return gradient
    return torch.cat([gradient.flatten(1).sum(1), gradient.flatten(1).sum(0)])


@contextlib.contextmanager
def learning(parameters: Sequence[Any]) -> Iterator[None]:
    try:
        for each in parameters:
            each.requires_grad_()
        yield
    finally:
        for each in parameters:
            each.requires_grad_(False)


@contextlib.contextmanager
def mended(kernel: Any, reference: Any, parts: Collection[str]) -> Iterator[None]:
    """Have some of the kernel's submodules call the reference's."""
    with contextlib.ExitStack() as stack:
        for name in parts:
            if (ours := kernel.get_submodule(name)) is not (theirs := reference.get_submodule(name)):
                stack.enter_context(mock.patch.object(ours, "forward", theirs.forward))
        yield


def is_scripted(module: Any) -> bool:
    return any(isinstance(each, torch.jit.ScriptModule) for each in module.modules())


class Reads(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the ids of the parameters and buffers whose values are used. Those of other tensors mean nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        attribute = getattr(func, "__self__", None) if getattr(func, "__name__", "") == "__get__" else func
        if getattr(attribute, "__name__", "") not in METADATA:
            self.ids.update(map(id, leaves((args, kwargs))))
        return func(*args, **(kwargs or {}))


def snapshot(tree: Any) -> Any:
    """Copy arguments, so that a call cannot change them. A cache among them would otherwise grow."""
    copies = {id(each): each.detach().clone() for each in result_leaves(tree) if torch.is_tensor(each)}
    return copy.deepcopy(tree, copies)


def with_fresh_objects(tree: Any, operands: Iterator[Any]) -> Any:
    """Put operands into a copy of a tree of arguments."""
    return rebuilt(copy.deepcopy(tree, {id(each): each for each in leaves(tree)}), operands)


def inputs_of(module: Any, name: str, args: Any, kwargs: Any) -> Any:
    """Call a module, and return the arguments and keywords that one of its submodules gets first."""
    seen: list[Any] = []
    part = module.get_submodule(name)
    with part.register_forward_pre_hook(lambda _, a, k: seen.append(snapshot((list(a), k))), with_kwargs=True):
        module(*args, **kwargs)
    return seen[0]


class Called(NamedTuple):
    """One call of a submodule."""

    name: str
    caller: str  # The submodule whose own code made it.
    given: list[Any]  # Its arrays and numbers, as they are by now.
    copied: Any  # Its arguments and keywords as they were, if the outermost module made the call.
    results: list[Any]  # Empty until it returns.
    bare: bool = False  # It returned one array, in no tuple.


@contextlib.contextmanager
def calls_in(module: Any) -> Iterator[list[Called]]:
    """Give a list that collects the calls of a module's submodules, in the order in which they end."""
    calls: list[Called] = []
    running: list[Called] = []

    def watch(name: str) -> tuple[Callable[..., None], Callable[..., None]]:
        def before(_: Any, args: Any, kwargs: Any) -> None:
            copied = None if running else snapshot((list(args), kwargs))
            running.append(Called(name, running[-1].name if running else "", leaves((args, kwargs)), copied, []))

        def after(_: Any, __: Any, result: Any) -> None:
            calls.append(running.pop()._replace(results=result_leaves(result), bare=torch.is_tensor(result)))

        return before, after

    with contextlib.ExitStack() as stack:
        for name, part in watchable(module).items():
            before, after = watch(name)
            stack.enter_context(part.register_forward_pre_hook(before, with_kwargs=True))
            stack.enter_context(part.register_forward_hook(after))
        try:
            yield calls
        finally:
            calls += running[::-1]


def watchable(module: Any) -> dict[str, Any]:
    """Return the submodules that take hooks."""
    return {
        name: each for name, each in module.named_modules() if name and not isinstance(each, torch.jit.ScriptModule)
    }


def lowered(value: Any, dtype: str) -> Any:
    return value.to(getattr(torch, dtype)) if torch.is_tensor(value) and value.is_floating_point() else value


@contextlib.contextmanager
def lowering(operands: Sequence[Any], dtype: str) -> Iterator[list[Any]]:
    """Give the operands with their floats in another dtype. What is written to those is written to the operands."""
    copies = [lowered(each, dtype) for each in operands]
    yield copies
    for operand, written in zip(operands, copies):
        if written is not operand and written._version:
            operand.data.copy_(written.detach())


def first_floats(values: Sequence[Any]) -> Any:
    return next((each for each in values if torch.is_tensor(each) and each.is_floating_point() and each.numel()), None)


@contextlib.contextmanager
def recording(module: Any, names: Sequence[str], thinned: bool) -> Iterator[Callable[[], list[Any]]]:
    """Give a function that returns the first floats that each of these submodules has given, flattened."""
    found: dict[str, Any] = {}

    def record(name: str, result: Any) -> None:
        if name not in found:
            flat = first_floats(result_leaves(result)).flatten()
            found[name] = flat[:: flat.numel() // SAMPLE | 1 if thinned else 1].clone()

    with contextlib.ExitStack() as stack:
        for name in names:
            hook = module.get_submodule(name).register_forward_hook(lambda _, __, out, name=name: record(name, out))
            stack.enter_context(hook)
        yield lambda: [found[name] for name in names]
