"""A whole run, as the main process sees it through its jobs' events. Findings are saved as they arrive."""

import itertools
import pickle
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from difffuzz.backends.adapter import Traits
from difffuzz.backends.spec import FRAMEWORKS, Spec
from difffuzz.campaign.events import Accuracy, Event, Hit, Plan, Ready, Settled, Sighted
from difffuzz.campaign.ledger import owner
from difffuzz.campaign.tally import Cell, Tally
from difffuzz.case.dtypes import CLASSES
from difffuzz.case.operator import EVERYDAY_DTYPES
from difffuzz.config.selection import Focus
from difffuzz.findings.corpus import Corpus
from difffuzz.findings.entry import Entry, release
from difffuzz.findings.sameness import under_a_free_id
from difffuzz.oracle.discrepancy import Severity
from difffuzz.subject import subject_named

NEARLY_ALL = 100  # A backend with more exceptions than this for each result does not pass,
FEWEST_REFUSALS = 20  # once it has raised more often than this.


@dataclass
class RunFinding:
    """An entry, with where and when this run hit it."""

    entry: Entry
    path: str | None
    new: bool  # Neither the corpus nor the shipped list had it.
    found_after_s: float
    seen_on: list[str]
    versions: dict[str, str]  # As a `Hit` has them.

    @property
    def backend(self) -> str:
        """The backend that is wrong, with its interpreter if it was seen only in another one."""
        return min(self.seen_on) if all("@" in label for label in self.seen_on) else self.entry.backend

    def is_only_in(self, one: str, other: str) -> bool:
        """Say whether it reproduces on one version of its backend, and the other is right."""
        return self.versions.get(one) == "reproduces" and self.versions.get(other) in ("fixed", "not there")


class Covered(NamedTuple):
    """How far a backend is through its coverage goals."""

    goals: int
    left: Counter[str]  # The goals that have not run, by operator.
    work_items: int  # Each is an operator in one dtype, with or without derivatives.
    untried: int  # The work items of which no goal has run.


class Refusing(NamedTuple):
    """A backend, or one of its operators, that raised too often to pass."""

    backend: str
    op: str  # Empty for all.
    raised: int
    answered: int  # With a result that is not empty.
    dtype: str = ""  # Empty for all.

    def __str__(self) -> str:
        calls = f"{self.dtype} calls of {self.op}".lstrip() if self.op else "calls"
        return f"{self.backend} does not pass: {self.raised:,} {calls} raised, and {self.answered:,} gave a result."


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
    baselines: dict[str, Traits] = field(default_factory=dict)  # By the label of the backend that has one.
    absent: dict[str, str] = field(default_factory=dict)
    listed: dict[str, dict[str, str]] = field(default_factory=dict)
    notices: set[str] = field(default_factory=set)
    hits: dict[str, RunFinding] = field(default_factory=dict)
    first_seen: Entry | None = field(default=None, init=False)  # See `Subject.announces_suspects`.
    tally: Tally = field(default_factory=Tally)
    accuracy: dict[tuple[str, str, str], Accuracy] = field(default_factory=dict)
    _unsettled: dict[str, Sighted] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.plan.start

    @property
    def findings(self) -> list[RunFinding]:
        """Open findings first, then new ones, then the worst. Policies count only in a strict run."""
        shown = [each for each in self.hits.values() if self.strict or each.entry.status != "policy"]
        return sorted(shown, key=lambda each: (not self.is_open(each), not each.new, each.entry.rank))

    @property
    def judged_anything(self) -> bool:
        return bool(self.hits) or any(self.tally.totals()[label, "cases"] for label in self.backends)

    def _progress(self, label: str) -> dict[str, tuple[int, int]]:
        """Return a backend's part of the ledger: by "OPERATOR DTYPE ...", the goals that have run, and all."""
        return self.tally.ledger.get(owner(label, self.backends[label]), {})

    def covered(self, label: str) -> Covered:
        """Return what this run and those before it have covered on a backend."""
        items, left = self._progress(label), Counter[str]()
        for name, (done, total) in items.items():
            if done < total:
                left[name.split()[0]] += total - done
        untried = sum(not done for done, _ in items.values())
        return Covered(sum(total for _, total in items.values()), left, len(items), untried)

    def cells(self) -> dict[str, list[Cell]]:
        """Return the cells in which each finding was hit, by its id. One that was saved unstudied has only its own."""
        met: defaultdict[str, set[Cell]] = defaultdict(set)
        found: defaultdict[str, set[Cell]] = defaultdict(set)
        for rough_id, cell in self.tally.suspected:
            met[rough_id].add(cell)
        for rough_id, key in self.tally.explained:
            found[key] |= met[rough_id]
        own = {
            key: (h.seen_on[0], "chain" if "+" in h.entry.op else h.entry.op, h.entry.dtype)
            for key, h in self.hits.items()
        }
        return {key: sorted(found[key] or [cell]) for key, cell in own.items()}

    def goals_by_cell(self, label: str) -> dict[str, list[int]]:
        """Return by "OPERATOR DTYPE" how many goals are covered on a backend, and how many there are."""
        cells: dict[str, list[int]] = {}
        for name, (done, total) in self._progress(label).items():
            counts = cells.setdefault(" ".join(name.split()[:2]), [0, 0])
            counts[0] += min(done, total)
            counts[1] += total
        return cells

    def refusing(self) -> list[Refusing]:
        """Return the targets that raised too often, and of the other targets, the operators that did."""
        by_operator = {label: defaultdict[tuple[str, str], Counter[str]](Counter) for label in self.counted}
        for (label, op, dtype, measure), count in self.tally.counts.items():
            if label in self.counted and (due := self._must_work_in(label, op)) in ("", dtype):
                by_operator[label][op, due][measure] += count
        found, totals = list[Refusing](), self.tally.totals()
        for label in sorted(self.counted):
            whole = Refusing(label, "", totals[label, "failed"] + totals[label, "refused"], totals[label, "answered"])
            counts = sorted(by_operator[label].items())
            ops = (Refusing(label, op, n["failed"], n["answered"], dtype) for (op, dtype), n in counts)
            found += [whole] if self._is_too_often(whole) else filter(self._is_too_often, ops)
        return found

    def _must_work_in(self, label: str, op: str) -> str | None:
        """Return the dtype in which an operator's exceptions are held against its results, or "" for all together.

        torch, JAX and numpy reject dtypes in words of all kinds. But an operator must work in its everyday dtype.
        """
        traits = self.backends[label]
        if not (self.specs[label].built_in or traits.extends.startswith(FRAMEWORKS)) or op in traits.kernels:
            return ""
        takes = operator.takes if (operator := self.plan.project.catalogue.get(op)) else EVERYDAY_DTYPES
        return next((each for each in EVERYDAY_DTYPES if each in takes), None)

    def _is_too_often(self, each: Refusing) -> bool:
        if self.must_answer(each.backend):
            return each.raised > each.answered
        return each.raised > max(NEARLY_ALL * each.answered, FEWEST_REFUSALS)

    def tests_operators(self, label: str) -> bool:
        """Say whether a backend is tested on operators that `--op` selects. A pair is tested on its one kernel."""
        return subject_named(self.backends[label].subject).portable

    def operators(self, label: str) -> set[str]:
        """Return the selected operators that a backend has, in some selected dtype."""
        traits = self.backends[label]
        cells = self.plan.cells if self.tests_operators(label) else ()
        spelled = {op for op, dtype in cells if traits.spells(op) and dtype in traits.dtypes}
        return spelled | {*self.listed.get(label, ())}

    def judged_operators(self) -> set[str]:
        """Return the operators of which some case was judged on a target. Crashes count only if the run fails."""
        measures = ("cases", "finding") if any(map(self.is_open, self.findings)) else ("cases",)
        judged = (key for key, count in self.tally.counts.items() if count and key[-1] in measures)
        return {op for label, op, _, _ in judged if label in self.counted}

    def lacking(self) -> dict[str, list[str]]:
        """Return for each backend the chosen operators of the catalogue that it does not have."""
        ops = dict.fromkeys(op for op, _ in self.plan.cells)
        return {
            label: [op for op in ops if self.tests_operators(label) and not traits.spells(op)]
            for label, traits in self.backends.items()
        }

    def must_answer(self, label: str) -> bool:
        """Say whether a backend fails once it raises for most of its cases."""
        return subject_named(self.backends[label].subject).must_answer

    def upgrades(self) -> Iterator[tuple[str, str, list[RunFinding], list[RunFinding]]]:
        """Yield for each two versions of one backend: the older, the newer, what the newer fixed, and what it broke."""
        for old, new in self._versions():
            fixed = [each for each in self.findings if each.is_only_in(old, new)]
            yield old, new, fixed, [each for each in self.findings if each.is_only_in(new, old)]

    def _versions(self) -> list[tuple[str, str]]:
        by_age = sorted(self.backends, key=lambda label: release(self.backends[label].version))
        pairs = itertools.combinations(by_age, 2)
        return [(old, new) for old, new in pairs if old.partition("@")[0] == new.partition("@")[0]]

    def is_a_regression(self, finding: RunFinding) -> bool | None:
        """Say whether a finding's backend is worse there than its baseline. None if it has no baseline."""
        if self.baselines.keys().isdisjoint(finding.seen_on):
            return None
        return finding.entry.is_a_regression or bool(finding.entry.discrepancy.policy)  # Those have one entry for all.

    def changed_operators(self, label: str, change: str) -> list[str]:
        """Return the operators that differ from a backend's baseline in this way."""
        return sorted({op for own, how, op, _ in self.tally.changes if (own, how) == (label, change)})

    def is_open(self, finding: RunFinding) -> bool:
        """Say whether a finding fails this run. What has broken does, even if it is known."""
        entry, seen_on = finding.entry, self.counted.intersection(finding.seen_on)
        counts = entry.fails_if_broken(self.strict, self.fail_on)
        if self.plan.baselines:
            return counts and bool(seen_on and self.is_a_regression(finding))
        for old, new in self._versions() if finding.versions else ():
            if self.backends[old].version == self.backends[new].version:  # Nothing says which build is the newer.
                continue
            if new in self.counted and finding.is_only_in(new, old):
                return counts
            if new in self.counted and finding.is_only_in(old, new):
                seen_on.discard(old)
        return entry.is_open(self.strict, self.fail_on) and bool(seen_on)

    def follow(self, events: Iterable[Event]) -> Iterator[RunFinding | None]:
        """Take in each event. Yield its finding if the run had not hit that before, and otherwise None."""
        for event in events:
            if isinstance(event, Ready):
                self.backends, self.specs = self.backends | event.backends, self.specs | event.specs
                self.absent = {k: why for k, why in (self.absent | event.absent).items() if k not in self.specs}
                self.listed |= event.listed
                self.plan = self.plan.after_building(event.backends.values())
                self.notices.update(event.notices)
                self.baselines |= event.baselines
                self.counted = self.focus.labels(self.specs)
                if self.plan.baselines and not self.focus:
                    self.counted &= self.baselines.keys()
            elif isinstance(event, Accuracy):
                key = event.op, event.dtype, event.backend
                self.accuracy.setdefault(key, Accuracy(*key, event.exhaustive)).merge(event)
            elif isinstance(event, Sighted):
                self._unsettled[event.token] = event
                self._announce(event)
            elif isinstance(event, Settled):
                self._unsettled.pop(event.token, None)
            elif isinstance(event, Tally):
                self.tally.merge(event)
            yield self._record(event) if isinstance(event, Hit) else None

    def _announce(self, sighted: Sighted) -> None:
        """Keep the first suspect of a subject that is slow to study, so that the user hears of it at once."""
        traits = self.backends.get(sighted.backend)
        if not (self.first_seen or self.hits) and traits and subject_named(traits.subject).announces_suspects:
            seen = pickle.loads(sighted.pickled).entry()
            may_be_known = any(each.backend == seen.backend for each in self.plan.known.values())
            self.first_seen = None if may_be_known else seen

    def save_unstudied(self) -> None:
        """Save the suspects that were announced and never settled, so that no way of ending loses one.

        One bug mostly shows in several ways, so only an operator's worst is kept, for each backend, derivative and
        class of dtype.
        """
        drafts = [(pickle.loads(each.pickled).entry(), each) for each in self._unsettled.values()]
        worst: dict[object, tuple[Entry, Sighted]] = {}
        for entry, each in sorted(drafts, key=lambda pair: pair[0].rank):
            alike = each.backend, entry.op, entry.gradient, CLASSES[entry.dtype], entry.case.subject
            worst.setdefault(alike, (entry, each))
        for draft, each in worst.values():
            entry = under_a_free_id(draft, {*self.plan.known, *self.plan.shipped})
            self._record(Hit(entry, each.backend, each.seconds, {}))
        self._unsettled.clear()

    def _record(self, hit: Hit) -> RunFinding | None:
        """Save a hit unless the corpus has it. An entry of an older release gets the scope that has been measured."""
        entry = self.corpus.place_for(hit.entry)
        if hit.entry.scope and not entry.scope and hit.entry.case == entry.case:
            entry = replace(entry, scope=hit.entry.scope)
        if entry is not self.corpus.entries.get(entry.id):
            entry = self.corpus.keep(entry)
        if known := self.hits.get(entry.id):
            known.seen_on = sorted({*known.seen_on, hit.backend})
            known.found_after_s = min(known.found_after_s, hit.seconds)
            return None
        new = entry.id not in self.plan.known and entry.status != "accepted"
        path = str(self.corpus.paths[entry.id])
        self.hits[entry.id] = RunFinding(entry, path, new, hit.seconds, [hit.backend], hit.versions)
        return self.hits[entry.id]
