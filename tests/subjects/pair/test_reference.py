"""The reference runs where the kernel cannot change it, and the example itself is judged."""

import pytest

from tests.subjects.pair.helpers import script_fails

SEEDED = "--seed", 1, "-j", 1
FILE = """
import threading
import numpy as np
{start}
weight = np.random.default_rng({seed}).uniform(1, 2, 1).astype("float32")
def reference(x): return x * weight
def right(x): return weight * x
def meddles(x):
    weight[:] = 3
    return x * weight
def example(): return np.ones({length}, "float32")
"""
THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.fixture
def pair(tmp_path):
    def write(kernel, start="", seed=0, length=8):
        (tmp_path / "pair.py").write_text(FILE.format(start=start, seed=seed, length=length))
        return "compare", "pair.py", "--kernel", kernel, *SEEDED, "--max-cases", 4

    return write


@pytest.mark.parametrize("start", ["", THREAD])
def test_a_kernel_cannot_change_the_constants_of_its_reference(cli, pair, start):
    code, report = cli.report(*pair("meddles", start))
    assert code == 1 and script_fails(cli, report["findings"][0])
    assert cli(*pair("right", start)).returncode == 0


def test_random_constants_are_never_held_against_the_kernel(cli, pair):
    assert cli(*pair("right", seed=None)).returncode == 0
    done = cli(*pair("right", THREAD, seed=None))
    assert done.returncode == 2 and "Seed the random numbers" in done.stderr


def test_importing_a_solution_does_not_change_its_problem(cli, tmp_path):
    (tmp_path / "problem.py").write_text(
        "import numpy as np\nModel = lambda x: np.sinc(x)\nget_inputs = lambda: np.ones(3)"
    )
    (tmp_path / "solution.py").write_text("import numpy as np\nModelNew = np.sinc = np.cos")
    assert cli("compare", "problem.py", "solution.py", *SEEDED, "--max-cases", 4).returncode == 1


def test_a_scaled_example_passes_only_if_the_user_settles_for_it(cli, pair):
    words = pair("right", length=2**22)
    _, report = cli.report(*words, codes=[3])
    assert "only a scaled-down one" in report["doubts"][0] and "--size 1..262144" in report["doubts"][0]
    assert cli(*words, "--size", "1..300000").returncode == 3
    assert cli(*words, "--size", "1..4096").returncode == 0
