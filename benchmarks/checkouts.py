"""Runs commands from this checkout, or from a copy of another commit, in a folder and with caches of their own."""

import compileall
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Checkout(NamedTuple):
    name: str
    source: Path

    def start(self, command, folder, cores, faults=()):
        """Start Python on `command` with this difffuzz. `faults` are those of tests/planted/sitecustomize.py."""
        environment = {"PYTHONPATH": str(self.source), "XDG_CACHE_HOME": str(folder)}
        if faults:
            environment |= {"PYTHONPATH": f"{self.source}:{ROOT / 'tests' / 'planted'}", "FAULTS": ",".join(faults)}
        return subprocess.Popen(
            [sys.executable, *map(str, command)],
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )


@contextlib.contextmanager
def ours_and(commit):
    """Yield this checkout and a copy of `commit`. Both are compiled to bytecode, as an installed package is."""
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
        checkouts = Checkout("this checkout", ROOT), Checkout(commit, Path(other))
        for checkout in checkouts:
            # The second is a link, which the first does not follow.
            for package in "difffuzz", "difffuzz/strategies":
                compileall.compile_dir(checkout.source / package, quiet=2)
        yield checkouts
