"""Speed and memory of one job on the default backends, five minutes at a time."""

import argparse
import contextlib
from pathlib import Path

import psutil

from difffuzz.campaign import launch
from difffuzz.cli.campaigns import prepare
from difffuzz.cli.flags import Flags

WINDOW = 300


def usage():
    """Return CPU seconds, those of ended workers included, and memory with shared pages counted once."""
    seconds = memory = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
            memory += process.memory_full_info().pss
    return seconds, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--budget", default="30m")
    options = parser.parse_args()
    run = prepare(Flags(folder=options.corpus, strict=False, budget=options.budget))
    windows, sampled, peak, before = 1, 0, 0, (0, 0, 0)
    for _ in run.follow(launch.fuzz(run.plan, 1, None, lambda: False)):
        if run.seconds > sampled + 2:
            sampled, (seconds, memory) = run.seconds, usage()
            peak = max(peak, memory)
        if run.seconds > windows * WINDOW - 10:
            totals = run.tally.totals()
            now = (seconds, *(sum(totals[name, measure] for name in run.backends) for measure in ("cases", "values")))
            cpu, cases, values = (new - old for new, old in zip(now, before))
            speed = f"{cases / cpu:,.0f} cases and {values / cpu:,.0f} values a CPU-second"
            print(f"to {run.seconds / 60:.0f} min: {speed} over {cpu:.0f}, peak {peak / 1e9:.2f} GB", flush=True)
            windows, before = windows + 1, now
    print(*run.tally.faults, dict(run.tally.dismissed), sep="\n")


if __name__ == "__main__":
    main()
