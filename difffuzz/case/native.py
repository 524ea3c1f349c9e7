"""Values as users hold them. Workers never import this."""

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Data


def as_numpy(data: Data) -> Array:
    if data.dtype != "bfloat16":
        return data.values
    import ml_dtypes  # Half a second that a campaign has no use for.

    with np.errstate(all="ignore"):
        return data.values.astype(ml_dtypes.bfloat16)
