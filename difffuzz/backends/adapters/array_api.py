"""Any library that follows the array API standard, in part or in whole."""

from __future__ import annotations

import importlib
import os
import sys
from importlib import metadata
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, Arg, Informed, Spelling, Unsupported
from difffuzz.backends.adapters.shared.linalg import norm_order
from difffuzz.case.dtypes import ALL, FORMATS, INTEGERS

# Only these: under any other name, such as `softmax`, a library may mean something else.
STANDARD = """
abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or
bitwise_right_shift bitwise_xor ceil clip conj copysign cos cosh divide equal exp expm1 floor floor_divide greater
greater_equal hypot imag isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and logical_not
logical_or logical_xor maximum minimum multiply negative nextafter not_equal positive pow real reciprocal remainder
round sign signbit sin sinh sqrt square subtract tan tanh trunc astype where sum prod mean var std max min argmax argmin
any all cumulative_sum cumulative_prod sort argsort matmul concat stack reshape permute_dims flip take
arange broadcast_to count_nonzero diff eye full isin linspace moveaxis repeat roll searchsorted take_along_axis
tensordot tile tril triu unique_all unique_counts unique_inverse unique_values vecdot
linalg.cholesky linalg.cross linalg.det linalg.diagonal linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.inv
linalg.matrix_norm linalg.matrix_power linalg.matrix_rank linalg.outer linalg.pinv linalg.qr linalg.slogdet linalg.solve
linalg.svd linalg.svdvals linalg.trace linalg.vector_norm fft.fft fft.ifft fft.rfft fft.irfft fft.fftfreq fft.rfftfreq
"""
FUNCTIONS = {name.rpartition(".")[2]: name for name in STANDARD.split()} | {
    "argwhere": "nonzero",
    "repeat_each": "repeat",
}
POSITIONAL = {
    "astype": "dtype", "reshape": "shape", "permute_dims": "axes", "broadcast_to": "shape", "linspace": "num",
    "moveaxis": "source destination", "repeat": "repeats", "roll": "shift", "tile": "repetitions", "matrix_power": "n",
}  # fmt: skip
# The parameters that the standard lacks, and that must keep their defaults.
NOT_IN_STANDARD = {
    "round": "decimals", "take_along_axis": "mode fill", "diagonal": "axis1 axis2", "pinv": "hermitian",
    "matrix_rank": "hermitian",
}  # fmt: skip
HERMITIAN = ("cholesky", "eigh", "eigvalsh")
# From the standard's result to the operator's. It leaves the order of eigenvalues open.
CONVERSIONS = {
    "argwhere": "xp.stack({}, axis=-1)", "slogdet": "{}[::-1]", "eigvalsh": "xp.sort({})", "eigh": "ascending(xp, *{})",
}  # fmt: skip


def to_numpy(array: Any) -> Any:
    try:
        return np.asarray(array)
    except (TypeError, ValueError, RuntimeError):  # The standard promises only DLPack.
        return np.from_dlpack(array, device="cpu")


def ascending(xp: Any, values: Any, vectors: Any) -> Any:
    order = xp.argsort(values)
    columns = xp.broadcast_to(xp.expand_dims(order, axis=-2), vectors.shape)
    return xp.take_along_axis(values, order, axis=-1), xp.take_along_axis(vectors, columns, axis=-1)


def _has(xp: Any, name: str) -> bool:
    extension, _, function = name.rpartition(".")
    return hasattr(getattr(xp, extension, None) if extension else xp, function)


def _source(name: str, value: Any) -> str:
    return value if name == "dtype" and value else norm_order(value)


def _spelling(op: str) -> Spelling:
    def spelling(defaults: dict[str, Any], /, *args: Arg | None, **params: Any) -> str:
        if op in ("divide", "reciprocal") and not any(arg and (arg.dtype or "float32") in FORMATS for arg in args):
            raise Unsupported("the standard leaves the division of integers open")
        if op == "isin" and any(arg and (arg.dtype or "float32") not in INTEGERS for arg in args):
            raise Unsupported("the standard's isin takes integers")
        if op == "linspace" and "int" in params["dtype"]:
            raise Unsupported("the standard's linspace gives floats")
        for name in NOT_IN_STANDARD.get(op, "").split():
            if params.pop(name) != defaults[name]:
                raise Unsupported(f"the standard's {op} has no {name}")
        words = [f"[{', '.join(map(str, args))}]"] if op in ("concat", "stack") else [*map(str, args)]
        if op in HERMITIAN:
            if not params.pop("symmetrize"):
                raise Unsupported("the standard does not say which triangle is read")
            words = [f"({args[0]} + xp.conj(xp.matrix_transpose({args[0]}))) / 2"]
            params = params if op == "cholesky" else {}
        words = [str(params.pop("shape")), *words] if op == "full" else words
        words += [_source(name, params.pop(name)) for name in POSITIONAL.get(op, "").split()]
        given = {k: v for k, v in params.items() if v != defaults[k] or k == "axis"}
        words += [f"{name}={_source(name, value)}" for name, value in given.items()]
        return CONVERSIONS.get(op, "{}").format(f"xp.{FUNCTIONS[op]}({', '.join(words)})")

    return Informed(spelling)


def adapter(module: str) -> Adapter:
    """Import a library, and return an adapter for the standard's functions that it has."""
    sys.path.append(os.getcwd())
    xp = importlib.import_module(module)
    if not hasattr(xp, "asarray"):
        raise TypeError(f"{module} has no `asarray`, so it is no array API namespace")
    names = {dtype: name for dtype in ALL for name in (f"{dtype}_", dtype) if hasattr(xp, name)}
    package = module.removeprefix("array_api_compat.").partition(".")[0]  # That one wraps another library.
    return Adapter(
        name=f"array-api:{module}",
        version=getattr(sys.modules.get(package), "__version__", None)
        or getattr(xp, "__version__", None)
        or next((d.version for d in metadata.distributions(name=package)), "?"),
        imports=f"import {module} as xp",
        load="xp.asarray({data}, dtype={dtype})",
        unload="to_numpy({array})",
        calls={op: _spelling(op) for op, name in FUNCTIONS.items() if _has(xp, name)},
        dtype=lambda dtype: f"xp.{names.get(dtype)}",
        dtypes=tuple(names),
        bfloat16=("xp.asarray({data}, dtype={dtype})", "to_numpy(xp.astype({array}, xp.float32))"),
        in_place=_no_in_place_functions,
        promote="xp.result_type({0}, {1})",
    )


def _no_in_place_functions(call: str, first: str) -> str:
    raise Unsupported("only operators work in place")
