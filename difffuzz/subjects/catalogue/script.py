"""The parts of a catalogue entry's reproducer: the calls that the worker ran, their values, and a check."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.program import Program
from difffuzz.backends.spec import is_built_in
from difffuzz.case.batching import unbatched
from difffuzz.case.model import Case, Data, View
from difffuzz.case.operator import Law
from difffuzz.findings.entry import Entry
from difffuzz.operators.evaluate import result_of
from difffuzz.oracle.consistency import in_whole_vectors
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.oracle.laws import OPERANDS, law_of, source_of
from difffuzz.reports import source
from difffuzz.reports.idioms import Idioms, idioms_for, operands
from difffuzz.reports.script import ScriptParts, needs_only_the_call
from difffuzz.subjects.catalogue.shrink.transforms import without_derivatives

WIDE = "wide = lambda a: a * np.longdouble(1) if np.asarray(a).dtype.kind in 'fc' else np.asarray(a)"


def parts(entry: Entry, case: Case, backend: Backend) -> ScriptParts:
    """Write the calls that the worker ran, with their values."""
    failure = entry.discrepancy
    if failure.inconsistent:
        case = replace(case, earlier=(in_whole_vectors(case),))
    listing = backend.listing(case, failure.dtype)
    derivatives = [kind for kind in case.nest if kind != "vmap"]
    results = result_of(without_derivatives(case), thorough=True)[2]
    several = derivatives[-1] == "vjp" if derivatives else results > 1
    idioms = None if "not resizable" in failure.got else idioms_for(listing.load)  # torch would resize its own memory.
    *earlier, own = (_written(each, idioms, failure, several, results) for each in listing.programs)
    script = ScriptParts(backend.spec.environment, library=listing.files, setup=own.operands, call=own.calls)
    script.definitions = list(dict.fromkeys(each.definitions for each in (*earlier, own) if each.definitions))
    if idioms and is_built_in(entry.backend):
        script.rewrites = idioms.helpers
    if failure.inconsistent:
        before, script.check = _against_a_long_array(failure, own, earlier[0], listing.unload)
        return replace(script, setup=[*before, *own.operands])
    script.earlier = [(each.program.case.rows, [*each.operands, *each.calls]) for each in earlier]
    if failure.side_effect:
        script.check = _check_alias(failure, own.program, listing.address, several)
    elif not needs_only_the_call(failure):
        script.check = _check(entry, own, listing.unload, several, idioms)
    return script


class Written(NamedTuple):
    """A program, with its values written out."""

    program: Program
    definitions: str
    operands: list[str]
    calls: list[str]
    result: str  # The output in question.


def _written(program: Program, idioms: Idioms | None, failure: Discrepancy, several: bool, results: int) -> Written:
    """Write out a program, in the framework's own idioms if it has any. `several` says that it gives a tuple."""
    result = f"result[{failure.output}]" if several else "result"
    calls, definitions = [*program.statements], program.definitions
    if not idioms:
        arrays = [source.array(buffer, feed.view) for buffer, feed in zip(program.case.buffers, program.feeds)]
        made = program.lines[: -len(calls)]
        lines = [re.sub(r"\bdata_(\d+)\b", lambda name: arrays[int(name[1])], line) for line in made]
        return Written(program, definitions, lines, program.on_its_threads(calls), result)
    if program.varied and idioms.gradient and failure.kind != "shape":
        call, body = program.call, definitions.splitlines()[1:]
        if len(body) == 1:
            call, definitions = body[0].strip().removeprefix("return "), ""
        output = failure.output if failure.kind in (*WRONG_VALUE, "dtype") else 0
        calls, result = idioms.gradient(program, f"{call}[0]" if results > 1 else call, output)
    used = "\n".join([definitions, *calls])
    lines = [line for line in operands(idioms, program) if not line.startswith("cotangent") or "cotangent" in used]
    return Written(program, definitions, lines, program.on_its_threads(calls), result)


def _against_a_long_array(
    failure: Discrepancy, own: Written, long: Written, unload: str
) -> tuple[list[str], list[str]]:
    """Return the lines before the call, and its check. Either result may be the one that is mended."""
    place = int(np.ravel_multi_index(failure.index, own.program.case.views[0].shape)) if failure.index else 0
    theirs, ours = (f"{unload.format(array=each.result)}.ravel()[{place}]" for each in (long, own))
    test = "assert np.isclose(got, other, rtol=0.1, equal_nan=True), f'got {got!s} here, and {other!s} in a long array'"
    return [*long.operands, *long.calls, f"other = {theirs}"], [f"got = {ours}", test]


def _check_alias(failure: Discrepancy, program: Program, address: str, several: bool) -> list[str]:
    result, holder = f"result[{int(failure.index[0])}]" if several else "result", program.feeds[failure.output].holder
    test, words = ("!=", "shares") if failure.side_effect == "aliases-input" else ("==", "does not share")
    same = f"{address.format(array=result)} {test} {address.format(array=holder)}"
    return [f"assert {same}, 'unlike the eager result, it {words} memory with {holder}'"]


def _check(entry: Entry, written: Written, unload: str, several: bool, idioms: Idioms | None) -> list[str]:
    """Return the lines that fail for as long as the bug is there."""
    failure, program, result = entry.discrepancy, written.program, written.result
    if failure.kind == "memory":
        feed = program.feeds[failure.output]
        got = f"{feed.unload.format(array=feed.holder)}.ravel()[{failure.index[0]}]"
        test = "np.isnan(got)" if failure.want == "nan" else f"got == {source.literal(failure.want)}"
        return [f"got = {got}", f"assert {test}, f'a stray write left {{got}} in {feed.holder}'"]
    if law := law_of(program.case, failure):
        return _by_its_law(law, failure, program.case, unload, several)
    if re.fullmatch("torch.*:(compile|aot_eager|dynamo)", entry.backend) and (
        check := source.at_default_tolerances(failure, result)
    ):
        return check
    shapes = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
    has_item = idioms and idioms.module != "np"
    return source.assertion(failure, result, "" if has_item else unload.format(array=result), shapes)


def _by_its_law(law: Law, failure: Discrepancy, case: Case, unload: str, several: bool) -> list[str]:
    """Return the lines that evaluate a broken law on the results, and check it."""
    inner, lengths = unbatched(case)
    member, index = failure.index[: len(lengths)], failure.index[len(lengths) :]
    row, formula = int(np.ravel_multi_index(member, lengths)) if lengths else 0, source_of(law, case)
    arrays, subscript = {}, f"[{member}]" if member else ""
    for i, name in enumerate(case.call.operator.results):
        arrays[name] = unload.format(array=f"result[{i}]" if several else "result") + subscript
    for name, arg in zip(OPERANDS, inner.call.args):
        if isinstance(arg, View):
            arrays[name] = source.array(Data(inner.dtype_of(arg), inner.read(arg)[row].reshape(1, -1)), arg)
    used = [f"{name} = wide({text})" for name, text in arrays.items() if re.search(rf"(?<![.\w]){name}\b", formula)]
    check = source.assertion(replace(failure, index=index), "", f"np.asarray({formula})", "")
    return [WIDE, *used, f"# {law.words}", *check]
