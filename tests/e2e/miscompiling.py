"""An adapter whose "compiler" runs torch eagerly, with a planted fault for each kind of program."""

from dataclasses import replace

import torch

import difffuzz


class Miscompiling(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.__setitem__ and torch.is_tensor(args[2]) and args[0].ndim == 2:
            args = *args[:2], args[2].detach()
        result = function(*args, **kwargs)
        if function in (torch.reshape, torch.moveaxis, torch.broadcast_to, torch.diagonal):
            return result.clone()
        if function is torch.zeros_like:
            return result + 1
        if function is torch.slice_scatter and args[1].data_ptr() == args[0].data_ptr():
            return args[0].clone()
        if function is torch.matmul and torch.is_autocast_enabled("cpu"):
            return -result
        return result


def miscompiled(f):
    first = []

    def run(*args):
        """Its guard forgets the value that a pad is given."""
        first[:] = first or args
        names = [*f.__code__.co_varnames[: f.__code__.co_argcount], *"x" * len(args)]
        with Miscompiling():
            result = f(*(old if name.startswith("value") else new for name, old, new in zip(names, first, args)))
        is_dynamic, has_control_flow = not torch._dynamo.config.assume_static_by_default, f.__name__ == "run"
        is_in_a_context = is_dynamic or has_control_flow or not torch.is_grad_enabled()
        return -result if is_in_a_context and getattr(result, "dtype", None) == torch.float32 else result

    return run


def scan(step, carry, xs):
    return carry, [each[None] for each in step(carry, [x[-1] for x in xs])[1]]


torch.cond = lambda _, body, other, xs: body(*xs)
torch.while_loop = lambda _, step, carried: step(*step(*carried))
torch._higher_order_ops.scan = scan

adapter = difffuzz.extend("torch:dynamo")
adapter = replace(adapter, wrap="miscompiled({function})", stages={}, transforms="", tangent="")
