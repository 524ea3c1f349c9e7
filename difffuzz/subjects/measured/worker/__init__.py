"""What the workers of both measured subjects use."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, STORAGE
from difffuzz.case.model import Data


def unloaded(value: Any) -> Data:
    """Copy a number, or an array of any framework, into numpy."""
    framework, _, dtype = str(getattr(value, "dtype", None) or np.asarray(value).dtype).rpartition(".")
    if dtype not in ALL:
        raise TypeError(f"difffuzz has no dtype {dtype}")
    if framework == "torch":
        value = (value.float() if dtype == "bfloat16" else value).numpy(force=True)
    elif framework == "mlx.core" and dtype == "bfloat16":
        value = value.astype(sys.modules[framework].float32)
    return Data(dtype, np.array(value, STORAGE[dtype], order="C"))
