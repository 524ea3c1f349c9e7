"""Time and memory of `difffuzz show` on ever larger corpora, made of copies of the shipped entries."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from difffuzz.findings.codec import encode
from difffuzz.findings.corpus import shipped

for size in (1, 2_500, 10_000, 40_000):
    with tempfile.TemporaryDirectory() as folder:
        for number, entry in zip(range(size), itertools.cycle(shipped().values())):
            copy = replace(entry, id=f"{entry.id}-{number}", group=f"{entry.group}-{number}")
            Path(folder, f"{copy.id}.json").write_text(encode(copy), "utf-8")
        start = time.perf_counter()
        command = [sys.executable, "-m", "difffuzz", "show", "--corpus", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        print(f"{size:>6,} entries: {seconds:.2f} s, {usage.ru_maxrss / 1024:.0f} MB, exit {status}")
