import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import parse

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pool():
    with Pool() as started:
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

    run.start, run.python = start, python
    return run
