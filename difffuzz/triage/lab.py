"""Runs a case on a backend, and has the case's subject judge it."""

from collections.abc import Sequence
from typing import NamedTuple

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.backends.pool import Pool
from difffuzz.case.model import Case, Outcome
from difffuzz.case.operator import Catalogue
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Verdict
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.oracle.policies.record import Policy
from difffuzz.oracle.refusals import is_the_users_own
from difffuzz.subject import subject_of
from difffuzz.triage.known import Known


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
        """Judge an outcome of one row, with the checks that cost further calls."""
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
