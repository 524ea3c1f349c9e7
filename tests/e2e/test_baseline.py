"""With a baseline, only what has become worse fails a run."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

BUILD = """
import difffuzz, numpy as np, os, random

chance = random.Random({version})

def negative(x):
    y = np.array(-x)
    {body}
    return y

adapter = difffuzz.Adapter(
    name="mine", version="{version}", load="{{data}}", dtypes=["float32"], operators=False,
    calls={{"negative": "negative({{0}})"}},
)
"""
RIGHT = "pass"
AT_ONE, AT_TWO = "y[x == 1] = 50", "y[x == 2] = 3"
SHORT = ("--op", "negative", "--dtype", "float32", "--max-cases", 30, "--seed", 1, "-j", 1)
AGAINST = ("-b", "new.py", "--baseline", "old.py", *SHORT)


@pytest.fixture
def builds(tmp_path):
    def write(old, new):
        for name, version, body in ("old", 1, old), ("new", 2, new):
            (tmp_path / f"{name}.py").write_text(BUILD.format(body=body, version=version))

    return write


@pytest.mark.parametrize(
    "old, new, gave",
    [
        (RIGHT, AT_TWO, ["3.0", "-2.0"]),
        (AT_ONE, f"{AT_ONE}; {AT_TWO}", ["3.0", "-2.0"]),  # An old bug with a larger error does not hide it,
        (AT_ONE, f"y[x == 1] = 60; {AT_TWO}", ["3.0", "-2.0"]),  # even in other bits.
        ("y[x == 2] = -2.001", AT_TWO, ["3.0", "-2.001"]),
        (f"if np.size(x) < 4: {AT_TWO}", AT_TWO, ["3.0", "-2.0"]),  # An old bug has spread to long arrays.
        ("y[x == 2] = -2.6", "y[x == 2] = np.nan", ["nan", "-2.6"]),
        ("y[x == 1] = -1.001", "assert False, 'no'", ["AssertionError: no", "-1.001"]),
        ("np.any(x == 2) and os.abort()", AT_TWO, ["3.0", "killed by SIGABRT"]),
        (RIGHT, "raise difffuzz.Unsupported('no')", ["no", "-1.0"]),
        ("raise NotImplementedError('no')", AT_TWO, ["3.0", "NotImplementedError: no"]),
        (RIGHT, "assert not np.any(x == 2), 'no'", ["AssertionError: no", "-1.0"]),
        (RIGHT, "raise NotImplementedError('no')", ["NotImplementedError: no", "-1.0"]),
    ],
)
def test_a_regression_fails_and_has_both_versions_and_values(cli, builds, tmp_path, old, new, gave):
    builds(old, new)
    code, report = cli.report("run", *AGAINST)
    assert code == 1 and report["findings"] and all(each["regression"] for each in report["findings"])
    for each in report["findings"]:
        answers = json.loads((tmp_path / each["path"]).read_text())["answers"]
        assert [(x["version"], x["gave"].split(",")[0]) for x in answers] == [
            (version, value.split(",")[0]) for version, value in zip("21", gave)
        ]
    assert cli("replay", "-b", "new.py").returncode == 1


@pytest.mark.parametrize(
    "old, new, change",
    [
        (AT_ONE, AT_ONE, None),
        ("assert not np.any(x == 2)", "assert not np.any(x == 2)", None),
        (AT_ONE, RIGHT, "fixed"),
        (f"assert not np.any(x == 2); {AT_ONE}", AT_ONE, None),  # The old bug now shows in more calls.
        (AT_ONE, "y[x == 1] = 60", "still_wrong"),
        (RIGHT, "y[x != x] = np.float32(np.nan)", "changed"),
    ],
)
def test_what_is_no_worse_passes_and_the_summary_says_what_changed(cli, builds, old, new, change):
    builds(old, new)
    code, report = cli.report("run", *AGAINST)
    (row,) = report["baselines"]
    assert (code, report["findings"], row["version"], row["baseline_version"]) == (0, [], "2", "1")
    assert [name for name in ("fixed", "changed", "still_wrong") if row[name]] == [change] * bool(change)


NOISE = "y *= np.float32(1 + {} * np.sin(np.nan_to_num(x, posinf=0, neginf=0) % 7 * {}))"


def test_a_kernel_that_has_become_less_inexact_passes(cli, builds):
    builds(NOISE.format(1e-3, 100), NOISE.format(1e-5, 77))
    assert cli.report("run", *AGAINST)[0] == 0
    builds(NOISE.format(1e-5, 77), NOISE.format(1e-3, 100))
    assert cli.report("run", *AGAINST)[0] == 1


def test_digits_that_are_regained_do_not_excuse_a_larger_loss_elsewhere(cli, builds):
    builds(NOISE.format(1e-5, 77), "y[x == 2] *= np.float32(1.001)")
    assert cli.report("run", *AGAINST)[0] == 1


def test_a_regression_is_found_among_the_rows_of_an_old_crash(cli, builds):
    crash = "np.any(x == 1) and os.abort()"
    builds(crash, f"{crash}; y[x.size > 40] = 7")
    assert cli.report("run", *AGAINST, "--max-cases", 300)[0] == 1


def test_a_dtype_that_has_gone_fails(cli, builds, tmp_path):
    builds(RIGHT, RIGHT)
    (tmp_path / "old.py").write_text((tmp_path / "old.py").read_text().replace('"float32"]', '"float32", "int8"]'))
    code, report = cli.report("run", *AGAINST, "--dtype", "int8")
    assert (code, report["reasons"]) == (1, ["mine lacks what its baseline has: int8."])


def test_an_old_bug_that_comes_by_chance_is_no_regression(cli, builds):
    builds(*[f"if chance.random() < 0.3: {AT_ONE}"] * 2)
    code, report = cli.report("run", *AGAINST, "--max-cases", 300)
    assert (code, report["findings"]) == (0, []) and report["dismissed"]


def test_a_regression_fails_even_if_it_is_accepted_until_the_baseline_has_it(cli, builds):
    builds(RIGHT, AT_TWO)
    assert cli.report("run", "-b", "new.py", *SHORT)[1]["findings"][0]["regression"] is None
    for _ in range(2):  # As an ordinary finding, and then as a regression.
        cli("accept", "--all", "--reason", "Known")
        assert cli("run", "-b", "new.py", *SHORT).returncode == 0
        assert cli("run", *AGAINST).returncode == 1
    builds(AT_TWO, AT_TWO)
    assert cli("run", *AGAINST).returncode == 0


def test_every_report_of_a_night_leads_with_the_regression_and_gives_one_verdict(cli, builds, tmp_path):
    builds(AT_ONE, AT_ONE)
    assert cli("run", "-b", "new.py", *SHORT).returncode == 1  # The corpus now has an open, old bug.
    assert cli("nightly", *AGAINST).returncode == 0
    builds(AT_ONE, f"{AT_ONE}; {AT_TWO}")
    done = cli("nightly", *AGAINST)
    night = {each.name: each.read_text() for each in (tmp_path / "night").iterdir() if each.is_file()}
    report = json.loads(night["report.json"])
    assert (done.returncode, report["reasons"]) == (1, ["1 regression in 1 group, 1 new."])
    for text in done.stdout, night["summary.md"], night["report.html"], night["junit.xml"]:
        assert report["reasons"][0] in text and "regression in negative" in text
    failed = ElementTree.fromstring(night["junit.xml"]).findall("*/*[failure]")
    assert [each.get("name") for each in failed] == [report["findings"][0]["id"], "verdict"]


@pytest.mark.parametrize(
    "words, code, said",
    [
        (("-b", "new.py", "--baseline", "new.py"), 2, "pairs with none of mine"),
        (("-b", "new.py", "--baseline", "numpy"), 2, "pairs with none of mine"),
        (("-b", "new.py,numpy", "--baseline", "old.py", "--target", "numpy"), 3, "The target numpy has no baseline"),
    ],
)
def test_a_baseline_that_holds_nothing_gives_no_pass(cli, builds, words, code, said):
    builds(RIGHT, RIGHT)
    done = cli("run", *words, *SHORT)
    assert done.returncode == code and said in done.stdout + done.stderr


def interpreter(folder, patch):
    """Make a second Python whose numpy has this patch."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/*/site-packages"))
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (site / part.name).symlink_to(part)
    (site / "patch.pth").write_text(f"import numpy as np; {patch}\n")


OF_SQUARE = ("--op", "square", *SHORT[2:])
ONLY_PACKED = (
    "np.square = lambda x, right=np.square, np=np, **k: "
    "(right if np.asarray(x).flags.c_contiguous else np.positive)(x, **k)"
)


def test_a_regression_that_needs_a_layout_is_found_and_so_is_its_fix(cli, tmp_path):
    interpreter(tmp_path / "bad", ONLY_PACKED)
    code, report = cli.report("run", "-b", "numpy@bad", "--baseline", "numpy", *OF_SQUARE)
    assert code == 1 and {each["cause"] for each in report["findings"]} == {"layout"}
    cli("run", "-b", "numpy@bad", *OF_SQUARE)
    (tmp_path / "pyproject.toml").write_text('[tool.difffuzz]\nbaseline = "numpy@bad"\n')
    code, report = cli.report("run", *OF_SQUARE)
    assert (code, report["baselines"][0]["fixed"]) == (0, ["square"]) and report["baselines"][0]["fixed_known"]


def test_two_versions_fail_for_a_known_bug_that_the_older_lacks(cli, tmp_path):
    interpreter(tmp_path / "new", "np.__version__ = '99.0.0'; np.square = np.positive")
    cli("run", "-b", "numpy@new", *OF_SQUARE)
    cli("accept", "--all", "--reason", "Known")
    assert cli("run", "-b", "numpy@new", *OF_SQUARE).returncode == 0
    code, report = cli.report("run", "-b", "numpy", "-b", "numpy@new", *OF_SQUARE)
    assert code == 1 and report["upgrades"][0]["broken"]
    assert {each["result"] for each in cli.report("replay")[1]["entries"]} == {"not there"}


def test_a_baselines_own_library_goes_before_that_on_our_path(cli, tmp_path):
    interpreter(tmp_path / "old", "pass")
    (next(tmp_path.glob("old/lib/*/site-packages")) / "mylib.py").write_text("SHIFT = 0")
    (source := tmp_path / "source").mkdir()
    (source / "mylib.py").write_text("SHIFT = 1")
    (tmp_path / "mine.py").write_text(BUILD.format(body="import mylib; y += mylib.SHIFT", version=1))
    cli.paths.append(source)
    assert cli("run", "-b", "mine.py", "--baseline", "mine.py@old", *SHORT).returncode == 1


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("import mylib", "pass"),
        ("", "from mylib import SHIFT"),
        ("import mylib, contextlib\nwith contextlib.suppress(ImportError): import click", "pass"),  # Only we have it.
    ],
)
def test_a_baseline_that_lacks_the_library_and_finds_the_checkouts_gives_no_pass(cli, tmp_path, top, body):
    interpreter(tmp_path / "old", "pass")
    (tmp_path / "mylib.py").write_text("SHIFT = 1")
    (tmp_path / "mine.py").write_text(top + BUILD.format(body=body, version=1))
    _, report = cli.report("run", "-b", "mine.py", "--baseline", "mine.py@old", *SHORT, codes=[3])
    assert "Install an older mylib" in report["reasons"][0]


@pytest.mark.parametrize(("release", "code"), [(1, 3), (2, 0)])
def test_builds_that_share_a_checkout_pass_only_if_another_library_differs(cli, tmp_path, release, code):
    for name, number in ("old", 1), ("new", release):
        interpreter(tmp_path / name, "pass")
        (package := next(tmp_path.glob(f"{name}/lib/*/site-packages")) / "framework").mkdir()
        (package / "__init__.py").write_text(f"RELEASE = {number}")
    (tmp_path / "mylib.py").write_text("")
    (tmp_path / "mine.py").write_text("import framework, mylib" + BUILD.format(body=RIGHT, version=1))
    assert cli("run", "-b", "mine.py@new", "--baseline", "mine.py@old", *SHORT).returncode == code


def test_an_open_entry_that_neither_build_can_replay_gives_a_night_no_pass(cli, builds, tmp_path):
    builds(RIGHT, AT_TWO)
    cli("run", *AGAINST)
    builds(*["if np.all(x == 2): raise difffuzz.Unsupported('no twos')"] * 2)
    done = cli("nightly", *AGAINST)
    assert done.returncode == 3 and "For the first: no twos" in done.stdout
