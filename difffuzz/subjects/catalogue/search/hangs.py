"""Keeps a run from provoking a hang that it knows of, as each costs seconds. The rows that would are skipped."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.tally import KNOWN_HANG
from difffuzz.case.dtypes import CLASSES
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Entry
from difffuzz.findings.sameness import scope_of
from difffuzz.findings.stored import restore
from difffuzz.oracle.classify import case_trigger
from difffuzz.oracle.discrepancy import TRIGGERS, Trigger
from difffuzz.oracle.elements import Elements
from difffuzz.scopes.scope import Scope
from difffuzz.triage.suspect import Suspect

LONG_RUN = 600  # Seconds. So long a run provokes even an accepted hang once, to see that it is still there.


class KnownHangs:
    def __init__(self, backends: Sequence[Backend], plan: Plan) -> None:
        self._catalogue = plan.project.catalogue
        # By backend, operator and class of dtype: the parameters and the class of value of each hang.
        self._hangs: defaultdict[tuple[Backend, str, str], list[tuple[dict[str, Any], Trigger]]] = defaultdict(list)
        # Hangs on ordinary values that are accepted. To skip all such values would leave nothing judged.
        self._scopes: defaultdict[tuple[Backend, str], set[Scope]] = defaultdict(set)
        if (plan.seconds or 0) < LONG_RUN:
            for entry in (*plan.shipped.values(), *plan.known.values()):
                if entry.kind == "hang" and entry.status == "accepted" and entry.case.subject == "catalogue":
                    self._add_accepted(entry, backends)

    def _add_accepted(self, entry: Entry, backends: Sequence[Backend]) -> None:
        """Avoid an accepted hang on the versions that are known to have it. A baseline must be one of them too."""
        for backend in backends:
            own = backend.traits.kernels
            is_its_backend = (backend.base.built_in and entry.op not in own) or entry.backend == backend.name
            builds = filter(None, (backend, backend.baseline))
            if is_its_backend and all(entry.is_in_its_range(backend.name, each.traits.version) for each in builds):
                self._avoid(backend, entry, restore(entry.case, self._catalogue), entry.also_in)

    def add(self, suspect: Suspect, entry: Entry) -> None:
        """Avoid a hang that this run has met. A known entry may have other parameters than the suspect."""
        for case in restore(entry.case, self._catalogue), suspect.case:
            self._avoid(suspect.backend, entry, case)

    def _avoid(self, backend: Backend, entry: Entry, case: Case, also_in: Sequence[str] = ()) -> None:
        kind, trigger = CLASSES[case.dtype], entry.discrepancy.trigger
        if entry.status == "accepted" and trigger == "ordinary":
            self._scopes[backend, case.op].update(filter(None, [scope_of(entry, self._catalogue)]))
            return
        for each in ("float", "half") if kind == "float" else (kind,):  # The half types mostly run the float kernel.
            for op, params in {**{name: {} for name in also_in}, case.op: case.call.params}.items():
                if (params, trigger) not in self._hangs[backend, op, each]:
                    self._hangs[backend, op, each].append((params, trigger))

    def depend_on_the_arrangement(self, backend: Backend, case: Case) -> bool:
        """Say whether a rearrangement of a case might hang, though the case does not."""
        return not all(scope.holds_in_any_arrangement for scope in self._scopes.get((backend, case.op), ()))

    def would_hang(self, backend: Backend, case: Case) -> list[int]:
        """Return the rows with a known hang's parameters and values as unusual, or in an accepted hang's scope."""
        defaults = case.call.operator.params
        risky: set[Trigger] = set()
        for params, trigger in self._hangs.get((backend, case.op, CLASSES[case.dtype]), ()):
            if all(value in (defaults.get(name), case.call.params.get(name)) for name, value in params.items()):
                risky.update(TRIGGERS[TRIGGERS.index(trigger) :])
        rows = {row for row in range(case.rows) if case_trigger(case, row, case.dtype) in risky} if risky else set()
        for scope in self._scopes.get((backend, case.op), ()):
            rows.update(
                np.flatnonzero(scope.covers(Elements(case, "hang", case.dtype, 0, np.arange(case.rows)))).tolist()
            )
        return sorted(rows)

    def run_the_rest(self, backend: Backend, cases: Sequence[Case]) -> dict[Case, list[Outcome]]:
        """Run cases, and skip their rows that would hang."""
        risky = {case: rows for case in cases if (rows := self.would_hang(backend, case))}
        safe = [case for case in cases if case not in risky]
        outcomes = dict(zip(safe, backend.run_together(safe)))
        return outcomes | {case: _run_without(rows, backend, case) for case, rows in risky.items()}


def _run_without(risky: list[int], backend: Backend, case: Case) -> list[Outcome]:
    kept = sorted(set(range(case.rows)) - set(risky))
    return [*backend.run_rows(case, kept), Outcome(tuple(risky), "skipped", KNOWN_HANG)]
