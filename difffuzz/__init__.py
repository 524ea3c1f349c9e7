"""A differential fuzzer for array frameworks.

The public names are those in `__all__`, here and in `difffuzz.strategies`. They load when first used, so that
`--help` answers at once and a worker can import this package without its dependencies.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from difffuzz.backends.adapter import Adapter, Unsupported
    from difffuzz.backends.loader import kernels
    from difffuzz.campaign.check import check
    from difffuzz.equivalence import assert_equivalent, compare
    from difffuzz.errors import InputError
    from difffuzz.operators.formula import operator
    from difffuzz.testing import assert_correct, corpus_tests

__all__ = [
    "Adapter", "InputError", "Unsupported", "assert_correct", "assert_equivalent", "check", "compare", "corpus_tests",
    "kernels", "operator",
]  # fmt: skip
_HOMES = {
    "Adapter": "backends.adapter",
    "InputError": "errors",
    "Unsupported": "backends.adapter",
    "assert_correct": "testing",
    "assert_equivalent": "equivalence",
    "check": "campaign.check",
    "compare": "equivalence",
    "corpus_tests": "testing",
    "kernels": "backends.loader",
    "operator": "operators.formula",
}


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return importlib.import_module("difffuzz.strategies")
    if name not in _HOMES:
        raise AttributeError(f"module 'difffuzz' has no attribute {name!r}")
    return getattr(importlib.import_module(f"difffuzz.{_HOMES[name]}"), name)
