"""These run where there is a GPU."""

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.operators.operands import build_case


@pytest.fixture(params=["torch:cuda", "jax:gpu"])
def gpu(request, pool):
    ready, absent = pool.probe([parse(request.param)])
    return ready[0] if ready else pytest.skip(absent[request.param])


def test_a_strided_view_is_judged_on_the_device(pool, gpu):
    x = np.arange(40, dtype="float32").reshape(5, 8)[1:, ::2]
    outcome, verdict = pool.examine(gpu, build_case("multiply", [x, x.T], {}))
    assert gpu.traits.device != "cpu"
    assert (outcome.status, verdict.values, verdict.discrepancies) == ("returned", 16, [])


def test_tf32_is_off(pool, gpu):
    a = np.full((256, 256), 1 + 2**-12, "float32")
    verdict = pool.examine(gpu, build_case("matmul", [a, a], {})).verdict
    assert [(each.kind, each.got) for each in verdict.discrepancies] == [] and verdict.values == 256 * 256


def test_a_campaign_runs(cli, gpu):
    words = ("--op", "add,sum,softmax", "--max-cases", 2000, "--seed", 1, "-j", 1)
    _, report = cli.report("run", "-b", gpu.name, *words)
    assert report["backends"][0]["cases"] > 500
