"""The commands that look for new findings."""

import functools
import sys
import time
from pathlib import Path
from typing import Any

import click

from difffuzz.cli import options
from difffuzz.cli.options import F


def _selection(command: F) -> F:
    for option in (
        options.strict_option,
        options.fail_on_option,
        options.jobs_option,
        options.corpus_option,
        options.names("--dtype", "dtypes", help="dtypes, comma-separated. Default: all."),
        options.target_option,
        options.backend_option,
    ):
        command = option(command)
    return command


def extent(command: F) -> F:
    for option in (
        click.option("--cluster", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
        click.option("--shard", metavar="I/N", callback=options.shard, help="Take the Ith of N shares of the work."),
        click.option("--seed", type=click.IntRange(0), metavar="N", help="Default: a fresh one, which is printed."),
        click.option("--max-cases", type=click.IntRange(1), metavar="N", help="Stop after so many cases instead."),
        click.option(
            "--budget", metavar="TIME", help="Wall-clock time for all of it: 90, 90s, 10m or 1h30m. Default: 60s."
        ),
    ):
        command = option(command)
    return command


def _campaign(command: F) -> F:
    ops = options.names(
        "--op",
        "ops",
        help="Operators, families or globs, comma-separated. Default: the whole catalogue. "
        "`opinfo` is torch's own table, and `all` is both.",
    )
    return extent(ops(_selection(command)))


@click.command()
@_campaign
@options.json_option
@options.junit_option
def run(json_path: str | None, junit_path: str | None, **given: Any) -> None:
    """Fuzz until the budget is spent; shrink and save what is found."""
    start = time.monotonic()
    from difffuzz.cli import campaigns

    flags = campaigns.Flags(**given)
    campaigns.run_and_report(campaigns.prepare(flags, start), flags, json_path, junit_path)


@click.command()
@_campaign
@click.option("--out", type=options.FOLDER, default="night", metavar="DIR", help="For reports. Default: ./night.")
def nightly(out: Path, **given: Any) -> None:
    """Replay the corpus, fuzz for the rest of the budget, and write every report and the new entries to --out."""
    start = time.monotonic()
    from difffuzz.campaign import ledger
    from difffuzz.campaign.replay import replay_share
    from difffuzz.cli import campaigns
    from difffuzz.findings.corpus import Corpus
    from difffuzz.reports import data, terminal
    from difffuzz.reports.bundle import write_bundle
    from difffuzz.reports.digest import Digest, merge

    flags = campaigns.Flags(**given)
    state = campaigns.prepare(flags, start)
    Corpus(out).prepare()
    with state.plan.project.lab() as pool:
        replayed = replay_share(pool, state.plan, state.focus, flags.shard or (1, 1))
        try:
            campaigns.fuzz(state, flags)
        finally:
            added = [hit.entry for key, hit in state.hits.items() if key not in state.plan.known]
            report = merge([data.run_json(state), data.replay_json(replayed, state.strict, state.fail_on)]) | {
                "shard": flags.shard
            }
            digest = Digest(state.corpus.entries, report, pool.policies)
            write_bundle(out, digest, added, pool, state.plan.backends)
            ledger.save(out, state.tally.ledger if flags.max_cases is None else {})
    click.echo(
        f"\n{terminal.summary(state)}\n{terminal.replay_summary(replayed, state.corpus.folder)} Reports are in {out}."
    )
    state.corpus.damaged += [each.entry.id for each in replayed if each.damaged]
    sys.exit(campaigns.exit_code(state, flags, digest.fails))


@click.command()
@click.argument("ops", nargs=-1, required=True, metavar="OP...")
@_selection
@click.option("--range", "bounds", type=(float, float), metavar="LOW HIGH", help="Only inputs from LOW to HIGH.")
@click.option("--samples", type=click.IntRange(1, 2**40), metavar="N", help="Take a stratified sample of this size.")
@click.option("--to", metavar="DTYPE", help="For astype, the dtype to cast to.")
@options.json_option
def sweep(
    ops: tuple[str, ...],
    bounds: tuple[float, float] | None,
    samples: int | None,
    to: str | None,
    json_path: str | None,
    **given: Any,
) -> None:
    """Measure accuracy on every input of a dtype (float16 by default), or of a range.

    OP takes names, families and globs. float64, and pairs wider than 8 bits, are sampled.
    """
    start = time.monotonic()
    from difffuzz.campaign import sweep as sweeping
    from difffuzz.campaign.launch import run_jobs
    from difffuzz.case.dtypes import named
    from difffuzz.cli import campaigns
    from difffuzz.config.settings import listed
    from difffuzz.reports import accuracy, terminal

    flags = campaigns.Flags(**{**given, "ops": listed(ops), "dtypes": given["dtypes"] or ("float16",)})
    state = campaigns.prepare(flags, start, timed=False)
    spaces = sweeping.spaces(state.plan, bounds, samples, named(to) if to else None)
    jobs = min(flags.cores, sum(each.chunks for each in spaces))
    work = [functools.partial(sweeping.sweep, state.plan, spaces, job, jobs) for job in range(jobs)]
    campaigns.follow(
        state, flags, run_jobs(work, state.plan, lambda: bool(flags.signals)), sum(each.inputs for each in spaces)
    )
    options.emit(
        f"{accuracy.sweep_text(state)}\n\n{terminal.findings_summary(state)}", accuracy.sweep_json(state), json_path
    )
    sys.exit(campaigns.exit_code(state, flags))
