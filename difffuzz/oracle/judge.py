"""The verdict on one outcome."""

import ast
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import unbatched_outcome
from difffuzz.case.dtypes import COMPLEX, FORMATS, HALVES, INTEGERS, PARTS, Array, cast, holds
from difffuzz.case.edit import map_values
from difffuzz.case.model import Data, Outcome, Shape, View
from difffuzz.case.text import number
from difffuzz.exact.ball import ZERO
from difffuzz.operators.evaluate import call_dtypes, flushed
from difffuzz.oracle import summation_orders
from difffuzz.oracle.classify import case_trigger, classify
from difffuzz.oracle.comparison import Comparison, Masks, References, any_of
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy, Verdict, ended_badly
from difffuzz.oracle.elements import Recogniser
from difffuzz.oracle.policies.record import Policy
from difffuzz.oracle.regression import as_in_the_baseline

FLUSHES = "subnormals-flushed"
KINDS_OF_DTYPE: dict[str, Collection[str]] = {"a float": FORMATS, "an index": INTEGERS}
WRONG_ALIASES = {
    "aliases-input": "its result shares memory with an input, and eagerly does not",
    "copies-input": "its result is a copy, and eagerly shares memory with an input",
}
FIRST_FEW = 8  # Most cases show within so many elements that they are nontrivial.


def judge(
    references: References,
    outcome: Outcome,
    backend: str,
    policies: Sequence[Policy],
    settled: Masks | None = None,
    recognise: Recogniser | None = None,
) -> Verdict:
    """Judge an outcome against the exact reference. A call that raised or was skipped is not judged here.

    `settled` marks the elements that have been judged already, in a plain call that gave the same bits. `recognise`
    tells the wrong elements of known bugs from the others, so that a worse one of those hides none of these.
    """
    case, first = references.case, outcome.rows[0]
    if outcome.status != "returned":
        trigger = case_trigger(case, first) if outcome.status in FATAL else "ordinary"
        return Verdict([*filter(None, [ended_badly(case, outcome, trigger)])])
    if "vmap" in case.nest:
        members, lengths = references.of_members
        if inner := unbatched_outcome(outcome, lengths):
            return _rebatched(judge(members, inner, backend, policies, None, recognise), outcome, lengths)
    with np.errstate(all="ignore"):
        comparison = Comparison(references, outcome)
        policies = [each for each in policies if each.applies(backend, comparison)]
        verdict = Verdict(list(stray_writes(outcome)))
        if mismatch := _wrong_dtype(comparison, policies):
            if narrowed := _in_the_right_dtype(outcome, mismatch):
                verdict = judge(references, narrowed, backend, policies, None, recognise)
                return replace(verdict, discrepancies=[mismatch, *verdict.discrepancies])
            verdict.discrepancies.append(mismatch)
            if not _has_values_to_judge(mismatch):  # A policy says all that there is to say of such a result.
                return replace(verdict, cases=len(outcome.rows) if mismatch.policy else 0)
        if mismatch := _wrong_shape(comparison):
            verdict.discrepancies.append(replace(mismatch, policy=_excuse_for_the_shape(comparison, policies)))
        else:
            verdict.cases = len(outcome.rows)
            _judge_values(comparison, policies, verdict, settled, recognise)
            _count(comparison, verdict)
    return verdict


def _in_the_right_dtype(outcome: Outcome, mismatch: Discrepancy) -> Outcome | None:
    """Convert a result that is only too wide, so that its values need be no more precise than was asked for."""
    got, want, outputs = mismatch.got, mismatch.want, list(outcome.outputs)
    if mismatch.policy or not (_are_of_one_kind(got, want) and holds(got, want)):
        return None
    outputs[mismatch.output] = Data(want, cast(outputs[mismatch.output].values, want))
    return replace(outcome, outputs=tuple(outputs))


def _has_values_to_judge(mismatch: Discrepancy) -> bool:
    """Say whether a result can be judged in the wrong dtype that it has."""
    if mismatch.policy:
        return mismatch.got in FORMATS or mismatch.want == "bool"
    return mismatch.got in FORMATS and _are_of_one_kind(mismatch.got, mismatch.want)


def _are_of_one_kind(first: str, second: str) -> bool:
    return any(first in kind and second in kind for kind in (COMPLEX, FORMATS.keys() - COMPLEX, INTEGERS))


def _rebatched(verdict: Verdict, outcome: Outcome, lengths: Shape) -> Verdict:
    """Turn the verdict on the members of the batches into one on the batches."""
    count = math.prod(lengths)

    def batched_shapes(text: str) -> str:
        return str([(*lengths, *shape) for shape in ast.literal_eval(text)])

    def in_its_batch(failure: Discrepancy) -> Discrepancy:
        if failure.kind == "memory":
            return failure
        row, member = divmod(failure.row, count)
        if failure.kind == "shape":
            return replace(failure, row=row, got=batched_shapes(failure.got), want=batched_shapes(failure.want))
        place = map(int, np.unravel_index(member, lengths)) if failure.kind in WRONG_VALUE else ()
        return replace(failure, row=row, index=(*place, *failure.index))

    found, cases = [*map(in_its_batch, verdict.discrepancies)], verdict.cases // count
    batched = replace(verdict, discrepancies=found, cases=cases)
    if verdict.by_row is not None:
        _, values, nontrivial, undecided, undefined = verdict.by_row.reshape(-1, len(outcome.rows), count).sum(2)
        batched.count_rows(values, nontrivial > 0, undecided, undefined)
    return batched


def stray_writes(outcome: Outcome) -> Iterator[Discrepancy]:
    """Yield the failure of an outcome's first stray write or wrong alias, if it has one."""
    for row, buffer, position, before, after, name in outcome.side_effects[:1]:
        if name in WRONG_ALIASES:
            yield Discrepancy(
                "memory", row=row, output=buffer, index=(position,), got=WRONG_ALIASES[name], side_effect=name
            )
            return
        dtype = "float64" if isinstance(before, float) else "int64" if isinstance(before, int) else "complex128"
        got, want = number(after, dtype), number(before, dtype)
        yield Discrepancy("memory", row=row, output=buffer, index=(position,), dtype=dtype, got=got, want=want)


def _wrong_shape(comparison: Comparison) -> Discrepancy | None:
    got = [values.shape[1:] for _, values in comparison.outcome.outputs]
    want = [each.mid.shape[1:] for each in comparison.expected()]
    if got == want:
        return None
    results = comparison.shapes()
    if comparison.laws and got[: -comparison.laws] == results:
        raise AssertionError(f"the laws of {comparison.case.op} give the shapes {got}, and its reference {want}")
    row = comparison.outcome.rows[0]
    return Discrepancy("shape", row=row, dtype=comparison.result_dtype, got=str(got), want=str(results))


def _excuse_for_the_shape(comparison: Comparison, policies: Sequence[Policy]) -> str:
    """Name the policy of flushing subnormals, if values set the shape and flushing them gives this one."""
    if not comparison.operator.ragged or FLUSHES not in (each.name for each in policies):
        return ""
    case = map_values(comparison.case, comparison.case.inputs, flushed)
    return "" if _wrong_shape(comparison.against(case)) else FLUSHES


def _judge_values(
    comparison: Comparison,
    policies: Sequence[Policy],
    verdict: Verdict,
    settled: Masks | None,
    recognise: Recogniser | None,
) -> None:
    """Add the wrong elements to the verdict, each under the first policy that predicts it."""
    wrong = departing = _unless_settled(comparison.wrong, settled)
    if any_of(wrong) and (old := as_in_the_baseline(comparison, policies)):
        same, as_wrong = old
        verdict.unmended = sum(int(np.count_nonzero(mask & other)) for mask, other in zip(wrong, as_wrong))
        wrong = departing = _unless_settled(_unless_settled(wrong, same), as_wrong)
    if not any_of(wrong):
        verdict.excused = wrong
        return
    parts = {}
    for policy in policies:
        if not policy.dtype and any_of(wrong):
            parts[policy.name] = [mask & predicted for mask, predicted in zip(wrong, policy.predicts(comparison))]
            wrong = [mask & ~excused for mask, excused in zip(wrong, parts[policy.name])]
    verdict.excused = [before & ~after for before, after in zip(departing, wrong)]
    verdict.wrong = sum(int(np.count_nonzero(mask)) for mask in wrong)
    for name, masks in {"": wrong, **parts}.items():
        for output, mask in enumerate(masks):
            if mask.any():
                verdict.discrepancies += classify(comparison, output, mask, name, recognise)


def _unless_settled(wrong: Masks, settled: Masks | None) -> Masks:
    """Unmark the settled elements. Nothing is settled of results that laws judge, as those look at all elements."""
    return [mask & ~same for mask, same in zip(wrong, settled)] if settled and len(settled) == len(wrong) else wrong


def _unjudged_elements(comparison: Comparison) -> Masks:
    """Mark the elements with no bound. One that is wider than the answer is none, unless the result is that answer."""
    masks = []
    results = len(comparison.outcome.outputs) - comparison.laws
    for (dtype, got), expected in zip(comparison.outcome.outputs, comparison.sharpened()):
        masks.append(np.False_ if expected.rad is ZERO else ~np.isfinite(expected.rad))
        is_a_float_result = dtype in FORMATS and len(masks) <= results
        if expected.rad is not ZERO and is_a_float_result and got.size and not comparison.case.elementwise:
            masks[-1] |= summation_orders.too_wide(expected) & (got != cast(expected.mid, dtype))
    if comparison.laws:  # In a row whose laws are all decided, they have judged every element of the results.
        undecided = np.zeros(len(comparison.outcome.rows), bool)
        for mask in masks[results:]:
            undecided |= np.any(mask, tuple(range(1, mask.ndim)))
        for output, got in enumerate(comparison.got[:results]):
            masks[output] = masks[output] & undecided.reshape(-1, *(1,) * (got.ndim - 1))
    return masks


def _count(comparison: Comparison, verdict: Verdict) -> None:
    """Count for each row how many elements were judged, and whether it is nontrivial."""
    count = len(comparison.outcome.rows)
    values, undecided, undefined = np.zeros((3, count), int)
    nontrivial = np.zeros(count, bool)
    for expected, left_open in zip(comparison.sharpened(), _unjudged_elements(comparison)):
        rows = expected.mid.reshape(count, expected.mid[0, ...].size)
        values += rows.shape[1]
        if left_open.any():
            unjudged = np.broadcast_to(left_open, expected.mid.shape).reshape(rows.shape).sum(1)
            no_answer = 0 if expected.undefined is None else expected.undefined.reshape(rows.shape).sum(1)
            values, undefined = values - unjudged, undefined + no_answer
            undecided += np.maximum(unjudged - no_answer, 0)
        radii = ZERO if expected.rad is ZERO else expected.rad.reshape(rows.shape)
        for columns in slice(FIRST_FEW), slice(FIRST_FEW, None):
            if not nontrivial.all():
                part = ZERO if radii is ZERO else radii[:, columns]
                nontrivial |= _is_nontrivial(rows[:, columns], part).any(1)
    verdict.count_rows(values, nontrivial, undecided, undefined)


def _is_nontrivial(mid: Array, rad: Array) -> Array:
    if mid.dtype.kind not in "fc":
        return (mid != 0) & (rad == 0)
    size = np.abs(mid)
    return (size > rad) & (size < np.inf)


def _wrong_dtype(comparison: Comparison, policies: Sequence[Policy]) -> Discrepancy | None:
    row = comparison.outcome.rows[0]
    for output, ((got, _), want) in enumerate(zip(comparison.outcome.outputs, _required_dtypes(comparison))):
        if want not in (None, got) and got not in KINDS_OF_DTYPE.get(want, ()):
            excuse = next((p.name for p in policies if p.dtype and not output and any_of(p.predicts(comparison))), "")
            return Discrepancy("dtype", "ordinary", excuse, row, output, dtype=got, got=got, want=want)
    return None


def _required_dtypes(comparison: Comparison) -> Iterator[str | None]:
    for output in range(len(comparison.outcome.outputs[: len(comparison.shapes())])):
        yield _required_later(comparison, output) if output else _required_dtype(comparison)


def leaves_a_dtype_open(references: References, outcome: Outcome) -> bool:
    """Say whether `judge` would pass other dtypes too, as where frameworks promote in different ways."""
    if "vmap" in references.case.nest:
        members, lengths = references.of_members
        if inner := unbatched_outcome(outcome, lengths):
            return leaves_a_dtype_open(members, inner)
    comparison = Comparison(references, outcome)
    may_widen = comparison.operator.mixed_precision and len(outcome.outputs) > 1
    return may_widen or any(want is None or want in KINDS_OF_DTYPE for want in _required_dtypes(comparison))


def _required_later(comparison: Comparison, output: int) -> str:
    """Return the dtype that a later output must have.

    A gradient has its variable's dtype. Other results have the first one's, or may be wider beside a half type.
    """
    case, first, got = comparison.case, comparison.result_dtype, comparison.outcome.outputs[output].dtype
    if case.gradient:
        return case.dtype_of(case.variables[output % len(case.variables)])
    if case.outputs[1:]:
        ref = case.outputs[output]
        return case.dtype_of(ref) if isinstance(ref, View) else call_dtypes(case)[ref][1]
    kind = comparison.expected()[output].mid.dtype.kind
    if kind not in "fc":
        return first if first == got == "bool" else "an index"
    if first in FORMATS and (first in COMPLEX) != (kind == "c"):
        return PARTS.get(first) or next((whole for whole, part in PARTS.items() if part == first), got)
    is_widened = first in HALVES and got in FORMATS and holds(got, first)
    return got if is_widened and comparison.operator.mixed_precision else first


def _required_dtype(comparison: Comparison) -> str | None:
    """Return the first result's dtype by every framework's rule, or where they differ, by this one's own."""
    case, op = comparison.case, comparison.operator
    if case.gradient:
        return case.dtype_of(case.variables[0])
    if case.call.destination:
        return case.dtype_of(case.call.destination)
    if op.result in ("bool", "index"):
        return "bool" if op.result == "bool" else "an index"
    if op.result == "same" and op.elementwise and comparison.promoted != "bool" and comparison.promoted in op.takes:
        return comparison.promoted
    operands = [view for view in case.inputs if view not in case.call.unpromoted]
    creates = any(call.operator.creates for call in case.calls)
    if comparison.result_dtype in HALVES and {view.scalar for view in operands} == {"python"} and not creates:
        return "float64"  # Python numbers alone are doubles, or singles by a framework's default, but never halves.
    dtypes = {case.dtype_of(view) for view in operands}
    agreed = len(dtypes) == 1 and not any(view.scalar for view in case.inputs) and dtypes <= set(FORMATS)
    agreed = agreed and all(result in FORMATS for _, result in call_dtypes(case)[:-1])
    if (agreed and op.result_dtype(case.dtype, {})) or case.call.params.get("dtype"):
        return call_dtypes(case)[-1][1]
    mixed_with_floats = op.elementwise and len(case.calls) == 1 and not dtypes.isdisjoint(FORMATS)
    return "a float" if comparison.must_give_floats or mixed_with_floats else None
