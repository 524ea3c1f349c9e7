"""How numpy spells the operators that only move elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.backends.adapters import shared


def copied(x: Any, out: Any = None) -> Any:
    return x.copy() if out is None else np.copyto(out, x)


CALLS = shared.indexing("np") | {"copy": "copied"}
