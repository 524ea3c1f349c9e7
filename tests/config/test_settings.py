"""Settings from a project's file: what they change, and how mistakes in them are named."""

import pytest

from difffuzz.config.settings import seconds
from difffuzz.findings.corpus import open_corpus

SHORT = ("--seed", 1, "--jobs", 1, "--max-cases")


@pytest.mark.parametrize(
    "table, message",
    [
        ("bugdet = '1m'", "unknown field `bugdet`"),
        ("strict = 'yes'", "$.strict"),
        ("[[tool.difffuzz.policies]]\nbackend = 'numpy'\nbehaviour = 'saturates'", "field `reason`"),
        ("[[tool.difffuzz.policies]]\nbackend = 'numpy'\nbehaviour = 'saturate'\nreason = 'x'", "mean 'saturates'"),
        ("definitions = ['missing.py']", "missing.py"),
    ],
)
def test_bad_settings_are_named(cli, tmp_path, table, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.difffuzz]\n{table}\n")
    done = cli("show")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_users_policy_and_error_budget_excuse_what_they_say_and_flags_override(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text("""[tool.difffuzz]
backends = "numpy"
operators = ["add", "exp"]
dtypes = ["int8", "float32"]
policies = [{backend = "numpy", behaviour = "saturates", operators = ["add"], reason = "A DSP."}]
error-budgets = [{backend = "numpy", ulps = 200, operators = ["exp"], dtypes = ["float32"], reason = "Fast."}]
""")
    _, report = cli.report("run", "--dtype", "int8", "--op", "add", *SHORT, 100, faults="saturate")
    assert ([each["name"] for each in report["policies"]], report["findings"]) == (["saturates-1"], [])
    assert {row["op"] for row in report["coverage"]} == {"add"}
    assert [cli("check", "exp", f"{dtype}:[1]", faults="sloppy").returncode for dtype in ("f32", "f64")] == [0, 1]


def test_entries_and_settings_load_as_windows_saves_them(cli, corpus, tmp_path):
    before = open_corpus(corpus).entries
    for path in corpus.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert open_corpus(corpus).entries == before
    corpus.rename(tmp_path / "my corpus")
    (tmp_path / "pyproject.toml").write_bytes(b'\xef\xbb\xbf[tool.difffuzz]\r\ncorpus = "my corpus"\r\n')
    assert len(cli.report("show")[1]["entries"]) == len(before)


@pytest.mark.parametrize("text", ["5400", "5400s", "90m", "1h30m", " 1H 30M ", "1.5h", "90 min"])
def test_budgets(text):
    assert seconds(text) == 5400
