"""Bugs that need a call form, a cotangent's layout or several threads are found in any operator."""

import json
import re

import pytest

ADAPTER = """
from dataclasses import replace
import torch
from difffuzz.backends.adapters.torch import adapter as plain, gradients, threads

class Flipped(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.flip(-1)

    @staticmethod
    def backward(ctx, g):
        return g.flip(-1) * (2 if g.ndim > 1 and g.stride(-2) == 1 < g.shape[-1] * g.shape[-2] - g.shape[-2] else 1)

def cumsum(x, axis, **rest):
    result = torch.cumsum(x, axis, **rest)
    return result.add_({when})

adapter = replace(plain(), name="mine", namespace="", transforms="", calls={{
    "cumulative_sum": lambda x, axis, **rest: f"cumsum({{x}}, {{axis}})" if not any(rest.values()) else no(),
    "flip": lambda x, axis: f"Flipped.apply({{x}})" if axis in (-1, len(x.shape) - 1) and x.shape else no(),
}})

def no():
    from difffuzz import Unsupported
    raise Unsupported("not these parameters")
"""


@pytest.fixture
def find(cli, tmp_path):
    def run(op, when="0"):
        (tmp_path / "mine.py").write_text(ADAPTER.format(when=when))
        words = "--op", op, "--dtype", "float32", "--max-cases", 1000, "--seed", 1, "-j", 1
        return cli.report("run", "-b", "mine.py", *words)[1]

    return run


@pytest.mark.slow
def test_a_bug_on_several_threads_is_saved_replayed_and_proved(cli, find, tmp_path):
    report = find("cumulative_sum", "int(torch.get_num_threads() > 1)")
    finding = report["findings"][0]
    assert {each["cause"] for each in report["findings"]} == {"threads"}
    assert "on 3 threads" in cli("show", finding["id"]).stdout
    assert json.loads((tmp_path / finding["path"]).read_text())["format"] == 6
    assert cli.report("replay", "-b", "mine.py", finding["id"])[1]["entries"][0]["result"] == "reproduces"
    done = cli.python(cli("show", finding["id"], "-b", "mine.py", "--script").stdout)
    assert "AssertionError" in done.stderr


@pytest.mark.slow
def test_a_bug_of_out_and_one_of_the_cotangents_layout_are_found_off_the_elementwise_operators(find):
    assert {each["cause"] for each in find("cumulative_sum", "int('out' in rest)")["findings"]} == {"out-argument"}
    assert {(each["cause"], each["gradient"]) for each in find("flip")["findings"]} == {("layout", 1)}


def test_max_cases_counts_the_distinct_ones(cli):
    _, report = cli.report("run", "-b", "numpy", "--op", "sin", "--dtype", "float32", "--max-cases", 200, "-j", 1)
    (numpy,) = report["backends"]
    assert 190 < numpy["cases"] - numpy["rearranged"] <= 200 < numpy["rearranged"] and numpy["seconds"] > 0


LAYOUTS = """
from dataclasses import replace
import numpy as np
from difffuzz.backends.adapters.numpy import adapter as numpy, view

def negative(x):
    step = x.strides[-1] // x.itemsize if x.size > 1 else 1
    return np.negative(x + ({}), dtype=x.dtype)

adapter = replace(numpy(), name="mine", namespace="", calls={{"negative": "negative"}}, operators=False, {})
"""


def on_layouts(cli, tmp_path, wrong, *words, fields=""):
    (tmp_path / "mine.py").write_text(LAYOUTS.format(wrong, fields))
    words = words or ("--op", "negative", "--max-cases", 300)
    return cli("run", "-b", "mine.py", "--dtype", "int16", "--seed", 1, "-j", 1, *words).returncode


@pytest.mark.parametrize("old", ["x.strides[0] < x.strides[1]", "min(x.strides) < 0"])
def test_an_accepted_bug_of_one_layout_hides_none_with_the_same_bits_in_another(cli, tmp_path, old):
    assert on_layouts(cli, tmp_path, f"x.ndim == 2 and x.size > 1 and {old}") == 1
    cli("accept", "--all", "--reason", "Known.")
    assert on_layouts(cli, tmp_path, f"x.ndim == 2 and x.size > 1 and ({old} or step == 8)") == 1


def test_the_summary_names_each_open_entry_of_a_group(cli, tmp_path):
    (tmp_path / "mine.py").write_text(LAYOUTS.format("x.ndim == 2 and x.size > 1 and x.strides[0] < x.strides[1]", ""))
    done = cli("run", "-b", "mine.py", "--op", "negative", "--dtype", "int16", "--seed", 1, "-j1", "--max-cases", 300)
    ids = {each.stem for each in (tmp_path / "corpus").glob("*.json")}
    assert len(ids) > 1 and ids <= set(re.findall(r"[\w-]+", done.stdout))


def test_an_adapter_without_views_passes_beside_one_that_has_them(cli, tmp_path):
    words = "-b", "numpy", "--target", "mine.py", "--op", "negative", "--max-cases", 1500
    assert on_layouts(cli, tmp_path, "0", *words, fields="view=None, in_place=None") == 0


def test_a_run_ends_if_no_program_can_be_made(cli, tmp_path):
    assert on_layouts(cli, tmp_path, "0", "--op", "chain", "--max-cases", 50) in (0, 3)
