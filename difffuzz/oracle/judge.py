"""The verdict on one outcome."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import unbatched_outcome
from difffuzz.case.dtypes import COMPLEX, FORMATS, HALVES, INTEGERS, PARTS, Array, cast, holds
from difffuzz.case.edit import with_values
from difffuzz.case.model import Outcome, Shape, View
from difffuzz.case.text import number
from difffuzz.exact.ball import ZERO
from difffuzz.operators.evaluate import call_dtypes, flushed
from difffuzz.oracle import summation_orders
from difffuzz.oracle.classify import case_trigger, classify
from difffuzz.oracle.comparison import Comparison, Masks, References, any_of
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy, Verdict, ended_badly
from difffuzz.oracle.policies.record import Policy
from difffuzz.oracle.regions import Region

FLUSHES = "subnormals-flushed"
GLANCE = 8  # Most cases show within so many elements that they are telling.


def judge(
    references: References,
    outcome: Outcome,
    backend: str,
    policies: Sequence[Policy],
    settled: Masks | None = None,
    regions: Sequence[Region] = (),
) -> Verdict:
    """A call that raised or was skipped is not judged here. `settled` elements were, in a twin with the same bits."""
    case, first = references.case, outcome.rows[0]
    if outcome.status != "returned":
        trigger = case_trigger(case, first) if outcome.status in FATAL else "ordinary"
        return Verdict([*filter(None, [ended_badly(case, outcome, trigger)])])
    if "vmap" in case.nest:
        members, lengths = references.of_members
        if inner := unbatched_outcome(outcome, lengths):
            return _rebatched(judge(members, inner, backend, policies, None, regions), outcome, lengths)
    with np.errstate(all="ignore"):
        comparison = Comparison(references, outcome)
        policies = [each for each in policies if each.applies(backend, case.op)]
        verdict = Verdict(list(_stray_writes(comparison)), cases=len(outcome.rows))
        mismatch = _wrong_dtype(comparison, policies)
        verdict.discrepancies += filter(None, [mismatch])
        if mismatch and not (mismatch.policy and (mismatch.dtype in FORMATS or mismatch.want == "bool")):
            return verdict
        if mismatch := _wrong_shape(comparison):
            verdict.discrepancies.append(replace(mismatch, policy=_flushing_resizes(comparison, policies)))
        else:
            _judge_values(comparison, policies, verdict, settled, regions if case.elementwise else ())
            _count(comparison, verdict)
    return verdict


def _rebatched(verdict: Verdict, outcome: Outcome, lengths: Shape) -> Verdict:
    """From the verdict on the members of the batches."""
    count = math.prod(lengths)

    def in_its_batch(failure: Discrepancy) -> Discrepancy:
        if failure.kind == "memory":
            return failure
        row, member = divmod(failure.row, count)
        if failure.kind == "shape":
            got, want = (
                str([(*lengths, *shape) for shape in ast.literal_eval(each)]) for each in (failure.got, failure.want)
            )
            return replace(failure, row=row, got=got, want=want)
        place = map(int, np.unravel_index(member, lengths)) if failure.kind in WRONG_VALUE else ()
        return replace(failure, row=row, index=(*place, *failure.index))

    found = [*map(in_its_batch, verdict.discrepancies)]
    return replace(verdict, discrepancies=found, cases=len(outcome.rows), nontrivial=-(-verdict.nontrivial // count))


def _stray_writes(c: Comparison) -> Iterator[Discrepancy]:
    for row, buffer, position, before, after, _ in c.outcome.side_effects[:1]:
        dtype = "float64" if isinstance(before, float) else "int64" if isinstance(before, int) else "complex128"
        got, want = number(after, dtype), number(before, dtype)
        yield Discrepancy("memory", row=row, output=buffer, index=(position,), dtype=dtype, got=got, want=want)


def _wrong_dtype(c: Comparison, policies: Sequence[Policy]) -> Discrepancy | None:
    for output, (got, _) in enumerate(c.outcome.outputs[: len(c.shapes())]):
        want = _required_later(c, output) if output else _required_dtype(c)
        if want not in (None, got) and got not in {"a float": FORMATS, "an index": INTEGERS}.get(want, ()):
            excuse = next((p.name for p in policies if p.dtype and not output and any_of(p.predicts(c))), "")
            return Discrepancy("dtype", "ordinary", excuse, c.outcome.rows[0], output, dtype=got, got=got, want=want)
    return None


def _required_later(c: Comparison, output: int) -> str:
    """A gradient has its variable's dtype. Other results have the first one's, or may be wider beside a half type."""
    case, first, got = c.case, c.outcome.outputs[0].dtype, c.outcome.outputs[output].dtype
    if case.gradient:
        return case.dtype_of(case.variables[output % len(case.variables)])
    if case.outputs[1:]:
        ref = case.outputs[output]
        return case.dtype_of(ref) if isinstance(ref, View) else call_dtypes(case)[ref][1]
    if c.expected()[output].mid.dtype.kind not in "fc":
        return first if first == got == "bool" else "an index"
    if first in FORMATS and (first in COMPLEX) != (c.expected()[output].mid.dtype.kind == "c"):
        return PARTS.get(first) or next((whole for whole, part in PARTS.items() if part == first), got)
    return got if c.operator.mixed_precision and got in FORMATS and holds(got, first) and first in HALVES else first


def _required_dtype(c: Comparison) -> str | None:
    """What every framework's rule says, or where they differ, this framework's own."""
    case, op = c.case, c.operator
    if case.gradient:
        return case.dtype_of(case.variables[0])
    if case.call.destination:
        return case.dtype_of(case.call.destination)
    if op.result in ("bool", "index"):
        return "bool" if op.result == "bool" else "an index"
    if c.promoted not in (None, "bool") and op.result == "same" and op.elementwise:
        return c.promoted
    unpromoted = [arg for position, arg in enumerate(case.call.args) if position in op.unpromoted]
    operands = [view for view in case.inputs if view not in unpromoted]
    if {view.scalar for view in operands} == {"python"} and c.outcome.outputs[0].dtype in HALVES and not op.creates:
        return "float64"  # Python numbers alone are doubles, or singles by a framework's default, but never halves.
    dtypes = {case.dtype_of(view) for view in operands}
    agreed = len(dtypes) == 1 and not any(view.scalar for view in case.inputs) and dtypes <= set(FORMATS)
    agreed = agreed and all(result in FORMATS for _, result in call_dtypes(case)[:-1])
    if (agreed and op.result_dtype(case.dtype, {})) or case.call.params.get("dtype"):
        return call_dtypes(case)[-1][1]
    mixed_with_floats = op.elementwise and len(case.calls) == 1 and not dtypes.isdisjoint(FORMATS)
    return "a float" if op.result in ("float", "real") or mixed_with_floats else None


def _wrong_shape(c: Comparison) -> Discrepancy | None:
    got, want = [values.shape[1:] for _, values in c.outcome.outputs], [each.mid.shape[1:] for each in c.expected()]
    if got == want:
        return None
    dtype = c.outcome.outputs[0].dtype
    if c.laws and got[: -c.laws] == c.shapes():
        raise AssertionError(f"the laws of {c.case.op} give the shapes {got}, and its reference {want}")
    return Discrepancy("shape", row=c.outcome.rows[0], dtype=dtype, got=str(got), want=str(c.shapes()))


def _flushing_resizes(c: Comparison, policies: Sequence[Policy]) -> str:
    """Where values set the shape, a library that takes subnormals for zero has other shapes, and is held to those."""
    if not c.operator.ragged or FLUSHES not in (each.name for each in policies):
        return ""
    case = c.case
    for view in case.inputs:
        case = with_values(case, view, flushed(case.read(view), case.dtype_of(view)))
    return "" if _wrong_shape(Comparison(References(case), c.outcome)) else FLUSHES


def _judge_values(
    c: Comparison, policies: Sequence[Policy], verdict: Verdict, settled: Masks | None, regions: Sequence[Region]
) -> None:
    wrong = departing = [mask & ~same for mask, same in zip(c.wrong, settled)] if settled else c.wrong
    if not any_of(wrong):
        verdict.excused = wrong
        return
    parts = {}
    for policy in policies:
        if not policy.dtype and any_of(wrong):
            parts[policy.name] = [mask & predicted for mask, predicted in zip(wrong, policy.predicts(c))]
            wrong = [mask & ~excused for mask, excused in zip(wrong, parts[policy.name])]
    verdict.excused = [before & ~after for before, after in zip(departing, wrong)]
    verdict.wrong = sum(int(np.count_nonzero(mask)) for mask in wrong)
    for name, masks in {"": wrong, **parts}.items():
        for output, mask in enumerate(masks):
            verdict.discrepancies += classify(c, output, mask, name, regions) if mask.any() else ()


def _unjudged_elements(c: Comparison) -> Masks:
    """Those with no bound. A bound that is wider than the answer is none, unless the result is that very answer."""
    masks = []
    results = len(c.outcome.outputs) - c.laws
    for (dtype, got), expected in zip(c.outcome.outputs, c.sharpened()):
        masks.append(np.False_ if expected.rad is ZERO else ~np.isfinite(expected.rad))
        if (
            expected.rad is not ZERO
            and dtype in FORMATS
            and got.size
            and not c.case.elementwise
            and len(masks) <= results
        ):
            masks[-1] |= summation_orders.too_wide(expected) & (got != cast(expected.mid, dtype))
    if c.laws:  # In a row whose laws are all decided, they have judged every element of the results.
        lawless = np.zeros(len(c.outcome.rows), bool)
        for mask in masks[results:]:
            lawless |= np.any(mask, tuple(range(1, mask.ndim)))
        masks[:results] = [
            mask & lawless.reshape(-1, *(1,) * (got.ndim - 1)) for mask, got in zip(masks[:results], c.got)
        ]
    return masks


def _count(c: Comparison, verdict: Verdict) -> None:
    telling = np.zeros(verdict.cases, bool)
    for expected, left_open in zip(c.sharpened(), _unjudged_elements(c)):
        mid, rad = expected.mid, expected.rad
        unjudged = int(np.count_nonzero(left_open))
        undefined = 0 if expected.undefined is None else int(np.count_nonzero(expected.undefined))
        verdict.values += mid.size - unjudged
        verdict.undefined += undefined
        verdict.undecided += max(unjudged - undefined, 0)
        rows, radii = (
            mid.reshape(verdict.cases, mid[0, ...].size),
            rad if rad is ZERO else rad.reshape(verdict.cases, -1 if mid.size else 0),
        )
        for columns in slice(GLANCE), slice(GLANCE, None):
            if (unsure := np.flatnonzero(~telling)).size:
                part = rad if rad is ZERO else radii[unsure, columns]
                telling[unsure] = _is_telling(rows[unsure, columns], part).any(1)
    verdict.nontrivial = int(telling.sum())


def _is_telling(mid: Array, rad: Array) -> Array:
    if mid.dtype.kind not in "fc":
        return (mid != 0) & (rad == 0)
    size = np.abs(mid)
    return (size > rad) & (size < np.inf)
