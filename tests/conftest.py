import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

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
from difffuzz.subject import subject_of
from difffuzz.triage.lab import Examined
from difffuzz.triage.trial import Trial

ROOT = Path(__file__).parents[1]
FIXTURE = Path(__file__).parent / "fixtures" / "corpus-format-1"
FROZEN = ROOT / "tests" / "released" / "corpus"
PAIRS = ROOT / "tests" / "pairs"
EXAMPLES = ROOT / "examples"

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The tests start difffuzz hundreds of times.
gc.set_threshold(100_000)  # This process holds three frameworks, which the collector would search again and again.
# A shell's background job ignores SIGINT, and so would every command that a test means to interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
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
    """Run the real command in an empty folder.

    `faults` and `spent` are the FAULTS and SPENT of `planted/sitecustomize.py`.
    """
    paths, started = [ROOT / "tests" / "planted"], []

    def environment(faults=""):
        path = os.pathsep.join(map(str, filter(None, [*paths, os.environ.get("PYTHONPATH")])))
        return {**os.environ, "PYTHONPATH": path, "FAULTS": faults}

    def start(*words, faults="", spent=""):
        command = [sys.executable, "-m", "difffuzz", *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        env = {**environment(faults), "SPENT": spent}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **pipes))
        return started[-1]

    def run(*words, **options):
        process = start(*words, **options)
        stdout, stderr = process.communicate(timeout=300)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def python(source, faults=""):
        command = [sys.executable, "-c", source]
        return subprocess.run(command, cwd=tmp_path, env=environment(faults), text=True, capture_output=True)

    def report(*words, codes=(0, 1), **options):
        done = run(*words, "--json", "-", **options)
        assert done.returncode in codes, done.stderr
        return done.returncode, json.loads(done.stdout)

    run.start, run.python, run.report, run.environment, run.paths = start, python, report, environment, paths
    yield run
    for process in started:
        process.kill()  # Only a test that has failed leaves one running.


@pytest.fixture
def compare(cli, tmp_path):
    """Run a seeded `compare` in a folder with the files of `pairs/`, and give its exit code and JSON."""
    shutil.copytree(PAIRS, tmp_path, dirs_exist_ok=True)
    return lambda *words, cases=150: cli.report("compare", *words, "--max-cases", cases, "--seed", 1, "-j", 1)


@pytest.fixture
def corpus(tmp_path):
    """A copy of the corpus that format 1 wrote, as ./corpus."""
    return shutil.copytree(FIXTURE, tmp_path / "corpus")


def shipped_for(subject):
    return {key: entry for key, entry in shipped().items() if entry.case.subject == subject}


def prelude_for(backend, case, dtype="float32"):
    """The part of a backend's adapter that a script of this case would print."""
    listing = backend.listing(case, dtype)
    (program,) = listing.programs
    unloading = [each.format(array="result") for each in (listing.unload, *(feed.unload for feed in program.feeds))]
    return prelude([STANDARD, *listing.files], "\n".join(["np", program.definitions, *program.lines, *unloading]))


def shrunk(case, failure, probe, details=None):
    """Shrink any subject's case. `probe` stands in for an eager backend, and `details` for that of its traits."""
    traits = SimpleNamespace(wraps=False, stages=(), details=details)
    subject, backend = subject_of(case), SimpleNamespace(traits=traits)
    essential, others, still_fails, _ = subject.passes(Trial(None, backend, case, failure))
    shrinker = Shrinker(case, failure, lambda attempt: still_fails(attempt, probe), lambda _: True)
    shrinker.shrink([*essential, *others, *essential])
    return shrinker.case


def until(condition):
    """Wait for something that must happen. The deadline only ends a test that would hang."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
