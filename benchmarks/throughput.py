"""difffuzz against the plain Hypothesis loop, on that loop's operators and dtypes, start-up included."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from plain_loop import DTYPES, OPS

CORES = sorted(os.sched_getaffinity(0))


def output_of(command, cores):
    with tempfile.TemporaryDirectory() as folder:
        pin = {"preexec_fn": lambda: os.sched_setaffinity(0, CORES[:cores])}
        done = subprocess.run([sys.executable, *map(str, command)], cwd=folder, capture_output=True, text=True, **pin)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def plain(backends, seconds):
    return output_of([Path(__file__).resolve().with_name("plain_loop.py"), *backends, "--seconds", seconds], 1)


def ours(backends, seconds, jobs):
    """The counts of the last backend."""
    selection = ["-b", ",".join(backends), "--op", ",".join(OPS), "--dtype", ",".join(DTYPES)]
    command = ["-m", "difffuzz", "run", *selection, "--budget", seconds, "--jobs", jobs, "--seed", 1, "--json", "-"]
    return output_of(command, jobs)["backends"][-1]


def compare(title, ours, theirs):
    ratios = (f"{ours[n]:,} {n} against {theirs[n]:,}: {ours[n] / theirs[n]:.2f} times" for n in ("cases", "values"))
    print(f"{title}: {'; '.join(ratios)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    two, three = ["numpy", "torch"], ["numpy", "torch", "jax"]
    one_job = ours(two, seconds, 1)
    compare("torch, beside numpy", one_job, plain(two, seconds))
    compare("JAX, beside both", ours(three, seconds, 1), plain(three, seconds))
    compare("two jobs against one", ours(two, seconds, 2), one_job)


if __name__ == "__main__":
    main()
