"""A differential fuzzer for array frameworks.

The public names are those in `__all__`, here and in `difffuzz.strategies`. They load when first used, so that
`--help` answers at once and a worker can import this package without its dependencies.
"""

import importlib
from typing import TYPE_CHECKING, Any

_PUBLIC = {
    "backends.adapter": ("Adapter", "Unsupported"),
    "backends.derived": ("extend", "kernels"),
    "campaign.check": ("check",),
    "equivalence": ("assert_equivalent", "compare"),
    "errors": ("InputError",),
    "operators.formula": ("operator",),
    "testing": ("assert_correct", "corpus_tests"),
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}

if TYPE_CHECKING:
    from difffuzz.backends.adapter import Adapter as Adapter
    from difffuzz.backends.adapter import Unsupported as Unsupported
    from difffuzz.backends.derived import extend as extend
    from difffuzz.backends.derived import kernels as kernels
    from difffuzz.campaign.check import check as check
    from difffuzz.equivalence import assert_equivalent as assert_equivalent
    from difffuzz.equivalence import compare as compare
    from difffuzz.errors import InputError as InputError
    from difffuzz.operators.formula import operator as operator
    from difffuzz.testing import assert_correct as assert_correct
    from difffuzz.testing import corpus_tests as corpus_tests
else:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return importlib.import_module("difffuzz.strategies")
    if name not in _HOMES:
        raise AttributeError(f"module 'difffuzz' has no attribute {name!r}")
    return getattr(importlib.import_module(f"difffuzz.{_HOMES[name]}"), name)
