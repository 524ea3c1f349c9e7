"""Finds the module that goes with a framework or an array."""

from __future__ import annotations

import importlib
import sys
from typing import Any

ARRAYS = {"torch": ("torch", "Tensor"), "jax": ("jax", "Array"), "mlx": ("mlx.core", "array")}


def named(framework: str) -> Any:
    """Return the module that handles a framework's arrays."""
    return helper(f"on_{framework}")


def helper(name: str) -> Any:
    """Return one of the worker's modules that import torch or Hypothesis, which a pair may do without."""
    return importlib.import_module(f"difffuzz.subjects.pair.worker.{name}")


def modules() -> Any:
    return helper("modules")


def in_use() -> list[str]:
    return [name for name, (module, _) in ARRAYS.items() if module in sys.modules]


def version(framework: str) -> str:
    return str(sys.modules[ARRAYS[framework][0] if framework in ARRAYS else framework].__version__)


def framework_of(value: Any) -> str:
    classes = {name: getattr(sys.modules[ARRAYS[name][0]], ARRAYS[name][1]) for name in in_use()}
    return next((name for name, each in classes.items() if isinstance(value, each)), "numpy")
