"""The commands that work on a corpus."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from difffuzz.cli import options
from difffuzz.errors import InputError


@click.command()
@click.argument("names", nargs=-1, metavar="[ID or PATH]...")
@options.backend_option
@options.corpus_option
@options.strict_option
@options.json_option
def replay(
    names: tuple[str, ...], backends: tuple[str, ...], folder: Path, strict: bool, json_path: str | None
) -> None:
    """Judge saved cases again, each on its own backend unless -b names others."""
    from difffuzz.backends.pool import Pool
    from difffuzz.backends.spec import parse
    from difffuzz.campaign.replay import replay as replay_entries
    from difffuzz.findings.corpus import open_corpus
    from difffuzz.reports.data import replay_json
    from difffuzz.reports.finding import printable

    specs = [parse(each) for each in backends]
    corpus = open_corpus(folder)
    entries = corpus.select(names) if names else list(corpus.entries.values())
    results = []
    with Pool() as pool:
        try:
            for each in replay_entries(pool, entries, pool.open(specs)[0] if specs else []):
                results.append(each)
                line = f"{each.result:<10}  {each.entry.status:<8}  {each.entry.id}  {each.backend}  {each.detail}"
                click.echo(printable(line).rstrip(), err=json_path == "-")
        finally:
            counts = ", ".join(f"{count} {result}" for result, count in Counter(r.result for r in results).items())
            options.emit(counts or f"nothing was replayed from {folder}", replay_json(results), json_path)
    damaged = corpus.damaged + [f"cannot run {corpus.paths[r.entry.id]}: {r.detail}" for r in results if r.damaged]
    options.complain(damaged)
    sys.exit(2 if damaged else int(any(each.fails(strict) for each in results)))


@click.command()
@click.argument("name", required=False, metavar="[ID]")
@click.option("--script", is_flag=True, help="Print the entry's standalone reproducer.")
@options.names("-b", "--backend", "backends", metavar="SPEC", help="Spell the script for this backend.")
@options.corpus_option
@options.json_option
def show(name: str | None, script: bool, backends: tuple[str, ...], folder: Path, json_path: str | None) -> None:
    """List the corpus, or explain one entry or group."""
    from difffuzz.findings.corpus import open_corpus
    from difffuzz.reports.data import finding_json
    from difffuzz.reports.finding import explain, listing

    if script and not name:
        raise InputError("--script needs the id of an entry")
    corpus = open_corpus(folder)
    entries = corpus.select([name]) if name else list(corpus.entries.values())
    entries.sort(key=lambda entry: (("open", "accepted", "policy").index(entry.status), entry.rank))
    options.complain(corpus.damaged)
    if script and entries:
        from difffuzz.backends.pool import Pool
        from difffuzz.backends.spec import parse
        from difffuzz.reports.script import script as write_script

        with Pool() as pool:
            click.echo(
                write_script(entries[0], pool.get(parse(backends[0] if backends else entries[0].backend))), nl=False
            )
    elif not script:
        text = "\n\n".join(map(explain, entries)) if name else listing(entries) or f"no entries in {folder}"
        rows = [finding_json(each, path=str(corpus.paths[each.id]), note=each.note, call=each.call) for each in entries]
        options.emit(text, {"version": 1, "entries": rows}, json_path)
    sys.exit(2 if corpus.damaged and not (name and entries) else 0)


@click.command()
@click.argument("names", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Accept every open entry, as a baseline.")
@click.option("--reason", required=True, help="Why it is known, such as a link to the upstream report.")
@click.option("--fixed-in", default="", metavar="VERSION", help="From this version on, the same failure is news again.")
@options.corpus_option
@options.json_option
def accept(
    names: tuple[str, ...], everything: bool, reason: str, fixed_in: str, folder: Path, json_path: str | None
) -> None:
    """Mark entries or groups as known, so that they no longer fail a run."""
    from difffuzz.findings.corpus import open_corpus

    if bool(names) == everything:
        raise InputError("name the entries to accept, or give --all")
    if not reason.strip():
        raise InputError("the reason is empty")
    corpus = open_corpus(folder)
    entries = corpus.select(names) if names else [each for each in corpus.entries.values() if each.status == "open"]
    for entry in entries:
        corpus.update(
            replace(entry, status="accepted", note=reason.strip(), fixed_in=fixed_in.strip() or entry.fixed_in)
        )
    options.emit(f"accepted {len(entries)}", {"version": 1, "accepted": [each.id for each in entries]}, json_path)
    options.complain(corpus.damaged)
    sys.exit(2 if corpus.damaged else 0)
