"""The ledger, by which a run goes on where the last one stopped."""

import json

import numpy as np
import pytest

from difffuzz.campaign import ledger

SHORT = ("run", "-b", "numpy", "--op", "tan", "--dtype", "float32", "-j", 1, "--seed", 1)


@pytest.mark.slow
def test_a_run_goes_on_where_the_last_one_stopped(cli, tmp_path):
    def run(*words):
        _, report = cli.report(*SHORT, *words, spent="asked > 50")
        return report, ledger.load(tmp_path / "corpus")

    counted, saved = run("--max-cases", 250)
    assert saved == {} and 0 < counted["ledger"][0]["covered"] < counted["ledger"][0]["aims"]
    assert counted["ledger"][0]["left"] == {"tan": counted["ledger"][0]["aims"] - counted["ledger"][0]["covered"]}
    name, total = f"numpy {np.__version__} on cpu", counted["ledger"][0]["aims"]
    far = {"tan float32 0": (10**6, total)}
    ledger.save(tmp_path / "corpus", {name: far, "numpy 0.1 on cpu": far})
    assert run("--max-cases", 250)[0]["coverage"] == counted["coverage"]
    assert run("--budget", "1h")[1][name]["tan float32 0"][0] > 10**6

    (tmp_path / "corpus" / ledger.FILE).write_text(json.dumps({"numpy 0.1 on cpu": far}))
    assert 0 < run("--budget", "1h")[1][name]["tan float32 0"][0] < 10**6


@pytest.mark.parametrize("damage", [b"", b"{", b"[]", b'{"a": {"b": [-1, 3]}}', b'{"\xff": {}}', b"[" * 100_000])
def test_a_damaged_ledger_is_an_empty_one(tmp_path, damage):
    ledger.save(tmp_path, {"a": {"b": (1, 3)}})
    (tmp_path / ledger.FILE).write_bytes(damage)
    assert ledger.load(tmp_path) == {}
    ledger.save(tmp_path, {"a": {"b": (2, 3)}})
    assert ledger.load(tmp_path) == {"a": {"b": (2, 3)}}


def test_ledgers_merge_to_the_furthest_unless_the_goals_have_changed():
    merged = ledger.merge({"a": {"x": (5, 9), "y": (5, 9)}}, {"a": {"x": (2, 9), "y": (2, 8)}, "b": {"x": (1, 9)}})
    assert merged == {"a": {"x": (5, 9), "y": (2, 8)}, "b": {"x": (1, 9)}}
