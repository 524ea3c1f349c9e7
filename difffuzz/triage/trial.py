"""A failure that is being studied, and the means to run variations of it."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from difffuzz.backends.client import Backend
from difffuzz.case.model import Case, Outcome
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.shrink.sameness import preserved
from difffuzz.triage.answers import is_as_wrong, shown
from difffuzz.triage.lab import Lab

QUICK_PATIENCE = 0.2  # Seconds, while a hang is studied. The shrunk case must then hang for the full time.


@dataclass
class Trial:
    lab: Lab
    backend: Backend
    case: Case  # Of one row.
    failure: Discrepancy
    outcome: Outcome | None = None  # What the backend gave for `case`, if that is known.
    unshrunk: Case | None = None  # The case as it was first seen.
    of_the_whole: Discrepancy | None = None  # The failure that led here, if `case` is a part of what was run.

    @property
    def patience(self) -> float | None:
        """The seconds after which a variation counts as a hang, where that is not the usual time."""
        return QUICK_PATIENCE if self.failure.kind == "hang" else None

    def probe(self, case: Case) -> list[Discrepancy]:
        """Run a variation, and return the ways in which it fails. An invalid call fails in none."""
        self.backend.prepare_for(case)
        try:
            return self.lab.examine(self.backend, case, patience=self.patience).verdict.discrepancies
        except InvalidCall:
            return []

    def fails_alike(self, case: Case) -> Discrepancy | None:
        """Run a variation, and return its failure if that is the same one."""
        return self.same_failure(case, self.probe(case))

    def also_on(self, plainer: Backend) -> "Trial | None":
        """Return the trial on a plainer backend, if that fails alike. An upstream one must give the same value."""
        other, failure = replace(self, backend=plainer), self.failure
        if not (found := other.fails_alike(self.case)):
            return None
        if plainer.spec in self.backend.upstream and failure.kind in WRONG_VALUE:
            (outcome,) = plainer.run(self.case)
            is_of_a_law = failure.output >= len(outcome.outputs)
            if not (is_of_a_law or is_as_wrong(failure, shown(outcome, failure).partition(" ")[0])):
                return None
        return replace(other, failure=found)

    def same_failure(self, case: Case, found: Sequence[Discrepancy], loosely: bool = False) -> Discrepancy | None:
        """Return the trial's failure, if it is among those `found` in a variation.

        It may prove to be a known bug in two ways. One that needs earlier calls is recognised only in a case that has
        them. And the very same wrong value may have become known since it was seen.
        """
        own, known = self.failure, self.lab.known
        value_of = operator.attrgetter("output", "index", "total", "got", "want")

        def is_the_same_value(other: Discrepancy) -> bool:
            return own.kind in WRONG_VALUE and value_of(other) == value_of(own)

        keys = [f.known for f in found if f.known and (known.needs_earlier_calls(f.known) or is_the_same_value(f))]
        goals = (replace(own, known=key) for key in (own.known, *keys))
        return next(filter(None, (preserved(goal, case, found, loosely) for goal in goals)), None)
