"""Finds the first release that has a bug and the first that has lost it, on the premise that it came and went once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from difffuzz.backends.spec import Spec
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry, Releases, release
from difffuzz.releases.installs import Installer, NotInstalled, Release
from difffuzz.triage.lab import Lab
from difffuzz.triage.replay import replay_on

Result = Literal["bad", "good", "skipped"]
Judge = Callable[[str], Result]  # Takes a version.
MOST_SKIPPED = 4  # In a row, with no good release beyond them. All further ones are then taken to be too old.


class Range(NamedTuple):
    """Versions, each of which is None if no release is such."""

    last_good: str | None = None
    first_bad: str | None = None
    fixed_in: str | None = None
    newest: str | None = None  # Of those that could be judged.


def bisect(versions: Sequence[str], found_in: str, judge: Judge) -> Range:
    """Search versions, which are in order, on both sides of the one that a bug was `found_in`. `judge` must cache."""
    newest = next((each for each in reversed(versions) if judge(each) != "skipped"), None)
    if not newest:
        return Range()
    own = [each for each in versions if release(each) == release(found_in)]
    if not (bad := next((each for each in (*own, newest) if judge(each) == "bad"), None)):
        return Range(newest=newest)
    at, end = versions.index(bad), versions.index(newest)
    first_bad, last_good = _edge(versions[at::-1], judge)
    fixed_in = None if judge(newest) == "bad" else _edge(versions[at:end], judge)[1] or newest
    return Range(last_good, first_bad, fixed_in, newest)


def _edge(versions: Sequence[str], judge: Judge) -> tuple[str, str | None]:
    """Return the last bad version and the first good one, of a list that starts with a bad one."""
    bad, good, skipped = 0, len(versions), set[int]()
    while left := [each for each in range(bad + 1, good) if each not in skipped]:
        if good == len(versions) and skipped >= set(range(bad + 1, bad + 1 + MOST_SKIPPED)):
            break
        # Releases that cannot be judged mostly lie together at the far end, so stay short of them while any is left.
        first_skipped = min((each for each in skipped if each > bad), default=good)
        nearer = [each for each in left if each < first_skipped]
        at = nearer[len(nearer) // 2] if nearer else left[0 if good == len(versions) else len(left) // 2]
        match judge(versions[at]):
            case "bad":
                bad = at
            case "good":
                good = at
            case "skipped":
                skipped.add(at)
    return versions[bad], versions[good] if good < len(versions) else None


def replayed_on(lab: Lab, entry: Entry, spec: Spec, installer: Installer, one: Release) -> tuple[Result, str]:
    """Judge an entry on a release, with a remark. One that is wrong there in another way is bad too."""
    try:
        backend = lab.open([replace(spec, python=installer.installed(one))])[0][0]
        replayed = replay_on(lab, entry, backend)
    except NotInstalled as error:
        return "skipped", f"it does not install: {error}"
    except InputError as error:
        return "skipped", str(error).rpartition("cannot start: ")[2]
    if replayed.result in ("fixed", "not there"):
        return "good", ""
    if replayed.result == "reproduces":
        return "bad", ""
    return "skipped" if replayed.result == "skipped" else "bad", replayed.detail


def with_range(entry: Entry, found: Range) -> Entry:
    if not (found.first_bad and found.newest):
        return entry
    releases = Releases(found.last_good or "", found.first_bad, found.newest)
    still_to_come = "" if entry.is_fixed_in(found.newest) else entry.fixed_in
    return replace(entry, releases=releases, fixed_in=found.fixed_in or still_to_come)
