"""Where one job's time goes, on the plain loop's operators and dtypes.

A worker cannot be timed from outside, so one batch in seven also runs in this process, with a clock around the
framework's own calls. Transport is the rest of the wait for workers: spelling, copying, sockets and the check for
stray writes.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections import Counter

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", PJRT_NPROC="1", JAX_PLATFORMS="cpu")

import numpy as np
from plain_loop import DTYPES, OPS

from difffuzz.backends.client import Backend
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.runner import Runner
from difffuzz.backends.spec import parse
from difffuzz.campaign import fuzz
from difffuzz.campaign.events import Plan
from difffuzz.campaign.search import lane
from difffuzz.campaign.suspects import started
from difffuzz.config import selection
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle import comparison
from difffuzz.strategies.expand import Expander
from difffuzz.triage import examine
from difffuzz.triage.investigate import Investigator

SAMPLE = 7
spent, stack = Counter(), []


def timed(phase, function):
    """Time inside a nested phase goes to that one, except that shrinking keeps all that it causes."""

    def wrapper(*args, **kwargs):
        stack.append("shrinking" if "shrinking" in stack else phase)
        start = time.perf_counter()
        try:
            return function(*args, **kwargs)
        finally:
            took = time.perf_counter() - start
            spent[stack.pop()] += took
            spent[stack[-1] if stack else None] -= took

    return wrapper


class TimedRunner(Runner):
    def _trial(self, program):
        return timed("sample", super()._trial(program))


def sampling(run, specs):
    runners = {spec: (TimedRunner(load_adapter(spec)), itertools.count(1)) for spec in specs}

    def wrapper(backend, case, *args):
        runner, count = runners[backend.spec]
        if "shrinking" not in stack and next(count) % SAMPLE == 0:
            with np.errstate(all="ignore"):
                timed("overhead of sampling", runner.run)(case)
        return run(backend, case, *args)

    return wrapper


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["numpy", "torch"])
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    specs = tuple(map(parse, options.backends))
    lane.draw_sketches = timed("drawing", lane.draw_sketches)
    Expander.expand = timed("expanding", Expander.expand)
    Backend.run = sampling(timed("transport", Backend.run), specs)
    comparison.evaluate = timed("reference", comparison.evaluate)
    examine.judge = timed("comparison", examine.judge)
    Investigator.investigate = timed("shrinking", Investigator.investigate)
    plan = Plan(specs, selection.cells(OPS, DTYPES, BUILT_IN), 1, time.monotonic(), options.seconds)
    with tempfile.TemporaryDirectory() as os.environ["HYPOTHESIS_STORAGE_DIRECTORY"], started(plan) as (suspects, _):
        timed("bookkeeping", list)(fuzz.Fuzzer(suspects).run())
    spent["framework"] = SAMPLE * spent.pop("sample")
    spent["transport"] -= spent["framework"]
    del spent[None], spent["overhead of sampling"]
    for phase, seconds in spent.most_common():
        print(f"{phase:<12} {seconds / spent.total():4.0%}")


if __name__ == "__main__":
    main()
