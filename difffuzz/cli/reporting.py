"""The commands that turn results into reports."""

import json
import sys
from pathlib import Path

import click

from difffuzz.cli import options
from difffuzz.cli.flags import Flags, complain
from difffuzz.errors import InputError
from difffuzz.reports.files import write_file

OWN_ADAPTERS = options.backends("Adapters of your own, to spell their entries' scripts.")


@click.command()
@click.argument("results", nargs=-1, type=options.PATH, metavar="[RESULT.json]...")
@options.report("--html", "html_path", help="Write one self-contained page.")
@options.report("--markdown", "markdown_path", help="Write a job summary.")
@options.shared(options.JUNIT, options.JSON, OWN_ADAPTERS, options.CORPUS)
def report(flags: Flags, results: tuple[Path, ...], html_path: str | None, markdown_path: str | None) -> None:
    """Render a corpus, with the JSON of any runs, replays and sweeps. Without a flag, print Markdown."""
    from difffuzz.reports import bundle, markdown
    from difffuzz.reports.digest import Digest, merge, read_json

    project, corpus = flags.project, flags.corpus
    digest = Digest(corpus.entries, merge([read_json(path) for path in results]), project.policies)
    problems = corpus.damaged + digest.missing_entries(corpus.folder)
    digest = digest.with_doubts(problems)
    if markdown_path or not (html_path or flags.junit_path or flags.json_path):
        write_file(markdown_path or "-", markdown.summary(digest))
    flags.write_junit(corpus.entries, digest.data)
    if flags.json_path:
        write_file(flags.json_path, json.dumps(digest.data, indent=1))
    if html_path:
        with project.lab() as lab:
            write_file(html_path, bundle.html(digest, lab, flags.specs))
    complain(problems)
    sys.exit(2 if problems else 0)


@click.command()
@click.argument("shards", nargs=-1, required=True, type=options.PATH, metavar="DIR...")
@options.shared(options.CORPUS)
@click.option("--out", type=options.PATH, metavar="DIR", help="Write the night's reports and new entries here.")
def merge(flags: Flags, shards: tuple[Path, ...], out: Path | None) -> None:
    """Gather other corpora, or the --out folders of a night's shards, into one corpus and one set of reports."""
    from difffuzz.campaign import ledger
    from difffuzz.reports import digest as digests
    from difffuzz.reports.bundle import write_bundle
    from difffuzz.reports.finding import printable

    if absent := [shard for shard in shards if not shard.is_dir()]:
        raise InputError(f"there is no folder {absent[0]}")
    nights = {shard: digests.read_json(shard / "report.json") for shard in shards if (shard / "report.json").exists()}
    project, corpus = flags.project, flags.corpus
    corpus.prepare()
    added = {s: corpus.absorb(project.open_corpus(s / "entries" if s in nights else s)) for s in shards}
    for shard in shards:
        ledger.save(corpus.folder, ledger.load(shard))
    digest = digests.Digest(corpus.entries, digests.merge([*nights.values()]), project.policies)
    problems = [f"shard {each} is missing" for each in digests.missing_shards([*nights.values()])]
    problems += corpus.damaged + digest.missing_entries(corpus.folder)
    digest = digest.with_doubts(problems)
    if out:
        with project.lab() as lab:
            write_bundle(out, digest, [entry for shard in nights for entry in added[shard]], lab, flags.specs)
    said = f"Entries added to {corpus.folder}: {sum(map(len, added.values())):,}."
    click.echo(printable(f"{digest.verdict}\n{said} {digest.counts}") if digest.verdict else said)
    complain(problems)
    if problems:
        sys.exit(2)
    sys.exit(digest.verdict.exit_code if digest.verdict else 0)
