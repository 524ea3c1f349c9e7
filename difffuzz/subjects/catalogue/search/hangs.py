"""Keeps a run from provoking a hang that it knows of, as each costs seconds. The rows that would are skipped."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.tally import KNOWN_HANG
from difffuzz.case.dtypes import CLASSES
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.oracle.classify import case_trigger
from difffuzz.oracle.discrepancy import TRIGGERS, Trigger
from difffuzz.triage.suspect import Suspect

LONG_RUN = 600  # Seconds. So long a run provokes even an accepted hang once, to see that it is still there.


class KnownHangs:
    def __init__(self, backends: Sequence[Backend], plan: Plan) -> None:
        self._catalogue = plan.project.catalogue
        # By backend, operator and class of dtype: the parameters and the class of value of each hang.
        self._hangs: defaultdict[tuple[Backend, str, str], list[tuple[dict[str, Any], Trigger]]] = defaultdict(list)
        if (plan.seconds or 0) < LONG_RUN:
            for entry in (*plan.shipped.values(), *plan.known.values()):
                if entry.kind == "hang" and entry.status == "accepted" and entry.case.subject == "catalogue":
                    self._add_accepted(entry, backends)

    def _add_accepted(self, entry: Entry, backends: Sequence[Backend]) -> None:
        """Avoid an accepted hang on the very version on which it was found."""
        for backend in backends:
            is_its_backend = backend.spec.built_in or entry.backend == backend.name
            if is_its_backend and entry.failed_on(backend.name, backend.traits.version):
                self._avoid(backend, restore(entry.case, self._catalogue), entry.discrepancy.trigger, entry.also_in)

    def add(self, suspect: Suspect, entry: Entry) -> None:
        """Avoid a hang that this run has met. A known entry may have other parameters than the suspect."""
        for case in restore(entry.case, self._catalogue), suspect.case:
            self._avoid(suspect.backend, case, entry.discrepancy.trigger)

    def _avoid(self, backend: Backend, case: Case, trigger: Trigger, also_in: Sequence[str] = ()) -> None:
        kind = CLASSES[case.dtype]
        for each in ("float", "half") if kind == "float" else (kind,):  # The half types mostly run the float kernel.
            for op, params in {**{name: {} for name in also_in}, case.op: case.call.params}.items():
                if (params, trigger) not in self._hangs[backend, op, each]:
                    self._hangs[backend, op, each].append((params, trigger))

    def would_hang(self, backend: Backend, case: Case) -> list[int]:
        """Return the rows whose values are as unusual as those of a known hang, if the case has its parameters."""
        defaults = case.call.operator.params
        risky: set[Trigger] = set()
        for params, trigger in self._hangs.get((backend, case.op, CLASSES[case.dtype]), ()):
            if all(value in (defaults.get(name), case.call.params.get(name)) for name, value in params.items()):
                risky.update(TRIGGERS[TRIGGERS.index(trigger) :])
        return [row for row in range(case.rows) if case_trigger(case, row) in risky] if risky else []

    def run_the_rest(self, backend: Backend, cases: Sequence[Case]) -> dict[Case, list[Outcome]]:
        """Run cases, and skip their rows that would hang."""
        risky = {case: rows for case in cases if (rows := self.would_hang(backend, case))}
        safe = [case for case in cases if case not in risky]
        outcomes = dict(zip(safe, backend.run_together(safe)))
        return outcomes | {case: _run_without(rows, backend, case) for case, rows in risky.items()}


def _run_without(risky: list[int], backend: Backend, case: Case) -> list[Outcome]:
    kept = sorted(set(range(case.rows)) - set(risky))

    def renumbered(outcome: Outcome) -> Outcome:
        effects = tuple(each._replace(row=kept[each.row]) for each in outcome.side_effects)
        return replace(outcome, rows=tuple(kept[row] for row in outcome.rows), side_effects=effects)

    ran = backend.run(case.take(kept)) if kept else []
    return [*map(renumbered, ran), Outcome(tuple(risky), "skipped", KNOWN_HANG)]
