"""A new subject needs one folder and one name in `SUBJECTS`, and the engine does the rest. See `fourth/`."""

from pathlib import Path

RUN = ("run", "-b", "numpy", "--op", "roundtrip", "--max-cases", 30, "--seed", 1, "-j", 1)


def test_it_is_selected_and_its_fault_is_shrunk_saved_replayed_and_scripted(cli, tmp_path):
    cli.paths.insert(0, Path(__file__).with_name("fourth"))
    code, report = cli.report(*RUN)
    assert (code, report["findings"]) == (0, [])
    assert [(each["op"], each["cases"]) for each in report["coverage"]] == [("add_and_subtract", 30)]

    code, report = cli.report(*RUN, faults="saturate")
    finding = min(report["findings"], key=lambda each: each["found_after_s"])  # Its scope is narrow, so others follow.
    assert (code, finding["op"], finding["elements"], finding["new"]) == (1, "add_and_subtract", 1, True)
    assert finding["id"] in [path.stem for path in tmp_path.glob("corpus/*.json")]
    assert "add_and_subtract" in cli("show", finding["id"]).stdout

    script = cli("show", finding["id"], "--script").stdout
    assert "difffuzz" not in script
    for faults, result in ("saturate", "reproduces"), ("", "fixed"):
        assert [each["result"] for each in cli.report("replay", finding["id"], faults=faults)[1]["entries"]] == [result]
        done = cli.python(script, faults=faults)
        assert (done.returncode, "AssertionError" in done.stderr) == ((1, True) if faults else (0, False))

    assert cli("report", "--html", "report.html", "--markdown", "summary.md", "--junit", "junit.xml").returncode < 2
    assert all(finding["id"] in (tmp_path / name).read_text() for name in ("report.html", "summary.md", "junit.xml"))


def test_it_says_which_backend_it_needs(cli):
    cli.paths.insert(0, Path(__file__).with_name("fourth"))
    done = cli("run", "-b", "jax", "--op", "roundtrip")
    assert done.returncode == 2 and "--op roundtrip needs the numpy backend" in done.stderr
