"""What `replay` says of saved entries."""

import json

import pytest

from difffuzz.campaign.replay import ENTRIES_PER_JOB
from tests.conftest import FIXTURE
from tests.e2e.faulty_negative import RUN

QUICK = ("-b", "numpy", "--seed", 1, "--jobs", 1)


def test_a_pass_on_other_hardware_is_not_taken_for_a_fix_without_a_remark(cli, tmp_path):
    cli("run", *QUICK, "--op", "add", "--dtype", "int8", "--max-cases", 30, faults="saturate")
    path = next((tmp_path / "corpus").glob("add-*.json"))
    entry = json.loads(path.read_text())

    def remark():
        path.write_text(json.dumps(entry))
        (replayed,) = cli.report("replay", entry["id"])[1]["entries"]
        assert replayed["result"] == "fixed"
        return replayed["detail"]

    assert remark() == ""
    entry["machine"]["processor"] = "vax"
    assert "vax" in remark()
    entry["answers"][0]["version"] = "0.1"
    assert remark() == ""


def test_an_entry_that_a_later_policy_covers_says_so(cli, tmp_path):
    cli("run", *QUICK, "--op", "reciprocal", "--dtype", "int8", "--max-cases", 100)
    (path,) = (tmp_path / "corpus").glob("policy-integer-reciprocal-*.json")
    entry = json.loads(path.read_text())
    entry["status"], entry["discrepancy"]["policy"] = "open", ""
    path.write_text(json.dumps(entry))
    (replayed,) = cli.report("replay", entry["id"])[1]["entries"]
    assert (replayed["result"], replayed["detail"]) == ("fixed", "covered by the policy integer-reciprocal")


def test_replay_says_changed_when_the_wrong_value_does(cli, kernel):
    kernel("True", "return x + 10")
    cli(*RUN, "--max-cases", 1, faults="sloppy")
    kernel("True", "return x + 1000")
    assert {each["result"] for each in cli.report("replay", "-b", "mine.py", faults="sloppy")[1]["entries"]} == {
        "changed"
    }


ENTRY = json.loads(next(FIXTURE.glob("add-*.json")).read_text())


def test_replay_does_not_take_a_slow_call_for_a_hang(cli, corpus):
    code, report = cli.report("replay", "hypot-float-7ca1b6", faults="dawdles")
    assert (code, report["entries"][0]["result"]) == (0, "fixed")


@pytest.mark.slow
def test_a_replay_in_several_jobs_gives_the_same_report_under_the_same_settings(cli, corpus, tmp_path):
    for number in range(2 * ENTRIES_PER_JOB):
        (corpus / f"copy-{number}.json").write_text(json.dumps(ENTRY | {"id": f"copy-{number}"}))

    def replayed(jobs):
        return cli.report("replay", "-b", "numpy", "-j", jobs, faults="saturate")[1]["entries"]

    alone = replayed(1)
    assert sum(each["result"] == "reproduces" for each in alone) > 2 * ENTRIES_PER_JOB
    assert replayed(2) == alone
    rule = 'backend = "numpy"\nbehaviour = "saturates"\nreason = "by design"'
    (tmp_path / "pyproject.toml").write_text(f"[[tool.difffuzz.policies]]\n{rule}\n")
    assert {each["result"] for each in replayed(2) if each["id"].startswith("copy")} == {"fixed"}
