"""Measures `difffuzz run`: how much it judges, and how soon it finds planted faults. Each run has one core."""

import contextlib
import json
import os
import tempfile

from checkouts import ROOT
from plain_loop import DTYPES, OPS

CORES = sorted(os.sched_getaffinity(0))
# Of tests/planted/sitecustomize.py, with the operator that each is planted in.
FAULTS = {"saturate": "add", "swap": "subtract", "bad_tail": "cos", "spill": "maximum", "picky": "hypot"}
FAULTS |= {"crash": "negative", "zero_for_nan": "atan", "skips_nan_when_long": "max"}


def side_by_side(commands, faults=()):
    """Run each command from its checkout on a core of its own, as many at a time as fit. Return their JSON."""
    reports = []
    for first in range(0, len(commands), len(CORES)):
        with contextlib.ExitStack() as stack:
            running = [
                checkout.start(command, stack.enter_context(tempfile.TemporaryDirectory()), [core], faults)
                for core, (checkout, command) in zip(CORES, commands[first:])
            ]
            reports += [json.loads(each.communicate()[0]) for each in running]
    return reports


def run(seconds, *flags):
    return ["-m", "difffuzz", "run", *flags, "--budget", seconds, "--jobs", 1, "--seed", 1, "--json", "-"]


def counts(backends):
    """Add up these backends' counts. Where a report does not tell rearrangements apart, every case is distinct."""
    cases, values, rearranged = (sum(each.get(n, 0) for each in backends) for n in ("cases", "values", "rearranged"))
    return {"cases": cases, "distinct cases": cases - rearranged, "rearrangements": rearranged, "values": values}


def print_ratios(title, ours, theirs):
    """Print the counts of two lists of backends."""
    print(f"{title}:")
    for (name, one), other in zip(counts(ours).items(), counts(theirs).values()):
        ratio = f", {one / other:.2f} times" if other else ""
        print(f"  {one:,} {name} against {other:,}{ratio}", flush=True)


def print_share(checkout, report):
    """Print the frameworks' share of the CPU, if the report has it. On one core the run's seconds are all there are."""
    shares = {each["name"]: each["seconds"] / report["seconds"] for each in report["backends"] if "seconds" in each}
    if shares:
        each = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        print(f"the frameworks' share of the CPU in {checkout.name}: {sum(shares.values()):.1%} ({each})", flush=True)


def against_the_loop(ours, theirs, options):
    """Run both checkouts and the plain loop on the loop's operators and dtypes."""
    for backends in ["numpy", "torch"], ["numpy", "torch", "jax"]:
        command = run(options.seconds, "-b", ",".join(backends), "--op", ",".join(OPS), "--dtype", ",".join(DTYPES))
        loop = [ROOT / "benchmarks" / "plain_loop.py", *backends, "--seconds", options.seconds]
        new, old, plain = side_by_side([(ours, command), (theirs, command), (ours, loop)])
        print_ratios(f"{backends[-1]}, beside the plain loop", new["backends"][-1:], [plain])
        print_ratios(f"{backends[-1]}, beside {theirs.name}", new["backends"][-1:], old["backends"][-1:])
        print_share(ours, new)
        print_share(theirs, old)


def default_run(ours, theirs, options):
    """Run both checkouts on all operators."""
    command = run(options.seconds, "-b", options.backends) if options.backends else run(options.seconds)
    new, old = side_by_side([(ours, command), (theirs, command)])
    for one, other in zip(new["backends"], old["backends"]):
        print_ratios(f"default run, {one['name']}, beside {theirs.name}", [one], [other])
    print_ratios(f"default run, in all, beside {theirs.name}", new["backends"], old["backends"])
    print_share(ours, new)
    print_share(theirs, old)


def first_detection(ours, theirs, options):
    """Run both checkouts on a numpy with planted faults."""
    reports = side_by_side([(each, run(options.seconds, "-b", "numpy")) for each in (ours, theirs)], FAULTS)
    for fault, op in FAULTS.items():
        hits = ([f["found_after_s"] for f in report["findings"] if f["new"] and f["op"] == op] for report in reports)
        new, old = (f"{min(each):.0f} s" if each else "missed" for each in hits)
        print(f"planted {fault} in {op}: {new}; in {theirs.name} {old}", flush=True)
