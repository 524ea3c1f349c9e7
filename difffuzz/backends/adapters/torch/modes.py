"""Other ways to run torch: under autocast, through oneDNN, and compiled."""

from __future__ import annotations

import functools
import importlib
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.autograd import forward_ad

from difffuzz.backends.adapter import Adapter
from difffuzz.backends.adapters.torch import contexts
from difffuzz.backends.adapters.torch.one_file import in_one_file
from difffuzz.backends.spec import STAGES
from difffuzz.case.dtypes import FLOATS

ONEDNN_OPERATORS = """
add multiply relu sigmoid tanh gelu softmax linear conv2d conv3d max_pool2d max_pool3d avg_pool2d avg_pool3d
adaptive_avg_pool2d batch_norm reshape copy
"""
ONLY_PLAIN_CALLS: dict[str, Any] = {"derivatives": (), "transforms": "", "promote": None, "chains": False}


def has_wide_steps(f: Any, args: Any, device: str) -> bool:
    """Say whether autocast leaves some arithmetic as it is, as in `cov`, of which it lowers only the product."""
    found = []

    class Watching(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            is_wide = getattr(result, "dtype", None) in (torch.float32, torch.float16)
            found.append(is_wide and not (func.is_view or re.search("clone|copy|empty|view", func.name())))
            return result

    with torch.autocast(device, torch.bfloat16), Watching():
        f(*args)
    return any(found)


def autocast(f: Any, device: str) -> Any:
    def run(*args: Any) -> Any:
        with torch.autocast(device, torch.bfloat16):
            result = f(*args)
        dtypes = [getattr(a, "dtype", None) for a in args]
        if getattr(result, "dtype", None) == torch.bfloat16 and torch.bfloat16 not in dtypes:
            lowered = [a.bfloat16() if t in (torch.float32, torch.float16) else a for a, t in zip(args, dtypes)]
            is_same = torch.allclose(result, f(*lowered), rtol=0, atol=0, equal_nan=True)
            assert is_same or has_wide_steps(f, args, device), "differs from a manual cast"
        return result

    return run


def _autocast(plain: Adapter) -> Adapter:
    wrap, scopes = f"autocast({{function}}, {plain.device.partition(':')[0]!r})", (*plain.scopes, globals())
    return replace(plain, wrap=wrap, dtypes=(*FLOATS, "bool", "int64"), scopes=scopes, **ONLY_PLAIN_CALLS)


def _onednn(plain: Adapter) -> Adapter:
    assert plain.bfloat16
    return replace(
        plain,
        load=f"{plain.load}.to_mkldnn()",
        unload="{array}.to_dense().numpy()",
        bfloat16=(f"{plain.bfloat16[0]}.to_mkldnn()", "{array}.to_dense().float().numpy()"),
        namespace="",
        calls={op: plain.calls.get(op, f"torch.{op}") for op in ONEDNN_OPERATORS.split()},
        dtypes=("float32", "float16", "bfloat16", "int8", "uint8"),
        view=None,
        partial=True,
        **ONLY_PLAIN_CALLS,
    )


def compiled(f: Any, backend: str = "inductor") -> Any:
    torch._dynamo.config.cache_size_limit = 100  # With `fullgraph`, whatever cannot be compiled raises.
    return torch.compile(f, backend=backend, fullgraph=True)


def tangent(f: Any, args: Any, positions: list[int], tangents: Any) -> Any:
    with forward_ad.dual_level():
        duals = {i: forward_ad.make_dual(args[i], each) for i, each in zip(positions, tangents)}
        result, found = forward_ad.unpack_dual(f(*[duals.get(i, a) for i, a in enumerate(args)]))
    return torch.zeros_like(result) if found is None else found


def _require_a_cxx_compiler() -> None:
    """Raise unless Inductor has what it needs to build kernels for the CPU. A real compile would take seconds."""
    configured = torch._inductor.config.cpp.cxx
    names = [configured] if isinstance(configured, str) else [each for each in configured if each]
    compiler = next(filter(None, map(shutil.which, names)), None)
    if not compiler:
        raise RuntimeError(
            f"torch.compile needs a C++ compiler, and finds no {' or '.join(names)}. Install one, or name it in CXX"
        )
    headers = [f"-I{sysconfig.get_path('include')}", f"-I{sysconfig.get_path('include', 'posix_prefix')}"]
    source = "#include <patchlevel.h>"  # The smallest of Python's headers.
    trial = subprocess.run(
        [compiler, "-E", "-x", "c++", *headers, "-"], input=source, text=True, capture_output=True, check=False
    )
    if trial.returncode:
        why = " ".join(trial.stderr.splitlines()[:1])
        raise RuntimeError(
            f"torch.compile needs a working C++ compiler and Python's headers, and {compiler} fails: {why}"
        )


def _warm_up() -> None:
    """Compile once. The first compile in a process takes seconds more than any other.

    It takes no gradient: that may start autograd's threads, after which no fork can take one.
    """
    compiled(lambda x: (x @ x.T).sin().sum())(torch.ones(3, 18))


def with_compiler(plain: Adapter, compiler: Any = "inductor", spelling: str = "") -> Adapter:
    """Compile each program with a backend of torch.compile. `spelling` is its source, unless it is Inductor."""
    builds_for_the_cpu = plain.device == "cpu" and not spelling
    if builds_for_the_cpu:  # Seconds that no worker should spend again. It asks for devices, which spoils a fork.
        importlib.import_module("torch._inductor.compile_fx")

    def start() -> str:
        name = plain.start() if plain.start else "cpu"
        if builds_for_the_cpu:
            _require_a_cxx_compiler()
        trial = compiled(lambda x: (x, torch.compiler.is_compiling()), "eager" if spelling else compiler)
        if not trial(torch.ones(2))[1]:
            raise RuntimeError("torch.compile is switched off, and would run everything eagerly")
        return name

    wrap = f"compiled({{function}}, {spelling})" if spelling else "compiled({function})"
    earlier = ("eager",) if spelling else ("eager", "aot_eager")
    is_a_stage = compiler in ("eager", "aot_eager")
    return replace(
        plain,
        wrap=wrap,
        compiler=compiler,
        compiler_source=spelling or repr(compiler),
        stages={
            **{each: f"compiled({{function}}, {each!r})" for each in earlier},
            spelling.strip("'") or "inductor": wrap,
        },
        contexts=contexts.on(plain.device),
        together=in_one_file if builds_for_the_cpu else None,
        warm_up=_warm_up if builds_for_the_cpu else None,
        compile_errors=(importlib.import_module("torch._dynamo.exc").TorchDynamoException,),
        address="{array}.untyped_storage().data_ptr()",
        derivatives=plain.derivatives[:1],  # It has no double backward.
        tangent="tangent",
        compile_seconds=0.2 if is_a_stage else 1.0,
        specializes=True,
        start=start,
        scopes=(*plain.scopes, vars(contexts), globals()),
    )


MODES: dict[str, Callable[[Adapter], Adapter]] = {
    "autocast": _autocast,
    "onednn": _onednn,
    "compile": with_compiler,
    **{mode: functools.partial(with_compiler, compiler=name, spelling=repr(name)) for mode, name in STAGES.items()},
}
