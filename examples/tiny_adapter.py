"""The least that an adapter needs, here for scipy.special: difffuzz run -b examples/tiny_adapter.py"""

import scipy
import scipy.special

from difffuzz import Adapter

adapter = Adapter(
    name="scipy",
    version=scipy.__version__,
    load="{data}",
    operators=False,
    calls={
        "sigmoid": "scipy.special.expit",
        "log1p": "scipy.special.log1p",
        "softmax": "scipy.special.softmax({0}, axis={axis})",
    },
)
