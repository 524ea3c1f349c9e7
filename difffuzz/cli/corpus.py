"""The commands that work on a corpus."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from difffuzz.cli import options
from difffuzz.cli.flags import Flags, complain
from difffuzz.errors import InputError


@click.command()
@click.argument("names", nargs=-1, metavar="[ID or PATH]...")
@options.shared(options.backends(), options.TARGET, *options.JUDGING, options.JSON, options.JUNIT)
def replay(flags: Flags, names: tuple[str, ...]) -> None:
    """Judge saved cases again, each on its own backend unless -b names others."""
    from difffuzz.campaign.parallel.jobs import usable_cores
    from difffuzz.campaign.replay import replay_in_jobs
    from difffuzz.campaign.verdict import RunVerdict, combined, none_on_a_target, of_replay, unreadable
    from difffuzz.reports.data import replay_json
    from difffuzz.reports.finding import printable
    from difffuzz.reports.terminal import replay_counts, replay_line

    specs, focus, corpus = flags.specs, flags.focus, flags.corpus
    _require_a_named_corpus(flags, names)
    asked, jobs = specs if flags.backends else (), flags.jobs or usable_cores()
    entries = corpus.select(names) if names else list(corpus.entries.values())
    results = []
    try:
        for each in replay_in_jobs(flags.project, entries, asked, specs, focus, jobs):
            results.append(each)
            click.echo(replay_line(each), err=flags.json_path == "-")
    finally:
        if results or not sys.exception():
            places = {entry.id: number for number, entry in enumerate(entries)}
            results.sort(key=lambda each: places[each.entry.id])
            judging = flags.is_strict, flags.mildest_failing
            stopped = ["The replay was stopped before its end."] if sys.exception() else []
            unjudged = none_on_a_target(results) if focus or asked else []
            doubts = RunVerdict(doubts=stopped + unjudged + unreadable(corpus.damaged))
            verdict = combined([of_replay(results, *judging), doubts])
            report = replay_json(results, verdict, *judging)
            flags.emit(printable(f"{replay_counts(results, corpus.folder)}\n{verdict}"), report)
            flags.write_junit({each.entry.id: each.entry for each in results}, report)
    damaged = corpus.damaged + [f"cannot run {corpus.paths[r.entry.id]}: {r.detail}" for r in results if r.damaged]
    complain(damaged)
    sys.exit(2 if damaged else verdict.exit_code)


@click.command()
@click.argument("names", nargs=-1, metavar="[ID]...")
@options.shared(options.backends("The entries' backend, if that is not built in."), options.CORPUS, options.JSON)
def shrink(flags: Flags, names: tuple[str, ...]) -> None:
    """Shrink and confirm the open entries that a run had no time for."""
    from difffuzz.campaign import shrink as shrinking
    from difffuzz.reports.finding import printable
    from difffuzz.triage.entries import is_unshrunk

    corpus, results = flags.corpus, []
    _require_a_named_corpus(flags, names)
    chosen = corpus.select(names) if names else [each for each in corpus.entries.values() if each.status == "open"]
    if outside := [path for each in chosen if not _is_in(corpus.folder, path := corpus.paths[each.id])]:
        raise InputError(f"{outside[0]} is not in the corpus {corpus.folder}; name its folder with --corpus")
    if drafts := [*filter(is_unshrunk, chosen)]:
        corpus.prepare()
    try:
        with flags.project.lab() as lab:
            for each in shrinking.shrink(lab, corpus, drafts, flags.specs):
                results.append(each)
                line = f"{each.result:<8}{each.id}{': ' if each.result == 'left' else ' → '}{each.detail}"
                click.echo(printable(line), err=flags.json_path == "-")
    finally:
        studied = sum(each.result != "left" for each in results)
        if results or not sys.exception():
            text = f"Studied {studied} of {len(drafts)}." if drafts else "There is nothing to shrink."
            flags.emit(text, {"version": 1, "entries": [each._asdict() for each in results]})
    complain(corpus.damaged)
    sys.exit(2 if corpus.damaged else 3 if studied < len(drafts) else 0)


def _require_a_named_corpus(flags: Flags, names: tuple[str, ...]) -> None:
    """Refuse a corpus that the flags or the settings name and that is not there. It would pass for an empty one."""
    is_named = flags.folder or (flags.project.settings.corpus and not names)
    if is_named and not flags.corpus.folder.is_dir():
        raise InputError(f"there is no corpus at {flags.corpus.folder}")


def _is_in(folder: Path, path: Path) -> bool:
    return path.parent.resolve() == folder.resolve()


@click.command()
@click.argument("name", required=False, metavar="[ID]")
@click.option("--script", "as_script", is_flag=True, help="Print the entry's standalone reproducer.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print a report for an upstream tracker.")
@options.shared(options.backends("Spell the script for this backend."), options.CORPUS, options.JSON)
def show(flags: Flags, name: str | None, as_script: bool, as_markdown: bool) -> None:
    """List the corpus, or explain one entry or group."""
    from difffuzz.reports.finding import explain, finding_json, listing

    if (as_script or as_markdown) and not name:
        raise InputError("--script and --markdown need the id of an entry")
    corpus, policies = flags.project.open_corpus(flags.folder, only=name or ""), flags.project.policies
    entries = corpus.select([name]) if name else list(corpus.entries.values())
    entries.sort(key=lambda entry: (("open", "accepted", "policy").index(entry.status), entry.rank))
    complain(corpus.damaged)
    if not (as_script or as_markdown):
        if name:
            text = "\n\n".join(explain(entry, policies) for entry in entries)
        else:
            text = listing(entries) or f"no entries in {corpus.folder}"
        described = entries if flags.json_path else []
        rows = [finding_json(e, path=str(corpus.paths[e.id]), note=e.note, call=e.call) for e in described]
        flags.emit(text, {"version": 1, "entries": rows})
    elif entries:
        from difffuzz.reports.environment import on_this_machine
        from difffuzz.reports.markdown import upstream_report
        from difffuzz.reports.script import script_of

        with flags.project.lab() as lab:
            source = script_of(entries[0], lab, flags.specs, flags.specs[0] if flags.backends else None)
            if as_markdown:
                source = upstream_report(entries[0], source, policies, on_this_machine(entries[0], lab, flags.specs))
        click.echo(source.rstrip())
    sys.exit(2 if corpus.damaged and not (name and entries) else 0)


@click.command()
@click.argument("names", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Accept every open entry.")
@click.option("--reason", required=True, help="Why it is known, such as a link to the upstream report.")
@click.option("--fixed-in", default="", metavar="VERSION", help="From this version on, the same failure is news again.")
@options.shared(options.CORPUS, options.JSON)
def accept(flags: Flags, names: tuple[str, ...], everything: bool, reason: str, fixed_in: str) -> None:
    """Mark entries or groups as known, so that they no longer fail a run."""
    from difffuzz.reports.finding import printable, scope_text
    from difffuzz.triage.entries import UNSHRUNK, is_unshrunk

    if bool(names) == everything:
        raise InputError("name the entries to accept, or give --all")
    if not reason.strip():
        raise InputError("the reason is empty")
    if fixed_in and not fixed_in.strip().lstrip("vV")[:1].isdigit():
        raise InputError(f"--fixed-in needs a version such as 2.14, not {fixed_in!r}")
    corpus = flags.corpus
    entries = corpus.select(names) if names else [each for each in corpus.entries.values() if each.status == "open"]
    for entry in entries:
        version = fixed_in.strip() or entry.fixed_in
        note = f"{UNSHRUNK} {reason.strip()}" if is_unshrunk(entry) else reason.strip()
        corpus.update(replace(entry, status="accepted", note=note, fixed_in=version))
    lines = [f"{each.id}\n  {scope_text(each)}".rstrip() for each in entries]  # What is excused from here on.
    text = printable("\n".join([*lines, f"accepted {len(entries)}"]))
    flags.emit(text, {"version": 1, "accepted": [each.id for each in entries]})
    complain(corpus.damaged)
    sys.exit(2 if corpus.damaged else 0)
