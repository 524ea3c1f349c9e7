"""difffuzz from pytest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from difffuzz.campaign.check import check, project, shared_lab
from difffuzz.campaign.replay import replay
from difffuzz.case.dtypes import ALL, cast
from difffuzz.case.model import Data, Outcome
from difffuzz.case.notation import notation
from difffuzz.config.selection import Focus
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from difffuzz.oracle.judge import judge
from difffuzz.reports.call import check_text
from difffuzz.reports.finding import explain, measure, reference_text, table


def assert_correct(op: str, /, *operands: Any, got: Any = None, backends: Sequence[str] = (), **params: Any) -> None:
    """Fail with difffuzz's verdict unless `op(*operands, **params)` comes out right.

    With `got`, that result of your own is judged. Otherwise the call runs on the backends, as in `check`, and known
    upstream bugs and documented policies pass.
    """
    __tracebackhide__ = True
    if got is None:
        result = check(op, *operands, backends=backends, **params)
        if not result.outputs or any(finding.status == "open" for finding in result.findings):
            raise AssertionError(
                f"{op} {'is wrong' if result.findings else 'ran on no backend'}\n\n{check_text(result)}"
            )
        return
    lab = shared_lab()
    case = build_case(op, list(operands), params, catalogue=lab.catalogue)
    outcome = Outcome((0,), "returned", outputs=tuple(map(_data, got if isinstance(got, tuple) else (got,))))
    if not judge(References(case), outcome, "got", lab.policies).discrepancies:
        return
    for failure in judge(References(case, precise=True), outcome, "got", lab.policies).discrepancies:
        if not failure.policy:
            rows = table([("reference", *reference_text(failure)), ("got", failure.got, "wrong")], indent="  ")
            title = f"{case.op} · {case.dtype} · {failure.kind}"
            raise AssertionError(f"{title}\n\n  {notation(case)}\n{rows}\n  {measure(failure)}")


def _data(got: Any) -> Data:
    array = np.asarray(got)
    if array.dtype.name not in ALL:
        raise InputError(f"`got` must be a numeric array, not {type(got).__name__}")
    return Data(array.dtype.name, np.array(cast(array, array.dtype.name))[None])


class StillThere(AssertionError):
    """An entry's failure is as it was saved."""


def corpus_tests(folder: str | Path | None = None, backends: Sequence[str] = ()) -> Callable[..., None]:
    """A test for each entry: write `test_corpus = difffuzz.corpus_tests("corpus")` in a test file.

    An open entry fails while it reproduces. An accepted one is an expected failure, unless it has changed.
    """
    import pytest

    corpus = project().open_corpus(None if folder is None else Path(folder), shared_lab().catalogue)
    if not corpus.folder.is_dir():
        raise InputError(f"there is no corpus at {corpus.folder}")
    cases = [pytest.param(message, id="damaged") for message in corpus.damaged]
    for entry in corpus.entries.values():
        expected = pytest.mark.xfail(
            entry.status != "open", reason=entry.note or entry.cause, raises=StillThere, strict=False
        )
        cases.append(pytest.param(entry, id=entry.id, marks=expected))

    @pytest.mark.parametrize("entry", cases)
    def test_entry(entry: Entry | str) -> None:
        __tracebackhide__ = True
        if isinstance(entry, str):
            pytest.fail(entry)
        asked = project().specs(tuple(backends)) if backends else ()
        results = list(replay(shared_lab(), [entry], asked, project().specs(), Focus()))
        for each in results:
            if each.result == "changed" or each.damaged:
                pytest.fail(f"{each.backend}: {each.detail}\n\n{explain(entry, project().policies)}")
        if failing := [each.backend for each in results if each.result == "reproduces"]:
            raise StillThere(explain(replace(entry, backend=", ".join(failing)), project().policies))
        if all(each.result == "skipped" for each in results):
            pytest.skip(results[0].detail)

    return test_entry
