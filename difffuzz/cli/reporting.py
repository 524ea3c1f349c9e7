"""The commands that turn results into reports."""

import json
import sys
from pathlib import Path

import click

from difffuzz.cli import options
from difffuzz.errors import InputError
from difffuzz.reports.files import write_file


@click.command()
@click.argument("results", nargs=-1, type=click.Path(path_type=Path), metavar="[RESULT.json]...")
@options.report("--html", "html_path", help="Write one self-contained page.")
@options.report("--markdown", "markdown_path", help="Write a job summary.")
@options.junit_option
@options.json_option
@options.names(
    "-b", "--backend", "backends", metavar="SPEC", help="Adapters of your own, to spell their entries' scripts."
)
@options.corpus_option
def report(
    results: tuple[Path, ...],
    html_path: str | None,
    markdown_path: str | None,
    junit_path: str | None,
    json_path: str | None,
    backends: tuple[str, ...],
    folder: Path | None,
) -> None:
    """Render a corpus, with the JSON of any runs, replays and sweeps. Without a flag, print Markdown."""
    from difffuzz.config import settings
    from difffuzz.reports import bundle, markdown
    from difffuzz.reports.digest import Digest, merge, read_json

    project = settings.load()
    corpus = project.open_corpus(folder)
    digest = Digest(corpus.entries, merge([read_json(path) for path in results]), project.policies)
    if markdown_path or not (html_path or junit_path or json_path):
        write_file(markdown_path or "-", markdown.summary(digest))
    options.write_junit(junit_path, corpus.entries, digest.data, project.policies)
    if json_path:
        write_file(json_path, json.dumps(digest.data, indent=1))
    if html_path:
        with project.lab() as pool:
            write_file(html_path, bundle.html(digest, pool, project.specs(backends)))
    options.complain(corpus.damaged + digest.missing_entries(corpus.folder))
    sys.exit(2 if corpus.damaged or digest.missing_entries(corpus.folder) else 0)


@click.command()
@click.argument("shards", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@options.corpus_option
@click.option("--out", type=options.FOLDER, metavar="DIR", help="Write the night's reports and new entries here.")
def merge(shards: tuple[Path, ...], folder: Path | None, out: Path | None) -> None:
    """Gather other corpora, or the --out folders of a night's shards, into one corpus and one set of reports."""
    from difffuzz.campaign import ledger
    from difffuzz.config import settings
    from difffuzz.reports import digest as digests
    from difffuzz.reports.bundle import write_bundle

    project = settings.load()
    if absent := [shard for shard in shards if not shard.is_dir()]:
        raise InputError(f"there is no folder {absent[0]}")
    nights = {shard: digests.read_json(shard / "report.json") for shard in shards if (shard / "report.json").exists()}
    corpus = project.open_corpus(folder)
    corpus.prepare()
    added = {s: corpus.absorb(project.open_corpus(s / "entries" if s in nights else s)) for s in shards}
    for shard in shards:
        ledger.save(corpus.folder, ledger.load(shard))
    digest = digests.Digest(corpus.entries, digests.merge([*nights.values()]), project.policies)
    if out:
        with project.lab() as pool:
            write_bundle(out, digest, [entry for shard in nights for entry in added[shard]], pool, project.specs())
    click.echo(
        f"Added {sum(map(len, added.values()))} entries to {corpus.folder}. {digest.verdict * bool(nights)}".strip()
    )
    problems = [f"shard {each} is missing" for each in digests.missing_shards([*nights.values()])]
    problems += corpus.damaged + digest.missing_entries(corpus.folder)
    options.complain(problems)
    sys.exit(2 if problems else int(bool(nights) and digest.fails))
