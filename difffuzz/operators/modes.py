"""Some functions have modes with code of their own. Each is an operator, so that a bug in one hides none in another."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from difffuzz.errors import choose


def _named(prefix: str, words: str, **more: str) -> dict[str, str]:
    """Map each mode's word to its operator's name."""
    return {word: f"{prefix}_{word.replace('-', '_')}" for word in words.split()} | more


# For each function, the parameter that picks its mode, and the operator for each value. The first is the default.
FUNCTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "pad": ("mode", {"constant": "pad"} | _named(
        "pad", "edge reflect symmetric wrap odd linear_ramp maximum minimum mean median interior",
        replicate="pad_edge", circular="pad_wrap",
    )),
    "interpolate": (
        "mode", _named("interpolate", "nearest nearest-exact area linear bilinear trilinear bicubic lanczos")
    ),
    "scatter_reduce": ("reduce", _named("scatter", "sum prod mean max min", amax="scatter_max", amin="scatter_min")),
    "reduce_window": ("reduce", _named("reduce_window", "sum max min")),
    "grid_sample": ("rank", {"2": "grid_sample2d", "3": "grid_sample3d"}),
    "cross_entropy": ("targets", {"classes": "cross_entropy", "probabilities": "soft_cross_entropy"}),
}  # fmt: skip
_FUNCTION_OF = {op: function for function, (_, modes) in FUNCTIONS.items() for op in modes.values()}
# These have other operands than the function's, so it does not stand for them.
_FUNCTION_OF |= dict.fromkeys(_named("index_put", "max min multiply").values(), "scatter_reduce")
_FUNCTION_OF |= dict.fromkeys(_named("take", "clip wrap fill").values(), "take")
_FUNCTION_OF |= {"index_put_add": "index_put", "scatter_value": "scatter"}


def function_of(op: str) -> str:
    """Return what the libraries call an operator, or each of a chain's."""
    return "+".join(_FUNCTION_OF.get(each, each) for each in op.split("+"))


def operator_for(typed: str, operands: Sequence[Any], params: dict[str, Any]) -> str:
    """Return the operator for the mode that a call means, and take the parameter that says so out of `params`."""
    function = typed.strip().lower().rpartition(".")[2]
    if function not in FUNCTIONS:
        return typed
    parameter, modes = FUNCTIONS[function]
    default = next(iter(modes))
    if function == "grid_sample" and operands and np.ndim(operands[0]) == 5:
        default = "3"
    if function == "cross_entropy" and operands[1:] and np.asarray(operands[1]).dtype.kind not in "iu":
        default = "probabilities"
    return modes[choose(str(params.pop(parameter, default)), modes, f"{parameter} of {function}:")]
