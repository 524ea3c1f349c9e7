"""The entries that a job knows of, by which it recognises failures."""

from dataclasses import dataclass, field

from difffuzz.findings.entry import Entry
from difffuzz.oracle.discrepancy import Discrepancy

COVERED_GROWTH = 4  # An entry for lost precision covers errors of up to so many times its own.


@dataclass
class Known:
    """The findings that are on record already, so that a failure met again is not reported as new."""

    entries: dict[str, Entry]  # By id: the corpus, and what this job has met. None of these needs saving.
    shipped: dict[str, Entry]  # The upstream bugs that come with difffuzz.
    copies_shipped: bool = True  # Whether a shipped entry may be reported in place of the shrunk case.
    made_here: set[str] = field(default_factory=set)  # The ids of the entries that this job has made.
    _by_subject: dict[str, dict[str, Entry]] = field(default_factory=dict)

    def shipped_for(self, subject: str) -> dict[str, Entry]:
        """Return the shipped entries of one subject only. Other subjects have operators of the same names."""
        if subject not in self._by_subject:
            self._by_subject[subject] = {key: e for key, e in self.shipped.items() if e.case.subject == subject}
        return self._by_subject[subject]

    def meet(self, entry: Entry) -> Entry:
        """Note that this job has met an entry. If its id is known already, return the known entry."""
        return self.entries.setdefault(entry.id, entry)

    def add_new(self, entry: Entry) -> Entry:
        """Like `meet`, for an entry that this job has just made."""
        if self.is_outdone(entry.id, entry.discrepancy):
            del self.entries[entry.id]
        self.made_here.add(entry.id)
        return self.meet(entry)

    def is_open_and_made_here(self, entry: Entry) -> bool:
        return entry.id in self.made_here and entry.status == "open"

    def is_outdone(self, key: str, failure: Discrepancy) -> bool:
        """Say whether a failure should replace this job's own entry. The first imprecise case is seldom the worst."""
        entry = self.entries.get(key)
        return entry is not None and self.is_open_and_made_here(entry) and is_much_worse(failure, entry)


def is_much_worse(failure: Discrepancy, entry: Entry) -> bool:
    """Say whether a failure loses more precision than an entry for lost precision covers."""
    return entry.kind == "precision" and failure.ulps > COVERED_GROWTH * entry.discrepancy.ulps
