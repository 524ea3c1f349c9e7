"""Values as users hold them. Workers never import this."""

import importlib

import numpy as np

from difffuzz.case.dtypes import HELD, Array
from difffuzz.case.model import Data


def numpy_dtype(dtype: str) -> np.dtype:
    if dtype in HELD:
        importlib.import_module("ml_dtypes")  # It registers them, in half a second that a campaign has no use for.
    return np.dtype(dtype)


def as_numpy(data: Data) -> Array:
    """Return the values in their own dtype, even one that numpy lacks."""
    with np.errstate(all="ignore"):
        return data.values.astype(numpy_dtype(data.dtype)) if data.dtype in HELD else data.values
