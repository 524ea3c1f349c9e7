"""How torch spells the contexts of a compiled program. Scripts print these functions."""

from __future__ import annotations

from typing import Any

import torch

from difffuzz.backends.adapter import Context


def learning(f: Any) -> Any:
    """Pass float arguments that require gradients, as a model's weights do."""
    return lambda *args: f(*[a.detach().requires_grad_() if is_float(a) else a for a in args])


def is_float(a: Any) -> bool:
    return bool(torch.is_tensor(a) and a.is_floating_point())


def as_a_body(f: Any, args: Any) -> Any:
    """Make `f` a function of only its tensors, which gives a tuple of new, packed ones. Control flow needs that."""

    def body(*tensors: Any) -> Any:
        given = list(tensors)
        result = f(*[given.pop(0) if torch.is_tensor(a) else a for a in args])
        results = result if isinstance(result, tuple) else (result,)
        return tuple(each.clone(memory_format=torch.contiguous_format) for each in results)

    return body


def unpacked(results: Any) -> Any:
    return tuple(results) if len(results) > 1 else results[0]


def flipped(x: Any) -> Any:
    return x.flip(0).contiguous() if x.ndim else x.clone()


def in_a_branch(f: Any) -> Any:
    def run(*args: Any) -> Any:
        body, xs = as_a_body(f, args), tuple(a for a in args if torch.is_tensor(a))
        always = (xs[0] == xs[0]).sum() >= 0
        return unpacked(torch.cond(always, body, lambda *ys: tuple(map(torch.zeros_like, body(*ys))), xs))

    return run


def in_a_loop(f: Any) -> Any:
    """Take two rounds. Each argument is carried beside its mirror image, and the next round's is made from that."""

    def run(*args: Any) -> Any:
        xs = [a.clone(memory_format=torch.contiguous_format) for a in args if torch.is_tensor(a)]
        body, count = as_a_body(f, args), len(xs)
        start = xs[0].new_zeros((), dtype=torch.int64), *xs, *map(flipped, xs), *map(torch.zeros_like, body(*xs))

        def step(i: Any, *carried: Any) -> Any:
            own, mirrored = carried[:count], carried[count : 2 * count]
            return i + 1, *map(flipped, mirrored), *map(flipped, own), *body(*own)

        return unpacked(torch.while_loop(lambda i, *_: i < 2, step, start)[1 + 2 * count :])

    return run


def in_a_scan(f: Any) -> Any:
    def run(*args: Any) -> Any:
        body, xs = as_a_body(f, args), [torch.stack([a, a]) for a in args if torch.is_tensor(a)]
        _, results = torch._higher_order_ops.scan(lambda i, ys: (i + 1, body(*ys)), xs[0].new_zeros(()).float(), xs)
        return unpacked([each[-1] for each in results])

    return run


def on(device: str) -> dict[str, Context]:
    """Return the contexts that this release has."""
    flow = (
        {"cond": "in_a_branch", "while_loop": "in_a_loop", "scan": "in_a_scan"} if hasattr(torch, "while_loop") else {}
    )
    return {
        **{name: Context(inside=f"{helper}({{function}})") for name, helper in flow.items()},
        "parameters": Context(),
        # This is all that `dynamic=True` does, and it works round any `wrap`.
        "dynamic": Context(outside="torch._dynamo.config.patch(assume_static_by_default=False)({function})"),
        "no_grad": Context(outside="learning(torch.no_grad()({function}))"),
        "inference_mode": Context(outside="learning(torch.inference_mode()({function}))"),
        "autocast": Context(outside=f"torch.autocast({device.partition(':')[0]!r}, torch.bfloat16)({{function}})"),
    }
