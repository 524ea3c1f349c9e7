"""Any library that follows the array API standard, in part or in whole."""

from __future__ import annotations

import importlib
import os
import sys
from importlib import metadata
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, Arg, Informed, Spelling, Unsupported
from difffuzz.case.dtypes import ALL, FORMATS

# Only these: under any other name, such as `softmax`, a library may mean something else.
STANDARD = """
abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or
bitwise_right_shift bitwise_xor ceil clip conj copysign cos cosh divide equal exp expm1 floor floor_divide greater
greater_equal hypot imag isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and logical_not
logical_or logical_xor maximum minimum multiply negative nextafter not_equal positive pow real reciprocal remainder
round sign signbit sin sinh sqrt square subtract tan tanh trunc astype where sum prod mean var std max min argmax argmin
any all cumulative_sum cumulative_prod sort argsort matmul concat stack reshape permute_dims flip take
"""
POSITIONAL = {"astype": "dtype", "reshape": "shape", "permute_dims": "axes"}


def to_numpy(array: Any) -> Any:
    try:
        return np.asarray(array)
    except (TypeError, ValueError, RuntimeError):  # The standard promises only DLPack.
        return np.from_dlpack(array, device="cpu")


def _spelling(op: str) -> Spelling:
    def spelling(defaults: dict[str, Any], /, *args: Arg | None, **params: Any) -> str:
        if op in ("divide", "reciprocal") and not any(arg and (arg.dtype or "float32") in FORMATS for arg in args):
            raise Unsupported("the standard leaves the division of integers open")
        if op == "round" and params.pop("decimals", 0):
            raise Unsupported("the standard's round has no decimals")
        words = [f"[{', '.join(map(str, args))}]"] if op in ("concat", "stack") else [*map(str, args)]
        words += [str(params.pop(POSITIONAL[op]))] if op in POSITIONAL else []
        words += [f"{key}={value}" for key, value in params.items() if key == "axis" or value != defaults[key]]
        return f"xp.{op}({', '.join(words)})"

    return Informed(spelling)


def adapter(module: str) -> Adapter:
    sys.path.append(os.getcwd())
    xp = importlib.import_module(module)
    if not hasattr(xp, "asarray"):
        raise TypeError(f"{module} has no `asarray`, so it is no array API namespace")
    names = {dtype: name for dtype in ALL for name in (f"{dtype}_", dtype) if hasattr(xp, name)}
    package = module.partition(".")[0]
    return Adapter(
        name=f"array-api:{module}",
        version=getattr(xp, "__version__", None)
        or next((d.version for d in metadata.distributions(name=package)), "?"),
        imports=f"import {module} as xp",
        load="xp.asarray({data}, dtype={dtype})",
        unload="to_numpy({array})",
        calls={op: _spelling(op) for op in STANDARD.split() if hasattr(xp, op)},
        dtype=lambda dtype: f"xp.{names.get(dtype)}",
        dtypes=tuple(names),
        bfloat16=("xp.asarray({data}, dtype={dtype})", "to_numpy(xp.astype({array}, xp.float32))"),
        in_place=_no_in_place_functions,
        promote="xp.result_type({0}, {1})",
    )


def _no_in_place_functions(call: str, first: str) -> str:
    raise Unsupported("only operators work in place")
