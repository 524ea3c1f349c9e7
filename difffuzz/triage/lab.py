"""Runs a case on a backend, and has the case's subject judge it."""

from collections.abc import Sequence
from typing import NamedTuple

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.backends.pool import Pool
from difffuzz.case.model import Case, Outcome
from difffuzz.case.operator import Catalogue
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Discrepancy, Verdict
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.oracle.policies.record import Policy
from difffuzz.oracle.refusals import is_the_users_own
from difffuzz.subject import subject_of
from difffuzz.triage.known import Known
from difffuzz.triage.regression import candidates, is_a_regression, with_the_baselines_answer


class Examined(NamedTuple):
    outcome: Outcome
    verdict: Verdict


class Lab(Pool):
    """Running backends, and the policies and the known bugs that their results are judged under."""

    def __init__(self, catalogue: Catalogue, policies: Sequence[Policy]) -> None:
        super().__init__(catalogue)
        self.policies = policies
        self.known = Known(catalogue)
        self._users_policies = [each for each in policies if each not in DOCUMENTED]
        self._device_policies = [each for each in policies if not each.only_cpu]

    def policies_for(self, backend: Backend, case: Case) -> Sequence[Policy]:
        """Return the policies that may excuse a backend. A library's documentation excuses no user's kernel."""
        if is_the_users_own(backend, case):
            return self._users_policies
        return self._device_policies if backend.traits.on_a_device else self.policies

    def judge(self, backend: Backend, references: References, outcome: Outcome) -> Examined:
        """Judge an outcome of any number of rows, as quickly as the search needs."""
        return subject_of(references.case).judge(self, backend, references, outcome, "search")

    def judge_closely(self, backend: Backend, references: References, outcome: Outcome) -> Examined:
        """Judge an outcome of one row, with the checks that cost further calls. With a baseline, keep regressions."""
        case, examined = references.case, self.judge_alone(backend, references, outcome)
        if (baseline := backend.baseline) and candidates(case, outcome, examined.verdict):
            before = self._on_the_baseline(baseline, case, references.precise)
            if before.outcome.status == outcome.status == "returned":  # Its own worst element may be an old bug's.
                again = self.judge_alone(backend, references, outcome.held_against(before.outcome))
                examined = Examined(examined.outcome, again.verdict)
            examined.verdict.discrepancies = _regressions(candidates(case, outcome, examined.verdict), baseline, before)
        return examined

    def regressions(self, backend: Backend, case: Case, failures: Sequence[Discrepancy]) -> list[Discrepancy]:
        """Return those failures of a case's rows that are regressions, each with the baseline's answer."""
        found, baseline = [], backend.baseline
        assert baseline
        for row in dict.fromkeys(each.row for each in failures):
            before = self._on_the_baseline(baseline, case.take([row]))
            found += _regressions([each for each in failures if each.row == row], baseline, before)
        return found

    def _on_the_baseline(self, baseline: Backend, case: Case, precise: bool = False) -> Examined:
        baseline.prepare_for(case)
        return self.examine(baseline, case, precise)

    def judge_alone(self, backend: Backend, references: References, outcome: Outcome) -> Examined:
        """Like `judge_closely`, whatever a baseline gives."""
        case = references.case
        examined = subject_of(case).judge(
            self, backend, references, outcome, "confirm" if references.precise else "probe"
        )
        failures = examined.verdict.discrepancies
        failures[:] = [self.known.recognised(backend, case, each) for each in failures]
        return examined

    def examine(self, backend: Backend, case: Case, precise: bool = False, patience: float | None = None) -> Examined:
        """Run a case of one row and judge it closely. `patience` is the seconds after which it counts as a hang."""
        (outcome,) = backend.run(case, patience)
        if precise and patience is None and outcome.status == "hang":  # This verdict is final, so wait the full time.
            (outcome,) = backend.run(case, HANG_SECONDS)
        return self.judge_closely(backend, References(case, precise), outcome)


def _regressions(failures: Sequence[Discrepancy], baseline: Backend, before: Examined) -> list[Discrepancy]:
    return [with_the_baselines_answer(each, baseline, *before) for each in failures if is_a_regression(each, *before)]
