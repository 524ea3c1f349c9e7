"""A run finds faults that are planted in factorisations and solvers."""

import numpy as np
import pytest

import difffuzz

FAULTY = """
import numpy as np
from difffuzz import Adapter

def qr(x, mode):
    q, r = np.linalg.qr(x, mode)
    if x.shape[-2] != x.shape[-1] and x.size < 2000:  # Small oblong matrices take a path in half precision.
        q = q.astype("float16").astype(x.dtype)
    return q, r

def solve(a, b):
    vector = b.ndim == 1
    if a.shape[-1] > 1 and a.size < 2000:  # Small systems are first reduced without pivoting.
        step = np.array(np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))
        step[..., 1:, 0] = -a[..., 1:, 0] / a[..., :1, 0]
        a, b = step @ a, step @ (b[:, None] if vector else b)
        return np.linalg.solve(a, b)[..., 0] if vector else np.linalg.solve(a, b)
    return np.linalg.solve(a, b)

def cholesky(x, upper, symmetrize):
    if x[0, 1] != x[1, 0]:
        raise np.linalg.LinAlgError("not positive definite")
    return np.linalg.cholesky(x)

adapter = Adapter(name="mine", version="1", load="{data}", calls={name: name for name in ("qr", "solve", "cholesky")})
"""


@pytest.mark.slow
def test_a_campaign_finds_faults_on_one_path_and_a_script_shows_the_broken_law(cli, tmp_path):
    (tmp_path / "mine.py").write_text(FAULTY)
    words = ("-b", "mine.py", "--op", "qr,solve", "--dtype", "float32", "--max-cases", 120, "-j", 1, "--seed", 1)
    largest_first = sorted(cli.report("run", *words)[1]["findings"], key=lambda each: -each["elements"])
    smallest = {each["op"]: each for each in largest_first}
    assert smallest["qr"]["elements"] <= 6 and "solve" in smallest
    script = cli("show", smallest["qr"]["id"], "--script", "-b", "mine.py").stdout
    assert "AssertionError: got" in cli.python(script).stderr
    assert cli.python(script.replace("if ", "if False and ", 1)).returncode == 0


def test_a_refusal_is_a_finding_only_for_a_matrix_that_is_plainly_fit(tmp_path):
    (tmp_path / "mine.py").write_text(FAULTY)
    for corner, kinds in (4, ["error"]), (1, []):
        result = difffuzz.check("cholesky", np.float32([[1, 9], [1, corner]]), backends=[str(tmp_path / "mine.py")])
        assert [each.kind for each in result.findings] == kinds
