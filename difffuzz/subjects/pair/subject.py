"""From a pair's suspect to its finding. No known bug of a framework explains it, and its causes are its own."""

from collections.abc import Callable
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.case.model import Case
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import identify
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.subjects.catalogue.answers import answer, machine
from difffuzz.subjects.catalogue.causes import Cause, Trial
from difffuzz.subjects.catalogue.shrink.passes import Shrinker
from difffuzz.subjects.pair.conditions import Condition, Experiments
from difffuzz.subjects.pair.domain import Domain
from difffuzz.subjects.pair.passes import PairShrinker, is_alike
from difffuzz.triage.describe import entry_for
from difffuzz.triage.examine import Examined
from difffuzz.triage.investigate import Confirmed, Investigator
from difffuzz.triage.suspect import Suspect


class PairInvestigator(Investigator):
    def investigate(self, suspect: Suspect) -> Entry:
        self._seen = suspect.alone
        return super().investigate(suspect)

    def _shrinker_for(
        self,
        backend: Backend,
        case: Case,
        failure: Discrepancy,
        probe: Callable[[Case], list[Discrepancy]],
        may_probe: Callable[[bool], bool],
    ) -> Shrinker:
        return PairShrinker(_domain(backend), case, failure, probe, may_probe)

    def _recognise(self, backend: Backend, case: Case, failure: Discrepancy) -> Entry | None:
        """One open finding of this run stands for all that look alike. An accepted one covers only its conditions."""

        def is_like(entry: Entry) -> bool:
            same = (entry.backend, entry.gradient, entry.cause == "layout") == (backend.name, case.gradient, laid_out)
            return same and entry.id in self._own and entry.status == "open" and is_alike(entry.discrepancy, failure)

        laid_out = case.strided or case.call.params["cotangent"] != "packed"
        return next(filter(is_like, self.known.values()), None)

    def _confirm(self, suspect: Suspect, cases: list[Case], failure: Discrepancy) -> Confirmed | None:
        """A large case of a slow kernel would pass for a hang."""
        return super()._confirm(suspect, cases[:1] if failure.kind == "hang" else cases, failure)

    def _keep(self, backend: Backend, case: Case, failure: Discrepancy, examined: Examined, rate: float = 1.0) -> Entry:
        experiments = Experiments(
            Trial(self.lab, backend, case, failure, examined.outcome), _domain(backend), self._seen
        )
        found = list(experiments.conditions()) if rate == 1 else [Condition("intermittent", "only now and then")]
        cause = Cause(found[0].cause if found else "unknown", "")
        identity = identify(backend.name, case, failure)._replace(variant=" ".join(each.cause for each in found))
        while (old := self.known.get(identity.id)) and old.is_fixed_in(backend.traits.version):
            identity = identity._replace(variant=f"{identity.variant} regressed")
        answers = [answer(backend, case, failure, examined)]
        entry = entry_for(identity.id, case, failure, cause, answers, backend.name, machine(backend))
        repeats = "flaky" if rate < 1 else "after-earlier-calls" if case.earlier else "always"
        self._own[entry.id] = failure.ulps
        entry = replace(entry, why=tuple(each.words for each in found), rate=rate, repeats=repeats)  # type: ignore[arg-type]
        return self.known.setdefault(entry.id, entry)


def _domain(backend: Backend) -> Domain:
    assert backend.traits.domain
    return backend.traits.domain
