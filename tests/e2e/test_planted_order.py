"""A run finds faults that are planted in order statistics, histograms and creation."""

import re

import pytest

PLANTED = """
import difffuzz, numpy as np
def topk(x, k, axis, largest):  # A tie gives its first index each time.
    x = np.moveaxis(x, axis, -1)
    values = (np.sort(x)[..., ::-1] if largest else np.sort(x))[..., :k]
    first = np.array([[np.argmax((lane == v) | (lane != lane) & (v != v)) for v in row] for lane, row in
                      zip(x.reshape(-1, x.shape[-1]), values.reshape(x.size // x.shape[-1], k))], int)
    return np.moveaxis(values, -1, axis), np.moveaxis(first.reshape(values.shape), -1, axis)
def histc(x, bins, range):  # The last bin lacks its upper edge.
    edges = np.histogram_bin_edges(x, bins, range)
    return np.histogram(x[x < edges[-1]], edges)[0].astype(x.dtype)
def linspace(start, stop, num, endpoint, dtype):  # The last element is stepped to.
    return (start + np.arange(num, dtype=dtype) * ((stop - start) / max(num - endpoint, 1))).astype(dtype)
calls = {"topk": "topk({0}, {k}, {axis}, {largest})", "histc": "histc", "linspace": "linspace"}
adapter = difffuzz.Adapter(name="planted", version="1", load="{data}", calls=calls)
"""


@pytest.mark.slow
def test_a_campaign_finds_and_shrinks_a_fault_in_each_family(cli, tmp_path):
    (tmp_path / "planted.py").write_text(PLANTED)
    ops = "topk,histc,linspace"
    _, report = cli.report(
        "run", "-b", "planted.py", "--op", ops, "--dtype", "f32", "--seed", 1, "--max-cases", 150, "-j1"
    )
    found = {each["op"]: each for each in report["findings"] if each["kind"] in ("value", "precision")}
    assert set(found) == set(ops.split(","))
    script = cli("show", found["linspace"]["id"], "--script", "-b", "planted.py").stdout
    assert "AssertionError" in cli.python(script).stderr
    assert int(re.search(r"num=(\d+)", script)[1]) <= 50
