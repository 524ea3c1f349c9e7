import numpy as np

f2, f4, nan = np.float16, np.float32, np.nan
STEPPED = f4(1000) + np.arange(100, dtype=f4) * (f4(1000.001) - f4(1000))
ONES = np.ones((600, 2), f2) * f2([1, 0.1])
STUCK = np.cumsum(ONES, 0)[-1] / f2(600)
STALLED = np.logaddexp.accumulate(np.zeros(2000, f2))

EXAMPLES = {
    "rounded-step numpy": ("arange", [1000.0, 1000.0995, 0.001], {"dtype": "float32"}, STEPPED, STEPPED[::-1]),
    "interpolates-in-float64 numpy": ("interp", [f4([1]), f4([0, 2]), f4([0, 4])], {}, [2.0], f2([2])),
    "half-running-logarithm numpy": ("logcumsumexp", [np.zeros(2000, f2)], {}, STALLED, STALLED + 1),
    "weighted-half-sum-stalls numpy": ("average", [ONES, ONES[:, 0]], {"axis": 0}, STUCK, -STUCK),
    "negative-nan-first jax": ("partition", [f4([2, -nan, 1])], {}, f4([nan, 1, 2]), f4([nan, 1, 1])),
}
