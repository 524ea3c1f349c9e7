"""Finds a failure's cause by experiment, and sets the backends' answers side by side."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.cuts import one_element
from difffuzz.campaign.examine import Examined
from difffuzz.campaign.shrink import same_failure
from difffuzz.case.dtypes import FORMATS, HALVES, INTEGERS, cast
from difffuzz.case.edit import as_function, is_strided, retyped, substitute
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.text import number
from difffuzz.findings.entry import Answer
from difffuzz.operators.evaluate import is_elementwise
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy


def cause(case: Case, failure: Discrepancy, outcome: Outcome, backend: Backend, run: Callable[[Case], Examined]) -> str:
    """Takes a shrunk case: whatever is left in it, the failure needs."""
    if failure.policy:
        return failure.policy
    if is_strided(case):
        return "layout"
    if failure.trigger == "signed-zero":
        return "complex-signed-zero" if failure.of_complex else "signed-zero"
    if failure.trigger == "special" and failure.of_complex:
        return "complex-infinity"
    # An infinity or a NaN fits too many models by accident.
    if failure.kind in WRONG_VALUE and outcome.status == "returned" and not re.search("inf|nan", failure.got):
        comparison = Comparison(References(case), outcome)
        with np.errstate(all="ignore"):
            for name, model in models.BEHAVIOURS.items():
                plausible = name != "subnormals-flushed" or _meets_subnormals(case, failure)
                plausible &= name != "operands-swapped" or failure.trigger == "ordinary"
                if plausible and model(comparison)[failure.output][(0, *failure.index)]:
                    return name
    if case.call.form != "function":
        return {"operator": "operator-form", "inplace": "in-place", "out": "out-argument"}[case.call.form]
    if case.earlier:
        return "earlier-calls"
    for name, changed in _experiments(case, failure) if failure.kind != "hang" else ():
        outcome, verdict = run(changed)
        if outcome.status == "returned" and not any(same_failure(failure, each) for each in verdict.discrepancies):
            return name
    return "unknown" if not backend.spec.options else "compiled" if backend.traits.wraps else backend.spec.options[-1]


def _meets_subnormals(case: Case, failure: Discrepancy) -> bool:
    arrays = [(case.dtype_of(view), case.read(view)) for view in case.views]
    arrays += [(failure.dtype, np.array(complex(failure.want)))] if failure.dtype in FORMATS else []
    parts = ((dtype, part) for dtype, values in arrays if dtype in FORMATS for part in (values.real, values.imag))
    return any(((part != 0) & (abs(part) < FORMATS[dtype].normal)).any() for dtype, part in parts)


def _experiments(case: Case, failure: Discrepancy) -> Iterator[tuple[str, Case]]:
    """Each changes one thing, and names the cause if the failure then goes away."""
    scalars = [view for view in case.inputs if not view.shape]
    if scalars and len(scalars) < len(case.inputs) and is_elementwise(case):
        shape = next(view.shape for view in case.inputs if view.shape)
        dtype = failure.dtype if failure.dtype in FORMATS else case.dtype
        arrays = {view: Data(dtype, np.broadcast_to(cast(case.read(view), dtype), (1, *shape))) for view in scalars}
        yield "scalar-path", substitute(as_function(case), arrays)
    if is_elementwise(case) and case.elements > 1 and failure.kind in WRONG_VALUE:
        yield "position", one_element(case, failure.index)
    lost = failure.kind in ("overflow", "special-value") or failure.got in ("0.0", "-0.0")
    if lost and failure.trigger != "special" and case.dtype in (*HALVES, "float32"):
        yield "intermediate-overflow", retyped(case, case.dtype, "float64")


def answer(backend: Backend, case: Case, failure: Discrepancy, examined: Examined) -> Answer:
    outcome, verdict = examined
    found = min(verdict.discrepancies, key=lambda each: bool(each.policy), default=None)
    name, version = backend.label if backend.spec.python is None else backend.name, backend.traits.version
    overflow = failure.kind == "overflow"
    if outcome.status != "returned":
        refused = "raises" if overflow and outcome.status == "raised" else ""
        return Answer(name, version, outcome.message, "wrong" if found else "skipped", refused)
    gave, remark = _shown(outcome, failure), _overflow_policy(case, outcome, failure) if overflow else ""
    if found:
        return Answer(name, version, gave, "policy" if found.policy else "wrong", found.policy or remark)
    return Answer(name, version, gave, "right" if verdict.values or not verdict.undefined else "undefined", remark)


def _shown(outcome: Outcome, failure: Discrepancy) -> str:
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
    return "infinity" if np.isinf(values[place]) else ""
