"""Judges a catalogue case against the exact reference, and by what only a second call can show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.pool import Pool
from difffuzz.case.dtypes import FORMATS, HALVES
from difffuzz.case.edit import as_function, contiguous, one_element
from difffuzz.case.model import Case, Outcome
from difffuzz.case.operator import first_choice
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate
from difffuzz.oracle import consistency
from difffuzz.oracle.bounds import radii_of
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.discrepancy import USABLE_PROCESS, WRONG_VALUE, Discrepancy, raised
from difffuzz.oracle.judge import judge, leaves_a_dtype_open
from difffuzz.oracle.refusals import has_slipped, is_a_refusal, is_the_users_own
from difffuzz.subjects.catalogue.control import control
from difffuzz.triage.lab import Examined, Lab

AUTOCAST_TAKES = ("float32", "float16", "bfloat16")
AUTOCAST_GIVES = ("bfloat16", "float32", "complex64")
# No code raises these to refuse a call. In a user's own, they are a failure even if every form of the call has them.
SLIPS = ("IndexError", "KeyError", "NameError", "UnboundLocalError", "ZeroDivisionError")
YOUNG = 4  # A worker that has made no more calls than this may not have made one that worked.


def judge_quickly(
    lab: Lab, backend: Backend, references: References, outcome: Outcome, settled: Masks | None = None
) -> Examined:
    """Hold an outcome against the reference. `settled` marks the elements that have been judged already."""
    recognise, policies = lab.known.recogniser(backend), lab.policies_for(backend, references.case)
    return Examined(outcome, judge(references, outcome, backend.name, policies, settled, recognise))


def judge_closely(lab: Lab, backend: Backend, references: References, outcome: Outcome) -> Examined:
    """Also check an outcome of one row for consistency with the same call in another form."""
    case, examined = references.case, judge_quickly(lab, backend, references, outcome)
    failures = examined.verdict.discrepancies
    if not failures and (inconsistent := inconsistency(lab, backend, case, outcome)):
        failures.append(inconsistent)
    if needs_the_plain_dtype(backend, references, examined):
        failures += changed_dtypes(backend, case, outcome, without_options(lab, backend, case, outcome.rows[0]))
    comparable = examined.verdict.cases and all(each.kind in WRONG_VALUE for each in failures)
    if comparable and consistency.can_be_checked(case) and not backend.traits.specializes:
        failures.extend(_against_a_long_array(backend, references, outcome))
    return examined


def _against_a_long_array(backend: Backend, references: References, outcome: Outcome) -> Iterator[Discrepancy]:
    case = references.case
    radii = [radii_of(each) for each in Comparison(references, outcome).expected()]
    if any(consistency.left_open(case, each).any() for each in radii):
        (long,) = backend.run(consistency.in_whole_vectors(case))
        for output, ((_, values), each) in enumerate(zip(long.outputs, radii)):
            other = values[:, : each.size].reshape(each.shape)
            yield from consistency.disagreements(case, outcome, output, other, each)


def inconsistency(pool: Pool, backend: Backend, case: Case, outcome: Outcome) -> Discrepancy | None:
    """Return an error or a dtype as a failure, if it changes with layout, size, call form or device."""
    row = outcome.rows[0]
    slipped = has_slipped(backend, case, outcome)
    failed = slipped or (outcome.status == "raised" and not is_a_refusal(backend, case, outcome.message))
    mixed = len({case.dtype_of(view) for view in case.inputs}) > 1 or case.dtype not in FORMATS
    varied = case.strided or case.call.form != "function"
    if not failed and not (outcome.status == "returned" and mixed and varied and not case.call.destination):
        return None
    if failed and not outcome.uncompiled and _has_poisoned(backend, case.take([row])):
        return raised(case, outcome, USABLE_PROCESS, poisons=True)
    if failed and "LinAlgError" in outcome.message:  # Whether a matrix is singular may rest on a rounding.
        return raised(case, outcome) if _is_decided(case.take([row])) else None
    never_refuses = failed and is_the_users_own(backend, case) and outcome.message.startswith(SLIPS)
    if (never_refuses or (slipped and _is_a_call_on_arrays(case))) and _is_defined(case.take([row])):
        return raised(case, outcome)
    plain_call = contiguous(as_function(replace(case.take([row]), threads=1)))
    # Integer errors depend on values, which a smaller case would lose.
    has_integers = case.dtype not in FORMATS or any(call.params.get("dtype") for call in case.calls)
    if failed and case.elementwise and not has_integers and min(view.size for view in case.inputs):
        plain_call = one_element(plain_call, None)
    (plain,) = (_must_match(pool, backend, plain_call) if failed else backend).run(plain_call)
    if plain.status != "returned":
        return None
    dtype = plain.outputs[0].dtype
    if failed:
        fits = not case.call.destination or case.dtype_of(case.call.destination) == dtype
        return Discrepancy("error", row=row, dtype=dtype, got=outcome.message, want="a result") if fits else None
    got = outcome.outputs[0].dtype
    return Discrepancy("dtype", row=row, dtype=got, got=got, want=dtype) if got != dtype else None


def _must_match(pool: Pool, backend: Backend, case: Case) -> Backend:
    """Return the plainest backend of whose calls this one must take this kind.

    A device may lack any dtype but an operator's everyday one, and any mix of dtypes, whatever words it says that in.
    It does if it raises on plain values too.
    """
    dtypes = {case.dtype_of(view) for view in case.inputs if not view.scalar and case.dtype_of(view) in FORMATS}
    is_everyday = case.dtype == first_choice(case.call.operator) and dtypes <= {case.dtype}
    device = backend.base.device
    may_lack_it = device and not is_everyday and backend.run(control(case))[0].status != "returned"
    specs = [each for each in backend.plainer if not may_lack_it or each.device == device]
    return next(pool.running(specs), backend)


def needs_the_plain_dtype(backend: Backend, references: References, examined: Examined) -> bool:
    """Say whether only the framework without its options, such as a compiler or a device, can tell the right dtype."""
    outcome, verdict = examined
    if not (backend.base.built_in and backend.plainer and outcome.status == "returned"):
        return False
    if any(each.kind in ("dtype", "shape") for each in verdict.discrepancies):
        return False
    return leaves_a_dtype_open(references, outcome)


def without_options(pool: Pool, backend: Backend, case: Case, row: int) -> Outcome:
    """Run one row on the backend's framework with no options: eagerly, and on the CPU."""
    (outcome,) = pool.get(backend.plainer[0]).run(replace(case.take([row]), earlier=()))
    return outcome


def changed_dtypes(backend: Backend, case: Case, outcome: Outcome, plain: Outcome) -> list[Discrepancy]:
    """Return a failure for each output whose dtype is not that of the `plain` outcome, or one that autocast picks."""
    is_eligible = any(case.dtype_of(view) in AUTOCAST_TAKES for view in case.inputs)
    autocasts = is_eligible and "autocast" in backend.base.options
    saves_statistics = "statistics" in case.call.operator.results  # A GPU keeps them in the dtype in which it sums.
    return [
        Discrepancy("dtype", row=outcome.rows[0], output=output, dtype=got, got=got, want=want)
        for output, ((got, _), (want, _)) in enumerate(zip(outcome.outputs, plain.outputs))
        if got != want and not (autocasts and want in FORMATS and got in AUTOCAST_GIVES)
        if not (saves_statistics and output and got == "float32" and want in HALVES)
    ]


def without_blame_if_undefined(backend: Backend, case: Case, examined: Examined) -> Examined:
    """Count an exception as a skip if its call has no answer, as nanargmin of only NaNs has none."""
    outcome, verdict = examined
    if outcome.status != "raised" or verdict.discrepancies or is_a_refusal(backend, case, outcome.message):
        return examined
    is_defined = any(_is_defined(case.take([row])) for row in outcome.rows)
    return examined if is_defined else Examined(replace(outcome, status="skipped"), verdict)


def _is_a_call_on_arrays(case: Case) -> bool:
    """Say whether a case asks for nothing that code written for arrays may lack: a number, a form or a derivative."""
    return case.call.form == "function" and not case.nest and not any(view.scalar for view in case.inputs)


def _is_decided(case: Case) -> bool:
    """Say whether the reference bounds all of the last output, which is a law where results are not unique."""
    try:
        last = evaluate(case, Reading(call_dtypes(case)[-1][0]))[-1]
    except InvalidCall:
        return False
    return bool(last.mid.size and np.isfinite(last.rad).all())


def _is_defined(case: Case) -> bool:
    """Say whether a call has an answer in every element, unlike an index out of its axis or an integer over zero."""
    if len(case.calls) > 1:  # A later call may drop what an earlier one left undefined.
        case = replace(case, transforms=(), returns=tuple(range(len(case.calls) - 1)))
    try:
        outputs = evaluate(case, Reading(call_dtypes(case)[-1][0]))
    except InvalidCall:
        return False
    return all(each.mid.size and (each.undefined is None or not each.undefined.any()) for each in outputs)


def _has_poisoned(backend: Backend, case: Case) -> bool:
    """Say whether an error has broken a young worker. An older one tells by repeating a call that has worked."""
    if backend.calls - backend.calls_of_past_workers > YOUNG or not all(view.size for view in case.views):
        return False
    plain = one_element(control(case), None) if case.elementwise else control(case)
    if backend.run(plain)[0].status == "returned":
        return False
    backend.refresh()
    return backend.run(plain)[0].status == "returned"
