"""A standalone reproducer: the calls that the worker ran, with their values written out, and a check."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.listing import Listing, prelude
from difffuzz.backends.pool import Pool
from difffuzz.backends.program import Program
from difffuzz.backends.spec import BUILT_IN, Spec, parse
from difffuzz.case.batching import unbatched
from difffuzz.case.model import Case, Data, View
from difffuzz.case.operator import Catalogue, Law
from difffuzz.errors import InputError
from difffuzz.findings.entry import UP_TO, Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import result_of
from difffuzz.oracle.discrepancy import FATAL, TWIN, WRONG_VALUE, Discrepancy
from difffuzz.oracle.laws import OPERANDS, law_of, source_of
from difffuzz.oracle.twins import in_whole_vectors
from difffuzz.reports import source
from difffuzz.reports.idioms import IDIOMS, Idioms, operands
from difffuzz.subjects.catalogue.shrink.transforms import without_derivatives
from difffuzz.subjects.opinfo.record import of_the_table
from difffuzz.subjects.opinfo.script import table_script
from difffuzz.subjects.pair.script import pair_script

WIDE = "wide = lambda a: a * np.longdouble(1) if np.asarray(a).dtype.kind in 'fc' else np.asarray(a)"


def speller(pool: Pool, entry: Entry, configured: Sequence[Spec]) -> Backend | None:
    """The backend whose adapter spells an entry. A built-in one can do that without its device. A pair needs none."""
    if entry.case.pair:
        return None
    if entry.backend in BUILT_IN:
        return pool.get(parse(entry.backend))
    for backend in (pool.get(spec) for spec in configured if not spec.built_in):
        for candidate in (backend, *map(pool.get, backend.spec.plainer())):
            if candidate.name == entry.backend:
                return candidate
    raise InputError(f"{entry.id} is about {entry.backend!r}; name that backend with -b, or in the settings")


def script_of(entry: Entry, pool: Pool, configured: Sequence[Spec], backend: Backend | None = None) -> str:
    """For any entry. A `backend` spells one of the catalogue in place of the entry's own."""
    if of_the_table(entry.case):
        return table_script(entry, pool, configured)
    named = [file for spec in configured for file in (spec.source, dict(spec.names).get("problem")) if file]
    return script(entry, backend or speller(pool, entry, configured), pool.catalogue, named)


def script(entry: Entry, backend: Backend | None, catalogue: Catalogue, named: Sequence[str] = ()) -> str:
    """It exits non-zero while the bug is there."""
    try:
        case = restore(entry.case, catalogue)
        if case.pair or not backend:
            return pair_script(entry, case, named)
        if entry.discrepancy.exact == TWIN:
            case = replace(case, earlier=(in_whole_vectors(case),))
        listing = backend.listing(case, entry.discrepancy.dtype)
        derivatives = [kind for kind in case.nest if kind != "vmap"]
        results = result_of(without_derivatives(case), thorough=True)[2]
        several = derivatives[-1] == "vjp" if derivatives else results > 1
        return _script(entry, listing, backend.spec.environment, several, results)
    except InputError:
        raise
    except (ValueError, LookupError, ArithmeticError, TypeError) as error:
        raise InputError(f"cannot write a script for {entry.id}: {error}") from None


def _script(entry: Entry, listing: Listing, environment: dict[str, str], several: bool, results: int) -> str:
    head = [source.title(entry), *_remarks(entry)]
    if environment:
        head += ["import os", f"os.environ.update({environment!r})"]
    failure = entry.discrepancy
    idioms = None if "not resizable" in failure.got else IDIOMS.get(listing.load)  # torch would resize its own memory.
    *earlier, program = (_written(each, idioms, failure, several, results) for each in listing.programs)
    if failure.exact == TWIN:
        body = _beside_its_twin(failure, program, earlier[0], listing.unload)
    else:
        body = ["from contextlib import suppress"] * bool(earlier)
        for each in earlier:
            tried = ["with suppress(Exception):  # An earlier call.", *source.indented([*each.operands, *each.calls])]
            body += source.repeated(each.program.case.rows, tried)
        body += source.repeated(source.tries(entry), _checked(entry, program, listing.unload, several, idioms))
    text = "\n\n".join([*dict.fromkeys(e.definitions for e in (*earlier, program) if e.definitions), "\n".join(body)])
    for pattern, plain in idioms.helpers if idioms and entry.backend in BUILT_IN else ():
        text = re.sub(pattern, plain, text)
    return "\n".join([*head, prelude(listing, text), "", text]) + "\n"


def _remarks(entry: Entry) -> Iterator[str]:
    """What torch asks to be told of a bug in its compiler."""
    stages = [
        f"{each.backend.partition(UP_TO)[2]} is {each.verdict}" for each in entry.answers if UP_TO in each.backend
    ]
    if stages:
        yield f"# {ascii('; '.join(stages))[1:-1]}. Nothing is random, and the expected value is exact."


class Written(NamedTuple):
    """A program, with its values written out."""

    program: Program
    definitions: str
    operands: list[str]
    calls: list[str]
    result: str  # The output in question.


def _written(program: Program, idioms: Idioms | None, failure: Discrepancy, several: bool, results: int) -> Written:
    result = f"result[{failure.output}]" if several else "result"
    calls, definitions = [*program.statements], program.definitions
    if not idioms:
        arrays = [source.array(buffer, feed.view) for buffer, feed in zip(program.case.buffers, program.feeds)]
        made = program.lines[: -len(calls)]
        lines = [re.sub(r"\bdata_(\d+)\b", lambda name: arrays[int(name[1])], line) for line in made]
        return Written(program, definitions, lines, calls, result)
    if program.varied and idioms.gradient and failure.kind != "shape":
        call, body = program.call, definitions.splitlines()[1:]
        if len(body) == 1:
            call, definitions = body[0].strip().removeprefix("return "), ""
        output = failure.output if failure.kind in (*WRONG_VALUE, "dtype") else 0
        calls, result = idioms.gradient(program, call + "[0]" * (results > 1), output)
    used = "\n".join([definitions, *calls])
    lines = [line for line in operands(idioms, program) if not line.startswith("cotangent") or "cotangent" in used]
    return Written(program, definitions, lines, calls, result)


def _beside_its_twin(failure: Discrepancy, own: Written, twin: Written, unload: str) -> list[str]:
    """Either result may be the one that is mended."""
    place = int(np.ravel_multi_index(failure.index, own.program.case.views[0].shape)) if failure.index else 0
    theirs, ours = (f"{unload.format(array=each.result)}.ravel()[{place}]" for each in (twin, own))
    test = "assert np.isclose(got, twin, rtol=0.1, equal_nan=True), f'got {got!s} here, and {twin!s} in a long array'"
    return [*twin.operands, *twin.calls, f"twin = {theirs}", *own.operands, *own.calls, f"got = {ours}", test]


def _checked(entry: Entry, written: Written, unload: str, several: bool, idioms: Idioms | None) -> list[str]:
    failure, program, result = entry.discrepancy, written.program, written.result
    lines = [*written.operands, *written.calls]
    if failure.kind in FATAL:
        return [*written.operands, *source.survived(failure, [*written.calls, "print(result)"])]
    if failure.kind == "error":
        return [*lines, "print(result)"]
    if failure.kind == "memory":
        feed = program.feeds[failure.output]
        got = f"{feed.unload.format(array=feed.holder)}.ravel()[{failure.index[0]}]"
        test = "np.isnan(got)" if failure.want == "nan" else f"got == {source.literal(failure.want)}"
        return [*lines, f"got = {got}", f"assert {test}, f'a stray write left {{got}} in {feed.holder}'"]
    if law := law_of(program.case, failure):
        return [*lines, *_by_its_law(law, failure, program.case, unload, several)]
    if re.fullmatch("torch.*:compile", entry.backend) and (check := source.at_default_tolerances(failure, result)):
        return [*lines, *check]
    shapes = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
    has_item = idioms and idioms.module != "np"
    return [*lines, *source.assertion(failure, result, "" if has_item else unload.format(array=result), shapes)]


def _by_its_law(law: Law, failure: Discrepancy, case: Case, unload: str, several: bool) -> list[str]:
    inner, lengths = unbatched(case)
    member, index = failure.index[: len(lengths)], failure.index[len(lengths) :]
    row, formula = int(np.ravel_multi_index(member, lengths)) if lengths else 0, source_of(law, case)
    arrays = {
        name: unload.format(array=f"result[{i}]" if several else "result") + f"[{member}]" * bool(member)
        for i, name in enumerate(case.call.operator.results)
    }
    for name, arg in zip(OPERANDS, inner.call.args):
        if isinstance(arg, View):
            arrays[name] = source.array(Data(inner.dtype_of(arg), inner.read(arg)[row].reshape(1, -1)), arg)
    used = [f"{name} = wide({text})" for name, text in arrays.items() if re.search(rf"(?<![.\w]){name}\b", formula)]
    check = source.assertion(replace(failure, index=index), "", f"np.asarray({formula})", "")
    return [WIDE, *used, f"# {law.words}", *check]
