import shutil
from pathlib import Path

import pytest

from difffuzz.backends.pool import lacks_a_driver
from difffuzz.backends.spec import parse

HAS_A_GPU = not lacks_a_driver(parse("torch:cuda"))
needs_a_gpu = pytest.mark.skipif(not HAS_A_GPU, reason="there is no GPU")


@pytest.fixture
def sim(tmp_path, cli, monkeypatch):
    """Put the simulated device and its adapter `sim.py` in the folder. Gives a function that sets its faults."""
    for name in "simulated.py", "faults.py", "sim.py":
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    return lambda *faults: monkeypatch.setenv("SIM_FAULTS", ",".join(faults))


@pytest.fixture(params=["sim", pytest.param("cuda", marks=needs_a_gpu)])
def device(request, sim):
    return request.param


@pytest.fixture
def pair(tmp_path, cli, sim):
    """Write `pair.py`, and compare it. Gives the exit code and the report."""

    def compare(source, *words, cases=60, codes=(0, 1)):
        plugin = "import faults\n" if any("sim" in str(each) for each in words) else ""
        (tmp_path / "pair.py").write_text(f"import torch\nimport torch.nn.functional as F\n{plugin}{source}")
        return cli.report("compare", "pair.py", *words, "--max-cases", cases, "--seed", 1, "-j", 1, codes=codes)

    return compare


def script_fails(cli, finding, *words):
    """Say whether a finding's script fails, by its own check or by the backend's error."""
    shown = cli("show", finding["id"], "--script", *words)
    assert shown.returncode == 0, shown.stderr
    done = cli.python(shown.stdout)
    assert not any(each in done.stderr for each in ("NameError", "SyntaxError", "ImportError", "ModuleNotFound"))
    return done.returncode != 0
