"""A differential fuzzer for array frameworks.

The public names are those in `__all__`, here and in `difffuzz.strategies`. They load when first used, so that
`--help` answers at once and a worker can import this package without its dependencies.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from difffuzz.campaign.check import check
    from difffuzz.errors import InputError

__all__ = ["InputError", "check"]
_HOMES = {"InputError": "difffuzz.errors", "check": "difffuzz.campaign.check"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'difffuzz' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
