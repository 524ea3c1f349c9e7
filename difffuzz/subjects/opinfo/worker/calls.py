"""What the source of an OpInfo call uses. Scripts print these functions.

A transform makes one function of all operands and seeds from another. A seed repeats to fill a tangent or a cotangent.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.func import vmap  # noqa: F401  (The source of a call uses it.)

from difffuzz.subjects.measured.worker.tensors import in_layout, tiled


def tensors(result: Any) -> tuple[Any, ...]:
    """Flatten any result into a tuple of dense tensors."""
    if isinstance(result, (tuple, list)):
        return tuple(leaf for each in result if each is not None for leaf in tensors(each))
    if isinstance(result, torch.Tensor):
        return (result if result.layout == torch.strided else result.to_dense(),)
    return (torch.tensor(result, dtype={float: torch.float64, complex: torch.complex128}.get(type(result))),)


def of_eigvals(w: Any) -> tuple[Any, ...]:
    return w.sum(-1), (w * w).sum(-1)


def of_eig(result: Any, x: Any) -> tuple[Any, ...]:
    """Reduce to what is unique. A repeated eigenvalue's vectors may be nearly parallel, so they are not inverted."""
    w, v = result
    return *of_eigvals(w), torch.linalg.vector_norm(v, dim=-2), (x + 0j) @ v - v * w[..., None, :]


def of_eigh(result: Any) -> tuple[Any, ...]:
    w, v = result
    return w, (v * (w * w)[..., None, :]) @ v.mH


def of_svd(result: Any) -> tuple[Any, ...]:
    u, s, vh = result
    return s, (u[..., : s.shape[-1]] * (s**3)[..., None, :]) @ vh[..., : s.shape[-1], :]


def of_legacy_svd(result: Any) -> tuple[Any, ...]:
    return of_svd((result[0], result[1], result[2].mH))


def out_for(result: Any, layout: str) -> Any:
    """Make an `out=` argument for a result like this one."""
    if isinstance(result, (tuple, list)):
        return tuple(out_for(each, layout) for each in result)
    return in_layout(result.new_full(result.shape, 77), layout)


def filled(like: Any, seed: Any, layout: str) -> Any:
    """Repeat a seed to fill a tensor like this one. A complex one gets imaginary parts too."""
    return tiled(like, torch.complex(seed, seed.roll(1) / 2) if like.is_complex() else seed, layout)


def part(f: Any, xs: Sequence[Any], over: list[int]) -> Any:
    """Make `f` a function of only the operands in `over`, which gives only its float results."""

    def g(*some: Any) -> tuple[Any, ...]:
        results = f(*[some[over.index(i)] if i in over else x for i, x in enumerate(xs)])
        return tuple(each for each in results if each.is_floating_point() or each.is_complex())

    return g


def gradient(f: Any, over: list[int], seed: int, layout: str = "packed") -> Any:
    def g(*xs: Any) -> Any:
        some = [xs[i].detach().requires_grad_() for i in over]
        ends = [each for each in part(f, xs, over)(*some) if each.requires_grad]
        return torch.autograd.grad(ends, some, [filled(y, xs[seed], layout) for y in ends], materialize_grads=True)

    return g


def vjp(f: Any, over: list[int], seed: int, layout: str = "packed") -> Any:
    def g(*xs: Any) -> Any:
        results, pull = torch.func.vjp(part(f, xs, over), *[xs[i] for i in over])
        return pull(tuple(filled(y, xs[seed], layout) for y in results))

    return g


def jvp(f: Any, over: list[int], seeds: list[int], layout: str = "packed") -> Any:
    def g(*xs: Any) -> Any:
        tangents = tuple(filled(xs[i], xs[seed], layout) for i, seed in zip(over, seeds))
        return torch.func.jvp(part(f, xs, over), tuple(xs[i] for i in over), tangents)[1]

    return g


TRACKED = torch.zeros((), requires_grad=True)
BATCH = 7  # A length that tells the batch's axis from the others.


def state_of(module: Any, pattern: Any, **given: Any) -> dict[str, Any]:
    """Fill a module's parameters and buffers from a pattern. The parameters require gradients, as real ones do."""

    def made(number: int, like: Any) -> Any:
        return pattern.roll(5 * number).repeat(like.numel() // len(pattern) + 1)[: like.numel()].reshape(like.shape)

    state = {name: made(number, x) + TRACKED for number, (name, x) in enumerate(module.named_parameters())}
    for number, (name, x) in enumerate(module.named_buffers()):
        state[name] = made(number, x).detach().abs() if x.is_floating_point() else x.to(pattern.device, copy=True)
    return state | given


def running_statistics(state: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(each for name, each in state.items() if "running" in name)


def in_a_batch(module: Any, xs: Sequence[Any]) -> tuple[Any, ...]:
    """Make each operand the second of a batch."""
    axis = 0 if all(getattr(each, "batch_first", True) for each in module.modules()) else 1
    members = [[x if i == 1 else x.flatten().roll(i + 1).view(x.shape) for i in range(BATCH)] for x in xs]
    return tuple(torch.stack(each, axis) for each in members)


def from_a_batch(results: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(each.select(list(each.shape).index(BATCH), 1) for each in results)


def optimised(optimizer: Any, gradients: Sequence[Any], layout: str) -> tuple[Any, ...]:
    """Take three steps, and return the parameters and the state. After the first, the state gets this layout."""
    params = optimizer.param_groups[0]["params"]
    for factor in 1, -0.5, 2:
        for each, gradient in zip(params, gradients):
            each.grad = gradient * factor
        optimizer.step()
        for state in optimizer.state.values() if factor == 1 else ():
            state |= {name: in_layout(x, layout) for name, x in state.items() if getattr(x, "ndim", 0)}
    states = (x for each in params for _, x in sorted(optimizer.state[each].items()) if getattr(x, "ndim", 0))
    return *params, *states
