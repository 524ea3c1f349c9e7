import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import shipped
from difffuzz.oracle import judge as oracle
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.reports.prelude import prelude
from difffuzz.reports.script import STANDARD
from difffuzz.shrink.shrinker import Shrinker
from difffuzz.subjects.catalogue.shrink import passes
from difffuzz.triage.known import Known
from difffuzz.triage.lab import Examined

ROOT = Path(__file__).parents[1]
FIXTURE = Path(__file__).parent / "fixtures" / "corpus-format-1"
EXAMPLES = ROOT / "examples"

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The tests start difffuzz hundreds of times.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def judge(references, outcome, backend):
    return oracle.judge(references, outcome, backend, DOCUMENTED)


def examine(backend, references):
    return [Examined(each, judge(references, each, backend.name)) for each in backend.run(references.case)]


@pytest.fixture(scope="session")
def pool():
    with Project().lab() as started:
        yield started


@pytest.fixture(scope="session")
def backend(pool):
    return lambda name: pool.get(parse(name))


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in an empty folder. `faults` names those of `planted/sitecustomize.py` to switch on."""

    def environment(faults=""):
        paths = [str(Path(__file__).parent / "planted"), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "FAULTS": faults}

    def start(*words, faults=""):
        command = [sys.executable, "-m", "difffuzz", *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=tmp_path, env=environment(faults), text=True, **pipes)

    def run(*words, faults=""):
        process = start(*words, faults=faults)
        stdout, stderr = process.communicate(timeout=300)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def python(source, faults=""):
        command = [sys.executable, "-c", source]
        return subprocess.run(command, cwd=tmp_path, env=environment(faults), text=True, capture_output=True)

    def report(*words, faults=""):
        done = run(*words, "--json", "-", faults=faults)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode, json.loads(done.stdout)

    run.start, run.python, run.report, run.environment = start, python, report, environment
    return run


@pytest.fixture
def corpus(tmp_path):
    """A copy of the corpus that format 1 wrote, as ./corpus."""
    return shutil.copytree(FIXTURE, tmp_path / "corpus")


def shipped_for(subject):
    return Known({}, shipped()).shipped_for(subject)


def prelude_for(backend, case, dtype="float32"):
    """The part of a backend's adapter that a script of this case would print."""
    listing = backend.listing(case, dtype)
    (program,) = listing.programs
    unloading = [each.format(array="result") for each in (listing.unload, *(feed.unload for feed in program.feeds))]
    return prelude([STANDARD, *listing.files], "\n".join(["np", program.definitions, *program.lines, *unloading]))


def shrunk(case, failure, probe):
    """Shrinks a catalogue case. `probe` stands in for a backend, and says how a candidate fails."""
    shrinker = Shrinker(case, failure, lambda attempt: passes.still_fails(attempt, probe, False), lambda _: True)
    essential, others = passes.passes(compiles_programs=False)
    shrinker.shrink([*essential, *others, *essential])
    return shrinker.case
