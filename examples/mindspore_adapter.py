"""MindSpore on the CPU: -b examples/mindspore_adapter.py for eager mode, and the same with :graph for graph mode."""

import mindspore as ms
from mindspore import ops

from difffuzz import Adapter, Unsupported

SAME_NAME = """abs acos acosh add asin asinh atan atan2 atanh ceil cos cosh divide equal exp expm1 floor floor_divide
fmod greater hypot isfinite isinf isnan less log log1p log2 log10 logaddexp maximum minimum multiply negative pow
reciprocal relu remainder sigmoid sign sin sinh softmax log_softmax sqrt square subtract tan tanh trunc where"""
BUILT = {}


def in_graph_mode(name, *args, **params):
    """Graph mode reads a function's source, so it gets MindSpore's own function and no wrapper of ours."""
    function = getattr(ops, name)
    return BUILT.setdefault(name, ms.jit(function))(*args, **params)


def adapter(mode="eager"):
    if mode not in ("eager", "graph"):
        raise ValueError(f"the mode is eager or graph, not {mode}")

    def call(name, *arguments):
        return (
            f"ops.{name}({', '.join(arguments)})"
            if mode == "eager"
            else f"in_graph_mode({name!r}, {', '.join(arguments)})"
        )

    def same_name(name):
        return lambda *args, **params: call(name, *map(str, args), *(f"{key}={value}" for key, value in params.items()))

    def reduction(name):
        return lambda x, axis, keepdims: call(name, str(x), str(axis), str(keepdims))

    def matmul(a, b):
        """Batches go through BatchMatMul. Odd sizes choose its transposes, which the operands then undo."""
        if len(a.shape) < 3 or a.shape[:-2] != b.shape[:-2]:
            return call("matmul", str(a), str(b))
        if mode == "graph":
            return call("bmm", str(a), str(b))
        flips = [bool(a.shape[-2] % 2), bool(b.shape[-1] % 2)]
        operands = [f"{x}.swapaxes(-1, -2).contiguous()" if flip else str(x) for x, flip in zip((a, b), flips)]
        return f"ops.BatchMatMul(transpose_a={flips[0]}, transpose_b={flips[1]})({', '.join(operands)})"

    def cumulative_sum(x, axis, dtype, include_initial):
        if dtype or include_initial:
            raise Unsupported("no dtype or include_initial")
        return call("cumsum", str(x), str(axis))

    return Adapter(
        name="mindspore",
        version=ms.__version__,
        load="ms.Tensor({data})",
        unload="{array}.asnumpy()",
        operators=mode == "eager",
        chains=False,
        forks=True,  # Spares each fresh worker an import of eleven seconds.
        compile_seconds=0.0 if mode == "eager" else 0.05,
        calls={
            **{name: same_name(name) for name in SAME_NAME.split()},
            **{ours: reduction(theirs) for ours, theirs in {"max": "amax", "min": "amin", "mean": "mean"}.items()},
            "matmul": matmul,
            "cumulative_sum": cumulative_sum,
        },
    )
