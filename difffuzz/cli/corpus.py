"""The commands that work on a corpus."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

import click

from difffuzz.cli import options
from difffuzz.errors import InputError


@click.command()
@click.argument("names", nargs=-1, metavar="[ID or PATH]...")
@options.backend_option
@options.target_option
@options.corpus_option
@options.jobs_option
@options.strict_option
@options.fail_on_option
@options.json_option
@options.junit_option
def replay(
    names: tuple[str, ...],
    backends: tuple[str, ...],
    target: tuple[str, ...],
    folder: Path | None,
    jobs: int | None,
    strict: bool | None,
    fail_on: Literal["high", "medium", "low"] | None,
    json_path: str | None,
    junit_path: str | None,
) -> None:
    """Judge saved cases again, each on its own backend unless -b names others."""
    from difffuzz.campaign.parallel.jobs import usable_cores
    from difffuzz.campaign.replay import replay_in_jobs
    from difffuzz.config import selection, settings
    from difffuzz.reports.data import replay_json
    from difffuzz.reports.terminal import replay_line, replay_summary

    project = settings.load()
    specs, strict = project.specs(backends), project.settings.strict if strict is None else strict
    fail_on = fail_on or project.settings.fail_on
    focus = selection.focus(project, target, specs, bool(backends))
    corpus = project.open_corpus(folder)
    entries = corpus.select(names) if names else list(corpus.entries.values())
    results = []
    try:
        for each in replay_in_jobs(project, entries, specs if backends else (), specs, focus, jobs or usable_cores()):
            results.append(each)
            click.echo(replay_line(each), err=json_path == "-")
    finally:
        if results or not sys.exception():
            places = {entry.id: number for number, entry in enumerate(entries)}
            results.sort(key=lambda each: places[each.entry.id])
            report = replay_json(results, strict, fail_on)
            options.emit(replay_summary(results, corpus.folder), report, json_path)
            options.write_junit(junit_path, {each.entry.id: each.entry for each in results}, report, project.policies)
    damaged = corpus.damaged + [f"cannot run {corpus.paths[r.entry.id]}: {r.detail}" for r in results if r.damaged]
    options.complain(damaged)
    sys.exit(2 if damaged else int(any(each.fails(strict, fail_on) for each in results)))


@click.command()
@click.argument("name", required=False, metavar="[ID]")
@click.option("--script", "as_script", is_flag=True, help="Print the entry's standalone reproducer.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print a report for an upstream tracker.")
@options.names("-b", "--backend", "backends", metavar="SPEC", help="Spell the script for this backend.")
@options.corpus_option
@options.json_option
def show(
    name: str | None,
    as_script: bool,
    as_markdown: bool,
    backends: tuple[str, ...],
    folder: Path | None,
    json_path: str | None,
) -> None:
    """List the corpus, or explain one entry or group."""
    from difffuzz.config import settings
    from difffuzz.reports.finding import explain, finding_json, listing

    if (as_script or as_markdown) and not name:
        raise InputError("--script and --markdown need the id of an entry")
    project = settings.load()
    corpus = project.open_corpus(folder)
    entries = corpus.select([name]) if name else list(corpus.entries.values())
    entries.sort(key=lambda entry: (("open", "accepted", "policy").index(entry.status), entry.rank))
    options.complain(corpus.damaged)
    if not (as_script or as_markdown):
        text = (
            "\n\n".join(explain(e, project.policies) for e in entries)
            if name
            else listing(entries) or f"no entries in {corpus.folder}"
        )
        rows = [finding_json(e, path=str(corpus.paths[e.id]), note=e.note, call=e.call) for e in entries if json_path]
        options.emit(text, {"version": 1, "entries": rows}, json_path)
    elif entries:
        from difffuzz.reports.markdown import upstream_report
        from difffuzz.reports.script import script_of

        specs = project.specs(backends)
        with project.lab() as pool:
            source = script_of(entries[0], pool, specs, specs[0] if backends else None)
        click.echo(upstream_report(entries[0], source, project.policies) if as_markdown else source.rstrip())
    sys.exit(2 if corpus.damaged and not (name and entries) else 0)


@click.command()
@click.argument("names", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Accept every open entry, as a baseline.")
@click.option("--reason", required=True, help="Why it is known, such as a link to the upstream report.")
@click.option("--fixed-in", default="", metavar="VERSION", help="From this version on, the same failure is news again.")
@options.corpus_option
@options.json_option
def accept(
    names: tuple[str, ...], everything: bool, reason: str, fixed_in: str, folder: Path | None, json_path: str | None
) -> None:
    """Mark entries or groups as known, so that they no longer fail a run."""
    from difffuzz.config import settings

    if bool(names) == everything:
        raise InputError("name the entries to accept, or give --all")
    if not reason.strip():
        raise InputError("the reason is empty")
    if fixed_in and not fixed_in.strip().lstrip("vV")[:1].isdigit():
        raise InputError(f"--fixed-in needs a version such as 2.14, not {fixed_in!r}")
    corpus = settings.load().open_corpus(folder)
    entries = corpus.select(names) if names else [each for each in corpus.entries.values() if each.status == "open"]
    for entry in entries:
        corpus.update(
            replace(entry, status="accepted", note=reason.strip(), fixed_in=fixed_in.strip() or entry.fixed_in)
        )
    options.emit(f"accepted {len(entries)}", {"version": 1, "accepted": [each.id for each in entries]}, json_path)
    options.complain(corpus.damaged)
    sys.exit(2 if corpus.damaged else 0)
