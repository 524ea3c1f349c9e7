"""Bisects the shipped entries of a library over its releases from OLDEST on, and saves their ranges.

python benchmarks/version_ranges.py LIBRARY OLDEST [START-OF-AN-ID ...]
"""

import functools
import sys

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.entry import release
from difffuzz.releases.bisect import bisect, replayed_on, with_range
from difffuzz.releases.installs import Installer
from difffuzz.reports.finding import releases_text


def main(library, oldest, *names):
    corpus, installer = open_corpus(SHIPPED), Installer(library, print)
    entries = [e for e in corpus.entries.values() if e.backend.partition(":")[0] == library]
    entries = [e for e in entries if not parse(e.backend).device and (not names or e.id.startswith(names))]
    releases = {each.version: each for each in installer.releases() if release(each.version) >= release(oldest)}
    with Project().lab() as lab:
        for entry in sorted(entries, key=lambda each: each.backend):
            if any(each.spec.name != entry.backend for each in lab.started if each.spec.options):
                lab.close()  # Each mode has workers of its own, in every release.

            @functools.cache
            def judge(version, entry=entry):
                return replayed_on(lab, entry, parse(entry.backend), installer, releases[version])[0]

            found = bisect(list(releases), entry.answers[0].version, judge)
            corpus.update(entry := with_range(entry, found))
            print(entry.id, releases_text(entry) if found.first_bad else "does not reproduce", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
