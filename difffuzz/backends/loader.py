"""Imports adapters, and with them their frameworks. Only workers do this."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest import mock

from difffuzz.backends.adapter import Adapter
from difffuzz.backends.adapters.shared import FULL_PRECISION
from difffuzz.backends.spec import FRAMEWORKS, Spec

# Modules with a global generator, each with the functions that seed it and that give its state.
GENERATORS = {
    "random": ("seed", "getstate"),
    "numpy.random": ("seed", "get_state"),
    "torch": ("manual_seed", "get_rng_state"),
}
DREW_FROM = "__drew_from__"  # In a file's module: the generators that importing it used.


def load_adapter(spec: Spec, file: ModuleType | None = None) -> Adapter:
    """Import a spec's module, and return its `adapter`: an `Adapter`, or a function from the options to one."""
    kind, _, name = spec.source.partition(":")
    options, attribute = spec.options, ""
    if kind == "array-api":
        module, options = importlib.import_module("difffuzz.backends.adapters.array_api"), (name,)
    elif kind == "module":
        name, _, attribute = name.partition("=")[2].partition(":")
        module = importlib.import_module(name)
    elif spec.built_in:
        module = importlib.import_module(f"difffuzz.backends.adapters.{kind}")
    else:
        module = file or run_file(spec.source)
    found = getattr(module, attribute or "adapter", None)
    if options and not callable(found):
        raise TypeError("the adapter takes no options")
    adapter = found(*options) if callable(found) else found
    if not isinstance(adapter, Adapter):
        instead = "" if adapter is None else f", not to {type(adapter).__name__}"
        raise TypeError(f"the file must set `adapter` to a difffuzz.Adapter{instead}")
    return replace(adapter, scopes=(*adapter.scopes, vars(module)))


def run_file(path: str) -> ModuleType:
    """Import a user's file, which may import its neighbours."""
    name = f"difffuzz_file_{len(sys.modules)}"
    found: Any = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, path))
    sys.path.append(os.path.dirname(path))
    sys.modules[name] = importlib.util.module_from_spec(found)
    with _preparing_torch():
        found.loader.exec_module(sys.modules[name])
    vars(sys.modules[name])[DREW_FROM] = _generators_used()
    return sys.modules[name]


def ignore_stale_bytecode() -> None:
    """Make imports see the latest edit. Python misses one that keeps a file's size and its time in whole seconds."""
    plain = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        with contextlib.suppress(OSError):  # It has no bytecode yet.
            edited, compiled = map(os.path.getmtime, (loader.path, importlib.util.cache_from_source(loader.path)))
            if compiled < edited and int(compiled) == int(edited):
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return plain(loader, name)

    mock.patch.object(SourceFileLoader, "get_code", get_code).start()


def libraries_in(scope: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the real path of each package that a scope has names from, other than Python's own and ours."""
    modules = (getattr(each, "__name__" if inspect.ismodule(each) else "__module__", "") for each in scope.values())
    return _paths_of(map(str, modules))


def libraries_named_in(path: str) -> tuple[str, ...]:
    """Like `libraries_in`, for all that a file may import, as in a function that has not run yet."""
    return _paths_of(_imported_by(path))


def _paths_of(modules: Iterable[str]) -> tuple[str, ...]:
    names = {each.partition(".")[0] for each in modules} - sys.stdlib_module_names
    paths = (_path_of(name) for name in names if not name.startswith("difffuzz"))
    return tuple(sorted(os.path.realpath(each) for each in paths if each))


def _imported_by(path: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(Path(path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _path_of(name: str) -> str | None:
    """Return the folder or file of a top-level module, without importing it."""
    with contextlib.suppress(ValueError):  # It was made at run time.
        if found := importlib.util.find_spec(name):
            return next(iter(found.submodule_search_locations or ()), found.origin)
    return None


def use_full_precision() -> None:
    exec(FULL_PRECISION, {"torch": sys.modules["torch"]})


_use_full_precision_at_first = functools.cache(use_full_precision)  # A second file must not undo what the first asks.


def seed_generators() -> None:
    for name, (seed, _) in GENERATORS.items():
        if name in sys.modules or name != "torch":
            getattr(importlib.import_module(name), seed)(0)


def _generators_used() -> tuple[str, ...]:
    """Name the global generators that have been drawn from since they were seeded."""

    def states() -> dict[str, str]:
        found = {
            name: getattr(sys.modules[name], get)() for name, (_, get) in GENERATORS.items() if name in sys.modules
        }
        return {name: repr(getattr(each, "tolist", lambda each=each: each)()) for name, each in found.items()}

    now = states()
    seed_generators()
    return tuple(name for name, fresh in states().items() if now[name] != fresh)


@contextlib.contextmanager
def _preparing_torch() -> Iterator[None]:
    """Give a file the same random weights in each process, and TF32 only if it asks for that.

    It may have to set things up before it imports torch.
    """
    plain = builtins.__import__

    def prepare() -> None:
        if hasattr(sys.modules.get("torch"), "manual_seed"):
            sys.modules["torch"].manual_seed(0)
            _use_full_precision_at_first()

    def importing(*args: Any, **kwargs: Any) -> Any:
        had_torch = "torch" in sys.modules
        try:
            return plain(*args, **kwargs)
        finally:
            if not had_torch:
                prepare()

    seed_generators()
    prepare()
    with contextlib.nullcontext() if "torch" in sys.modules else mock.patch.object(builtins, "__import__", importing):
        yield


def import_leading_frameworks(path: str) -> None:
    """Import the frameworks that a file imports before it does anything else, so that each fresh worker has them."""
    for node in ast.parse(text := Path(path).read_bytes()).body:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            return
        module = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
        if module not in (*FRAMEWORKS, *getattr(sys, "stdlib_module_names", ())):
            return
        __import__(module)
        if module == "torch" and b"requires_grad" in text:
            __import__("torch.fx.experimental.symbolic_shapes")  # Its first gradient does that, which takes a second.
