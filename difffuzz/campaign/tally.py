"""Everything that a run counts."""

from collections import Counter
from dataclasses import dataclass, field

from difffuzz.campaign.ledger import Ledger, merge
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import Verdict

MEASURES = ("cases", "values", "telling", "undecided", "undefined")
Tried = Counter[tuple[str, str, str, bool]]  # A pair's cases by backend, topic, value, and whether they were refused.
Cell = tuple[str, str, str]  # A backend, an operator and a dtype.


def cell_of(backend: str, case: Case) -> Cell:
    return backend, case.op if len(case.calls) == 1 else "chain", case.dtype


@dataclass
class Tally:
    # By backend, operator, dtype and measure: those of a verdict, "skipped", "policy" and "finding". A case with
    # a result that is not empty is "answered". Of those that raised, the "refused" said that they are not offered.
    counts: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)
    skips: Counter[tuple[str, str]] = field(default_factory=Counter)  # By backend and reason.
    policies: Counter[tuple[str, str]] = field(default_factory=Counter)  # By policy and backend.
    dismissed: Counter[str] = field(default_factory=Counter)  # Suspects that came to nothing, by reason.
    faults: Counter[str] = field(default_factory=Counter)  # Tracebacks of difffuzz itself.
    gaps: dict[tuple[str, str], tuple[float, str]] = field(default_factory=dict)  # In ULP, with the operator.
    ledger: Ledger = field(default_factory=dict)  # For the kernels of this run.
    tried: Tried = field(default_factory=Counter)
    reasons: Counter[tuple[Cell, str]] = field(default_factory=Counter)  # For skips.
    # Most suspects are not studied, as one that is like them has been. These say where each likeness was met,
    suspected: set[tuple[str, Cell]] = field(default_factory=set)
    explained: set[tuple[str, str]] = field(default_factory=set)  # and which entries it led to.

    def add(self, backend: str, case: Case, measure: str, count: int) -> None:
        if count:
            self.counts[*cell_of(backend, case), measure] += count

    def judged(self, backend: str, case: Case, verdict: Verdict) -> None:
        cell = cell_of(backend, case)
        for measure in MEASURES:
            self.counts[*cell, measure] += getattr(verdict, measure)

    def skipped(self, backend: str, case: Case, count: int, reason: str) -> None:
        self.add(backend, case, "skipped", count)
        self.skips[backend, reason] += count
        self.reasons[cell_of(backend, case), reason] += count

    def gap(self, pair: tuple[str, str], ulps: float, op: str) -> None:
        self.gaps[pair] = max(self.gaps.get(pair, (0.0, "")), (ulps, op))

    def merge(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        merge(self.ledger, other.ledger)
        self.tried.update(other.tried)
        self.skips.update(other.skips)
        self.reasons.update(other.reasons)
        self.suspected |= other.suspected
        self.explained |= other.explained
        self.policies.update(other.policies)
        self.faults.update(other.faults)
        self.dismissed.update(other.dismissed)
        for pair, (ulps, op) in other.gaps.items():
            self.gap(pair, ulps, op)

    def totals(self) -> Counter[tuple[str, str]]:
        """By backend and measure."""
        totals: Counter[tuple[str, str]] = Counter()
        for (backend, _, _, measure), count in self.counts.items():
            totals[backend, measure] += count
        return totals
