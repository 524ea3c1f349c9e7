"""What each backend gave at the element in question, to be set side by side."""

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import FINITE, INTEGERS, cast
from difffuzz.case.model import Case, Outcome
from difffuzz.findings.entry import Answer
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.laws import law_of, source_of
from difffuzz.oracle.likeness import likeness
from difffuzz.triage.answers import shown
from difffuzz.triage.lab import Examined


def answer(backend: Backend, case: Case, failure: Discrepancy, examined: Examined) -> Answer:
    """Say what a backend gave at the element in question, whether that is right, and what is notable about it."""
    outcome, verdict = examined
    found = min(verdict.discrepancies, key=lambda each: bool(each.policy), default=None)
    name, version = backend.name, backend.traits.version
    overflow = failure.kind == "overflow"
    if outcome.status != "returned":
        refused = "raises" if overflow and outcome.status == "raised" else ""
        return Answer(name, version, outcome.message, "wrong" if found else "skipped", refused)
    comparison = Comparison(References(case), outcome)
    outcome = comparison.outcome  # With the values of its laws.
    gave, remark = shown(outcome, failure), _overflow_behaviour(case, outcome, failure) if overflow else ""
    if found and not found.policy and (law := law_of(case, failure)):
        remark = f"breaks the law that {law.words}; shown is {source_of(law, case)}"
    if found and not found.policy and not remark:
        remark = likeness(comparison, found)
    if found:
        return Answer(name, version, gave, "policy" if found.policy else "wrong", found.policy or remark)
    return Answer(name, version, gave, "right" if verdict.values or not verdict.undefined else "undefined", remark)


def _overflow_behaviour(case: Case, outcome: Outcome, failure: Discrepancy) -> str:
    """Say what a backend does where the answer is out of range, such as "wraps"."""
    dtype, values = outcome.outputs[failure.output]
    comparison, place = Comparison(References(case, precise=True), outcome), (0, *failure.index)
    with np.errstate(all="ignore"):
        exact = comparison.expected()[failure.output].mid
        if exact.shape != values.shape:
            return ""
        if models.saturates(comparison)[failure.output][place]:
            return "saturates"
    if dtype in INTEGERS:
        return "wraps" if values[place].item() != exact[place] and values[place] == cast(exact[place], dtype) else ""
    return "infinity" if np.isinf(values[place]) else "NaN" if dtype == FINITE and np.isnan(values[place]) else ""
