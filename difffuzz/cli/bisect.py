"""The command that finds the releases which have a bug."""

import functools
import sys
from typing import TYPE_CHECKING

import click

from difffuzz.cli import options
from difffuzz.cli.flags import Flags, complain
from difffuzz.errors import InputError

if TYPE_CHECKING:
    from difffuzz.backends.spec import Spec
    from difffuzz.findings.entry import Entry


@click.command()
@click.argument("name", metavar="ID")
@click.option("--package", metavar="NAME", help="What to install, for a library other than numpy, torch and JAX.")
@options.shared(options.backends("The entry's backend, if that is not built in."), options.CORPUS, options.JSON)
def bisect(flags: Flags, name: str, package: str | None) -> None:
    """Install releases of an entry's library, and find the first bad one and the one that fixed it."""
    from difffuzz.releases import bisect as bisecting
    from difffuzz.releases.installs import FOLDER, Installer
    from difffuzz.reports.finding import printable, releases_text

    def say(line: str) -> None:
        click.echo(printable(line), err=True)

    entry = _entry(flags, name)
    flags.corpus.prepare()
    spec = _backend(flags, entry, package)
    installer = Installer((package or spec.source).strip(), say)
    releases = {each.version: each for each in installer.releases()}
    versions, tried = list(releases), []
    say(f"{installer.name} has {len(versions)} releases for this machine, from {versions[0]} to {versions[-1]}.")
    say(f"About {len(versions).bit_length() + 2} will be installed, and kept in {FOLDER}.")

    @functools.cache
    def judge(version: str) -> bisecting.Result:
        with flags.project.lab() as lab:
            result, detail = bisecting.replayed_on(lab, entry, spec, installer, releases[version])
        tried.append({"version": version, "result": result, "detail": detail})
        say(f"  {version:<10}{result:<9}{detail}".rstrip())
        return result

    found = bisecting.bisect(versions, entry.answers[0].version if entry.answers else "", judge)
    lines = [
        f"{entry.id} fails neither on the release in which it was found nor on the newest. It may need other hardware."
    ]
    if not found.newest:
        lines = [f"{entry.id} could not be judged on any release."]
    elif found.first_bad:
        entry = flags.corpus.keep(bisecting.with_range(entry, found))
        lines = [releases_text(entry), f"Saved in {flags.corpus.paths[entry.id]}."]
    if skipped := {each["version"] for each in tried if each["result"] == "skipped"}:
        lines.insert(1, f"Skipped: {', '.join(sorted(skipped, key=versions.index))}.")
    flags.emit(printable("\n".join(lines)), {"version": 1, "id": entry.id, **found._asdict(), "releases": tried})
    complain(flags.corpus.unsaved)
    sys.exit(2 if flags.corpus.unsaved else 0 if found.first_bad else 3)


def _entry(flags: Flags, name: str) -> "Entry":
    """Return the corpus's entry of this name, or else the shipped bug. A group stands for its worst entry."""
    from difffuzz.findings.corpus import shipped

    if (key := name.strip().lower()) in shipped() and key not in flags.corpus.entries:
        return shipped()[key]
    if not (entries := flags.corpus.select([name])):
        raise InputError("\n".join(flags.corpus.damaged) or f"there is no entry in {name}")
    return min(entries, key=lambda each: each.rank)


def _backend(flags: Flags, entry: "Entry", package: str | None) -> "Spec":
    from difffuzz.backends.spec import is_built_in, parse

    if flags.backends:
        spec = flags.specs[0]
    elif is_built_in(entry.backend):
        spec = parse(entry.backend)
    else:
        raise InputError(
            f"{entry.id} is about {entry.backend!r}; name that backend with -b, and what to install with --package"
        )
    if not (spec.built_in or package):
        raise InputError(f"name the package that has the library of {spec} with --package")
    return spec
