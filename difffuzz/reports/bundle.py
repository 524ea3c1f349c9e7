"""A night's reports, all in one folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from difffuzz.backends.pool import Pool
from difffuzz.backends.process import Unavailable
from difffuzz.backends.spec import Spec
from difffuzz.errors import InputError
from difffuzz.findings.corpus import Corpus
from difffuzz.findings.entry import Entry
from difffuzz.reports import markdown
from difffuzz.reports.digest import Digest
from difffuzz.reports.files import write_file
from difffuzz.reports.junit import junit
from difffuzz.reports.page import page
from difffuzz.reports.script import script_of

MOST_SCRIPTS = 1000
LONGEST_SCRIPT = 20_000


def html(digest: Digest, pool: Pool, configured: Sequence[Spec]) -> str:
    """Write the page, with scripts. An entry whose script is refused gets the reason in its place."""
    scripts, refusals, absent = {}, {}, set()
    for entry, *_ in digest.rows[:MOST_SCRIPTS]:
        if (worker := (entry.backend, entry.case.subject)) not in absent:
            try:
                scripts[entry.id] = script_of(entry, pool, configured)
            except Unavailable:  # Asking again for each of its entries would cost an import each.
                absent.add(worker)
            except InputError as error:
                refusals[entry.id] = str(error)
    return page(digest, {key: text for key, text in scripts.items() if len(text) <= LONGEST_SCRIPT}, refusals)


def write_bundle(folder: Path, digest: Digest, added: Sequence[Entry], pool: Pool, configured: Sequence[Spec]) -> None:
    """Write every report to a folder, and the `added` entries to its `entries`."""
    additions = Corpus(folder / "entries")
    additions.prepare()
    for entry in added:
        additions.add(entry)
    write_file(folder / "report.json", json.dumps(digest.data, indent=1))
    write_file(folder / "summary.md", markdown.summary(digest))
    write_file(folder / "junit.xml", junit(digest))
    write_file(folder / "report.html", html(digest, pool, configured))
