"""A whole run: findings are saved as they arrive, so that no way of ending loses one."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from difffuzz import operators
from difffuzz.backends.adapter import Traits
from difffuzz.campaign.events import Event, Hit, Plan, Ready
from difffuzz.campaign.tally import Tally
from difffuzz.case.dtypes import ALL, NUMBERS, named
from difffuzz.errors import InputError
from difffuzz.findings.corpus import Corpus
from difffuzz.findings.entry import Entry


def targets(ops: Iterable[str], dtypes: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """Each chosen operator with each chosen dtype that it takes."""
    wanted = [named(each) for each in dtypes] or ALL
    takes = {name: op.dtypes for name, op in operators.CATALOGUE.items()} | {operators.CHAIN: NUMBERS}
    pairs = tuple((name, dtype) for name in operators.select(ops) for dtype in takes[name] if dtype in wanted)
    if not pairs:
        raise InputError(f"none of these operators takes {' or '.join(wanted)}")
    return pairs


@dataclass
class Finding:
    entry: Entry
    path: str | None
    new: bool  # Neither the corpus nor the shipped list had it.
    found_after_s: float
    seen_on: list[str]


@dataclass
class Run:
    plan: Plan
    corpus: Corpus
    strict: bool = False
    backends: dict[str, Traits] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    hits: dict[str, Finding] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.plan.start

    @property
    def findings(self) -> list[Finding]:
        """The worst new one first. Policies count only in a strict run."""
        shown = [each for each in self.hits.values() if self.strict or each.entry.status != "policy"]
        return sorted(shown, key=lambda each: (not self.is_open(each), not each.new, each.entry.rank))

    @property
    def judged_anything(self) -> bool:
        return bool(self.hits) or any(
            count for (_, measure), count in self.tally.totals().items() if measure == "cases"
        )

    def is_open(self, finding: Finding) -> bool:
        return finding.entry.is_open(self.strict)

    def follow(self, events: Iterable[Event]) -> Iterator[Finding | None]:
        """Takes in each event, and yields the finding if the run had not hit it before."""
        for event in events:
            if isinstance(event, Ready):
                self.backends, self.absent = event.backends, event.absent
            elif isinstance(event, Tally):
                self.tally.merge(event)
            yield self._record(event) if isinstance(event, Hit) else None

    def _record(self, hit: Hit) -> Finding | None:
        key = hit.entry.id
        if known := self.hits.get(key):
            known.seen_on = sorted({*known.seen_on, hit.backend})
            known.found_after_s = min(known.found_after_s, hit.seconds)
            if (
                known.new
                and hit.entry.kind == "precision"
                and hit.entry.discrepancy.ulps > known.entry.discrepancy.ulps
            ):
                known.entry = hit.entry
                self.corpus.update(hit.entry)
            return None
        new = key not in self.corpus.entries and key not in self.plan.shipped
        if key not in self.corpus.entries:
            self.corpus.add(hit.entry)
        self.hits[key] = Finding(self.corpus.entries[key], str(self.corpus.paths[key]), new, hit.seconds, [hit.backend])
        return self.hits[key]
