"""Everything that a run counts. Jobs send their counts in pieces, and the main process adds them up."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.ledger import Ledger, merge
from difffuzz.case.dtypes import FORMATS, ulp
from difffuzz.case.model import Case, Outcome
from difffuzz.errors import REFUSAL
from difffuzz.oracle.discrepancy import FATAL, Verdict
from difffuzz.triage.lab import Examined

MEASURES = ("cases", "values", "telling", "undecided", "undefined")  # Of a verdict, by their names in the JSON.
STAGE = "stage"  # The topic in `tried` that counts a compiler's cases by where they stopped.
KNOWN_HANG = "it would provoke a known hang"
UNFINISHED = "the run ended before a slow call was known to hang"
Cell = tuple[str, str, str]  # A backend, an operator and a dtype.


def cell_of(backend: str, case: Case) -> Cell:
    return backend, case.op if len(case.calls) == 1 else "chain", case.dtype


@dataclass
class Tally:
    # By cell and measure. Besides `MEASURES` there are "skipped", "policy" and "finding". A case with a result that is
    # not empty is "answered". One that raised is "failed" if it is plain and the error is no refusal, else "refused".
    # Those "cases" that are another one in another layout or call form are also "rearranged".
    counts: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)  # By backend, the time in the library's own calls.
    skips: Counter[tuple[str, str]] = field(default_factory=Counter)  # By backend and reason.
    reasons: Counter[tuple[Cell, str]] = field(default_factory=Counter)  # The same by cell.
    policies: Counter[tuple[str, str]] = field(default_factory=Counter)  # By policy and backend.
    dismissed: Counter[str] = field(default_factory=Counter)  # Suspects that came to nothing, by reason.
    faults: Counter[str] = field(default_factory=Counter)  # Tracebacks of difffuzz itself.
    lost: set[str] = field(default_factory=set)  # Work that was not done, or not judged, in sentences.
    # For two backends, the largest difference between right answers: in ULP, with its operator.
    gaps: dict[tuple[str, str], tuple[float, str]] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=dict)
    # What a source varied, for its subject's summary: by backend, topic, value, and whether the case was refused.
    tried: Counter[tuple[str, str, str, bool]] = field(default_factory=Counter)
    measurements: dict[str, Any] = field(default_factory=dict)  # Likewise what it measured once, by backend.
    # Most suspects are not investigated, as one like them has been. By their rough id, these say where they were met,
    suspected: set[tuple[str, Cell]] = field(default_factory=set)
    explained: set[tuple[str, str]] = field(default_factory=set)  # and which entries they led to.
    # What differs from a baseline and is no regression: the backend, how, the operator, and any known bug's id.
    changes: set[tuple[str, str, str, str]] = field(default_factory=set)

    def add(self, backend: str, case: Case, measure: str, count: int) -> None:
        if count:
            self.counts[*cell_of(backend, case), measure] += count

    def judged(self, backend: str, case: Case, verdict: Verdict) -> None:
        """Count what a verdict has judged."""
        cell = cell_of(backend, case)
        counts = verdict.cases, verdict.values, verdict.nontrivial, verdict.undecided, verdict.undefined
        for measure, count in zip(MEASURES, counts):
            self.counts[*cell, measure] += count

    def repeated(self, backend: str, case: Case, verdict: Verdict, repeats: Sequence[int]) -> None:
        """Count the rearrangements of each row whose results had been judged already."""
        if verdict.by_row is not None:
            cell, counts = cell_of(backend, case), (verdict.by_row @ repeats).tolist()
            for measure, count in zip((*MEASURES, "rearranged"), (*counts, counts[0])):
                self.counts[*cell, measure] += count

    def count_rearrangement(self, backend: str, case: Case, outcome: Outcome, verdict: Verdict) -> None:
        """Count a rearrangement that gave another result. One that raised says nothing of how often the call does."""
        self.judged(backend, case, verdict)
        self.add(backend, case, "rearranged", verdict.cases)
        self._skipped(backend, case, outcome)

    def count(self, backend: str, case: Case, outcome: Outcome, verdict: Verdict) -> None:
        """Count an outcome's rows: as judged, answered, refused, failed or skipped."""
        rows = len(outcome.rows)
        self.judged(backend, case, verdict)
        if outcome.status == "raised":
            may_lack_it = case.transforms or REFUSAL.search(outcome.message)
            self.add(backend, case, "refused" if may_lack_it else "failed", rows)
        elif any(values.size for _, values in outcome.outputs):
            self.add(backend, case, "answered", rows)
        self.seconds[backend] = self.seconds.get(backend, 0.0) + outcome.seconds
        self._skipped(backend, case, outcome)

    def _skipped(self, backend: str, case: Case, outcome: Outcome) -> None:
        rows = len(outcome.rows)
        if reason := skip_reason(outcome):
            self.add(backend, case, "skipped", rows)
            self.skips[backend, reason] += rows
            self.reasons[cell_of(backend, case), reason] += rows

    def compare_backends(self, case: Case, results: Mapping[Backend, Sequence[Examined]]) -> None:
        """Count how backends that are all right differ: in the dtype that they choose, and in the last digits."""
        judged = {b: parts[0] for b, parts in results.items() if len(parts) == 1 and parts[0].verdict.cases}
        for number, (backend, (outcome, verdict)) in enumerate(judged.items()):
            dtype, values = outcome.outputs[0]
            for other, (other_outcome, other_verdict) in list(judged.items())[:number]:
                other_dtype, other_values = other_outcome.outputs[0]
                if dtype != other_dtype:
                    self.policies["promotion", backend.label] += 1
                    break
                both_right = _is_all_right(verdict) and _is_all_right(other_verdict)
                if both_right and backend.traits.name == other.traits.name and dtype in FORMATS:
                    with np.errstate(all="ignore"):
                        gaps = np.abs(values - other_values) / ulp(np.fmax(abs(values), abs(other_values)), dtype)
                    self._note_gap((other.label, backend.label), float(gaps[np.isfinite(gaps)].max(initial=0)), case.op)

    def _note_gap(self, backends: tuple[str, str], ulps: float, op: str) -> None:
        self.gaps[backends] = max(self.gaps.get(backends, (0.0, "")), (ulps, op))

    def merge(self, other: "Tally") -> None:
        """Add another tally to this one."""
        for name, mine in vars(self).items():
            if isinstance(mine, Counter | set):
                mine.update(getattr(other, name))
        merge(self.ledger, other.ledger)
        self.measurements |= other.measurements
        self.seconds |= {backend: self.seconds.get(backend, 0.0) + more for backend, more in other.seconds.items()}
        for backends, (ulps, op) in other.gaps.items():
            self._note_gap(backends, ulps, op)

    def totals(self) -> Counter[tuple[str, str]]:
        """Add the counts up by backend and measure."""
        totals: Counter[tuple[str, str]] = Counter()
        for (backend, _, _, measure), count in self.counts.items():
            totals[backend, measure] += count
        return totals


def skip_reason(outcome: Outcome) -> str:
    """Say why rows were not judged. Names, shapes and numbers are left out, so that alike errors count together."""
    if outcome.status in ("returned", "skipped"):
        return outcome.message
    if outcome.status in FATAL:
        return f"in a batch that ended in a {outcome.status}"
    return re.sub(r"""(?<!keyword argument )(["'`]).*?\1|\(.+\)|\[.*\]|-?\b\d+\b""", "…", outcome.message)[:90]


def _is_all_right(verdict: Verdict) -> bool:
    return not (verdict.discrepancies or verdict.undecided or verdict.undefined)
