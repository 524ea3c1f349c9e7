"""Finds the module that goes with a framework or an array."""

from __future__ import annotations

import importlib
import sys
from typing import Any

ARRAYS = {"torch": "Tensor", "jax": "Array"}


def named(framework: str) -> Any:
    """Return the module that handles a framework's arrays."""
    return importlib.import_module(f"difffuzz.subjects.pair.worker.on_{framework}")


def framework_of(value: Any) -> str:
    in_use = (name for name in ARRAYS if name in sys.modules)
    return next((name for name in in_use if isinstance(value, getattr(sys.modules[name], ARRAYS[name]))), "numpy")
