"""This checkout beside another commit and beside the plain Hypothesis loop. Every run starts with an empty corpus."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from plain_loop import DTYPES, OPS

ROOT = Path(__file__).resolve().parents[1]
CORES = sorted(os.sched_getaffinity(0))
# Of tests/planted/sitecustomize.py, with the operator that each is planted in.
FAULTS = {"saturate": "add", "swap": "subtract", "bad_tail": "cos", "spill": "maximum", "picky": "hypot"}
FAULTS |= {"crash": "negative", "zero_for_nan": "atan", "skips_nan_when_long": "max"}
PARTS = ("loop", "default", "planted")


def start(stack, command, cores, source=ROOT, faults=()):
    environment = {"PYTHONPATH": f"{source}:{ROOT / 'tests' / 'planted'}", "FAULTS": ",".join(faults)}
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    environment["XDG_CACHE_HOME"] = folder  # A cold cache.
    return subprocess.Popen(
        [sys.executable, *map(str, command)],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )


def side_by_side(commands, faults=()):
    """Run each command from its source tree on a core of its own, as many at a time as fit. Return their JSON."""
    reports = []
    for first in range(0, len(commands), len(CORES)):
        with contextlib.ExitStack() as stack:
            running = [
                start(stack, command, [core], source, faults)
                for core, (source, command) in zip(CORES, commands[first:])
            ]
            reports += [json.loads(each.communicate()[0]) for each in running]
    return reports


def run(seconds, *flags):
    return ["-m", "difffuzz", "run", *flags, "--budget", seconds, "--jobs", 1, "--seed", 1, "--json", "-"]


def ratios(title, ours, theirs):
    parts = (f"{ours[n]:,} {n} against {theirs[n]:,}, {ours[n] / theirs[n]:.2f} times" for n in ("cases", "values"))
    print(f"{title}: {'; '.join(parts)}", flush=True)


def against_the_loop(other, commit, seconds):
    for backends in ["numpy", "torch"], ["numpy", "torch", "jax"]:
        command = run(seconds, "-b", ",".join(backends), "--op", ",".join(OPS), "--dtype", ",".join(DTYPES))
        loop = [ROOT / "benchmarks" / "plain_loop.py", *backends, "--seconds", seconds]
        ours, theirs, plain = side_by_side([(ROOT, command), (other, command), (ROOT, loop)])
        ratios(f"{backends[-1]}, beside the plain loop", ours["backends"][-1], plain)
        ratios(f"{backends[-1]}, beside {commit}", ours["backends"][-1], theirs["backends"][-1])


def default_run(other, commit, seconds):
    ours, theirs = (report["backends"] for report in side_by_side([(ROOT, run(seconds)), (other, run(seconds))]))
    for one, two in zip(ours, theirs):
        ratios(f"default run, {one['name']}, beside {commit}", one, two)
    totals = ({n: sum(each[n] for each in rows) for n in ("cases", "values")} for rows in (ours, theirs))
    ratios(f"default run, in all, beside {commit}", *totals)


def first_detection(other, commit, seconds):
    reports = side_by_side([(source, run(seconds, "-b", "numpy")) for source in (ROOT, other)], FAULTS)
    for fault, op in FAULTS.items():
        hits = ([f["found_after_s"] for f in report["findings"] if f["new"] and f["op"] == op] for report in reports)
        ours, theirs = (f"{min(each):.0f} s" if each else "missed" for each in hits)
        print(f"planted {fault} in {op}: {ours}; in {commit} {theirs}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--seconds", type=float, default=60, help="for each run")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.run(["git", "archive", options.commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
        for part, measure in zip(PARTS, (against_the_loop, default_run, first_detection)):
            if part in (options.only or PARTS):
                measure(other, options.commit, options.seconds)


if __name__ == "__main__":
    main()
