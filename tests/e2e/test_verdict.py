"""A pass is earned, and the exit code and every report say the same."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import difffuzz
from tests.e2e.faulty_negative import RUN
from tests.subjects.pair.helpers import script_fails

SEEDED = "--seed", 1, "-j", 1
NUMPY = "run", "-b", "numpy", "--dtype", "float32", *SEEDED
PAIR = """
import dataclasses, os, sys
import numpy as np
def reference(x): return {reference}
def kernel(x): return {kernel}
def example(): return np.random.default_rng(0).standard_normal((4, 64)).astype("float32")
def fail(error): raise error
class Cache:
    def __init__(self, keys): self.keys, self._seconds, self.owner = keys, os.times().elapsed, self
@dataclasses.dataclass
class Output:
    hidden: object
    cache: Cache
"""


def ended(cli, *words, **options):
    """Return a command's exit code, its verdict and its reasons."""
    done = cli(*words, "--json", "-", **options)
    report = json.loads(done.stdout)
    assert report["verdict"].upper() in done.stderr
    return done.returncode, report["verdict"], " ".join(report["reasons"])


@pytest.fixture
def pair(tmp_path):
    def write(kernel, reference="x * 2"):
        (tmp_path / "pair.py").write_text(PAIR.format(kernel=kernel, reference=reference))
        return "compare", "pair.py", *SEEDED

    return write


def test_the_summary_leads_with_the_verdict_and_what_was_tested(cli):
    done = cli(*NUMPY, "--op", "add,exp", "--max-cases", 200)
    verdict, tested = done.stdout.strip().splitlines()[:2]
    assert (done.returncode, verdict) == (0, "PASS") and tested.startswith("Tested 2 of 2 operators on numpy: ")


def test_an_operator_of_a_built_in_backend_that_always_raises_fails(cli):
    code, verdict, why = ended(cli, *NUMPY, "--op", "tanh,exp", "--max-cases", 400, faults="always_raises")
    assert (code, verdict) == (1, "fail") and "calls of tanh raised, and 0 gave a result" in why


def test_a_named_operator_that_was_not_reached_is_inconclusive(cli):
    code, verdict, why = ended(cli, *NUMPY, "--op", "add,exp", "--max-cases", 1)
    assert (code, verdict) == (3, "inconclusive") and "was judged on any target" in why


def test_a_target_that_judged_nothing_is_inconclusive(cli):
    code, _, why = ended(cli, *NUMPY, "--target", "torch", "--op", "cbrt", "--max-cases", 20)
    assert code == 3 and "No case was judged on torch" in why


@pytest.mark.parametrize(
    ("error", "code"), [("ModuleNotFoundError(\"No module named 'jax'\")", 0), ("ImportError('no jaxlib')", 3)]
)
def test_a_default_backend_may_be_absent_but_not_broken(cli, tmp_path, error, code):
    cli.paths.append(site := tmp_path / "site")
    site.mkdir()
    (site / "jax.py").write_text(f"raise {error}")
    (site / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch'\")")
    assert ended(cli, "run", "--op", "exp", "--dtype", "float32", "--max-cases", 20, *SEEDED)[0] == code


def test_an_import_that_fails_is_not_tried_until_it_works(cli, tmp_path):
    cli.paths.append(site := tmp_path / "site")
    site.mkdir()
    (site / "jax.py").write_text("import os\nif not os.path.exists('x'): open('x', 'w'); raise OSError('first')")
    done = cli("run", "-b", "jax", "--max-cases", 1)
    assert done.returncode == 2 and "OSError: first" in done.stderr


def test_every_report_of_a_night_has_its_verdict(cli, tmp_path):
    assert cli("nightly", *NUMPY[1:], "--op", "add,exp", "--max-cases", 1).returncode == 3
    merged = cli("merge", "night", "--out", "all")
    assert merged.returncode == 3 and merged.stdout.startswith("INCONCLUSIVE")
    for folder in tmp_path / "night", tmp_path / "all":
        assert json.loads((folder / "report.json").read_text())["verdict"] == "inconclusive"
        assert (folder / "summary.md").read_text().startswith("# difffuzz: inconclusive")
        assert ">INCONCLUSIVE<" in (folder / "report.html").read_text()
        assert ElementTree.parse(folder / "junit.xml").find(".//testcase[@name='verdict']/error") is not None


def test_a_night_of_an_earlier_release_opens_but_cannot_pass(cli, tmp_path):
    assert cli("nightly", *NUMPY[1:], "--op", "add", "--max-cases", 20).returncode == 0
    assert cli("merge", "night").returncode == 0
    report = json.loads((path := tmp_path / "night" / "report.json").read_text())
    path.write_text(
        json.dumps({k: v for k, v in report.items() if k not in ("verdict", "reasons", "failures", "doubts")})
    )
    assert cli("merge", "night").returncode == 3


def test_a_replay_must_judge_each_open_entry(cli, pair):
    assert cli(*pair("x * 3"), "--max-cases", 6).returncode == 1
    code, _, why = ended(cli, "replay")
    assert code == 3 and "name its backend" in why
    assert ended(cli, "replay", "-b", "pair.py")[0] == 1
    code, _, why = ended(cli, "replay", "--target", "numpy")
    assert code == 3 and "No entry could be judged on any target" in why
    cli("accept", "--all", "--reason", "known")
    assert ended(cli, "replay")[0] == 0
    assert ended(cli, "replay", "-b", "numpy")[0] == 3


def test_only_the_default_corpus_may_be_absent(cli, tmp_path):
    done = cli("replay", "--target", "numpy")
    assert done.returncode == 0 and "Nothing was replayed" in done.stdout
    assert cli("replay", "--corpus", "corpsu").returncode == 2
    (tmp_path / "pyproject.toml").write_text('[tool.difffuzz]\ncorpus = "corpsu"')
    assert cli("replay").returncode == 2
    assert cli("nightly", *NUMPY[1:], "--op", "add", "--max-cases", 20).returncode == 0


def test_a_kernel_that_only_ever_meets_an_accepted_crash_was_not_judged(cli, pair):
    words = *pair("os.abort()"), "--max-cases", 4
    assert cli(*words).returncode == 1
    cli("accept", "--all", "--reason", "known")
    code, _, why = ended(cli, *words)
    assert code == 3 and "No case was judged on pair.py" in why


def test_a_worker_that_is_killed_once_leaves_a_doubt(cli, pair):
    once = "x.shape == (4, 64) and not os.path.exists('killed') and os.path.exists('tried')"
    kernel = (
        f"(open('killed', 'w'), os.kill(os.getpid(), 9)) if {once} else (x.size < 99 and open('tried', 'w'), x + x)[1]"
    )
    code, _, why = ended(cli, *pair(kernel), "--max-cases", 5)
    assert code == 3 and "killed once" in why


def test_a_kernel_of_an_operator_does_not_refuse_by_being_killed(cli, kernel):
    kernel("x.size > 1000", "os.kill(os.getpid(), 9)")
    code, _, why = ended(cli, *RUN, "--max-cases", 300, faults="on")
    assert code == 3 and "was killed" in why


@pytest.mark.parametrize(("error", "code"), [("IndexError()", 1), ("NotImplementedError()", 0)])
def test_a_kernel_of_an_operator_refuses_a_dtype_only_in_plain_words(cli, kernel, error, code):
    kernel("x.dtype == 'int8'", f"raise {error}")
    assert ended(cli, *RUN, "--dtype", "int8", "--max-cases", 300, faults="on")[0] == code


def test_each_named_operator_gets_a_call_first(cli):
    assert cli(*NUMPY, "--op", "add,exp,sum,matmul,sort,argmax", "--max-cases", 8).returncode == 0


def test_a_call_must_be_judged_on_each_named_backend(cli, kernel):
    kernel("False", "pass")
    assert ended(cli, "check", "negative", "f32:[1]", "-b", "numpy,mine.py")[0] == 0
    assert ended(cli, "check", "negative", "f32:[]", "-b", "numpy")[0] == 0
    code, _, why = ended(cli, "check", "exp", "f32:[1]", "-b", "numpy,mine.py")
    assert code == 3 and "not judged on numpy:kernels" in why


def test_a_pair_whose_example_was_not_run_is_inconclusive(cli, pair):
    code, _, why = ended(cli, *pair("x + x"), "--max-cases", 3)
    assert code == 3 and "example of pair.py was not judged" in why
    assert ended(cli, *pair("x + x"), "--max-cases", 4)[0] == 0


def test_a_reference_that_decides_little_passes_no_kernel():
    x = np.random.default_rng(0).standard_normal((4, 64)).astype("float32")

    def chaotic(x):
        return np.sin(np.exp(x) * 1e9 + 1e9)

    with pytest.raises(AssertionError, match=r"(?s)could not be shown to be equivalent.*are undecided"):
        difffuzz.assert_equivalent(chaotic, chaotic, x, cases=60)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("[][0]", "error"), ("sys.exit(0)", "crash"), ("os._exit(0)", "crash"), ("os.kill(os.getpid(), 9)", "crash")],
)
def test_a_kernel_that_dies_on_some_inputs_has_not_refused_them(cli, pair, fault, kind):
    code, report = cli.report(*pair(f"{fault} if x.shape[1] % 8 == 1 else x + x"), "--max-cases", 60)
    assert (code, report["findings"][0]["kind"]) == (1, kind)
    script = cli("show", report["findings"][0]["id"], "--script").stdout
    assert cli.python(script).returncode
    pair("x + x")
    assert not cli.python(script).returncode


@pytest.mark.parametrize("error", ["NotImplementedError()", "np.linalg.LinAlgError()"])
def test_a_kernel_may_refuse_a_few_inputs(cli, pair, error):
    code, report = cli.report(*pair(f"fail({error}) if x.shape[1] % 8 == 1 else x + x"), "--max-cases", 60)
    assert code == 0 and report["backends"][0]["skipped"]


@pytest.mark.parametrize(("keys", "code"), [("[x - 1, 2]", 0), ("[x * 0, 2]", 1), ("[x - 1, 3]", 1)])
def test_arrays_and_numbers_inside_objects_are_judged(cli, pair, keys, code):
    words = pair(f"Output(x + x, Cache({keys}))", reference="x * 2, Cache([x - 1, 2])")
    got, report = cli.report(*words, "--max-cases", 20)
    assert got == code and all(script_fails(cli, each) for each in report["findings"])


def test_a_counted_comparison_reaches_long_axes():
    x = np.random.default_rng(0).random((3, 50), "float32")
    with pytest.raises(AssertionError, match="is not equivalent"):
        difffuzz.assert_equivalent(lambda x: x[..., :4096].sum(-1), lambda x: x.sum(-1), x)


def test_a_corpus_alone_has_no_verdict(cli, tmp_path):
    assert cli("report", "--junit", "junit.xml").returncode == 0
    assert "verdict" not in (tmp_path / "junit.xml").read_text()


def test_a_pair_is_not_swept(cli, pair):
    pair("x + x")
    done = cli("sweep", "exp", "-b", "pair.py", "--samples", 10)
    assert done.returncode == 2 and "cannot be swept" in done.stderr


def test_an_operator_that_raises_only_in_float32_fails(cli):
    words = "run", "-b", "numpy", "--dtype", "float32,float64", "--op", "tanh", "--max-cases", 400, *SEEDED
    code, _, why = ended(cli, *words, faults="raises_in_float32")
    assert code == 1 and "float32 calls of tanh raised" in why
