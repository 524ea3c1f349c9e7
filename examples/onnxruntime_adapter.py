"""ONNX Runtime, one node to a session: difffuzz run -b examples/onnxruntime_adapter.py"""

import functools

import numpy as np
import onnxruntime
from onnx import helper

from difffuzz import Adapter, Unsupported


@functools.cache
def session(kind, dtypes, attributes):
    names = [f"x{i}" for i in range(len(dtypes))]
    inputs = [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(d), None) for n, d in zip(names, dtypes)]
    node = helper.make_node(kind, names, ["y"], **dict(attributes))
    graph = helper.make_graph([node], kind, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(kind, *inputs, **attributes):
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    return session(kind, tuple(x.dtype for x in arrays.values()), tuple(attributes.items())).run(None, arrays)[0]


def node(kind, only="", attributes=""):
    """An entry of `calls` can be a function. It is told each operand's name, dtype and shape, and returns source."""

    def spelling(*args):
        if any(arg.scalar or only not in arg.dtype for arg in args):
            raise Unsupported(f"{kind} takes only {only or 'typed'} tensors")
        return f"run({kind!r}, {', '.join(map(str, args))}{attributes})"

    return spelling


def reduction(kind):
    def spelling(x, axis, keepdims, dtype=None):
        if dtype:
            raise Unsupported("no dtype parameter")
        axes = "" if axis is None else f", np.array({axis}, ndmin=1)"
        return f"run({kind!r}, {x}{axes}, keepdims={int(keepdims)})"

    return spelling


SAME_NAME = "abs acos acosh add asin asinh atan atanh ceil cos cosh equal exp floor greater less log reciprocal relu"
SAME_NAME += " sigmoid sign sin sinh sqrt tan tanh where"
RENAMED = {
    "subtract": "Sub",
    "multiply": "Mul",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "matmul": "MatMul",
}

adapter = Adapter(
    name="onnxruntime",
    version=onnxruntime.__version__,
    load="{data}",
    operators=False,
    chains=False,
    calls={
        **{name: node(name.capitalize()) for name in SAME_NAME.split()},
        **{name: node(kind) for name, kind in RENAMED.items()},
        **{name: reduction(f"Reduce{name.capitalize()}") for name in ("sum", "prod", "max", "min")},
        "divide": node("Div", only="float"),
        "trunc_divide": node("Div", only="int"),
        "remainder": node("Mod", only="int"),
        "fmod": node("Mod", attributes=", fmod=1"),
        "softmax": "run('Softmax', {0}, axis={axis})",
        "log_softmax": "run('LogSoftmax', {0}, axis={axis})",
    },
)
