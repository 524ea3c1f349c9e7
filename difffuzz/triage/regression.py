"""Says whether a failure is a regression, by what the baseline made of the same call."""

from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.process import KILLED
from difffuzz.case.model import Case, Outcome
from difffuzz.case.text import as_number
from difffuzz.oracle.discrepancy import AS_BEFORE, FATAL, WRONG_VALUE, Discrepancy, Verdict, raised
from difffuzz.oracle.regression import is_much_worse
from difffuzz.triage.answers import shown


def candidates(case: Case, outcome: Outcome, verdict: Verdict) -> list[Discrepancy]:
    """Return what may be a regression. Even a refusal or a skip is one, if the baseline answers the call."""
    if outcome.status in ("raised", "skipped") and outcome.message != KILLED and not verdict.discrepancies:
        return [raised(case, outcome, AS_BEFORE)]
    return verdict.discrepancies


def is_a_regression(failure: Discrepancy, outcome: Outcome, verdict: Verdict) -> bool:
    """Hold a failure against the baseline's outcome of that one row, and the verdict on it."""
    theirs = [each for each in verdict.discrepancies if failure.policy or not each.policy]
    if outcome.status in (*FATAL, "poisoned"):  # Only a wrong result is worse, as nobody notices it.
        return failure.kind in (*WRONG_VALUE, "shape", "dtype")
    if outcome.status != "returned":  # It lacks or refuses the call, which excuses only another refusal.
        return failure.kind != "error" or failure.poisons
    if failure.kind == "error":
        has_an_answer = verdict.cases and not (verdict.undefined or verdict.undecided)
        return all(each.kind == "precision" for each in theirs) and bool(has_an_answer or failure.want != AS_BEFORE)
    if failure.kind == "dtype":
        return [dtype for dtype, _ in outcome.outputs[failure.output :][:1]] != [failure.got]
    if failure.kind == "shape":
        return all((each.kind, each.got) != (failure.kind, failure.got) for each in theirs)
    if failure.kind not in WRONG_VALUE:
        return all(each.kind != failure.kind for each in theirs)
    if any(each.kind == "shape" for each in theirs):
        return False
    wrong_values = [x for x in verdict.discrepancies if x.kind in WRONG_VALUE and x.output <= failure.output]
    return not wrong_values or _is_much_worse(failure, outcome, wrong_values)


def _is_much_worse(failure: Discrepancy, outcome: Outcome, wrong_values: list[Discrepancy]) -> bool:
    """Compare the two at the failure's element, as the baseline may be wrong only at others."""
    if failure.output >= len(outcome.outputs):  # The value of a law, which no outcome holds.
        before = next((each.got for each in wrong_values if each.output == failure.output), failure.got)
    else:
        before = shown(outcome, failure).partition(" ")[0]
    if before == failure.want:
        return True
    try:
        got, theirs, want = (np.array(as_number(each)) for each in (failure.got, before, failure.want))
    except ValueError:  # Its result has no such element.
        return False
    is_excused = not failure.policy and all(each.policy for each in wrong_values)
    return bool(is_much_worse(got, theirs, want, failure.dtype, is_excused))


def with_the_baselines_answer(
    failure: Discrepancy, baseline: Backend, outcome: Outcome, verdict: Verdict
) -> Discrepancy:
    """Mark a failure as a regression, with what the baseline gave."""
    if outcome.status != "returned":
        return replace(failure, baseline=(baseline.traits.version, outcome.message, "skipped"))
    gave = shown(outcome, failure)
    is_wrong = any(
        (each.output, each.index, each.policy) == (failure.output, failure.index, "") for each in verdict.discrepancies
    )
    if failure.output >= len(outcome.outputs) and failure.kind in WRONG_VALUE:
        gave = "keeps the law"
    return replace(failure, baseline=(baseline.traits.version, gave, "wrong" if is_wrong else "right"))
