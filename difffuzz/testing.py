"""difffuzz from pytest."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from difffuzz.campaign.check import case_of, check_case, project, shared_lab, specs_of
from difffuzz.campaign.replay import replay
from difffuzz.case.dtypes import ALL, FORMATS, cast
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.notation import notation
from difffuzz.case.text import number
from difffuzz.config.selection import Focus
from difffuzz.errors import InputError
from difffuzz.exact.precise import MOST_TERMS
from difffuzz.findings.entry import Entry
from difffuzz.operators.operands import assemble, explaining
from difffuzz.oracle.classify import LARGEST_IMPRECISION
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import Verdict
from difffuzz.oracle.judge import judge
from difffuzz.oracle.likeness import likeness
from difffuzz.reports.call import check_text
from difffuzz.reports.finding import explain, measure, reference_text, table

NOT_GIVEN: Any = object()  # None is what a function gives that has forgotten its `return`.


def assert_correct(
    op: str, /, *operands: Any, got: Any = NOT_GIVEN, backends: Sequence[str] = (), **params: Any
) -> None:
    """Fail with difffuzz's verdict unless `op(*operands, **params)` comes out right.

    With `got`, that result of your own is judged. Otherwise the call runs on the backends, as in `check`, and known
    upstream bugs and documented policies pass. Elements that cannot be judged give a warning. They fail if they have
    no bound at all, and hold a number that is neither the answer nor what an overflow or underflow leaves.
    """
    __tracebackhide__ = True
    if got is NOT_GIVEN:
        result = check_case(case_of(op, operands, **params), specs_of(backends), always_precise=False)
        if not result.outputs or any(finding.status == "open" for finding in result.findings):
            trouble = "is wrong" if result.findings else "ran on no backend"
            raise AssertionError(f"{op} {trouble}\n\n{check_text(result)}")
        undecided, undefined = result.undecided, result.undefined
    else:
        case = assemble(op, list(operands), params, None, shared_lab().catalogue)
        outcome = Outcome(
            (0,), "returned", outputs=tuple(map(_data, got if isinstance(got, tuple) and got else (got,)))
        )
        verdict = _verdict_on(case, outcome)
        undecided, undefined = verdict.undecided, verdict.undefined
    if undecided or undefined:
        warnings.warn(f"{op}: {undecided} undecided and {undefined} undefined elements were not judged", stacklevel=2)


def _verdict_on(case: Case, outcome: Outcome) -> Verdict:
    """Judge a user's own result, and raise AssertionError if it is wrong."""
    __tracebackhide__ = True
    references, policies = References(case), shared_lab().policies
    with explaining(case), np.errstate(all="ignore"):
        Comparison(references, outcome).expected()
    verdict = judge(references, outcome, "got", policies)
    if verdict.discrepancies and case.elements <= MOST_TERMS:
        verdict = judge(references := References(case, precise=True), outcome, "got", policies)
    comparison = Comparison(references, outcome)
    if failure := next((each for each in verdict.discrepancies if not each.policy), None):
        remark = ": ".join(filter(None, ["wrong", likeness(comparison, failure)]))
        rows = [("reference", *reference_text(failure)), ("got", failure.got, remark)]
        raise AssertionError(_failure_text(case, failure.kind, rows, measure(failure)))
    if verdict.undecided and (odd := _unaccounted_for(comparison)):
        why = "Some order of the steps leaves the dtype's range, so there is no bound. But this is not the answer."
        raise AssertionError(_failure_text(case, "undecided", odd, why))
    return verdict


def _failure_text(case: Case, kind: str, rows: Sequence[Sequence[str]], note: str) -> str:
    return f"{case.op} · {case.dtype} · {kind}\n\n  {notation(case)}\n{table(rows, indent='  ')}\n  {note}"


def _unaccounted_for(c: Comparison) -> list[tuple[str, ...]]:
    """Return rows that show the first element which has no bound, and holds an ordinary number far from the answer."""
    for (dtype, got), expected in zip(c.outcome.outputs, c.expected()):
        with np.errstate(all="ignore"):
            far = ~(np.abs(got - expected.mid) <= np.abs(expected.mid) * LARGEST_IMPRECISION)
            odd = far & np.isinf(expected.rad) & np.isfinite(got) & (got != 0) & (dtype in FORMATS)
        if (odd := odd if expected.undefined is None else odd & ~expected.undefined).any():
            want = number(cast(expected.mid[odd][0], dtype), dtype)
            return [("reference", want), ("got", number(got[odd][0], dtype))]
    return []


def _data(got: Any) -> Data:
    if np.ma.is_masked(got):
        raise InputError("`got` is a masked array, and its mask would be ignored")
    array = np.asarray(got)
    if array.dtype.name not in ALL:
        raise InputError(f"`got` must be a numeric array, not {type(got).__name__}")
    return Data(array.dtype.name, np.array(cast(array, array.dtype.name))[None])


class StillThere(AssertionError):
    """An entry's failure is as it was saved."""


def corpus_tests(folder: str | Path | None = None, backends: Sequence[str] = ()) -> Callable[..., None]:
    """Make a test for each entry: write `test_corpus = difffuzz.corpus_tests("corpus")` in a test file.

    An open entry fails unless it replays as fixed. An accepted one is an expected failure, unless it has changed.
    """
    import pytest

    corpus = project().open_corpus(None if folder is None else Path(folder), shared_lab().catalogue)
    if not corpus.folder.is_dir():
        raise InputError(f"there is no corpus at {corpus.folder}")
    cases = [pytest.param(message, id="damaged") for message in corpus.damaged]
    for entry in corpus.entries.values():
        reason = entry.note or entry.cause
        expected = pytest.mark.xfail(entry.status != "open", reason=reason, raises=StillThere, strict=False)
        cases.append(pytest.param(entry, id=entry.id, marks=expected))

    @pytest.mark.parametrize("entry", cases)
    def test_entry(entry: Entry | str) -> None:
        __tracebackhide__ = True
        if isinstance(entry, str):
            pytest.fail(entry)
        asked = project().specs(tuple(backends)) if backends else ()
        results = list(replay(shared_lab(), [entry], asked, project().specs(), Focus()))
        for each in results:
            is_open_again = each.entry.status != entry.status  # It was to be fixed in this version.
            if each.result == "changed" or each.damaged or is_open_again:
                pytest.fail(f"{each.backend}: {each.detail}\n\n{explain(entry, project().policies)}")
        if failing := [each.backend for each in results if each.result == "reproduces"]:
            raise StillThere(explain(replace(entry, backend=", ".join(failing)), project().policies))
        if all(each.result == "skipped" for each in results):
            if entry.status == "open":
                pytest.fail(f"this open entry could not be replayed: {results[0].detail}")
            pytest.skip(results[0].detail)

    return test_entry
