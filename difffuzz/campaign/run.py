"""A whole run: findings are saved as they arrive, so that no way of ending loses one."""

import itertools
import pickle
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from difffuzz.backends.adapter import Traits
from difffuzz.backends.spec import Spec
from difffuzz.campaign.events import Accuracy, Event, Hit, Plan, Ready, Settled, Sighted
from difffuzz.campaign.ledger import owner
from difffuzz.campaign.tally import Cell, Tally
from difffuzz.config.selection import Focus
from difffuzz.findings.corpus import Corpus
from difffuzz.findings.entry import Entry, release
from difffuzz.oracle.discrepancy import Severity
from difffuzz.subject import subject_named

NEARLY_ALL = 100  # Exceptions for each result.
FEWEST_REFUSALS = 20


@dataclass
class Finding:
    entry: Entry
    path: str | None
    new: bool  # Neither the corpus nor the shipped list had it.
    found_after_s: float
    seen_on: list[str]
    versions: dict[str, str]

    @property
    def backend(self) -> str:
        """With its interpreter, if it was seen only in another one."""
        return min(self.seen_on) if all("@" in label for label in self.seen_on) else self.entry.backend


class Covered(NamedTuple):
    aims: int
    left: Counter[str]  # By operator.
    kernels: int
    untried: int


class Refusing(NamedTuple):
    backend: str
    op: str  # Empty for all.
    raised: int
    answered: int  # With a result that is not empty.


@dataclass
class Run:
    plan: Plan
    corpus: Corpus
    strict: bool = False
    focus: Focus = field(default_factory=Focus)
    shard: tuple[int, int] | None = None
    fail_on: Severity = "low"
    counted: set[str] = field(default_factory=set)  # The backends whose findings count.
    backends: dict[str, Traits] = field(default_factory=dict)
    specs: dict[str, Spec] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    listed: dict[str, dict[str, str]] = field(default_factory=dict)
    notices: set[str] = field(default_factory=set)
    hits: dict[str, Finding] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    accuracy: dict[tuple[str, str, str], Accuracy] = field(default_factory=dict)
    _unsettled: dict[str, Sighted] = field(default_factory=dict)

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

    def covered(self, label: str) -> Covered:
        """By this run and those before it."""
        kernels = self.tally.ledger.get(owner(label, self.backends[label]), {})
        left: Counter[str] = Counter()
        for name, (done, total) in kernels.items():
            left[name.split()[0]] += max(total - done, 0)
        untried = sum(not done for done, _ in kernels.values())
        return Covered(sum(total for _, total in kernels.values()), +left, len(kernels), untried)

    def cells(self) -> dict[str, list[Cell]]:
        """Where each finding was hit. One that was saved unstudied has only its own."""
        met: defaultdict[str, set[Cell]] = defaultdict(set)
        found: defaultdict[str, set[Cell]] = defaultdict(set)
        for likeness, cell in self.tally.suspected:
            met[likeness].add(cell)
        for likeness, key in self.tally.explained:
            found[key] |= met[likeness]
        own = {
            key: (h.seen_on[0], "chain" if "+" in h.entry.op else h.entry.op, h.entry.dtype)
            for key, h in self.hits.items()
        }
        return {key: sorted(found[key] or [cell]) for key, cell in own.items()}

    def aims_by_cell(self, label: str) -> dict[str, list[int]]:
        """Those covered, and all."""
        cells: dict[str, list[int]] = {}
        for name, (done, total) in self.tally.ledger.get(owner(label, self.backends[label]), {}).items():
            before = cells.get(cell := " ".join(name.split()[:2]), [0, 0])
            cells[cell] = [before[0] + min(done, total), before[1] + total]
        return cells

    def refusing(self) -> list[Refusing]:
        """The targets and a user's own operators that raised for nearly every call."""
        counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for (label, op, _, measure), count in self.tally.counts.items():
            for key in (label, ""), (label, op):
                counts[key][measure] += count
        found: list[Refusing] = []
        for (label, op), own in sorted(counts.items()):
            raised = own["failed"] * (not self.specs[label].built_in) if op else own["failed"] + own["refused"]
            whole = any(each.backend == label and not each.op for each in found)
            most = own["answered"] if self.must_answer(label) else max(NEARLY_ALL * own["answered"], FEWEST_REFUSALS)
            if label in self.counted and raised > most and not whole:
                found.append(Refusing(label, op, raised, own["answered"]))
        return found

    def lacking(self) -> dict[str, list[str]]:
        """For each backend, the chosen operators that it does not have, and for which no case is drawn."""
        ops = dict.fromkeys(op for op, _ in self.plan.cells)
        lacking: dict[str, list[str]] = {}
        for label, traits in self.backends.items():
            lacking[label] = [op for op in ops if subject_named(traits.subject).portable and not traits.spells(op)]
        return lacking

    def must_answer(self, label: str) -> bool:
        """Say whether a backend fails once it raises for most of its cases."""
        return subject_named(self.backends[label].subject).must_answer

    def upgrades(self) -> Iterator[tuple[str, str, list[Finding], list[Finding]]]:
        """For each two versions of one backend, the older, the newer, what the newer fixed, and what it broke."""
        by_age = sorted(self.backends, key=lambda label: release(self.backends[label].version))
        for old, new in itertools.combinations(by_age, 2):
            if old.partition("@")[0] == new.partition("@")[0]:
                results = [(each, each.versions.get(old), each.versions.get(new)) for each in self.findings]
                fixed = [each for each, *pair in results if pair == ["reproduces", "fixed"]]
                yield old, new, fixed, [each for each, *pair in results if pair == ["fixed", "reproduces"]]

    def is_open(self, finding: Finding) -> bool:
        return finding.entry.is_open(self.strict, self.fail_on) and not self.counted.isdisjoint(finding.seen_on)

    def follow(self, events: Iterable[Event]) -> Iterator[Finding | None]:
        """Takes in each event, and yields the finding if the run had not hit it before."""
        for event in events:
            if isinstance(event, Ready):
                self.backends, self.specs = self.backends | event.backends, self.specs | event.specs
                self.absent = {k: why for k, why in (self.absent | event.absent).items() if k not in self.specs}
                self.listed |= event.listed
                self.notices.update(event.notices)
                self.counted = self.focus.labels(self.specs)
            elif isinstance(event, Accuracy):
                key = event.op, event.dtype, event.backend
                self.accuracy.setdefault(key, Accuracy(*key, event.exhaustive)).merge(event)
            elif isinstance(event, Sighted):
                self._unsettled[event.token] = event
            elif isinstance(event, Settled):
                self._unsettled.pop(event.token, None)
            elif isinstance(event, Tally):
                self.tally.merge(event)
            yield self._record(event) if isinstance(event, Hit) else None

    def save_the_unsettled(self) -> None:
        for each in self._unsettled.values():
            entry = pickle.loads(each.pickled).entry(self.plan.shipped)
            self._record(Hit(entry, each.backend, each.seconds, {}))
        self._unsettled.clear()

    def _record(self, hit: Hit) -> Finding | None:
        key = hit.entry.id
        if known := self.hits.get(key):
            known.seen_on = sorted({*known.seen_on, hit.backend})
            known.found_after_s = min(known.found_after_s, hit.seconds)
            worse = hit.entry.kind == "precision" and hit.entry.discrepancy.ulps > known.entry.discrepancy.ulps
            if known.new and worse:
                known.entry = hit.entry
                self.corpus.update(hit.entry)
            return None
        new = key not in self.corpus.entries and hit.entry.status != "accepted"
        if key not in self.corpus.entries:
            self.corpus.add(hit.entry)
        self.hits[key] = Finding(
            self.corpus.entries[key], str(self.corpus.paths[key]), new, hit.seconds, [hit.backend], hit.versions
        )
        return self.hits[key]
