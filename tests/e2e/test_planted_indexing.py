"""A run finds faults that are planted in gathers, scatters and padding."""

import pytest

PLANTED = """
import numpy as np
from difffuzz import Adapter

def take_wrap(x, index, axis):  # Wraps in the index's own dtype.
    length = np.array(x.size if axis is None else x.shape[axis]).astype(index.dtype)
    return np.take(x, index % length, axis, mode="wrap")

def scatter_add(x, index, source, axis):  # Of repeated indices, only the last one counts.
    key, x = list(np.indices(index.shape, sparse=True)), x.copy()
    key[axis] = index
    x[tuple(key)] += source[tuple(map(slice, index.shape))]
    return x

def tril(x, k):  # An offset past the matrix keeps its corner.
    return np.tril(x, max(k, 1 - x.shape[-2]))

def pad_wrap(x, widths):  # Goes round only once.
    for axis, before, after in zip(range(-(len(widths) // 2), 0), widths[::2], widths[1::2]):
        n = x.shape[axis]
        x = np.take(x, np.arange(-before, n + after).clip(-n, 2 * n - 1), axis, mode="wrap")
    return x

OPS = ("take_wrap", "scatter_add", "tril", "pad_wrap")
adapter = Adapter(name="mine", version="1", load="{data}", calls={op: op for op in OPS})
"""


@pytest.mark.slow
def test_a_campaign_finds_a_fault_in_each_family(cli, tmp_path):
    (tmp_path / "mine.py").write_text(PLANTED)
    ops = ("take_wrap", "scatter_add", "tril", "pad_wrap")
    words = ("run", "-b", "mine.py", "--dtype", "int32", "--max-cases", 1500, "-j", 1, "--seed", 1)
    _, report = cli.report(*words, *(f"--op={op}" for op in ops))
    assert {each["operator"] for each in report["findings"]} == set(ops)
