"""Finding the releases that have a bug."""

import functools
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from difffuzz.releases.bisect import Range, bisect

RESULTS = {"g": "good", "B": "bad", "s": "skipped"}


def bisected(history, found_in):
    """Bisect releases 0, 1, 2 and so on, which each have a letter. Also count those that were judged."""
    judge = functools.cache(lambda version: RESULTS[history[int(version)]])
    return bisect([*map(str, range(len(history)))], str(found_in), judge), judge.cache_info().currsize


@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 40), st.data())
def test_both_edges_are_found_in_few_steps(before, bad, after, data):
    found_in = data.draw(st.integers(before, before + bad - 1))
    found, judged = bisected("g" * before + "B" * bad + "g" * after, found_in)
    edges = before - 1 if before else None, before, before + bad if after else None, before + bad + after - 1
    assert found == tuple(None if each is None else str(each) for each in edges) and judged <= 16


@pytest.mark.parametrize(
    "history, found_in, expected",
    [
        ("ggsssBBBsgs", 6, Range("1", "5", "9", "9")),
        ("gBsBsBB", 6, Range("0", "1", None, "6")),
        ("ggBB", 99, Range("1", "2", None, "3")),  # It was found in a nightly build.
        ("gggg", 2, Range(newest="3")),
        ("sss", 1, Range()),
    ],
)
def test_a_release_that_is_skipped_is_no_edge(history, found_in, expected):
    assert bisected(history, found_in)[0] == expected


def test_releases_that_are_too_old_to_run_are_not_all_installed():
    found, judged = bisected("s" * 100 + "B" * 10, 105)
    assert found == Range(None, "100", None, "109") and judged < 20


ADAPTER = """
import difffuzz, tinylib
calls = {"square": "tinylib.square({0})"}
adapter = difffuzz.Adapter(name="tiny", version=tinylib.VERSION, load="{data}", calls=calls)
"""
BODIES = {"1.0": "x * x", "1.1": "!", "1.2": "x * x + 1", "1.3": "x * x + 1", "2.0": "x * x", "2.1": "x * x"}


def library(version):
    return f"VERSION = {version!r}\ndef square(x): return {BODIES[version]}\n"


def publish(folder, name, version, files):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n", "RECORD": ""}
        info["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        for path, text in (files | {f"{name}-{version}.dist-info/{key}": x for key, x in info.items()}).items():
            wheel.writestr(path, text)


def test_the_command_installs_releases_and_saves_the_range(cli, tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    for version in BODIES:
        publish(wheels, "tinylib", version, {"tinylib.py": library(version)})
    publish(wheels, "numpy", "2.0", {"ours.pth": str(Path(np.__file__).parents[1])})  # It stands for the installed one.
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{wheels}"]\n')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "tiny.py").write_text(ADAPTER)
    (tmp_path / "tinylib.py").write_text(library("1.3"))
    words = ("-b", "tiny.py", "--op", "square", "--dtype", "int32", "--max-cases", 5, "--seed", 1, "-j", 1)
    key = cli.report("run", *words)[1]["findings"][0]["id"]
    assert "--package" in cli("bisect", key, "-b", "tiny.py").stderr

    done = cli("bisect", key, "-b", "tiny.py", "--package", "TinyLib", "--json", "-")
    report = json.loads(done.stdout)
    assert [report[name] for name in Range._fields] == ["1.0", "1.2", "2.0", "2.1"] and done.returncode == 0
    assert "Installing tinylib 2.1 on Python" in done.stderr and "Skipped: 1.1." in done.stderr
    said = "Releases: right in 1.0, wrong from 1.2 on, and fixed in 2.0."
    assert said in cli("show", key, "--markdown", "-b", "tiny.py").stdout
    assert "Installing" not in cli("bisect", key, "-b", "tiny.py", "--package", "tinylib").stderr
