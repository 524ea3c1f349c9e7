"""Adapters that users make from a built-in one: with another device, compiler or calls, or with their own kernels."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from difffuzz.backends.adapter import Adapter, Arg, Kernel, Spelling, Unsupported
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import Spec, parse


def extend(
    spec: str,
    /,
    *,
    name: str = "",
    device: str = "",
    compiler: Any = None,
    calls: Mapping[str, Spelling | None] | None = None,
    unload: str = "",
) -> Adapter:
    """Make an adapter that is a built-in or an `array-api:` backend with these things changed.

    `compiler` is a backend of torch.compile, or the name of one. `calls` and `unload` are as in `Adapter`.
    """
    scope, base = sys._getframe(1).f_globals, _base(spec, str(device), bool(compiler))
    made, word = load_adapter(base), Path(scope.get("__file__", "extended")).stem
    if compiler:
        source = repr(compiler) if isinstance(compiler, str) else _name_in(scope, compiler, "compiler")
        modes = importlib.import_module("difffuzz.backends.adapters.torch.modes")
        made, word = modes.with_compiler(made, compiler, source), source.strip("'")
    words = dict.fromkeys([base.source, *base.portable_options, name or word])
    made = replace(made, name=":".join(words), extends=str(base), unload=unload or made.unload)
    made = replace(made, host=None) if unload else made
    return replace(made, calls={**made.calls, **(calls or {})}, own_calls=tuple(calls or ()))


def _base(typed: str, device: str, has_a_compiler: bool) -> Spec:
    """Return the backend that runs under the user's compiler and calls."""
    base = parse(typed)
    if not base.documented or base.python or base.environment:
        raise TypeError(f"only a framework or an `array-api:` module can be extended, and not {typed}")
    if device and base.source not in ("torch", "jax"):
        raise TypeError(f"a device goes with torch or jax, and not with {typed}")
    modes = [each for each in base.options if each != base.device]
    if has_a_compiler and (base.source != "torch" or modes not in ([], ["compile"])):
        raise TypeError(f"a compiler goes with torch, on any device, and not with {typed}")
    options = filter(None, [device or base.device, *([] if has_a_compiler else modes)])
    return parse(":".join([base.source, *options]))


def _name_in(scope: dict[str, Any], function: Any, what: str) -> str:
    if not (name := next((name for name, value in scope.items() if value is function), "")):
        raise TypeError(f"give the {what} a name at the top level of the file, so that scripts can call it")
    return name


def kernels(framework: str, /, *, name: str = "kernels", **functions: Callable[..., Any]) -> Adapter:
    """Make an adapter for your own functions, each given as the operator that it implements.

    They take the arrays of `framework`, such as "torch" or "torch:cuda", and the operator's parameters by name.
    """
    scope = sys._getframe(1).f_globals
    calls = {op: _kernel_spelling(op, function, scope) for op, function in functions.items()}
    base = load_adapter(parse(framework))
    bare = replace(base, operators=False, in_place=None, promote=None, chains=False, transforms="", float8=None)
    return replace(bare, name=f"{base.name}:{name}", namespace="", calls=calls, composed=(), placing="")


def _kernel_spelling(op: str, function: Callable[..., Any], scope: dict[str, Any]) -> Spelling:
    callee = _name_in(scope, function, f"kernel for {op}")
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Native functions may have none.
        parameters = inspect.signature(lambda *operands, **params: None).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def spelling(defaults: dict[str, Any], /, *args: Arg | None, **params: Any) -> str:
        given = {key: value for key, value in params.items() if takes_any or key in parameters}
        if unknown := [key for key in params if key not in given and params[key] != defaults[key]]:
            raise Unsupported(f"the kernel has no parameter {unknown[0]}")
        keywords = (f"{key}={value if key == 'dtype' else repr(value)}" for key, value in given.items())
        return f"{callee}({', '.join([*map(str, args), *keywords])})"

    return Kernel(spelling)
