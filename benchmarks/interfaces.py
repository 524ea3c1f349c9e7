"""Times every interface but the search, on small and large inputs. One command runs at a time, on all cores."""

import contextlib
import ctypes
import json
import os
import re
import resource
import shutil
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

SAMPLE = 100  # Shipped entries.
SAMPLED_BACKENDS = ("numpy", "torch", "jax")  # torch's compiler takes seconds for each entry, as a hang does.
SMALL_ENTRY, LARGE_ENTRY = "divide-float-730c18", "prod-half-c10799"  # Of numpy, and of torch.
VERDICT = re.compile(rb"^(FAIL|INCONCLUSIVE)", re.MULTILINE)  # Either takes as long as a pass.
PR_SET_CHILD_SUBREAPER = 36

# Prints the seconds that a call takes. The first call starts the backends.
LOOP = """
import time, numpy as np, difffuzz
x, y = np.random.default_rng(0).uniform(1, 2, (2, *{shape})).astype("float32")
def call():
    difffuzz.assert_correct({arguments})
call()
start, calls = time.perf_counter(), 0
while time.perf_counter() < start + 0.5:
    call()
    calls += 1
print((time.perf_counter() - start) / calls)
"""
PAIR = """
import {library}
def reference(x):
    return {library}.exp(x) / {library}.exp(x).sum(-1)[:, None]
def kernel(x):
    return {library}.exp(x) * (1 / {library}.exp(x).sum(-1))[:, None]
def example():
    return {library}.linspace(-1, 1, {rows} * {columns}, dtype={library}.float32).reshape({rows}, {columns})
"""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float | None  # Of all its processes. None for a call in a loop.

    def __str__(self):
        if self.cpu_seconds is None:
            return f"{self.seconds * 1000:,.2f} ms a call"
        return f"{self.seconds:.2f} s, CPU {self.cpu_seconds:.2f} s"


def time_all(ours, theirs, options):
    """Print how long each interface takes in both checkouts."""
    # Workers may outlive their command by a moment. As children of this process, their CPU time can be counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    print(f"{'':<58}{ours.name:>24}{theirs.name:>24}  times as fast")
    with tempfile.TemporaryDirectory() as inputs:
        for title, command in commands(Path(inputs), theirs, options.whole_list).items():
            if options.interface in title:
                timings = [(timed(ours, command), timed(theirs, command)) for _ in range(options.repeat)]
                new, old = map(min, zip(*timings))
                print(f"{title:<58}{new!s:>24}{old!s:>24}{old.seconds / new.seconds:>15.1f}", flush=True)


def commands(inputs, theirs, whole_list):
    """Write the inputs into a folder, and return Python's arguments for each interface, by its title."""
    np.save(large := inputs / "large.npy", np.random.default_rng(0).uniform(1, 2, 2**18).astype("float32"))
    shipped = theirs.source / "corpus"  # Both must replay the same entries, and a later commit reads an earlier one's.
    alone = copied([shipped / f"{SMALL_ENTRY}.json"], inputs / "alone")
    replayed = shipped if whole_list else copied(sample_of(shipped), inputs / "sample")
    entries = len(list(replayed.glob("*.json")))
    lines = {
        "check: 1 element on numpy": "check exp float32:[1.5] -b numpy",
        "check: 33 elements on all backends, with a known bug": "check fmod float32:[3e38]*33 0.5",
        "check: 5,000 elements on numpy": "check exp float32:[1.5]*5000 -b numpy",
        "check: 262,144 elements on all backends": f"check exp {large}",
        "show --script: numpy, from a corpus of 1": f"show {SMALL_ENTRY} --script --corpus {alone}",
        "show --script: numpy, from the shipped list": f"show {SMALL_ENTRY} --script --corpus {shipped}",
        "show --script: torch, a large case, from the shipped list": f"show {LARGE_ENTRY} --script --corpus {shipped}",
        "replay: 1 entry": f"replay --corpus {alone}",
        f"replay: {entries:,} shipped entries": f"replay --corpus {replayed}",
        "compare: first verdict, numpy, 8 × 64": first_verdict(inputs, "numpy", 8, 64),
        "compare: first verdict, torch, 8 × 64": first_verdict(inputs, "torch", 8, 64),
        "compare: first verdict, torch, 512 × 2,048": first_verdict(inputs, "torch", 512, 2048),
        "run: first case on numpy": "run --max-cases 1 --seed 1 -b numpy",
        "run: first cases on all backends, in 2 jobs": "run --max-cases 2 --seed 1 --jobs 2",
    }
    loops = {
        "assert_correct: own result, 8 elements": ((8,), "'hypot', x, y, got=np.hypot(x, y)"),
        "assert_correct: own result, a million elements": ((2**20,), "'hypot', x, y, got=np.hypot(x, y)"),
        "assert_correct: own matmul, 256 × 256": ((256, 256), "'matmul', x, y, got=x @ y"),
        "assert_correct: numpy, 8 elements": ((8,), "'hypot', x, y, backends=['numpy']"),
        "assert_correct: numpy, 5,000 elements": ((5000,), "'hypot', x, y, backends=['numpy']"),
        "assert_correct: all backends, a million elements": ((2**20,), "'hypot', x, y"),
    }
    found = {title: ["-m", "difffuzz", *line.split()] for title, line in lines.items()}
    for title, (shape, arguments) in loops.items():
        found[title] = ["-c", LOOP.format(shape=shape, arguments=arguments)]
    return found


def first_verdict(inputs, library, rows, columns):
    """Write a pair that is right, and return the command that judges its first cases and its example."""
    file = inputs / f"{library}_{rows}_{columns}.py"
    file.write_text(PAIR.format(library=library, rows=rows, columns=columns))
    return f"compare {file} --max-cases 4 --seed 1 --jobs 1"


def sample_of(corpus):
    """Return some of a corpus's files, chosen by their names so that a new entry hardly changes the choice."""
    entries = {path: json.loads(path.read_bytes()) for path in corpus.glob("*.json")}
    quick = (path for path, e in entries.items() if e["backend"] in SAMPLED_BACKENDS and e["kind"] != "hang")
    return sorted(quick, key=lambda path: zlib.crc32(path.name.encode()))[:SAMPLE]


def copied(files, folder):
    folder.mkdir()
    for file in files:
        shutil.copy(file, folder)
    return folder


def timed(checkout, command):
    """Time a command in an empty folder. A loop prints its own time."""
    with tempfile.TemporaryDirectory() as folder:
        cpu_before, start = cpu_of_children(), time.perf_counter()
        process = checkout.start(command, folder, os.sched_getaffinity(0))
        output = process.communicate()[0]
        seconds = time.perf_counter() - start
        cpu_seconds = cpu_of_children() - cpu_before
    if process.returncode and not VERDICT.search(output):
        print(f"In {checkout.name} the next exited {process.returncode} with no verdict, so its time may mean nothing.")
    elif command[0] == "-c":
        return Timing(float(output), None)
    return Timing(seconds, cpu_seconds)


def cpu_of_children():
    """Wait for all child processes to end, and return the CPU seconds of all that there have been."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
