"""What each backend gave at the element in question, to be set side by side, and on what machine."""

import functools
import platform

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import FINITE, INTEGERS, cast
from difffuzz.case.model import Case, Outcome
from difffuzz.case.text import number
from difffuzz.findings.entry import Answer
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.oracle.laws import law_of, source_of
from difffuzz.oracle.likeness import likeness
from difffuzz.triage.examine import Examined


def answer(backend: Backend, case: Case, failure: Discrepancy, examined: Examined) -> Answer:
    outcome, verdict = examined
    found = min(verdict.discrepancies, key=lambda each: bool(each.policy), default=None)
    name, version = backend.label if backend.spec.python is None else backend.name, backend.traits.version
    if case.pair:
        gave = shown(outcome, failure) if failure.kind in WRONG_VALUE else failure.got
        return Answer(name, version, gave, "wrong")
    overflow = failure.kind == "overflow"
    if outcome.status != "returned":
        refused = "raises" if overflow and outcome.status == "raised" else ""
        return Answer(name, version, outcome.message, "wrong" if found else "skipped", refused)
    outcome = Comparison(References(case), outcome).outcome  # With the values of its laws.
    gave, remark = shown(outcome, failure), _overflow_policy(case, outcome, failure) if overflow else ""
    if found and not found.policy and (law := law_of(case, failure)):
        remark = f"breaks the law that {law.words}; shown is {source_of(law, case)}"
    if found and not found.policy and not remark:
        remark = likeness(Comparison(References(case), outcome), found)
    if found:
        return Answer(name, version, gave, "policy" if found.policy else "wrong", found.policy or remark)
    return Answer(name, version, gave, "right" if verdict.values or not verdict.undefined else "undefined", remark)


def machine(backend: Backend) -> dict[str, str]:
    return {"system": platform.system(), "processor": _processor(), "device": backend.traits.device}


@functools.cache
def _processor() -> str:
    vector_units = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", [])
    return " ".join([platform.machine(), *vector_units[-1:]])


def shown(outcome: Outcome, failure: Discrepancy) -> str:
    dtype, values = outcome.outputs[min(failure.output, len(outcome.outputs) - 1) if failure.kind in WRONG_VALUE else 0]
    if failure.kind == "memory":
        return f"wrote {outcome.strays[0].after}" if outcome.strays else "left it alone"
    if failure.kind in ("dtype", "shape"):
        return f"{dtype}, shape {values.shape[1:]}"
    index = failure.index if failure.kind in WRONG_VALUE else (0,) * (values.ndim - 1)
    if len(index) != values.ndim - 1 or any(np.greater_equal(index, values.shape[1:])):
        return f"{dtype}, shape {values.shape[1:]}"
    return number(values[(0, *index)], dtype) + (f" ({dtype})" if failure.dtype not in ("", dtype) else "")


def _overflow_policy(case: Case, outcome: Outcome, failure: Discrepancy) -> str:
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
