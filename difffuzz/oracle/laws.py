"""A result that is not unique is judged by its laws. Each law's value is one more output, with a ball of its own."""

from dataclasses import replace

import numpy as np

from difffuzz.case.batching import unbatched, unbatched_outcome
from difffuzz.case.dtypes import COMPLEX, FORMATS, PARTS, Array, cast
from difffuzz.case.model import Case, Data, Outcome, View
from difffuzz.case.operator import Law
from difffuzz.operators.evaluate import laws_of
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy

OPERANDS = "xyz"


def law_of(case: Case, failure: Discrepancy) -> Law | None:
    """Return the law that a failure breaks, or None if a result itself is wrong."""
    number = failure.output - len(case.call.operator.results)
    return laws_of(case)[number] if failure.kind in WRONG_VALUE and 0 <= number < len(laws_of(case)) else None


def source_of(law: Law, case: Case) -> str:
    """Return a law's expression, with the call's parameters written in."""
    return law.source.format(**{name: repr(value) for name, value in case.call.params.items()})


def with_laws(case: Case, outcome: Outcome) -> Outcome:
    """Add the value of each law to the outputs. The results must have the right shapes."""
    laws = laws_of(case)
    if not laws or len(outcome.outputs) != len(case.call.operator.results):
        return outcome
    inner, lengths = unbatched(case)
    members = unbatched_outcome(outcome, lengths)
    assert members
    scopes = [_scope(inner, row, members, number) for number, row in enumerate(members.rows)]
    more = []
    for law in laws:
        with np.errstate(all="ignore"):
            values = np.array([eval(source_of(law, case), scope) for scope in scopes])
        dtype = _dtype(values, case.dtype)
        more.append(Data(dtype, cast(values, dtype).reshape(len(outcome.rows), *lengths, *values.shape[1:])))
    return replace(outcome, outputs=(*outcome.outputs, *more))


def _scope(case: Case, row: int, outcome: Outcome, number: int) -> dict[str, object]:
    """Return the names that a law may use: one row's operands and results."""
    arrays = {name: case.read(arg)[row] for name, arg in zip(OPERANDS, case.call.args) if isinstance(arg, View)}
    arrays |= {name: values[number] for name, (_, values) in zip(case.call.operator.results, outcome.outputs)}
    return {"np": np, **{name: _widened(np.asarray(values)) for name, values in arrays.items()}}


def _widened(values: Array) -> Array:
    return values.astype(np.promote_types(values.dtype, np.longdouble)) if values.dtype.kind in "fc" else values


def _dtype(values: Array, operands: str) -> str:
    if values.dtype.kind == "c":
        return operands if operands in COMPLEX else "complex128"
    if values.dtype.kind == "f":
        return PARTS.get(operands, operands) if operands in FORMATS else "float64"
    return str(values.dtype.name)
