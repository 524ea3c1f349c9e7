"""What subjects share whose reference runs in a worker, with a tolerance that is measured from its own rounding."""

import functools
from abc import abstractmethod
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.backends.process import Lost
from difffuzz.case.measured import Measured, Spoilt
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Answer, Entry
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy, Severity, Verdict, ended_badly
from difffuzz.oracle.measured import Measure
from difffuzz.oracle.severity import severity
from difffuzz.shrink.sameness import preserved
from difffuzz.shrink.shrinker import Attempt, Probe
from difffuzz.subject import Description, Purpose, Subject, subject_of
from difffuzz.triage.answers import shown, wrong_answer
from difffuzz.triage.causes import cause_named
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.suspect import Likeness, Suspect

INVALID = "the reference refuses the input"
UNMEASURED = "the reference fails in a noisy run"
CLEAR = 4  # Times its bound. An error is not shrunk below this, or it might pass the next time.
NOT_FINITE = ("overflow", "special-value")


class MeasuredSubject(Subject):
    costly = True
    reference_patience: float  # The seconds that measuring the reference may take.
    distinctions: tuple[str, ...]  # The parameters that tell suspects apart, beyond their identity.

    @abstractmethod
    def is_invalid(self, backend: Backend, case: Case, outcome: Outcome, measure: Measure) -> bool:
        """Say whether the reference refuses the input. Whatever a backend does with such an input is no finding."""

    @abstractmethod
    def judge_error(self, case: Case, outcome: Outcome) -> Discrepancy | None:
        """Return the failure that an exception on a valid input is, unless it may be a refusal."""

    @abstractmethod
    def judge_result(
        self, backend: Backend, case: Case, outcome: Outcome, measure: Measure, purpose: Purpose
    ) -> Verdict:
        """Judge the result of one row."""

    def judge(self, lab: Lab, backend: Backend, references: References, outcome: Outcome, purpose: Purpose) -> Examined:
        """Judge an outcome. It counts as skipped if the reference refuses the input, or cannot be measured on it."""
        case, answers = references.case, references.measured

        def measure(row: int, samples: int) -> list[Measured] | str:
            if (row, samples) not in answers:
                answers[row, samples] = measure_reference(backend, case.take([row]), samples, self.reference_patience)
            return answers[row, samples]

        if self.is_invalid(backend, case, outcome, measure):
            return Examined(Outcome(outcome.rows, "skipped", INVALID), Verdict())
        if outcome.status != "returned":
            failure = self.judge_error(case, outcome) if outcome.status == "raised" else ended_badly(case, outcome)
            return Examined(outcome, Verdict([failure] if failure else []))
        verdict = self.judge_result(backend, case, outcome, measure, purpose)
        verdict.discrepancies = _up_to_the_first_new(lab, backend, case, verdict.discrepancies)
        unmeasured = any(isinstance(answer, str) for (row, _), answer in answers.items() if row in outcome.rows)
        if unmeasured and not verdict.discrepancies:
            return Examined(Outcome(outcome.rows, "skipped", UNMEASURED), verdict)
        return Examined(outcome, verdict)

    def likeness(self, suspect: Suspect) -> Likeness:
        params = [suspect.case.call.params[name] for name in self.distinctions]
        identity = self.identity(suspect.backend.label, suspect.case, suspect.failure)
        return Likeness((identity, suspect.failure.side_effect, *params))

    def severity(self, case: Case, failure: Discrepancy) -> Severity:
        if failure.kind in ("precision", "error", "dtype"):
            return "medium"
        return "high" if all(view.size for view in case.inputs) else severity(case, failure)

    def answer(self, backend: Backend, case: Case, failure: Discrepancy, examined: Examined) -> Answer:
        return wrong_answer(backend, shown(examined.outcome, failure) if failure.kind in WRONG_VALUE else failure.got)

    def reproduces(self, entry: Entry, failure: Discrepancy) -> bool:
        is_the_same = failure.got == entry.discrepancy.got or failure.kind not in ("dtype", "memory")
        return is_the_same and is_alike(entry.discrepancy, failure)

    def describe(self, entry: Entry) -> Description:
        words = cause_named(entry.cause).words
        return Description(entry.op, "other", entry.why or ([words] if words else []))


def _up_to_the_first_new(lab: Lab, backend: Backend, case: Case, failures: list[Discrepancy]) -> list[Discrepancy]:
    """Drop the wrong outputs that follow from an earlier one, as the gradients of a wrong result do.

    A known bug in one result is no excuse for the next result, nor is one in a gradient for the next gradient. It
    excuses only those gradients that it could have made so wrong.
    """
    kept: list[Discrepancy] = []
    transforms_of = functools.partial(subject_of(case).transforms_of, case)

    def follows(failure: Discrepancy, earlier: Discrepancy) -> bool:
        if not earlier.known:
            return True
        is_derived = transforms_of(earlier.output) != transforms_of(failure.output)
        return is_derived and lab.known.could_explain(case, earlier, case, failure)

    for failure in (lab.known.recognised(backend, case, each) for each in failures):
        wrong_values = (each for each in kept if each.kind in WRONG_VALUE)
        if failure.kind not in WRONG_VALUE or not any(follows(failure, each) for each in wrong_values):
            kept.append(failure)
    return kept


def measure_reference(backend: Backend, case: Case, samples: int, patience: float) -> list[Measured] | str:
    """Return what the reference makes of a case of one row in so many noisy runs, or why it makes nothing of it."""
    try:
        measured: list[Measured] | str | Spoilt = backend.ask_reference(
            ("measure", replace(case, earlier=()), samples), patience
        )
    except Lost as lost:
        return str(lost.args[1])
    if isinstance(measured, Spoilt):
        backend.reference.refresh()
        return measured.answer
    return measured


def still_fails(attempt: Attempt, probe: Probe) -> Discrepancy | None:
    """Return a candidate's failure, if it is like the one to keep and not much nearer to its bound."""
    goal = attempt.goal
    found = [each for each in probe(attempt.candidate) if excess(each) >= (1 + excess(goal)) / 2]
    if attempt.match == "same" or goal.kind not in WRONG_VALUE:
        found = [each for each in found if is_alike(goal, each)]
    return preserved(goal, attempt.candidate, found, loosely=True)


def is_alike(old: Discrepancy, new: Discrepancy) -> bool:
    """Say whether two failures are of one kind. Finite wrong values are one kind, and infinities and NaNs another."""
    if old.kind in WRONG_VALUE:
        return new.kind in WRONG_VALUE and (old.kind in NOT_FINITE) == (new.kind in NOT_FINITE)
    return (new.kind, new.side_effect) == (old.kind, old.side_effect)


def excess(failure: Discrepancy) -> float:
    """Return how many times its bound an error is, up to `CLEAR`."""
    return min(failure.ulps / failure.bound, CLEAR) if failure.bound else CLEAR
