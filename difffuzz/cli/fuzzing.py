"""The commands that look for new findings."""

import functools
import sys
from pathlib import Path
from typing import Any

import click

from difffuzz.cli import options
from difffuzz.cli.flags import Flags

SELECTION = options.backends(), options.TARGET, options.DTYPES, *options.JUDGING


@click.command()
@options.shared(*options.SEARCH, options.OPS, options.BASELINE, *SELECTION, options.JSON, options.JUNIT)
def run(flags: Flags) -> None:
    """Fuzz until the budget is spent; shrink and save what is found."""
    from difffuzz.cli import campaigns

    campaigns.run_and_report(campaigns.prepare(flags), flags)


@click.command()
@options.shared(*options.SEARCH, options.OPS, options.BASELINE, *SELECTION)
@click.option("--out", type=options.PATH, default="night", metavar="DIR", help="For reports. Default: ./night.")
def nightly(flags: Flags, out: Path) -> None:
    """Replay the corpus, fuzz for the rest of the budget, and write every report and the new entries to --out."""
    from difffuzz.campaign import ledger
    from difffuzz.campaign.verdict import of_replay, of_run
    from difffuzz.cli import campaigns
    from difffuzz.findings.corpus import Corpus
    from difffuzz.reports import data, terminal
    from difffuzz.reports.bundle import write_bundle
    from difffuzz.reports.digest import Digest, merge, verdict_in

    night = campaigns.prepare(flags)
    Corpus(out).prepare()
    with flags.project.lab() as lab:
        replayed = campaigns.replay_before(night, flags, lab)
        try:
            if not flags.signals:
                campaigns.fuzz(night, flags)
        finally:
            added = [hit.entry for key, hit in night.hits.items() if key not in night.plan.known]
            judging = night.strict, night.fail_on
            replay_report = data.replay_json(replayed, of_replay(replayed, *judging), *judging)
            report = merge([data.run_json(night, of_run(night)), replay_report])
            digest = Digest(night.corpus.entries, report | {"shard": flags.shard}, lab.policies)
            write_bundle(out, digest, added, lab, night.plan.backends)
            ledger.save(out, night.tally.ledger if night.plan.keeps_a_ledger else {})
    verdict = verdict_in(report)
    click.echo(f"\n{terminal.summary(night, verdict)}")
    click.echo(f"{terminal.replay_counts(replayed, night.corpus.folder)} Reports are in {out}.")
    night.corpus.damaged += [each.entry.id for each in replayed if each.damaged]
    sys.exit(campaigns.exit_code(night, flags, verdict))


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="OP...")
@options.shared(*SELECTION, options.JSON)
@click.option("--range", "bounds", type=(float, float), metavar="LOW HIGH", help="Only inputs from LOW to HIGH.")
@click.option("--samples", type=click.IntRange(1, 2**40), metavar="N", help="Take a stratified sample of this size.")
@click.option("--to", metavar="DTYPE", help="For astype, the dtype to cast to.")
def sweep(flags: Flags, names: tuple[str, ...], bounds: Any, samples: int | None, to: str | None) -> None:
    """Measure accuracy on every input of a dtype (float16 by default), or of a range.

    OP takes names, families and globs. float64, and pairs wider than 8 bits, are sampled.
    """
    from difffuzz.campaign import launch
    from difffuzz.campaign import sweep as sweeping
    from difffuzz.campaign.parallel.jobs import usable_cores
    from difffuzz.campaign.verdict import of_run
    from difffuzz.case.dtypes import named
    from difffuzz.cli import campaigns
    from difffuzz.config import selection, settings
    from difffuzz.reports import accuracy, terminal

    ops = settings.listed(names) or settings.listed(flags.project.settings.operators)
    cells = selection.cells(ops, flags.dtypes or ("float16",), flags.project.catalogue)
    asked = selection.Selection(selection.by_word(ops, flags.project.catalogue))
    swept = campaigns.new_run(flags, cells, knows_shipped=True, selection=asked)
    spaces = sweeping.spaces(swept.plan, bounds, samples, named(to) if to else None)
    jobs = min(flags.jobs or usable_cores(), sum(each.chunks for each in spaces))
    work = [functools.partial(sweeping.sweep, swept.plan, spaces, job, jobs) for job in range(jobs)]
    events = launch.run_jobs(work, swept.plan, lambda: bool(flags.signals))
    campaigns.follow(swept, flags, events, sum(each.inputs for each in spaces))
    verdict = of_run(swept)
    flags.emit(terminal.sweep_summary(swept, verdict, accuracy.sweep_text(swept)), accuracy.sweep_json(swept, verdict))
    sys.exit(campaigns.exit_code(swept, flags, verdict))
