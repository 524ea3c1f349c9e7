"""`difffuzz run`."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import click

from difffuzz.cli import options

DEFAULT_BUDGET = "60s"
CLOSING_SECONDS = 0.4  # Kept back for starting Python, and for the last confirmation and the reports.


@click.command()
@click.option("--budget", metavar="TIME", help="Wall-clock time for all of it: 90, 90s, 10m or 1h30m. Default: 60s.")
@click.option("--max-cases", type=click.IntRange(1), metavar="N", help="Stop after so many cases instead.")
@options.backend_option
@options.names("--op", "ops", help="Operators, families or globs, comma-separated. Default: all.")
@options.names("--dtype", "dtypes", help="dtypes, comma-separated. Default: all.")
@options.corpus_option
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Default: a fresh one, which is printed.")
@click.option("-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Default: the usable cores.")
@options.strict_option
@options.json_option
def run(
    budget: str | None,
    max_cases: int | None,
    backends: tuple[str, ...],
    ops: tuple[str, ...],
    dtypes: tuple[str, ...],
    folder: Path,
    seed: int | None,
    jobs: int | None,
    strict: bool,
    json_path: str | None,
) -> None:
    """Fuzz until the budget is spent; shrink and save what is found."""
    start = time.monotonic()
    seconds = None if max_cases and budget is None else options.seconds(DEFAULT_BUDGET if budget is None else budget)
    signals: list[int] = []
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, _: signals.append(number))

    from difffuzz.backends.spec import parse
    from difffuzz.campaign.events import Plan
    from difffuzz.campaign.jobs import run_jobs
    from difffuzz.campaign.run import Run, targets
    from difffuzz.findings.corpus import open_corpus, shipped
    from difffuzz.reports import data, terminal

    specs, chosen = tuple(map(parse, backends)), targets(ops, dtypes)
    corpus = open_corpus(folder)
    corpus.prepare()
    options.complain(corpus.damaged)
    seed = random.randrange(10**6) if seed is None else seed
    seconds = seconds and max(seconds - CLOSING_SECONDS, 0.001)
    state = Run(Plan(specs, chosen, seed, start, seconds, max_cases, dict(corpus.entries), shipped()), corpus, strict)
    try:
        with terminal.progress(state) as update:
            for finding in state.follow(run_jobs(state.plan, jobs or _usable_cores(), lambda: bool(signals))):
                update(finding)
    finally:
        if state.backends or signals or not sys.exception():
            options.emit("\n" + terminal.summary(state), data.run_json(state), json_path)
    if signals:
        sys.exit(128 + signals[0])
    if faults := state.tally.faults:
        options.complain(f"difffuzz itself failed in {n} batches:\n{trace}" for trace, n in faults.most_common(3))
        sys.exit(3)
    if not state.judged_anything:
        options.complain(["no case was judged: the budget was too short, or the backends lack these operators"])
        sys.exit(3)
    sys.exit(2 if corpus.damaged else int(any(map(state.is_open, state.findings))))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
