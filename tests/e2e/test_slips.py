"""A user's code does not pass by raising, by returning nothing, or by a result that is of another kind."""

import numpy as np
import pytest

import difffuzz

X = np.array([0.5, 1.5, 2.7], "float32")
SEEDED = "--seed", 1, "-j", 1, "--max-cases"
FILE = """
import numpy as np
import difffuzz
def f(x):
    {line}
kernel = difffuzz.kernels("numpy", exp=f)
library = difffuzz.Adapter(name="mine", version="1", load="{{data}}", calls={{"exp": "f"}}, operators=False)
adapter = {kind}
"""
PAIR = """
import numpy as np
def example(): return np.random.default_rng(0).standard_normal((3, 8)).astype("float32"), {second}
def reference(x, b): return {reference}
def kernel(x, b): return {kernel}
"""


@pytest.fixture
def mine(tmp_path):
    def write(line, kind="kernel"):
        (tmp_path / "mine.py").write_text(FILE.format(line=line, kind=kind))
        return str(tmp_path / "mine.py")

    return write


@pytest.fixture
def pair(tmp_path):
    def write(kernel, reference, second="1.0"):
        (tmp_path / "pair.py").write_text(PAIR.format(kernel=kernel, reference=reference, second=second))
        return "compare", "pair.py", *SEEDED, 200

    return write


@pytest.mark.parametrize(
    ("line", "kind", "found"),
    [
        ("return np.expo(x)", "kernel", ["error"]),
        ("return np.reshape(x, 77)", "kernel", ["error"]),
        ("return x.reshape(77)", "library", ["error"]),
        ("return None + 1", "kernel", ["error"]),
        ("np.exp(x)", "kernel", ["error"]),
        ("np.exp(x)", "library", ["error"]),
        ("return np.exp(x).astype('int64')", "kernel", ["dtype"]),
        ("return np.expo(x)", "library", []),
        ("raise NotImplementedError", "kernel", []),
        ("raise ValueError('matrices only')", "kernel", []),
        ("assert x.ndim == 2", "kernel", []),
        ("return x << 1", "kernel", []),
    ],
)
def test_a_slip_is_a_finding_and_a_refusal_is_none(mine, line, kind, found):
    result = difffuzz.check("exp", X, backends=[mine(line, kind)])
    assert [each.kind for each in result.findings] == found and not result


def test_a_kernel_without_out_is_skipped_in_plain_words(mine):
    backends = [mine("return np.exp(x)"), "numpy"]
    result = difffuzz.check("exp", X, out=X.copy(), backends=backends)
    assert list(result.skipped.values()) == ["no out= form"] and not result
    assert difffuzz.check("exp", X, backends=backends)


def test_a_call_that_no_backend_takes_is_inconclusive(cli, mine):
    done = cli("check", "exp", "[1.0]", "-b", mine("raise NotImplementedError('Why?')"))
    assert done.returncode == 3 and done.stdout.endswith("Why?\n")


@pytest.mark.parametrize("got", [None, np.ma.array(np.exp(X), mask=[1, 0, 0])])
def test_what_is_no_result_is_not_correct(got):
    with pytest.raises(difffuzz.InputError, match="`got`"):
        difffuzz.assert_correct("exp", X, got=got)


@pytest.mark.parametrize("dtype", ["int32", "bool"])
@pytest.mark.parametrize("op", ["exp", "softmax", "cumulative_sum", "fft"])
def test_integers_in_place_of_floats_have_the_wrong_dtype(op, dtype):
    with pytest.raises(AssertionError, match="dtype"):
        difffuzz.assert_correct(op, X, got=X.astype(dtype))


def test_a_sum_that_ignores_nan_takes_integers():
    assert difffuzz.check("nansum", np.array([1, 2], "int32"), backends=["numpy"])


def test_a_comparison_that_failed_is_false():
    assert not difffuzz.compare(lambda x: x * 3, lambda x: x * 2, X, cases=5)


def test_a_renamed_key_fails_and_so_does_its_script(cli, pair):
    code, report = cli.report(*pair("{'y': x, 'total': x * b}", "{'y': x, 's': x * b}"))
    assert code == 1
    assert "has the keys" in cli.python(cli("show", report["findings"][0]["id"], "--script").stdout).stderr


@pytest.mark.parametrize(
    ("kernel", "reference", "second", "code", "words"),
    [
        ("(x * b, x + b)", "{'a': x * b, 'b': x + b}", "1.0", 0, ""),
        ("{len(x): x * b, 'note': None}", "{len(x): x * b}", "1.0", 0, ""),
        ("x + 0", "x + b", "0.0", 1, "`b` is not the example's 0.0"),
        ("x + 0", "x * (np.random.random(x.shape) >= b)", "0.0", 0, "b = 0.0"),
        ("x + b", "x + b", "np.arange(8, dtype='uint8')", 0, "b only from 0 to 7"),
    ],
)
def test_what_a_pair_may_change_and_what_is_held_fixed(cli, pair, kernel, reference, second, code, words):
    done = cli(*pair(kernel, reference, second))
    assert done.returncode == code and words in done.stdout
